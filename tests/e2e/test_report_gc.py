"""report gc against TraceEvent, and across freezes and files."""

import re
import select
import signal
import time
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from support.cli import nettrace
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.providers import RUNTIME, SAMPLER
from support.reports import report_on
from support.wait import wait_for
from support.workload import EVENTS


def assert_same_collections(ours, theirs):
    whole = [gc for gc in theirs["each"] if gc["complete"]]
    assert ours["collections"] == theirs["collections"] == len(whole) > 0
    assert {row["generation"]: row["collections"] for row in ours["generations"]} == {
        generation: sum(gc["generation"] == generation for gc in whole) for generation in range(3)
    }
    assert {row["reason"]: row["collections"] for row in ours["reasons"]} == Counter(
        gc["reason"] for gc in whole
    )


@pytest.mark.parametrize(
    "runtime, server", [*((each, 0) for each in runtimes(3, 6, 8, 10)), (None, 1)]
)
def test_pauses_match_traceevent_beside_the_sampler(sandbox, workload, reader, runtime, server):
    app = workload(runtime, env={"DOTNET_gcServer": server, "COMPlus_gcConcurrent": 0})
    with capture(sandbox, app, "--providers", f"{RUNTIME}:0x1:4,{SAMPLER}") as path:
        app.run("allocate", mb=100)
        app.spin(100)
        for generation in range(3):
            app.run("gc", count=3, generation=generation)

    ours = report_on(app, "gc", path)
    theirs = reader.stats(path)[app.pid]["gc"]
    assert_same_collections(ours, theirs)
    assert ours["pause_ms"] == pytest.approx(theirs["pause_ms"], rel=0.01)
    longest = max(row["max_pause_ms"] for row in ours["generations"])
    assert longest == pytest.approx(theirs["max_pause_ms"], rel=0.01)
    assert ours["p50_pause_ms"] <= ours["p99_pause_ms"] <= ours["max_pause_ms"] >= longest
    assert ours["stopped_ms"] >= ours["pause_ms"]
    assert ours["other_suspensions"][0]["count"] > 0
    assert ours["max_heap_bytes"] > 0

    assert sum(row["pauses"] for row in ours["over_time"]) == ours["pauses"]


@pytest.mark.parametrize("server", [0, 1])
def test_background_collections_match_traceevent(workload, daemon, reader, server):
    app = workload(env={"DOTNET_gcConcurrent": 1, "DOTNET_gcServer": server})
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("retain", mb=8)
    app.run("allocate", mb=300, size=200_000)
    app.run("gc")  # waits for a background collection that is under way
    (path,) = recorder.stop()

    ours = report_on(app, "gc", path)
    theirs = reader.stats(path)[app.pid]["gc"]
    assert_same_collections(ours, theirs)
    background = sum(gc["type"] == "BackgroundGC" for gc in theirs["each"])
    assert ours["generations"][2]["background"] == background > 0
    assert ours["pause_ms"] == pytest.approx(theirs["pause_ms"], rel=0.01)


def is_being_suspended(app):
    """The thread with which gc-pause holds a collection up leaves the runtime's signal pending."""
    for status in Path(f"/proc/{app.pid}/task").glob("*/status"):
        try:
            if re.search(r"^SigPnd:\s*0*[1-9a-f]", status.read_text(), re.MULTILINE):
                return True
        except OSError:
            continue
    return False


def freeze_mid_collection(app, meanwhile):
    """Returns whether it was caught there: a loaded machine may let the moment pass."""
    app.send("gc-pause", ms=400)
    wait_for(
        lambda: is_being_suspended(app) or select.select([app.popen.stdout], [], [], 0)[0],
        "a collection to begin",
    )
    app.freeze()
    caught = is_being_suspended(app)
    if caught:
        meanwhile()
    app.thaw()
    return app.receive()["ms"] >= 3000 and caught


def test_a_process_frozen_mid_collection_shows_that_pause(workload, daemon):
    app = workload()
    recorder = daemon()
    recorder.wait_recording(app)

    def three_seconds_and_a_rotation():
        time.sleep(3)  # Not a wait: this is the length of the pause.
        recorder.signal(signal.SIGUSR1)

    before = app.run("gc")["collections"][0] - 1
    wait_for(lambda: freeze_mid_collection(app, three_seconds_and_a_rotation), "a freeze mid-GC")
    after = app.run("gc")["collections"][0]
    assert len(recorder.stop()) >= 2

    report = report_on(app, "gc", recorder.output)
    assert report["collections"] == after - before
    assert report["max_pause_ms"] >= 3000
    assert report["longest"][0]["reason"] == "Induced"
    findings = report_on(app, "overview", recorder.output)["findings"]
    assert report["longest"][0]["time"] in [f["time"] for f in findings if f["kind"] == "gc_pause"]


@pytest.mark.parametrize(
    "view, table, length, total, command",
    [
        ("gc", "longest", "pause_ms", "collections", "gc-pause"),
        ("activities", "slowest", "duration_ms", "finished", "activities"),
    ],
)
def test_what_spans_two_files_counts_once(
    sandbox, workload, daemon, view, table, length, total, command
):
    app = workload()
    recorder = daemon("--profile", "default", "--providers", EVENTS)
    recorder.wait_recording(app)
    app.run(command, ms=100)
    recorder.stop()
    whole = report_on(app, view, recorder.output)
    longest = whole[table][0]
    assert longest[length] >= 20

    start = datetime.fromisoformat(longest["time"][:26] + "+00:00")
    middle = (start + timedelta(milliseconds=longest[length] / 2)).isoformat()
    halves = [sandbox / "first.nettrace", sandbox / "second.nettrace"]
    nettrace("merge", recorder.output, "--until", middle, "-o", halves[0])
    nettrace("merge", recorder.output, "--since", middle, "-o", halves[1])

    joined = report_on(app, view, *halves)
    assert (joined[total], joined[table]) == (whole[total], whole[table])

    # Each half has its own part of the pause, and the first lists the activity as open.
    parts = [report_on(app, view, half) for half in halves]
    if view == "gc":
        assert all(part["stopped_ms"] > 0 for part in parts)
        assert sum(part["stopped_ms"] for part in parts) == pytest.approx(whole["stopped_ms"])
    else:
        assert longest["time"] in [row["time"] for row in parts[0]["open_activities"]]
        assert parts[1]["slowest"][0] == longest
