"""Rate budgets, on a real exception storm. bench/shedding.py measures what they save."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import nettrace, printed
from support.control import DEFAULT_SESSIONS, session_states
from support.daemon import LOSSLESS
from support.dotnet import runtimes
from support.exporting import nanoseconds
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS

BUDGET = "[limits]\nexception_rate = 16K\n"
STORM = 3000

# The system's clock may be slewed after a file has noted it.
CLOCK_ERROR = 10_000_000


def exceptions_session(recorder, app):
    (session,) = [each for each in recorder.listed(app)["sessions"] if each["name"] == "exceptions"]
    return session


def wait_shed(recorder, app, pause):
    recorder.wait_log(
        f"session 'exceptions' is over its budget of 16 KiB/s, and is off for {pause}"
    )
    wait_for(lambda: "starts_in_seconds" in exceptions_session(recorder, app), "its stream to end")


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_a_storm_is_shed_alone_and_retried_ever_later(workload, daemon, runtime):
    app = workload(runtime)
    recorder = daemon(config=BUDGET)
    recorder.wait_recording(app)
    app.run("storm", count=STORM)
    wait_shed(recorder, app, "10 s")
    app.run("gc", count=5)
    recorder.tell("rotate")
    report = nettrace("report", "exceptions", *recorder.files()).stdout
    assert "not recorded" in report.lower(), report

    wait_for(lambda: exceptions_session(recorder, app)["state"] == "running", "the retry")
    app.run("throw", message="calm again")
    app.run("storm", count=STORM)
    wait_shed(recorder, app, "20 s")
    app.run("gc", count=5)
    files = recorder.stop()

    nettrace("verify", *files)
    events = printed(*files, "--provider", "Microsoft-Windows-DotNETRuntime")
    numbers = [event["fields"]["Count"] for event in events if event["id"] == 1]
    assert len(numbers) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    assert any(event["fields"].get("ExceptionMessage") == "calm again" for event in events)
    sheds = {each["SinceUnixNs"]: each for each in recorder_events(files, app.pid, "Shed")}
    assert [each["Session"] for each in sheds.values()] == ["exceptions"] * 2
    assert all(each["BytesPerSecond"] > each["BudgetBytesPerSecond"] for each in sheds.values())


def test_what_attach_adds_is_shed_too(workload, daemon):
    app = workload()
    recorder = daemon("--no-auto-attach", config=BUDGET)
    recorder.tell("attach", app.pid)
    app.run("storm", count=STORM)
    recorder.wait_log("session 'attach 1 exceptions' is over its budget")
    assert session_states(recorder.listed(app))["attach 1"] == "running"


def test_the_runtime_is_made_to_forget_a_stopped_sessions_keywords(fake_runtime, daemon):
    fake = fake_runtime()
    recorder = daemon("--set", "discovery.rundown=never")

    def stops():
        return sum("StopTracing" in each for each in fake.commands())

    recorder.wait_recording(fake)
    assert stops() == 0
    recorder.tell("attach", fake.pid, "--providers", "Microsoft-Windows-DotNETRuntime:0x2:5")
    recorder.tell("detach", fake.pid)
    wait_for(lambda: stops() >= 2, "the stops of that session and of the empty one")
    assert set(session_states(recorder.listed(fake))) == set(DEFAULT_SESSIONS)


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_a_file_has_every_event_up_to_the_end_that_it_gives_a_session(workload, daemon, runtime):
    """A runtime stops writing 0.1 s or more before it ends the stream."""
    app = workload(runtime)
    recorder = daemon(config=LOSSLESS)
    recorder.wait_recording(app)
    recorder.tell("attach", app.pid, "--providers", EVENTS)
    app.run("wait-enabled")

    def ends():
        events = printed(recorder.output, "--event", "SessionOff", status=None)
        return [nanoseconds(e["time"]) for e in events if e["fields"]["Session"] == "attach 1"]

    def detach():
        recorder.tell("detach", app.pid)
        wait_for(ends, "the session's end to be written")

    written_by = {}
    with ThreadPoolExecutor(1) as pool:
        detached = pool.submit(detach)
        while not detached.done():
            text = f"mark {len(written_by)}"
            app.run("mark", text=text)
            written_by[text] = time.time_ns()
        detached.result()
    files = recorder.stop()

    (off,) = ends()
    due = {text for text, by in written_by.items() if by < off - CLOCK_ERROR}
    assert due - set(marks(files, app.pid)) == set()
