"""What real processes write is what Microsoft's tools read back from the daemon's files."""

import json
import time
from collections import Counter

import pytest

from support.cli import nettrace, nettrace_json
from support.daemon import LOSSLESS
from support.dotnet import runtimes
from support.dotnet_trace import capture, dotnet_trace
from support.reader import VERSIONS, open_reader
from support.scripted import SECOND
from support.wait import wait_for
from support.workload import ACTIVITY_IDS, EVENTS, PROVIDER, SHAPES_PROVIDER

KIB = 1024


def callers(event):
    """The workload's own methods on an event's stack, innermost first."""
    names = (frame.partition("(")[0] for frame in event["stack"])
    return [name for name in names if name.startswith("Workload.")]


def assert_readers_agree(files, apps):
    """Both versions of TraceEvent count what `nettrace info` counts, and know the processes."""
    infos = [nettrace_json("info", path) for path in files]
    names = {app.pid: app.name for app in apps}
    for version in VERSIONS:
        for summary, info in zip(open_reader(version).summaries(*files), infos, strict=True):
            assert (summary["events"], summary["lost"], info["lost"]) == (info["events"], 0, 0)
            theirs = {p["pid"]: (p["name"], p["events"]) for p in summary["processes"]}
            for process in info["processes"]:
                if process["pid"] in names:
                    assert process["name"] == names[process["pid"]]
                    assert theirs[process["pid"]] == (process["name"], process["events"])


def learn_names(recorder, apps):
    """Runs the series' methods once and waits for their names, which come by another session."""

    def named():
        lines = nettrace("print", "--json", recorder.output, status=None).stdout.splitlines()
        return {
            (event["pid"], name)
            for event in map(json.loads, lines)
            for name in callers(event)
            if name in ("Workload.Series.Even", "Workload.Series.Odd")
        }

    for app in apps:
        app.run("series", count=2, first=-2)
    wait_for(lambda: len(named()) == 2 * len(apps), "the series' methods to have names")


def test_three_processes_lose_nothing_across_rotations(workload, daemon, reader):
    threads, count, max_size = 4, 50_000, 2048 * KIB
    apps = [workload(name=name) for name in ("Orders", "Billing", "Search")]
    recorder = daemon("--providers", EVENTS, "--max-size", "2M", config=LOSSLESS)
    recorder.wait_recording(*apps)
    learn_names(recorder, apps)
    for app in apps:
        app.send("series", threads=threads, count=count, text=app.name)
    writers = {
        (app.pid, tid): (app.name, series)
        for app in apps
        for series, tid in enumerate(app.receive()["tids"])
    }
    files = recorder.stop()

    assert len(files) >= 6
    assert max(path.stat().st_size for path in files) <= max_size + 256 * KIB
    nettrace("verify", *files)
    assert_readers_agree(files, apps)

    seen = Counter()
    stacks = {}
    for event in reader.each_event(*files, stacks=True, provider=PROVIDER, event="Numbered"):
        if event["fields"]["number"] < 0:
            continue
        thread = event["pid"], event["tid"]
        text, series = writers[thread]
        assert event["fields"] == {"text": text, "series": series, "number": seen[thread]}
        stacks[id(event["stack"]), seen[thread] % 2] = event
        seen[thread] += 1
    assert seen == {thread: count for thread in writers}
    for (_, odd), event in stacks.items():
        caller = "Workload.Series.Odd" if odd else "Workload.Series.Even"
        ours = [name for name in callers(event) if name.startswith("Workload.Series.")]
        assert ours == [caller, "Workload.Series.Write"]


def test_dotnet_trace_converts_and_reports_a_merged_file(sandbox, workload, daemon):
    apps = [workload(name="Orders"), workload(name="Billing")]
    recorder = daemon("--profile", "dotnet-sampled-thread-time", config=LOSSLESS)
    recorder.wait_recording(*apps)
    for app in apps:
        app.spin(300)
    (path,) = recorder.stop()

    assert "Burn" in dotnet_trace("report", path, "topN", "--inclusive", "-n", 100).stdout
    dotnet_trace("convert", path, "--format", "Speedscope", "--output", sandbox / "profile")
    profile = json.loads((sandbox / "profile.speedscope.json").read_text())
    frames = "\n".join(frame["name"] for frame in profile["shared"]["frames"])
    assert "Workload.Threading.Burn" in frames
    for app in apps:
        assert f"{app.name} ({app.pid})" in frames


def overflow(app, collector, has_written):
    """Floods a small buffer that nobody reads, lets it drain, and returns the events sent. One
    thread sends them all: in a v4 stream, TraceEvent misses loss before a thread's first event."""
    room = "room again " * 500
    app.run("wait-enabled")
    collector.freeze()
    sent = app.run("flood", count=100_000)["steps"]
    collector.thaw()

    def has_room():
        nonlocal sent
        app.run("mark", text=room)
        sent += 1
        return has_written(room[:100])

    wait_for(has_room, "the buffer to drain")
    return sent


def written_and_lost(path):
    """The workload's events in a file, and its loss, on which every reader agrees."""
    info = nettrace_json("info", path)
    (written,) = (each["events"] for each in info["providers"] if each["name"] == PROVIDER)
    for version in VERSIONS:
        assert open_reader(version).summary(path)["lost"] == info["lost"] > 0
    return written, info["lost"]


def test_the_loss_in_a_merged_file_is_the_loss_in_its_inputs(sandbox, workload):
    sent = {}
    for app in (workload(name="Orders"), workload(name="Billing")):
        flags = ["--providers", EVENTS, "--buffersize", 1, "--rundown", "false"]
        with capture(sandbox, app, *flags) as path:
            collector = sandbox.processes[-1]
            sent[path] = overflow(
                app, collector, lambda text: text.encode("utf-16-le") in path.read_bytes()
            )
    merged = sandbox / "merged.nettrace"
    nettrace("merge", *sent, "-o", merged)

    before = [written_and_lost(path) for path in sent]
    assert [written + lost for written, lost in before] == list(sent.values())
    assert written_and_lost(merged) == tuple(map(sum, zip(*before)))


def test_what_overflows_while_the_daemon_is_stopped_is_counted(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, config="[limits]\nbuffer_size = 1M\nrate = off\n")
    recorder.wait_recording(app)
    sent = overflow(app, recorder, recorder.has_written)
    (path,) = recorder.stop()
    written, lost = written_and_lost(path)

    # The runtime may also drop an event of its own, on another thread, when a rundown ends.
    timeline = json.loads(nettrace("convert", "--format", "chromium", path, "-o", "-").stdout)
    by_thread = Counter()
    for event in timeline["traceEvents"]:
        if event.get("name") == "Lost events":
            by_thread[event["tid"]] += event["args"]["Count"]
    assert (by_thread[app.hello["tid"]], by_thread.total()) == (sent - written, lost)


def test_self_describing_events_that_share_an_id_both_decode(sandbox, workload, daemon):
    first, second = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(first, second)
    originals = []
    for app, names in ((first, "Login,Basket"), (second, "Basket,Login")):
        with capture(sandbox, app, "--providers", EVENTS, "--rundown", "false") as path:
            app.run("shapes", names=names)
        originals += open_reader().events(path, provider=SHAPES_PROVIDER)
    files = recorder.stop()

    assert originals[0]["id"] == originals[2]["id"], "the two ids do not clash to begin with"
    login = {"user": "ada", "attempts": 3}
    basket = {"total": 12.5, "items": 7, "currency": "EUR"}
    for version in VERSIONS:
        events = open_reader(version).events(*files, provider=SHAPES_PROVIDER)
        events.sort(key=lambda event: event["pid"] != first.pid)
        assert [(event["pid"], event["event"], event["fields"]) for event in events] == [
            (first.pid, "Login", login),
            (first.pid, "Basket", basket),
            (second.pid, "Basket", basket),
            (second.pid, "Login", login),
        ]


def test_payloads_and_activities_carry_over(workload, daemon, each_reader):
    app = workload()
    recorder = daemon("--providers", f"{EVENTS},{ACTIVITY_IDS}")
    recorder.wait_recording(app)
    app.run("shapes", names="Scalars,Nested,Lists")
    app.run("activities")
    events = {event["event"]: event for event in each_reader.events(*recorder.stop())}

    assert events["Scalars"]["fields"] == {
        "Int8": -8,
        "UInt8": 200,
        "Int16": -1600,
        "UInt16": 60000,
        "Int32": -320000,
        "UInt32": 4000000000,
        "Int64": -6400000000000,
        "UInt64": 18000000000000000000,
        "Single": 1.5,
        "Double": -2.25,
        "Char": "\u00e9",
        "Text": "na\u00efve \U0001F600",
        "Guid": "01234567-89ab-cdef-0123-456789abcdef",
        "Time": "2020-02-29T03:12:00Z",
        "Flag": 1,
        "Decimal": 19.75,
        "Last": 42,
    }
    assert events["Nested"]["fields"] == {
        "order": {"id": 17, "customer": {"name": "grace"}},
        "last": 1,
    }
    assert events["Lists"]["fields"] == {"numbers": [1, 2, 3], "label": "three"}
    assert events["Query/Start"]["related_path"] == f"/#{app.pid}/1/1/"
    assert events["Query/Stop"]["activity_path"] == f"/#{app.pid}/1/1/1/"


@pytest.mark.parametrize("old_runtimes", ["no", "yes"])
def test_runtimes_share_a_file_and_old_ones_must_be_asked_for(
    workload, daemon, reader, old_runtimes
):
    apps = {runtime: workload(runtime) for runtime in runtimes()}
    recorded = [app for runtime, app in apps.items() if runtime >= 6 or old_runtimes == "yes"]
    recorder = daemon("--providers", EVENTS, config=f"[discovery]\nold_runtimes = {old_runtimes}")
    recorder.wait_recording(*recorded)
    for app in apps.values():
        if app not in recorded:
            recorder.wait_log(rf"\(pid {app.pid}\).*old_runtimes")
        else:
            app.run("wait-enabled")
        assert app.run("enabled") == {"enabled": app in recorded}
        app.run("series", count=100, text=app.hello["runtime"])
    (path,) = recorder.stop()

    assert_readers_agree([path], recorded)
    events = reader.events(path, provider=PROVIDER)
    assert sorted((e["pid"], e["fields"]["text"], e["fields"]["number"]) for e in events) == sorted(
        (app.pid, app.hello["runtime"], number) for app in recorded for number in range(100)
    )
    for app in apps.values():
        app.finish()


def test_a_stopped_process_delays_nobody_and_keeps_its_times(sandbox, workload, daemon, reader):
    frozen, neighbour = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_recording(frozen, neighbour)

    # With nobody reading, all but a socketful of these is still inside the process when it stops.
    recorder.freeze()
    began = time.time_ns()
    frozen.run("series", count=20_000, text="x" * 50)
    ended = time.time_ns()
    frozen.freeze()
    recorder.thaw()

    time.sleep(2)  # Not a wait: this is how late its events will be.
    neighbour.run("mark", text="while the other is stopped")
    recorder.wait_written("while the other is stopped")
    frozen.thaw()
    frozen.run("mark", text="running again")
    recorder.wait_written("running again")
    (path,) = recorder.stop()

    assert_readers_agree([path], [frozen, neighbour])
    stored = reader.events(path, event="Numbered")
    assert [event["fields"]["number"] for event in stored] == list(range(20_000))
    assert stored[-1]["time"] > ended + SECOND, "the events were not late to begin with"

    nettrace("merge", path, "-o", sandbox / "sorted.nettrace")
    times = [e["time"] for e in reader.events(sandbox / "sorted.nettrace", event="Numbered")]
    assert len(times) == 20_000
    assert began - SECOND // 2 < min(times) and max(times) < ended + SECOND // 2


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_level_0_records_every_level(workload, daemon, reader, runtime):
    app = workload(runtime)
    recorder = daemon("--providers", f"{PROVIDER}:*:0,{PROVIDER}:*:Critical")
    recorder.wait_recording(app)
    app.run("series", count=10)
    assert len(reader.events(*recorder.stop(), provider=PROVIDER)) == 10
