"""Incidents in real processes, which no report, summary, metric or trigger may deny or misplace."""

import json
import math
import re
import signal
import time
from datetime import datetime

import pytest
from support import dotnet
from support.cli import nettrace, nettrace_json
from support.dotnet import runtimes
from support.faults import PROMPT, ShimmedDisk, mark_until_written
from support.reports import calls, report_on, so_far
from support.wait import wait_for
from support.workload import ACTIVITY_IDS, EVENTS, Workload

INTERVAL = 10
EPISODE_BREAK = 5
MIB = 1 << 20


def text_of(app, view, *args):
    return nettrace("report", view, "--pid", app.pid, *args).stdout


def findings(app, kind, *args):
    found = report_on(app, "overview", *args)["findings"]
    return sorted((each for each in found if each["kind"] == kind), key=lambda each: each["time"])


def summary_rows(recorder, service):
    paths = sorted(recorder.output.glob("*.summary.jsonl"))
    rows = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    return [row for row in rows if row["service"] == service]


def metric(recorder, name, service):
    text = recorder.tell("status", "--prometheus").stdout
    found = re.search(rf'^nettraced_{name}{{service="{service}"}} (\S+)$', text, re.MULTILINE)
    return float(found[1]) if found else 0


def seconds(text):
    return datetime.fromisoformat(text[:-1][:26] + "+00:00").timestamp()


def between(since, until):
    return ["--since", f"@{since:.3f}", "--until", f"@{until:.3f}"]


def wait_until(moment):
    wait_for(lambda: time.time() >= moment, "that time to come")


def wait_analysed(recorder, moment):
    """Returns once the daemon has merged all that happened up to then."""
    wait_until(moment)
    wait_for(lambda: time.time() - recorder.ask("status")["lag_seconds"] > moment, "the lag")


def assert_deadlocks(app, pairs, *args):
    report = report_on(app, "contention", *args)
    waits = [each for each in report["open_waits"] if not each["doubtful"]]
    assert {each["thread"]: each["owner"] for each in waits} == {
        thread: owner for pair in pairs for thread, owner in (pair, pair[::-1])
    }
    assert [each["threads"] for each in report["cycles"]] == [2] * len(pairs)
    assert all(each["cycle"] for each in waits)
    assert all(calls(each["stack"], "Workload.Incidents.TakeSecond") for each in waits)
    found = findings(app, "deadlock", *args)
    assert [each["text"].count("waits in Workload.Incidents.") for each in found] == [2] * len(
        pairs
    )
    assert "None happened" not in text_of(app, "contention", *args)
    return [seconds(each["time"]) for each in found]


def assert_hung(app, urls, *args):
    listed = report_on(app, "activities", *args)["open_activities"]
    assert sorted(each["details"] for each in listed) == [f'url="{url}"' for url in urls]
    assert "None happened" not in text_of(app, "activities", *args)


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_deadlocks_and_hung_requests_show_wherever_they_last(sandbox, workload, daemon, runtime):
    flags = ["--profile", "default,waits", "--providers", f"{EVENTS},{ACTIVITY_IDS}"]
    recorder = daemon(*flags, config=PROMPT)
    app = workload(runtime, name="Orders")
    recorder.wait_recording(app)
    urls = ["/hung/1", "/hung/2", "/hung/3"]
    for url in urls:
        app.run("begin-request", url=url, new_thread=True)
    pairs = [app.run("deadlock")["threads"]]
    gave_up = []
    if runtime >= 9:
        pairs.append(app.run("deadlock", modern=True)["threads"])
        gave_up = app.run("deadlock", modern=True, timeout_ms=200)["threads"]
    count = 2 * len(pairs) + len(gave_up)
    wait_for(lambda: so_far(app, "contention", recorder.output).get("open") == count, "the waits")

    # A wait reaches summaries and metrics once it has lasted a second.
    since = math.ceil(time.time() * 1000) / 1000
    wait_analysed(recorder, since + 1)
    first = recorder.rotate()
    assert metric(recorder, "lock_waits_total", "Orders") >= count
    assert metric(recorder, "lock_wait_seconds_total", "Orders") >= count
    app.run("gc")
    later = recorder.stop()[-1]

    in_range = [recorder.output, *between(since, since + 0.5)]
    nettrace("merge", *in_range, "-o", sandbox / "cut.nettrace")
    onsets = assert_deadlocks(app, pairs, recorder.output)
    for args in [first], [later], in_range, [sandbox / "cut.nettrace"]:
        assert assert_deadlocks(app, pairs, *args) == pytest.approx(onsets, abs=0.01)
        assert_hung(app, urls, *args)
    assert report_on(app, "contention", *in_range)["wait_ms"] == pytest.approx(500 * count, abs=50)

    whole = report_on(app, "contention", recorder.output)
    assert {each["thread"] for each in whole["open_waits"] if each["doubtful"]} == set(gave_up)
    rows = [row for row in summary_rows(recorder, "Orders") if row["lock_waits"] is not None]
    assert sum(row["lock_waits"] for row in rows) == whole["waits"]
    assert sum(row["lock_wait_ms"] for row in rows) == pytest.approx(whole["wait_ms"], abs=1)
    assert any(row["lock_wait_ms"] for row in rows if row["sequence"] == 2)

    assert whole["handle_waits_recorded"] in (["no"] if runtime < 9 else ["yes", "partly"])
    assert ("Only .NET 9 and later" in text_of(app, "contention", later)) == (runtime < 9)


def test_sync_over_async_is_starvation_everywhere(workload, daemon):
    recorder = daemon(config=f"{PROMPT}[trigger starved]\non = starvation\nafter = 1h\n")
    apps = [
        workload(runtime, name=name, env={"DOTNET_PROCESSOR_COUNT": 2})
        for runtime, name in zip(runtimes(8, 10), ["Orders", "Billing"])
    ]
    recorder.wait_recording(*apps)
    began = time.time()
    for app in apps:
        app.send("sync-over-async")
        app.close_stdin()
    for app in apps:
        recorder.wait_log(f"trigger starved: {app.name}")
        recorder.wait_recorder_events("Exit", app.pid)
    metrics = [metric(recorder, "thread_pool_starvations_total", app.name) for app in apps]
    files = recorder.stop()

    for app, counted in zip(apps, metrics):
        assert counted >= 10
        assert report_on(app, "overview", *files)["starvations"] == counted
        assert report_on(app, "threadpool", *files)["starvations"] == counted
        assert sum(row["starvations"] or 0 for row in summary_rows(recorder, app.name)) == counted
        found = findings(app, "starvation", *files)[-1]
        assert not found["routine"] and "blocked on tasks" in found["text"]
        assert seconds(found["time"]) >= began


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_each_end_is_told_as_it_was(workload, daemon, runtime):
    recorder = daemon(config=PROMPT)
    crashed = workload(runtime, name="Orders")
    killed, stopped, peaked = [workload(runtime) for _ in range(3)]
    recorder.wait_recording(crashed, killed, stopped, peaked)
    crashed.run("crash")
    killed.run("throw", message="x" * 33000)
    killed.kill()
    stopped.signal(signal.SIGTERM)
    peaked.run("throw-numbered", count=300)
    peaked.run("peak", mb=200)
    peaked.finish()
    for app in crashed, killed, stopped, peaked:
        recorder.wait_log(rf"\(pid {app.pid}\): ended")
    files = recorder.stop()

    for app in crashed, killed:
        report = report_on(app, "exceptions", *files)
        assert report["end_missing"] and report["incomplete"]
        for view in "overview", "exceptions", "gc":
            text = text_of(app, view, *files)
            assert "the end is missing" in text and "none happened" not in text.lower()
        assert [each["routine"] for each in findings(app, "exit", *files)] == [False]
    assert any("exceptions" in row["partly_recorded"] for row in summary_rows(recorder, "Orders"))
    for app in stopped, peaked:
        assert [each["routine"] for each in findings(app, "exit", *files)] == [True]

    # The kernel forgets the high-water mark at the exit, and may do so before the next reading.
    peak = report_on(peaked, "processes", *files)["max_rss_bytes"]
    assert peak >= 200 * MIB or "Peak RSS is a lower bound" in text_of(peaked, "overview", *files)

    (site,) = report_on(peaked, "exceptions", *files)["sites"]
    assert site["count"] == 300
    assert site["examples"] == [f"order {number} is missing" for number in range(3)]


def test_many_clean_exits_are_summed_up(workload, daemon):
    recorder = daemon(config=PROMPT)
    stopped, failed, *clean = apps = [workload(name="Search") for _ in range(8)]
    recorder.wait_recording(*apps)
    stopped.signal(signal.SIGTERM)
    failed.run("exit", code=3)
    for app in clean:
        app.close_stdin()
    recorder.wait_log(r"\): ended", count=len(apps))
    files = recorder.stop()

    text = nettrace("report", "overview", "--limit", 2, *files).stdout
    reports = nettrace_json("report", "overview", *files)["processes"]
    assert len(reports) == len(apps)

    # On a busy machine, a process can have a lock wait that stands out.
    shown = {each["pid"] for each in reports if not all(f["routine"] for f in each["findings"])}
    assert {int(pid) for pid in re.findall(r"(\d+)  Search", text)} == shown
    assert failed.pid in shown and "Exited with status 3" in text
    assert f"{len(apps) - len(shown)} processes ended cleanly" in text


def grow_heap(app):
    for mb in 0, 120, 0:
        app.run("hoard", mb=mb)


def test_each_thing_is_dated_when_it_happened_and_quiet_seconds_are_zeros(
    sandbox, workload, daemon
):
    app, burner = workload(name="Orders"), workload(name="Billing")
    first = time.time()
    recorder = daemon(config=PROMPT)
    recorder.wait_recording(app, burner)
    spent_ms = burner.spin(500)
    next_interval = math.ceil((time.time() + 1) / INTERVAL) * INTERVAL
    app.run("contend", ms=300)
    grow_heap(app)
    app.run("peak", mb=300)
    calm = time.time()

    wait_until(calm + EPISODE_BREAK + 1.5)
    second = time.time()
    app.run("convoy", threads=3, ms=200)
    grow_heap(app)
    quiet = max(math.ceil(time.time() + 0.5), next_interval + 1)
    wait_analysed(recorder, quiet + 1)
    file = recorder.rotate()
    recorder.stop()

    cold, convoy = findings(app, "lock_wait", file)
    assert "in Workload.Threading.WaitForLock" in cold["text"]
    assert "in Workload.Incidents.Queue" in convoy["text"]
    for early, late in (cold, convoy), findings(app, "heap_growth", file):
        assert first <= seconds(early["time"]) <= seconds(early["until"]) <= calm
        assert second <= seconds(late["time"])
    assert report_on(app, "processes", file)["max_rss_bytes"] >= 300 * MIB

    usage = [(seconds(row["time"]), row["cpu_ms"]) for row in summary_rows(recorder, "Billing")]
    assert sum(ms or 0 for start, ms in usage if start < next_interval) >= 0.9 * spent_ms
    assert sum(ms or 0 for start, ms in usage if start >= next_interval) < 0.2 * spent_ms
    after = report_on(burner, "processes", recorder.output, *between(next_interval, quiet + 1))
    assert after["cpu_ms"] < 0.2 * spent_ms
    assert report_on(burner, "overview", file, *between(first, calm))["max_cpu_share"] > 0

    for since in math.ceil(calm) + 1, quiet:
        cut = sandbox / f"{since}.nettrace"
        nettrace("merge", file, *between(since, since + 1), "-o", cut)
        for args in [file, *between(since, since + 1)], [cut]:
            report = report_on(app, "contention", *args)
            assert (report["recorded"], report["waits"]) == ("yes", 0)
            span = seconds(report["since"]), seconds(report["until"])
            assert span == pytest.approx((since, since + 1), abs=0.001)
            assert "(1 s)" in text_of(app, "contention", *args).splitlines()[0]
            assert "None happened" in text_of(app, "contention", *args)


def test_no_start_is_paired_with_the_stop_of_another(sandbox, workload):
    disk = ShimmedDisk(sandbox)
    recorder = disk.daemon("--providers", EVENTS, config=f"{PROMPT}write_queue = 512K")
    app, mixed = workload(name="Orders"), workload(name="Billing")
    recorder.wait_recording(app, mixed)
    app.run("begin-request", url="/before")
    sent = 1 + mark_until_written(recorder, app, "begun") + 20_000 + 2
    disk.fail("failing")
    app.run("series", count=20_000, text="x" * 30)
    wait_for(lambda: recorder.ask("status")["lost"]["discarded"], "events to be discarded")
    app.run("end-request")
    during = time.time()
    app.run("begin-request", url="/during")
    wait_for(lambda: recorder.listed(app)["events"] >= sent, "all of them to arrive")
    wait_analysed(recorder, time.time())
    disk.mend()
    mark_until_written(recorder, app, "mended")
    app.run("end-request")

    urls = ["/1", "/2", "/3"]
    for url in urls:
        mixed.run("begin-request", url=url)
        mixed.run("end-request", with_id=True)
    files = recorder.stop()

    report = report_on(app, "activities", *files)
    assert report["open"] == 0
    assert [each["details"] for each in report["slowest"]] == ['url="/during"']
    assert seconds(report["slowest"][0]["time"]) >= during - 0.01
    assert_hung(mixed, urls, *files)


def test_a_process_without_event_source_is_reported_as_not_recorded(sandbox, daemon):
    host, assembly = dotnet.command("Workload")
    config = json.loads((dotnet.project("Workload") / "Workload.runtimeconfig.json").read_text())
    switch = "System.Diagnostics.Tracing.EventSource.IsSupported"
    config["runtimeOptions"]["configProperties"][switch] = False
    (sandbox / "off.json").write_text(json.dumps(config))
    recorder = daemon("--profile", "default,http,counters", config=PROMPT)
    app = sandbox.start_as(
        Workload, [host, "exec", "--runtimeconfig", sandbox / "off.json", assembly]
    )
    app.wait_ready()
    recorder.wait_recording(app)
    recorder.wait_event("Unsupported")
    files = recorder.stop()

    assert report_on(app, "overview", *files)["starvations"] is None
    for view in "threadpool", "activities", "counters":
        assert report_on(app, view, *files)["recorded"] == "no"
        text = text_of(app, view, *files)
        assert switch in text and "EventSourceSupport=true" in text and "None happened" not in text


def test_the_limit_of_histograms_is_reported_for_as_long_as_it_holds(service, daemon):
    meters = "System.Diagnostics.Metrics:0x2:4:RefreshInterval=1;MaxHistograms=2;"
    recorder = daemon("--providers", f"{meters}Metrics=Microsoft.AspNetCore.Hosting", config=PROMPT)
    app = service()
    recorder.wait_recording(app)

    def has_reached() -> bool:
        for path in "/work", "/allocate?kb=1", "/lock?ms=1", "/log?text=x":
            app.get(path)
        return bool(so_far(app, "counters", recorder.output).get("limit_reached"))

    wait_for(has_reached, "the limit")
    since = time.time()
    wait_analysed(recorder, since + 0.1)
    first = recorder.rotate()
    later = recorder.stop()[-1]

    for args in [first], [later], [first, later], [first, *between(since, since + 0.1)]:
        report = report_on(app, "counters", *args)
        assert report["limit_reached"] and report["incomplete"]
        assert "the runtime reached MaxHistograms" in text_of(app, "counters", *args)
        (found,) = findings(app, "series_limit", *args)
        assert seconds(found["time"]) < since
