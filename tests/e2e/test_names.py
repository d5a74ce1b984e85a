"""Method names in files that are opened alone, as TraceEvent shows them."""

import collections
import statistics

import pytest
from support.cli import nettrace, printed
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.names import INFERRED, METHOD_START, RUNDOWN_ONLY, Rundown, full_name
from support.providers import RUNDOWN, RUNTIME, SAMPLER
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

LOAD = ["/mixed?every=2", "/allocate", "/lock"]
EVEN = "Workload.Series.Even(class System.String,int32,int32)"


def wait_first_rundown(recorder, app):
    """Main was compiled before the daemon came, so only a rundown can name it."""
    app.run("mark")
    recorder.wait_written("Workload.Program\0Main")


def named(reader, file):
    events = reader.events(file, provider=RUNDOWN)
    return [event["fields"] for event in events if event["id"] == METHOD_START]


def stacks_of_marks(reader, file):
    marks = reader.events(file, provider=PROVIDER, event="Mark", stacks=True)
    return {mark["fields"]["text"]: mark["stack"] for mark in marks}


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_a_service_under_load_is_named_as_by_a_full_rundown(
    sandbox, service, daemon, reader, runtime
):
    app = service(runtime, args=LOAD)
    recorder = daemon("--profile", "default,sampling")
    recorder.wait_recording(app)
    recorder.wait_written("Service.Program\0Main")
    recorder.rotate()
    app.get("/mixed?every=2", times=100)
    app.get("/throw?message=the-middle-file")
    recorder.wait_written("the-middle-file")
    middle = recorder.rotate()
    app.get("/new-code?libraries=xml,zip,numerics")
    app.get("/throw?message=the-fresh-file")
    recorder.wait_written("the-fresh-file")
    fresh = recorder.rotate()
    with capture(sandbox, app, *RUNDOWN_ONLY) as reference:
        app.get("/new-code?libraries=xpath,data,tar")
        app.get("/throw?message=the-last-file")
    recorder.wait_written("the-last-file")
    app.kill()
    last = recorder.stop()[-1]

    rundown = Rundown(reader, reference)
    for provider in RUNTIME, SAMPLER:
        scores = rundown.scores(middle, fresh, last, provider=provider)
        for score, least in zip(scores, (0.99, 0.98, 0.98)):
            assert score.share >= least, (provider, score)
        if provider == RUNTIME:
            assert scores[0].reaches("Service.Shop") and scores[1].reaches("System.Xml")
            assert scores[2].reaches("System.Data")


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_entry_points_name_precompiled_code_and_the_names_are_marked(
    sandbox, workload, daemon, reader, runtime
):
    """The daemon is there from the start, but is allowed no session for a rundown."""
    flags = ["--diagnostic-port", sandbox / "port", "--set", "limits.sessions_per_user=2"]
    recorder = daemon("--providers", EVENTS, *flags)
    recorder.wait_ready()
    app = workload(runtime, env={"DOTNET_DiagnosticPorts": sandbox / "port"})
    with capture(sandbox, app, *RUNDOWN_ONLY) as reference:
        app.run("new-code")
    app.run("mark", text="the end")
    recorder.wait_written("the end")
    (file,) = recorder.stop()

    (score,) = Rundown(reader, reference).scores(file, provider=PROVIDER)
    assert score.share >= 0.98 and score.reaches("System.Xml.Linq"), score
    assert score.same_module >= 0.98 * score.frames, score
    inferred = {
        m["MethodNamespace"]: bool(m["MethodFlags"] & INFERRED) for m in named(reader, file)
    }
    assert inferred["System.Xml.Linq.XObject"] and not inferred["Workload.Code"]


@pytest.mark.parametrize("runtime", runtimes(6, 7, 8, 9, 10))
def test_dynamic_methods_keep_their_names_at_reused_addresses(
    sandbox, workload, daemon, reader, runtime
):
    app = workload(runtime)
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    app.run("dynamic", prefix="Kept", count=3)
    app.run("dynamic", prefix="Passing", count=12, keep=False)
    (file,) = recorder.stop()
    nettrace("merge", file, "-o", sandbox / "merged.nettrace")

    for each in file, sandbox / "merged.nettrace":
        stacks = stacks_of_marks(reader, each)
        assert len(stacks) == 15
        for text, stack in stacks.items():
            innermost = next(name for name in stack if name.startswith("dynamicClass."))
            assert innermost.partition("(")[0] == f"dynamicClass.{text}"
    methods = named(reader, file)
    passing = [m["MethodStartAddress"] for m in methods if m["MethodName"].startswith("Passing")]
    assert len(set(passing)) < len(passing), "the runtime reused no address"
    for mark in printed(file, "--event", "Mark"):
        assert any(f"dynamicClass.{mark['fields']['text']}" in name for name in mark["stack"])


def test_each_tier_of_a_method_has_its_name(workload, daemon, reader):
    app = workload()
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    wait_first_rundown(recorder, app)

    def recompiled():
        app.run("series", count=100, pause_ms=1)
        starts = printed(recorder.output, "--provider", RUNDOWN, status=None)
        found = [e["fields"] for e in starts if e["fields"].get("MethodName") == "Numbered"]
        return len({method["MethodStartAddress"] for method in found}) > 1

    wait_for(recompiled, "a second tier")
    frames = reader.frames(*recorder.stop(), provider=PROVIDER, event="Numbered")
    assert frames["named"] == frames["frames"]
    tiers = [f for f in frames["addresses"] if f["name"].startswith("Workload.Events.Numbered")]
    assert len(tiers) > 1


def test_a_file_names_only_what_it_touches_and_does_so_first(sandbox, workload, daemon, reader):
    app = workload()
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    wait_first_rundown(recorder, app)
    app.run("new-code", libraries="regex")
    recorder.wait_written("regex")
    recorder.rotate()
    app.run("series", count=2, text="torn")
    recorder.wait_written("torn")
    recorder.kill()
    (part,) = recorder.output.glob("*.part")
    nettrace("repair", part, "-o", sandbox / "repaired.nettrace")

    events = reader.events(sandbox / "repaired.nettrace")
    order = [full_name(e["fields"]) if e["id"] == METHOD_START else e["event"] for e in events]
    assert order.index(EVEN) < order.index("Numbered")
    frames = reader.frames(sandbox / "repaired.nettrace")
    used = {frame["name"] for frame in frames["addresses"] if frame["name"]}
    assert used == {full_name(e["fields"]) for e in events if e["id"] == METHOD_START}
    assert EVEN in used and not any("Regex" in name for name in used)


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_the_default_profile_has_no_allocation_ticks_and_no_compilations(
    workload, daemon, reader, runtime
):
    app = workload(runtime)
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("allocate")
    app.run("gc")
    app.run("throw")
    (file,) = recorder.stop()

    (process,) = reader.summary(file)["processes"]
    assert process["counts"][f"{RUNTIME}/GC/Start"] > 0
    assert f"{RUNTIME}/GC/AllocationTick" not in process["counts"]
    assert reader.stats(file)[app.pid]["jit"]["methods"] == 0


def test_merge_keeps_names_from_a_rundown_at_the_end(sandbox, workload, reader):
    paths = []
    for name in "Billing", "Orders":
        app = workload(name=name)
        with capture(sandbox, app, "--providers", EVENTS) as path:
            app.run("series", count=4)
            app.run("new-code")
        paths.append(path)
    nettrace("merge", *paths, "-o", sandbox / "merged.nettrace")

    def frames(*files):
        found = collections.Counter()
        for each in reader.run("frames", *files, provider=PROVIDER):
            for f in each["addresses"]:
                found[f["pid"], f["address"], f["module"], f["name"]] += f["count"]
        return found

    expected = frames(*paths)
    assert frames(sandbox / "merged.nettrace") == expected
    assert len({pid for pid, _, _, name in expected if name == EVEN}) == 2


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_gc_and_jit_statistics_equal_those_of_dotnet_trace(
    sandbox, workload, daemon, reader, runtime
):
    """Both captures span the same work. Without tiering, nothing is compiled in between."""
    app, other = (workload(runtime, env={"DOTNET_TieredCompilation": 0}) for _ in range(2))
    app.run("mark")
    recorder = daemon("--profile", "default,jit")
    recorder.wait_recording(app, other)
    with capture(sandbox, app, "--providers", f"{RUNTIME}:0x19:5") as reference:
        other.run("gc", count=2)
        app.run("gc", count=20)
        app.run("allocate")
        app.run("dynamic", count=20)
        app.run("new-code")
    (file,) = recorder.stop()

    stats, expected = reader.stats(file), reader.stats(reference)[app.pid]
    assert stats[other.pid]["gc"]["collections"] == 2
    assert stats[app.pid]["jit"] == expected["jit"] and expected["jit"]["methods"] > 20
    ours, theirs = stats[app.pid]["gc"]["each"], expected["gc"]["each"]
    # Each session reads the clock for itself, and a thread may be preempted between two readings.
    gaps = [abs(a.pop("pause_ms") - b.pop("pause_ms")) for a, b in zip(ours, theirs)]
    assert ours == theirs and len(ours) >= 20
    assert statistics.median(gaps) < 0.5
