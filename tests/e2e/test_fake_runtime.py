"""The fake runtime passes for a real one with Microsoft's collector and reader."""

import time

from support.dotnet_trace import capture
from support.fake_runtime import FAKE_PROVIDER
from support.workload import EVENTS, PROVIDER


def test_a_series_goes_only_to_the_session_that_asks_for_it(sandbox, fake_runtime, reader):
    fake = fake_runtime(count=20_000, rate=0, threads=2)
    with capture(sandbox, fake, "--providers", "Other") as idle:
        with capture(sandbox, fake, "--providers", FAKE_PROVIDER) as chosen:
            assert fake.wait_sent() == {fake.pid: 20_000}
    fake.finish()

    events = reader.events(chosen, stacks=True)
    assert [event["fields"]["number"] for event in events] == list(range(20_000))
    assert len({event["tid"] for event in events}) == 2
    assert len({tuple(event["stack"]) for event in events}) == 2
    assert reader.summary(chosen)["lost"] == 0
    assert reader.events(idle) == []


def test_a_replay_is_the_recording_moved_to_now(sandbox, workload, fake_runtime, reader):
    app = workload()
    with capture(sandbox, app, "--providers", EVENTS) as recording:
        app.run("wait-enabled")
        app.run("series", threads=2, count=5000)
    fake = fake_runtime(replay=recording, provider=PROVIDER)
    with capture(sandbox, fake, "--providers", PROVIDER) as replay:
        fake.wait_sent()

    before, after = (
        reader.events(path, stacks=True, provider=PROVIDER) for path in (recording, replay)
    )
    assert len(before) == 10_000
    assert [(e["tid"], e["fields"], e["stack"]) for e in after] == [
        (e["tid"], e["fields"], e["stack"]) for e in before
    ]
    assert {event["pid"] for event in after} == {fake.pid}
    assert before[-1]["time"] < after[0]["time"] < after[-1]["time"] < time.time_ns()


def test_each_of_many_processes_has_its_own_socket(sandbox, fake_runtime):
    fake = fake_runtime(processes=20)
    named = [int(path.name.split("-")[2]) for path in sandbox.sockets.iterdir()]
    assert sorted(named) == sorted(set(fake.pids)) and len(named) == 20
    fake.finish()
    assert list(sandbox.sockets.iterdir()) == []
