"""The disk is full, read-only, failing, stalled or gone. Recording goes on, and tells the truth."""

import json
import re
import shutil
import signal

import pytest

from support.cli import nettrace, nettrace_json
from support.fake_runtime import FAKE_PROVIDER
from support.faults import (
    PROMPT,
    ShimmedDisk,
    SmallDisk,
    assert_unharmed,
    let_the_fault_last,
    lost,
    mark_until_written,
    numbers,
    set_timeouts,
    stop_and_verify,
    written,
)
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS

SERIES = 20_000


def discarded(recorder):
    return recorder.ask("status")["lost"]["discarded"]


def record(disk, app, *flags, config=PROMPT):
    recorder = disk.daemon("--providers", EVENTS, *flags, config=config)
    recorder.wait_recording(app)
    return recorder


def write_one_mark(recorder, app):
    app.run("mark", text="before")
    recorder.wait_written("before")


def overwhelm(recorder, app):
    app.run("series", count=SERIES, text="x" * 30)
    wait_for(lambda: discarded(recorder), "events to be discarded")


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("full", "No space left"),
        ("read-only", "Read-only"),
        ("failing", "Input/output"),
        ("stalled", "did not keep up"),
    ],
)
def test_an_outage_is_counted_and_recording_resumes(sandbox, workload, reader, fault, cause):
    disk = SmallDisk(sandbox) if fault == "full" else ShimmedDisk(sandbox)
    app = workload()
    recorder = record(disk, app, config=f"{PROMPT}write_queue = 512K")
    sent = mark_until_written(recorder, app, "before")

    assert recorder.tell("status", "--check").stdout == ""
    disk.fail(fault)
    overwhelm(recorder, app)
    if fault != "stalled":
        wait_for(lambda: cause in recorder.tell("status", "--check", status=None).stderr, "a check")
    # This one's whole life falls into the outage. It could not exit if its sockets were not read.
    brief = workload(name="Billing")
    recorder.wait_recording(brief)
    brief.run("series", count=SERIES, text="x" * 30)
    assert_unharmed(brief)
    recorder.wait_log(rf"\(pid {brief.pid}\): ended")
    app.run("tick", every_ms=1)
    let_the_fault_last()
    sent += SERIES + app.run("stop")["steps"]
    disk.mend()
    sent += mark_until_written(recorder, app, "after")
    reported = discarded(recorder)
    assert_unharmed(app)
    files = stop_and_verify(recorder)

    kept, missing = written(files), lost(files)
    assert kept[app.pid] + missing[app.pid] == sent
    assert kept.get(brief.pid, 0) + missing.get(brief.pid, 0) == SERIES
    assert sum(reader.summary(path)["lost"] for path in files) == sum(missing.values())
    told = recorder_events(files, app.pid, "Discarded")
    assert sum(each["Count"] for each in told) == missing[app.pid]
    assert any(cause in each["Reason"] for each in told)
    assert 0 < reported <= sum(missing.values())
    life = ["Attach", "SessionOn", "SessionOff", "Exit", "Detach"]
    assert {each["event"] for each in recorder_events(files, brief.pid, *life)} == set(life)
    assert len(recorder_events(files, brief.pid, "Exit")) == 1
    assert all(path.with_suffix(".summary.jsonl").exists() for path in files)


@pytest.mark.parametrize(
    "fault, summaries", [("full", "yes"), ("failing", "yes"), ("failing", "no")]
)
def test_a_file_that_was_cut_short_is_summarised(sandbox, workload, fault, summaries):
    disk = SmallDisk(sandbox) if fault == "full" else ShimmedDisk(sandbox)
    flags = ("--profile", "default", "--set", f"output.summaries={summaries}")
    app = workload()
    recorder = record(disk, app, *flags)
    app.run("throw", count=5)
    write_one_mark(recorder, app)
    disk.fail(fault)
    overwhelm(recorder, app)
    disk.mend()
    mark_until_written(recorder, app, "after")
    first, *_ = stop_and_verify(recorder)

    summary = first.with_suffix(".summary.jsonl")
    assert summary.exists() == (summaries == "yes")
    if summary.exists():
        lines = [json.loads(line) for line in summary.read_text().splitlines()]
        (thrown,) = nettrace_json("report", "exceptions", first)["processes"][0]["exceptions"]
        assert sum(line["exceptions"] or 0 for line in lines) == thrown["count"] == 5


def test_a_report_does_not_take_an_outage_for_calm(sandbox, workload):
    disk = ShimmedDisk(sandbox)
    app = workload(name="Orders")
    disk.fail("failing")
    recorder = disk.daemon(config=PROMPT)
    recorder.wait_recording(app)
    app.run("throw", count=5)
    app.finish()
    recorder.wait_log(rf"\(pid {app.pid}\): ended")
    recorder.tell("rotate", status=1)
    disk.mend()

    report = nettrace("report", "exceptions", *stop_and_verify(recorder)).stdout
    assert "None were kept for Orders" in report and "None happened" not in report


def test_a_flood_into_a_stalled_disk_costs_its_neighbour_nothing(sandbox, workload, fake_runtime):
    disk = ShimmedDisk(sandbox)
    app = workload()
    both = f"{EVENTS},{FAKE_PROVIDER}"
    recorder = disk.daemon("--providers", both, config=f"{PROMPT}write_queue = 8M")
    recorder.wait_recording(app)
    app.run("tick")
    disk.fail("stalled")
    flooder = fake_runtime(count=1_500_000, rate=0)
    flooder.wait_sent()
    wait_for(lambda: discarded(recorder), "events to be discarded")
    events = recorder.ask("status")["events"]
    wait_for(lambda: recorder.ask("status")["events"] > events + 20, "ticks to be taken")
    sent = app.run("stop")["steps"]
    # What is owed when the stop begins is written once the disk is back.
    recorder.signal(signal.SIGTERM)
    app.run("wait-disabled")
    disk.mend()
    files = stop_and_verify(recorder)

    assert numbers(files, app.pid) == list(range(sent))
    assert lost(files) == {flooder.pid: 1_500_000 - written(files, FAKE_PROVIDER)[flooder.pid]}


def test_a_stop_does_not_wait_for_a_stalled_disk_for_ever(sandbox, workload, daemon):
    disk = ShimmedDisk(sandbox)
    app = workload()
    recorder = record(disk, app)
    write_one_mark(recorder, app)
    disk.fail("stalled")
    set_timeouts(recorder, "1s")
    recorder.signal(signal.SIGTERM)

    assert recorder.wait() == 1
    assert "the disk has stalled" in recorder.log
    assert_unharmed(app)
    successor = daemon()
    successor.wait_ready()
    assert marks(stop_and_verify(successor), app.pid) == ["before"]


def test_a_stop_during_an_outage_says_what_no_file_could(sandbox, workload):
    disk = ShimmedDisk(sandbox)
    app = workload()
    disk.fail("failing")
    recorder = record(disk, app)
    overwhelm(recorder, app)
    recorder.signal(signal.SIGTERM)

    assert recorder.wait() == 1
    unwritten = re.search(r"(\d+) events were discarded, and no file", recorder.log)
    assert SERIES <= int(unwritten[1]) < SERIES + 100


def test_a_file_whose_sync_failed_is_finished_when_the_disk_mends(sandbox, workload):
    disk = ShimmedDisk(sandbox)
    app = workload()
    recorder = record(disk, app)
    write_one_mark(recorder, app)
    disk.fail("failing-sync")
    assert "Input/output" in recorder.tell("rotate", status=1).stderr
    assert recorder.files() == []

    disk.mend()
    mark_until_written(recorder, app, "after")
    recorder.tell("rotate")
    assert marks(recorder.files()[:1], app.pid) == ["before"]
    stop_and_verify(recorder)


def test_a_file_and_its_folder_are_synced_before_anyone_is_told(sandbox, fake_runtime):
    disk = ShimmedDisk(sandbox)
    recorder = disk.daemon(config=PROMPT)
    recorder.wait_recording(fake_runtime())
    recorder.tell("rotate")
    calls = disk.calls()

    name = recorder.files()[0].name
    place = calls.index(f"rename {name}")
    assert f"sync {name}.part" in calls[:place] and "sync out" in calls[place:]


@pytest.mark.parametrize("fate", ["deleted", "renamed"])
def test_the_folder_is_made_again(sandbox, workload, daemon, fate):
    app = workload()
    recorder = daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_recording(app)
    app.run("tick")
    mark_until_written(recorder, app, "before")
    # At once, so that the daemon cannot put a file back into a folder that is half deleted.
    moved = recorder.output.rename(sandbox / "moved")
    if fate == "deleted":
        shutil.rmtree(moved)
    recorder.tell("rotate")
    mark_until_written(recorder, app, "after")
    sent = app.run("stop")["steps"]
    files = [*moved.glob("*.nettrace"), *stop_and_verify(recorder)]

    nettrace("verify", *files)
    assert numbers(files, app.pid) == list(range(sent))
    assert_unharmed(app)
