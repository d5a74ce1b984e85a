"""The daemon is killed, the power fails, or the connector hangs or dies."""

import datetime
import itertools
import os
import random
import signal
import time

import pytest

from support import proc
from support.cli import nettrace, printed
from support.daemon import LOSSLESS
from support.dotnet import runtimes
from support.faults import (
    FULL_SIZE,
    PROMPT,
    assert_unharmed,
    numbers,
    set_timeouts,
    sized,
    stop_and_verify,
)
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS

HOLD_BACK = 1.0


def seconds(event):
    return datetime.datetime.fromisoformat(event["time"][:26] + "+00:00").timestamp()


def kill(recorder):
    """With its connector, as a service manager would."""
    recorder.kill()
    recorder.close()


@pytest.mark.alone
def test_kills_at_random_moments_leave_valid_files_and_recorded_gaps(workload, daemon):
    chance = random.Random(7)
    app = workload()
    app.run("tick")
    kills = []
    for turn in range(sized(6, 200)):
        recorder = daemon("--providers", EVENTS, "--max-age", "1s", config=LOSSLESS)
        if turn % 3 == 0:
            recorder.wait_recording(app)
            app.run("mark", text=f"turn {turn}.")
            recorder.wait_written(f"turn {turn}.")
        time.sleep(chance.random() ** 3 * 2)
        if turn % 3 == 0:
            kills.append(time.time())
        kill(recorder)
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_recording(app)
    app.run("stop")
    files = stop_and_verify(recorder)

    assert len(marks(files, app.pid)) == len(kills)
    ticks = printed(*files, "--event", "Flood")
    gaps = recorder_events(files, app.pid, "Gap")
    gaps = [(gap["SinceUnixNs"] / 1e9, gap["UntilUnixNs"] / 1e9) for gap in gaps]
    assert len(gaps) >= len(kills)
    for before, after in itertools.pairwise(ticks):
        step = after["fields"]["number"] - before["fields"]["number"]
        told = any(since < seconds(after) and until > seconds(before) for since, until in gaps)
        assert step == 1 or (step > 1 and told), (before, after)
    if FULL_SIZE:
        times = [seconds(tick) for tick in ticks]
        worst = max(end - max(each for each in times if each < end) for end in kills)
        print(f"{len(ticks)} events, {len(gaps)} gaps, and a kill lost {worst:.2f} s at most")
        assert worst <= HOLD_BACK + 1
    assert_unharmed(app)


@pytest.mark.parametrize(
    "tail", [b"", bytes(5000), random.Random(1).randbytes(5000)], ids=["none", "zeros", "garbage"]
)
def test_a_torn_file_keeps_its_events_and_names_and_the_gap_follows_it(workload, daemon, tail):
    """The tails are what a power loss leaves."""
    app = workload()
    recorder = daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_recording(app)
    app.run("series", count=100)
    recorder.wait_written("Odd")
    app.run("tick")
    # The last block is not trusted when nonsense follows it.
    for text in ("first", "second"):
        app.run("mark", text=text)
        recorder.wait_written(text)
    kill(recorder)
    (part,) = recorder.output.glob("*.part")
    part.write_bytes(part.read_bytes()[: -1 if tail else None] + tail)

    successor = daemon("--providers", EVENTS, config=PROMPT)
    successor.wait_recording(app)
    recovered, following = stop_and_verify(successor)
    assert recovered.name == part.stem
    series = printed(recovered, "--event", "Numbered")
    assert [event["fields"]["number"] for event in series] == list(range(100))
    assert any("Series.Odd" in frame for frame in series[1]["stack"])
    (gap,) = recorder_events([following], app.pid, "Gap")
    assert gap["SinceUnixNs"] / 1e9 == pytest.approx(seconds(printed(recovered)[-1]), abs=1e-5)
    assert_unharmed(app)


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_restarts_leave_no_sessions_piling_up_in_an_idle_application(workload, daemon, runtime):
    """A runtime has room for 64 sessions, and ends those of a killed daemon only at an event."""
    app = workload(runtime)
    idle = proc.sockets(app.pid)
    for _ in range(sized(10, 50)):
        recorder = daemon(config=PROMPT)
        recorder.wait_recording(app)
        wait_for(lambda: list(recorder.output.glob("*.part")), "a file to be begun")
        kill(recorder)
    recorder = daemon(config=LOSSLESS)
    recorder.wait_recording(app)
    wait_for(lambda: proc.sockets(app.pid) == idle + 1, "the old sessions to end")
    recorder.stop()
    wait_for(lambda: proc.sockets(app.pid) == idle, "all sessions to end")
    assert_unharmed(app)


def test_a_hung_connector_stops_no_stream_and_then_fails_the_daemon(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, config=f"{PROMPT}stall_timeout = 1h")
    recorder.wait_recording(app)
    os.kill(proc.only_child(recorder.pid), signal.SIGSTOP)
    app.run("flood", count=20_000)
    app.run("mark", text="still read")
    recorder.wait_written("still read")
    assert recorder.ask("status")["state"] == "running"
    set_timeouts(recorder, "1s")

    assert recorder.wait() == 1
    assert "the connector has hung" in recorder.log
    nettrace("verify", *recorder.files())
    assert numbers(recorder.files(), app.pid) == list(range(20_000))
    assert_unharmed(app)


def test_a_connector_that_does_not_end_is_named_as_the_cause_of_a_failed_stop(daemon):
    recorder = daemon(config="[limits]\nstall_timeout = 1h")
    recorder.wait_ready()
    os.kill(proc.only_child(recorder.pid), signal.SIGSTOP)
    recorder.signal(signal.SIGTERM)

    assert recorder.wait() == 1
    assert "the connector does not end" in recorder.log


def test_when_the_connector_dies_the_daemon_finishes_its_file_and_fails(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, config="[limits]\nstop_timeout = 500ms")
    recorder.wait_recording(app)
    app.run("mark", text="before")
    recorder.wait_written("before")
    os.kill(proc.only_child(recorder.pid), signal.SIGKILL)

    assert recorder.wait() == 1
    assert "the connector has died" in recorder.log
    assert marks(recorder.files(), app.pid) == ["before"]
    assert_unharmed(app)


def test_the_connector_ends_with_a_daemon_that_is_killed(fake_runtime, daemon):
    recorder = daemon()
    recorder.wait_recording(fake_runtime())
    connector = proc.only_child(recorder.pid)
    recorder.kill()
    wait_for(lambda: not os.path.exists(f"/proc/{connector}/exe"), "the connector to end")
