"""Method names in files that are opened alone, as TraceEvent shows them."""

import collections
import os
import re
import shutil
import statistics
import time
from pathlib import Path

import pytest
from support import packaging
from support.cli import nettrace, nettrace_json, printed
from support.dotnet import project, runtimes
from support.dotnet_trace import capture
from support.faults import FULL_SIZE
from support.names import METHOD_START, Rundown, assert_located, full_name, locations, take_rundown
from support.namespaces import after, container, quoted, without_ptrace
from support.packaging import FRESH, KINDS, MAIN, PACKAGINGS, PRECOMPILED_GENERIC, SLOW_PACKAGINGS
from support.packaging import assert_all_named, published, start_names, visit
from support.proc import innermost
from support.providers import RUNDOWN, RUNTIME, SAMPLER
from support.reports import report_on
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

LOAD = ["/mixed?every=2", "/allocate", "/lock"]
EVEN = "Workload.Series.Even(class System.String,int32,int32)"
MARKS = ("--old-runtimes", "--providers", packaging.EVENTS)

# For how many seconds a process counts as having just started.
YOUTH = 10


def named(reader, file):
    events = reader.events(file, provider=RUNDOWN)
    return [event["fields"] for event in events if event["id"] == METHOD_START]


def stacks_of_marks(reader, file):
    marks = reader.events(file, provider=PROVIDER, event="Mark", stacks=True)
    return {mark["fields"]["text"]: mark["stack"] for mark in marks}


def score_marks(sandbox, reader, recorder, app):
    """Stops the daemon first, so that it cannot have learnt anything from our rundown."""
    file = recorder.stop()[-1]
    rundown = Rundown(reader, take_rundown(app, sandbox / "rundown.nettrace"))
    return rundown.scores(file, provider=packaging.PROVIDER)[0]


def assert_named_from_memory(sandbox, reader, recorder, app):
    pid = innermost(app.pid)
    names = recorder.wait_named(pid)
    assert names["way"] == "memory", names
    visit(recorder, app)
    assert recorder.wait_named(pid)["rundowns"] == 0 == app.run("state")["rundowns"]
    score = score_marks(sandbox, reader, recorder, app)
    print(f"{score.share:.1%} of {score.frames} frames")
    assert_all_named(score)
    assert app.run("state")["rundowns"] > 0, "it would not have noticed one"
    return score


def assert_published_located(reader, recorder):
    """However it is published, the program has the same tokens and lines."""
    assert_located(reader, recorder.files()[-1], published("self-contained") / "Names.dll")


def wait_old(app):
    ticks = int(Path(f"/proc/{app.pid}/stat").read_text().rpartition(")")[2].split()[19])
    old = ticks / os.sysconf("SC_CLK_TCK") + YOUTH + 1
    wait_for(lambda: time.clock_gettime(time.CLOCK_BOOTTIME) > old, "it to be past its start")


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_a_service_that_ran_long_before_is_named_as_by_a_full_rundown(
    sandbox, service, daemon, reader, runtime
):
    app = service(runtime, args=LOAD)
    app.get("/mixed?every=2", times=300)
    wait_old(app)
    recorder = daemon("--profile", "default,sampling")
    assert recorder.wait_named(app.pid)["way"] == "memory"
    app.get("/throw?message=the-first-file")
    recorder.wait_written("the-first-file")
    first = recorder.rotate()
    app.get("/mixed?every=2", times=100)
    app.get("/throw?message=the-middle-file")
    recorder.wait_written("the-middle-file")
    middle = recorder.rotate()
    app.get("/new-code?libraries=xml,zip,numerics")
    app.get("/throw?message=the-fresh-file")
    recorder.wait_written("the-fresh-file")
    fresh = recorder.rotate()
    app.get("/new-code?libraries=xpath,data,tar")
    app.get("/throw?message=the-last-file")
    reference = take_rundown(app, sandbox / "rundown.nettrace")
    recorder.wait_written("the-last-file")
    assert recorder.listed(app)["names"]["rundowns"] == 0
    app.kill()
    last = recorder.stop()[-1]

    rundown = Rundown(reader, reference)
    for provider in RUNTIME, SAMPLER:
        scores = rundown.scores(first, middle, fresh, last, provider=provider)
        for score in scores:
            assert score.share >= 0.99 and not score.wrong, (provider, score)
        if provider == RUNTIME:
            assert scores[1].reaches("Service.Shop") and scores[2].reaches("System.Xml")
            assert scores[3].reaches("System.Data") and scores[0].recompiled
        else:
            # A rundown leaves out precompiled P/Invoke stubs. The reader of stdin is in one.
            assert any(name.startswith("Interop+Sys.") for name in scores[1].beyond)


@pytest.mark.parametrize("runtime", runtimes(6, 7, 8, 9, 10))
def test_every_kind_of_code_from_before_the_attach_is_named(sandbox, daemon, reader, runtime):
    app = start_names(sandbox, runtime)
    app.run("warm")
    assert assert_named_from_memory(sandbox, reader, recorder := daemon(*MARKS), app).recompiled
    assert_located(reader, recorder.files()[-1], project("Names") / "Names.dll")


def assert_has_version(recorder):
    """The SDK's default has three parts, where the assembly's own version has four."""
    (process,) = nettrace_json("report", "processes", recorder.files()[-1])["processes"]
    assert re.fullmatch(r"1\.0\.0@[0-9a-f]{8}", process["labels"]["version"])


@pytest.mark.parametrize("how", PACKAGINGS | (SLOW_PACKAGINGS if FULL_SIZE else {}))
def test_a_published_program_is_named(sandbox, daemon, reader, how):
    app = start_names(sandbox, packaging=how)
    app.run("warm")
    assert_named_from_memory(sandbox, reader, recorder := daemon(*MARKS), app)
    assert_published_located(reader, recorder)
    assert_has_version(recorder)


def put_other_code(folder, names):
    """As a deploy does: each name gets a new file, here with another library's code."""
    other = published("self-contained") / "System.Net.Mail.dll"
    for name in names:
        shutil.copy(other, folder / "new")
        (folder / "new").rename(folder / name)


def test_a_program_in_a_container_is_named_from_its_own_files(sandbox, daemon, reader):
    folder = sandbox.folder("app")
    put_other_code(folder, ["System.Private.CoreLib.dll", "Names.dll", "libcoreclr.so"])
    mount = after(f"mount --bind {quoted(published('self-contained'), folder)}")
    wrapper = [*container(), *mount]
    app = start_names(sandbox, packaging="self-contained", folder=folder, wrapper=wrapper)
    assert_named_from_memory(sandbox, reader, recorder := daemon(*MARKS), app)
    assert_published_located(reader, recorder)
    assert_has_version(recorder)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_files_that_a_deploy_replaced_around_the_attach_name_the_running_code(
    sandbox, daemon, reader, moment
):
    folder = shutil.copytree(published("self-contained"), sandbox / "app")
    app = start_names(sandbox, packaging="self-contained", folder=folder)
    if moment == "after":
        recorder = daemon(*MARKS)
        recorder.wait_named(app.pid)
    replaced = ["System.Private.CoreLib.dll", "System.Collections.Concurrent.dll", "Names.dll"]
    put_other_code(folder, [*replaced, "libcoreclr.so", "Names.pdb"])
    if moment == "before":
        recorder = daemon(*MARKS)
    assert_named_from_memory(sandbox, reader, recorder, app)
    assert_has_version(recorder)
    if moment == "after":
        assert_published_located(reader, recorder)
    else:
        assert set(locations(reader, recorder.files()[-1], "Names").values()) == {None}


def test_names_are_in_the_open_file_as_soon_as_the_events_are(sandbox, daemon):
    app = start_names(sandbox)
    recorder = daemon("--profile", "default", *MARKS)
    recorder.wait_recording(app)
    visit(recorder, app)
    copy = shutil.copytree(recorder.output, sandbox / "copy")

    marks = printed(copy, "--event", "Mark", status=None)
    assert len(marks) > len(KINDS) and all(mark["stack"][-1] == MAIN for mark in marks)
    frames = {frame for mark in marks for frame in mark["stack"]}
    assert [kind for kind in KINDS + FRESH if not any(f.startswith(kind) for f in frames)] == []
    report = str(report_on(app, "exceptions", copy))
    assert "Names.Kinds.Funclets" in report and "Names.Kinds+Failing.MoveNext" in report


def test_names_are_there_the_moment_that_an_attach_ends(sandbox, daemon, reader):
    app = start_names(sandbox)
    recorder = daemon("--no-auto-attach")
    recorder.tell("attach", app.pid, "--providers", packaging.EVENTS, "--duration", "1s")
    # The last visits fall into the last moments. On a slow machine the first may be too late.
    while not app.run("visit")["enabled"]:
        recorder.tell("attach", app.pid, "--providers", packaging.EVENTS, "--duration", "5s")
    wait_for(lambda: not app.run("visit")["enabled"], "the attach to end")
    recorder.wait_recorder_events("Detach", app.pid)
    (part,) = shutil.copytree(recorder.output, sandbox / "copy").glob("*.part")
    nettrace("repair", part, "-o", sandbox / "repaired.nettrace")

    assert app.run("state")["rundowns"] == 0
    rundown = Rundown(reader, take_rundown(app, sandbox / "rundown.nettrace"))
    (score,) = rundown.scores(sandbox / "repaired.nettrace", provider=packaging.PROVIDER)
    assert_all_named(score, KINDS)


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_a_process_that_is_killed_soon_after_the_attach_has_names(sandbox, daemon, reader, runtime):
    app = start_names(sandbox, runtime)
    recorder = daemon(*MARKS, config="[limits]\nhold_back = 100ms\n")
    recorder.wait_recording(app)
    app.run("visit")
    app.run("fresh")
    reference = take_rundown(app, sandbox / "rundown.nettrace")
    recorder.wait_written("visited 2")
    app.kill()
    (file,) = recorder.stop()
    assert_all_named(Rundown(reader, reference).scores(file, provider=packaging.PROVIDER)[0])


def test_precompiled_code_is_named_after_its_process_has_ended(sandbox, daemon):
    app = start_names(sandbox)
    recorder = daemon(*MARKS)
    recorder.wait_named(app.pid)
    recorder.freeze()
    app.run("visit")
    app.finish()
    recorder.thaw()
    recorder.wait_written("visited 1")
    frames = [f for mark in printed(*recorder.stop(), "--event", "Mark") for f in mark["stack"]]
    assert any(frame.startswith(PRECOMPILED_GENERIC) for frame in frames)


@pytest.mark.parametrize("runtime", runtimes(3, 5, 10))
def test_an_unreadable_process_that_has_just_started_gets_one_rundown(
    sandbox, daemon, reader, runtime
):
    """The memory of 3.1 and 5 is not understood. That of the others the daemon may not open."""
    recorder = daemon(*MARKS, wrapper=without_ptrace() if runtime >= 6 else ())
    recorder.wait_ready()
    app = start_names(sandbox, runtime)
    recorder.wait_named(app.pid)
    wait_for(lambda: recorder.listed(app)["names"]["rundowns"], "the rundown")
    visit(recorder, app, "visit")
    recorder.wait_written("Names.Program\0Main")
    visit(recorder, app)
    names = recorder.listed(app)["names"]
    assert (names["way"], names["rundowns"]) == ("rundown", 1) and names["advice"]
    score = score_marks(sandbox, reader, recorder, app)
    # Without its files, precompiled code that first ran after the rundown has no name.
    assert not score.wrong and all(name.startswith("System.") for name in score.missed), score
    if runtime < 6:
        assert_all_named(score)
        assert_located(reader, recorder.files()[-1], project("Names") / "Names.dll")


def test_a_rundown_is_neither_repeated_nor_claimed_after_a_detach(sandbox, daemon):
    recorder = daemon(*MARKS, wrapper=without_ptrace())
    recorder.wait_ready()
    app = start_names(sandbox)
    recorder.wait_named(app.pid)
    wait_for(lambda: recorder.listed(app)["names"]["way"] == "rundown", "the rundown")
    recorder.tell("detach", "--all", app.pid)
    recorder.wait_log("detached")
    recorder.tell("attach", app.pid)
    visit(recorder, app)
    names = recorder.wait_named(app.pid)
    assert (names["way"], names["rundowns"]) == ("events", 1)


def test_an_unreadable_process_past_its_start_gets_no_rundown(sandbox, daemon, reader):
    """Its new code is named, and on 3.1 and 5 its precompiled code. One wait serves them all."""
    apps = {runtime: start_names(sandbox, runtime) for runtime in runtimes(3, 5, 10)}
    for runtime, app in apps.items():
        wait_old(app)
        wrapper = without_ptrace() if runtime >= 6 else ()
        output = sandbox / f"out-{runtime}"
        recorder = daemon(*MARKS, "--pid", app.pid, output=output, wrapper=wrapper)
        recorder.wait_named(app.pid)
        visit(recorder, app)
        names = recorder.listed(app)["names"]
        expected = ("events", "denied") if runtime >= 6 else ("files", "old_runtime")
        assert (names["way"], names["cause"], names["rundowns"]) == (*expected, 0)
        score = score_marks(sandbox, reader, recorder, app)
        assert not score.wrong and MAIN in score.missed, score
        right = score.names - score.missed
        for kind in ["dynamicClass.Fresh("] if runtime >= 6 else [*FRESH, PRECOMPILED_GENERIC]:
            assert any(name.startswith(kind) for name in right), (kind, score)


@pytest.mark.parametrize("setting", ["never", "end", "repeat"])
def test_the_setting_allows_an_unreadable_process_no_rundown_or_more(
    sandbox, daemon, reader, setting
):
    app = start_names(sandbox)
    recorder = daemon(*MARKS, "--set", f"discovery.rundown={setting}", wrapper=without_ptrace())
    names = recorder.wait_named(app.pid)
    assert names["cause"] == "denied" and names["reason"] and names["advice"]
    visit(recorder, app, "visit")
    if setting == "repeat":
        recorder.wait_written("Names.Program\0Main")
    visit(recorder, app, "fresh")
    if setting == "repeat":
        recorder.wait_written("System.Xml.Linq.XContainer\0Add")
    names = recorder.listed(app)["names"]
    if setting == "repeat":
        assert names["way"] == "rundown" and names["rundowns"] >= 2
    else:
        assert (names["way"], names["rundowns"]) == ("events", 0)
    (file,) = recorder.stop()
    assert bool(app.run("state")["rundowns"]) == (setting != "never")

    rundown = Rundown(reader, take_rundown(app, sandbox / "rundown.nettrace"))
    (score,) = rundown.scores(file, provider=packaging.PROVIDER)
    if setting == "never":
        assert not score.wrong and MAIN in score.missed, score
        assert not any(name.startswith("dynamicClass.Fresh(") for name in score.missed)
    else:
        assert_all_named(score)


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
    # The runtime compiles code of its own when its provider is first enabled.
    with capture(sandbox, app, "--providers", f"{RUNTIME}:0x19:5"):
        pass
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
