"""Applications stop, crash, churn, flood and come in hundreds. Nobody else pays for it."""

import resource
import signal

import pytest

from support.cli import nettrace, nettrace_json, printed
from support.daemon import LOSSLESS
from support.dotnet import runtimes
from support.environment import program
from support.fake_runtime import FAKE_PROVIDER
from support.faults import (
    PROMPT,
    assert_unharmed,
    let_the_fault_last,
    lost,
    numbers,
    sized,
    stop_and_verify,
    written,
)
from support.reports import report_on
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS


def test_a_stopped_application_holds_up_nobody_and_loses_nothing(workload, daemon):
    app, neighbour = workload(), workload()
    recorder = daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_recording(app, neighbour)
    app.run("tick", every_ms=1)
    app.run("sleep", ms=50)
    app.freeze()
    let_the_fault_last()
    neighbour.run("mark", text="meanwhile")
    recorder.wait_written("meanwhile")
    app.thaw()
    sent = app.run("stop")["steps"]
    files = stop_and_verify(recorder)

    assert numbers(files, app.pid) == list(range(sent))
    assert_unharmed(app)


@pytest.mark.parametrize("runtime", runtimes(3, 6, 10))
def test_an_application_that_is_stopped_during_attach_is_recorded_later(workload, daemon, runtime):
    app = workload(runtime)
    app.freeze()
    flags = ["--providers", EVENTS, "--old-runtimes"]
    # The first daemon does not live to hear the answer.
    first = daemon(*flags)
    wait_for(lambda: first.listed(app), "it to be found")
    first.stop()
    recorder = daemon(*flags, config=LOSSLESS)
    assert "not answered" in wait_for(lambda: recorder.listed(app), "it to be found")["reason"]
    let_the_fault_last()
    app.thaw()
    recorder.wait_recording(app)
    app.run("wait-enabled")
    app.run("mark", text="awake")

    assert marks(stop_and_verify(recorder), app.pid) == ["awake"]
    assert_unharmed(app)


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_a_stop_does_not_wait_for_a_stopped_application(workload, daemon, runtime):
    app = workload(runtime)
    recorder = daemon("--providers", EVENTS, config="[limits]\nstop_timeout = 500ms")
    recorder.wait_recording(app)
    app.run("tick")
    app.freeze()
    files = stop_and_verify(recorder)
    let_the_fault_last()
    app.thaw()

    (off,) = recorder_events(files, app.pid, "SessionOff")
    assert "did not come in time" in off["Reason"]
    (truncated,) = recorder_events(files, app.pid, "Truncated")
    assert truncated["Session"] == off["Session"]
    assert "More may be lost, uncounted: 1 session was" in nettrace("info", *files).stdout
    assert report_on(app, "processes", *files)["truncated"] == 1
    assert "What 1 truncated session lost" in nettrace("report", "gc", *files).stdout
    app.run("wait-disabled")
    assert_unharmed(app)


def test_a_stop_under_overload_keeps_all_that_reached_a_socket(fake_runtime, daemon):
    """Every socket is full when the stop begins, and reading them takes longer than it may."""
    fakes = fake_runtime(processes=sized(20, 200), rate=0)
    recorder = daemon("--providers", FAKE_PROVIDER, config=PROMPT.replace("100s", "100ms"))
    recorder.wait_log("recording", count=len(fakes.pids))
    files = stop_and_verify(recorder)
    sent = fakes.wait_sent()

    kept, missing = written(files, FAKE_PROVIDER), lost(files)
    told = printed(*files, "--provider", "Nettraced", "--event", "Truncated")
    truncated = {event["pid"] for event in told}
    assert nettrace_json("info", *files)["truncated"] == len(truncated)
    for pid in fakes.pids:
        # A fake runtime does not count a block that was cut, whose whole events are kept.
        surplus = kept.get(pid, 0) + missing.get(pid, 0) - sent[pid]
        assert surplus == 0 or (surplus > 0 and pid in truncated)


def test_a_crash_loop_is_recorded_life_by_life(workload, daemon):
    recorder = daemon("--providers", EVENTS, config=PROMPT)
    lives = sized(6, 200)
    for life in range(lives):
        app = workload()
        app.run("wait-enabled")
        if life % 2:
            app.run("crash")
        else:
            app.run("flood")
            app.signal(signal.SIGKILL)
        app.wait()
        app.close()
    wait_for(lambda: not recorder.ask("ps")["processes"], "the last to be forgotten")
    assert not any(recorder.ask("status")["sessions"].values())
    files = stop_and_verify(recorder)

    assert len(printed(*files, "--provider", "Nettraced", "--event", "Exit")) == lives


def test_every_one_of_many_short_threads_is_accounted_for(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_recording(app)
    # Each thread takes 100 KB of the session's buffer, so a batch fits however slowly it is read.
    batches, size = sized(1, 50), 2000
    for batch in range(batches):
        app.run("churn", count=size)
        app.run("mark", text=f"batch {batch}.")
        recorder.wait_written(f"batch {batch}.")
    files = stop_and_verify(recorder)

    assert numbers(files, app.pid) == list(range(size)) * batches
    assert_unharmed(app)


@pytest.mark.alone
def test_many_applications_start_at_once(workload, daemon):
    """Each takes about 10 MB."""
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_ready()
    apps = [workload(wait=False) for _ in range(sized(8, 500))]
    for app in apps:
        app.wait_ready()
    recorder.wait_recording(*apps)
    for app in apps:
        app.run("series", count=100)
    files = stop_and_verify(recorder)

    assert written(files) == {app.pid: 100 for app in apps} and not lost(files)
    for app in apps:
        assert_unharmed(app)


def test_many_fake_runtimes_appear_in_the_same_instant(fake_runtime, daemon):
    recorder = daemon("--providers", FAKE_PROVIDER, config=LOSSLESS)
    recorder.wait_ready()
    fakes = fake_runtime(processes=sized(60, 500), count=100)
    sent = fakes.wait_sent()
    files = stop_and_verify(recorder)

    assert written(files, FAKE_PROVIDER) == sent == dict.fromkeys(fakes.pids, 100)


def test_when_descriptors_run_out_the_rest_wait_their_turn(workload, fake_runtime, daemon):
    app = workload()
    limit = [program("prlimit"), "--nofile=160:160"]
    recorder = daemon("--providers", f"{EVENTS},{FAKE_PROVIDER}", config=PROMPT, wrapper=limit)
    recorder.wait_recording(app)
    app.run("tick")
    crowd = fake_runtime(processes=40, count=10)
    recorder.wait_log("too few descriptors")
    recorder.tell("rotate")
    late = workload()
    crowd.finish()
    recorder.wait_recording(late)
    sent = app.run("stop")["steps"]
    files = stop_and_verify(recorder)

    assert numbers(files, app.pid) == list(range(sent))
    assert_unharmed(app)
    assert_unharmed(late)


def test_no_session_starts_that_there_is_no_descriptor_for(fake_runtime, daemon):
    recorder = daemon("--providers", FAKE_PROVIDER)
    recorder.wait_ready()
    limits = resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, (64, limits[1]))
    fake = fake_runtime(count=10)
    recorder.wait_log("too few descriptors")
    assert fake.commands() == ["ProcessInfo3"]

    resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, limits)
    assert fake.wait_sent() == {fake.pid: 10}


def test_a_flood_without_a_budget_costs_its_neighbour_nothing(workload, daemon):
    """The flood is far more than the merger may hold, so it also forces the watermark."""
    flooder, neighbour = workload(), workload()
    recorder = daemon("--providers", EVENTS, config=f"{LOSSLESS}memory = 1M")
    recorder.wait_recording(flooder, neighbour)
    neighbour.run("tick")
    flooded = sized(300_000, 20_000_000)
    flooder.send("flood", count=flooded)
    wait_for(lambda: recorder.listed(flooder)["events"] > flooded // 2, "the flood")
    flooder.receive()
    sent = neighbour.run("stop")["steps"]
    files = stop_and_verify(recorder)

    missing = lost(files)
    assert numbers(files, neighbour.pid) == list(range(sent)) and neighbour.pid not in missing
    assert written(files)[flooder.pid] + missing.get(flooder.pid, 0) == flooded
    assert_unharmed(flooder)
    assert_unharmed(neighbour)


def test_a_flood_over_its_budget_is_shed_alone(workload, daemon):
    flooder, neighbour = workload(), workload()
    recorder = daemon("--providers", EVENTS, config=PROMPT.replace("rate = off", "rate = 256K"))
    recorder.wait_recording(flooder, neighbour)
    neighbour.run("tick")
    flooder.run("flood")
    let_the_fault_last()
    recorder.wait_log(rf"\(pid {flooder.pid}\): session 'baseline' is over its budget")
    assert recorder.listed(neighbour)["attached"]
    flooder.run("stop")
    recorder.wait_recorder_events("Shed", flooder.pid)
    sent = neighbour.run("stop")["steps"]
    files = stop_and_verify(recorder)

    assert numbers(files, neighbour.pid) == list(range(sent))
    assert neighbour.pid not in lost(files) and recorder_events(files, neighbour.pid, "Shed") == []
    assert_unharmed(flooder)
    assert_unharmed(neighbour)
