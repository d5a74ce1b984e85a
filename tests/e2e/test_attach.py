"""Recording on request: nettrace attach and detach."""

import os

import pytest
from support.cli import nettrace, printed
from support.control import DEFAULT_SESSIONS, Connection, session_states
from support.dotnet import runtimes
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS

GC_EVENTS = "Microsoft-Windows-DotNETRuntime:0x1:4"


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_attach_adds_providers_and_duplicates_nothing(workload, daemon, runtime):
    app = workload(runtime, name="Orders")
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("mark", text="before")
    app.run("gc", count=2)

    said = recorder.tell("attach", "orders", "--providers", EVENTS, "--profile", "default").stdout
    assert f"Orders (pid {app.pid}): recording for 10 min" in said
    app.run("wait-enabled")
    app.run("mark", text="during")
    app.run("gc", count=3)
    app.run("throw", count=4)

    assert "the rest is still recorded" in recorder.tell("detach", app.pid).stdout
    app.run("mark", text="after")
    app.run("gc", count=2)
    assert session_states(recorder.listed(app)) == DEFAULT_SESSIONS
    files = recorder.stop()

    nettrace("verify", *files)
    assert marks(files, app.pid) == ["during"]
    events = printed(*files, "--provider", "Microsoft-Windows-DotNETRuntime")
    collections = [event["fields"]["Count"] for event in events if event["id"] == 1]
    assert len(collections) == len(set(collections)) == 7
    assert sum(event["id"] == 80 for event in events) == 4
    starts = [each["Session"] for each in recorder_events(files, app.pid, "SessionOn")]
    assert starts.count("baseline") == starts.count("exceptions") == 1
    assert f"uid {os.geteuid()} asks to attach Orders (pid {app.pid}) for 10 min" in recorder.log


def test_a_session_expires_though_its_client_is_gone(workload, daemon):
    app = workload()
    recorder = daemon("--no-auto-attach")
    recorder.wait_ready()
    with Connection(recorder.control) as connection:
        connection.send(command="attach", pid=app.pid, providers=EVENTS, duration=0.3)
    recorder.wait_log("detached")
    app.run("wait-disabled")
    entry = recorder.listed(app)
    assert (entry["attached"], entry["reason"]) == (False, "auto_attach is off")
    (stop,) = recorder_events(recorder.stop(), app.pid, "SessionOff")
    assert stop["Reason"] == "its time was up"


def test_requests_add_up_and_a_repeat_renews(fake_runtime, daemon):
    fake = fake_runtime(processes=2, name="Twin")
    recorder = daemon("--no-auto-attach")
    for pid in fake.pids:
        recorder.wait_log(rf"\(pid {pid}\): not recorded")
    answer = recorder.ask("attach", "Twin", "--duration", "1h")
    assert sorted(each["pid"] for each in answer["processes"]) == sorted(fake.pids)
    recorder.ask("attach", fake.pid, "--providers", "Other")
    before = recorder.listed(fake)["sessions"]
    assert {session["state"] for session in before} == {"running"}

    recorder.ask("attach", fake.pid, "--duration", "5h")
    after = recorder.listed(fake)["sessions"]
    assert [each["name"] for each in after] == [each["name"] for each in before]
    assert [each["ends_in_seconds"] > 3600 for each in after] == [
        not each["providers"].startswith("Other") for each in after
    ]

    with Connection(recorder.control) as connection:
        answers = [
            connection.ask(command="attach", pid=fake.pid, providers=f"More{i}") for i in range(8)
        ]
    assert answers[0]["ok"] and "end them with 'nettrace detach'" in answers[-1]["message"]
    recorder.ask("detach", "Twin")
    assert not any(each["attached"] for each in recorder.ask("ps")["processes"])


def test_a_detached_process_stays_so_until_it_is_attached(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    assert "nothing to stop" in recorder.tell("detach", app.pid, "--added").stdout
    app.run("mark", text="first")
    assert "not recorded any more" in recorder.tell("detach", app.pid).stdout
    recorder.tell("reload")
    app.run("mark", text="unseen")
    entry = recorder.listed(app)
    assert (entry["cause"], entry["reason"]) == ("detached", f"detached by uid {os.geteuid()}")

    assert "as configured" in recorder.tell("attach", app.pid).stdout
    assert "--duration applies only" in recorder.tell("attach", app.pid, "--duration=1s").stdout
    assert "duration_ignored" not in recorder.ask("attach", app.pid)["processes"][0]
    app.run("wait-enabled")
    app.run("mark", text="again")
    assert marks(recorder.stop(), app.pid) == ["first", "again"]


def test_attach_says_why_it_cannot(fake_runtime, daemon):
    fake = fake_runtime(name="Orders")
    old = fake_runtime(name="Legacy", runtime=5)
    recorder = daemon()
    recorder.wait_recording(fake)

    def refusal(*args, status=1):
        return recorder.tell("attach", *args, status=status).stderr

    assert "did you mean 'Orders'?" in refusal("Oders")
    assert "can deadlock" in refusal(old.pid, "--profile", "sampling")
    assert "'sampling'" in refusal(fake.pid, "--profile", "samplin", status=2)
    everything = "Microsoft-Windows-DotNETRuntime:0xFFFFFFFFFFFFFFFF:5"
    assert "force" in refusal(fake.pid, "--providers", everything, status=2)
    assert set(session_states(recorder.listed(fake))) == set(DEFAULT_SESSIONS)
    recorder.ask("attach", fake.pid, "--providers", everything, "--force")


def test_attach_answers_only_once_the_session_runs_or_has_failed(workload, daemon):
    app = workload()
    recorder = daemon("--no-auto-attach")
    recorder.wait_log("not recorded")
    app.freeze()
    with Connection(recorder.control) as connection:
        connection.send(command="attach", pid=app.pid, providers=GC_EVENTS)
        wait_for(lambda: session_states(recorder.listed(app)) == {"attach 1": "starting"}, "it")
        connection.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            connection.socket.recv(1)
        connection.socket.setblocking(True)
        app.kill()
        answer = connection.receive()
    assert not answer["ok"] and not answer["processes"][0]["ok"]
