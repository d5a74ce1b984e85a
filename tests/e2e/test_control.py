"""The control socket: its protocol, who may use it, and clients that misbehave."""

import contextlib
import grp
import json
import os
import signal
from pathlib import Path

import pytest
from support.cli import nettrace, nettrace_json
from support.control import Connection
from support.daemon import Daemon
from support.environment import built, missing, program
from support.namespaces import NOBODY, as_user
from support.process import run
from support.recorder_events import marks
from support.wait import wait_for
from support.workload import EVENTS


def socat(path, text, wrapper=()):
    command = [*wrapper, program("socat"), "-t", "120", "-", f"UNIX-CONNECT:{path}"]
    return [json.loads(line) for line in run(*command, input=text).stdout.splitlines()]


def test_socat_gets_an_answer_to_each_line_in_order(daemon):
    recorder = daemon()
    recorder.wait_ready()
    answers = socat(
        recorder.control,
        '{"command": "rotate", "id": 1}\r\n\n'
        '{"version": 1, "command": "ps", "id": "two"}\n'
        '{"command": "status"}',
    )
    assert [(each["version"], each["ok"], each.get("id")) for each in answers] == [
        (1, True, 1),
        (1, True, "two"),
        (1, True, None),
    ]
    assert answers[1]["processes"] == []
    assert answers[2]["pid"] == recorder.pid
    assert f"uid {os.geteuid()} asks to rotate" in recorder.log


BAD_REQUESTS = [
    (b"status", "invalid", "one line of JSON"),
    (b"\xff\x00{", "invalid", "one line of JSON"),
    (b"[" * 10000, "invalid", "one line of JSON"),
    (b'["ps"]', "invalid", "an object with a command"),
    (b'{"command": "ps", "command": "rotate"}', "invalid", "duplicate"),
    (b'{"command": "statu"}', "unsupported", "did you mean 'status'?"),
    (b'{"command": "ps", "version": 2}', "unsupported", "only version 1"),
    (b'{"command": "attach", "pid": 1, "durration": 5}', "invalid", "did you mean 'duration'?"),
    (b'{"command": "attach"}', "invalid", "either 'pid' or 'name'"),
    (b'{"command": "attach", "pid": "1"}', "invalid", "'pid' must be"),
    (b'{"command": "attach", "name": 1}', "invalid", "'name' must be a string"),
    (b'{"command": "attach", "pid": 1, "duration": 1e300}', "invalid", "at most a year"),
    (b'{"command": "attach", "pid": 1, "duration": -1}', "invalid", "must be seconds"),
    (b'{"command": "attach", "pid": 1, "duration": 0}', "invalid", "at least"),
    (b'{"command": "attach", "pid": 1, "providers": ""}', "invalid", "provider"),
    (b'{"command": "detach", "pid": 1, "scope": "some"}', "invalid", "'scope' must be"),
    (b'{"command": "detach", "name": "\\u001b[2J"}', "not_found", "no .NET process"),
]


def test_bad_requests_are_explained_and_the_connection_goes_on(daemon):
    recorder = daemon()
    recorder.wait_ready()
    with Connection(recorder.control) as connection:
        for line, error, message in BAD_REQUESTS:
            connection.socket.sendall(line + b"\n")
            answer = connection.receive()
            assert (answer["ok"], answer["error"]) == (False, error), line
            assert message in answer["message"], line
        assert connection.ask(command="status")["ok"]

        connection.socket.sendall(b" " * (65 * 1024))
        assert "at most 65536 bytes" in connection.receive()["message"]
        assert connection.receive() is None


def test_stuck_clients_delay_nobody(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(Connection(recorder.control)) for _ in range(100)]
        silent[-1].socket.sendall(b'{"command": "sta')
        deaf = stack.enter_context(Connection(recorder.control))
        deaf.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                deaf.socket.send(b'{"id": "%s"}\n' % (b"x" * 60000))
        app.run("mark", text="meanwhile")
        recorder.wait_written("meanwhile")
        assert recorder.listed(app)["attached"]
        assert silent[0].receive() is None
        assert marks(recorder.stop(), app.pid) == ["meanwhile"]
    assert not recorder.control.exists()


def test_only_root_the_daemons_user_and_the_group_get_in(sandbox, daemon):
    admins, others = grp.getgrnam("daemon"), grp.getgrnam("bin")
    sandbox.path.chmod(0o755)
    config = sandbox / "nettraced.conf"
    config.write_text(f"[control]\ngroup = {admins.gr_name}\n")
    recorder = daemon("--config", config)
    recorder.wait_ready()

    def reload_as(**who):
        (answer,) = socat(recorder.control, '{"command": "reload"}\n', as_user(**who))
        return answer

    assert reload_as(groups=f"{others.gr_gid},{admins.gr_gid}")["ok"]
    assert f"uid {NOBODY} asks to reload" in recorder.log
    config.write_text(f"[control]\ngroup = {others.gr_name}\n")
    assert reload_as(gid=admins.gr_gid)["ok"]
    assert reload_as(gid=others.gr_gid)["ok"]

    # Nothing is sent: a write after the daemon has hung up would end socat before it reads.
    command = [program("socat"), "-u", f"UNIX-CONNECT:{recorder.control}", "-"]
    refusal = json.loads(run(*as_user(gid=admins.gr_gid), *command).stdout)
    assert refusal["error"] == "denied" and f"the group {others.gr_name}" in refusal["message"]
    assert f"uid {NOBODY} (pid" in recorder.log


def test_an_activated_socket_is_served_and_kept_from_the_connector(sandbox):
    path = sandbox / "activated"
    command = [program("systemd-socket-activate"), "--listen", path, built("nettraced")]
    command += ["--config", "/dev/null", "--control", sandbox / "unused"]
    command += ["--socket-dir", sandbox.sockets, "--output", sandbox / "out"]
    recorder = sandbox.start_as(Daemon, command)
    recorder.output = sandbox / "out"
    recorder.wait_log("Listening on")
    assert nettrace_json("--control", path, "status")["pid"] == recorder.pid
    assert not (sandbox / "unused").exists()

    if os.geteuid() != 0:
        missing("the right to look into the connector", cure="root has it")
    (connector,) = run(program("pgrep"), "-P", recorder.pid).stdout.split()
    listener = os.readlink(f"/proc/{recorder.pid}/fd/3")
    assert listener.startswith("socket:")
    assert listener not in run("ls", "-l", f"/proc/{connector}/fd", status=None).stdout
    recorder.stop()
    assert path.exists()


def test_a_socket_in_use_is_left_alone_and_a_stale_one_replaced(sandbox, daemon):
    first = daemon()
    first.wait_ready()
    second = daemon(output=sandbox / "other")
    assert second.wait() == 1 and "cannot listen on" in second.log
    assert first.ask("status")["pid"] == first.pid
    first.kill()
    assert "no daemon is listening" in first.tell("status", status=1).stderr
    third = daemon(output=sandbox / "other")
    assert third.ask("status")["pid"] == third.pid


def test_ps_status_and_rotate_agree_with_the_files(workload, daemon):
    app = workload(name="Orders")
    shy = workload(name="Billing", env={"NETTRACED_PROFILE": "off"})
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    recorder.wait_log("not recorded: opted out")
    app.run("tick", every_ms=5)
    wait_for(lambda: recorder.listed(app)["events_per_second"] > 0, "a rate")
    app.run("stop")
    app.run("mark", text="last")
    recorder.wait_written("last")

    lines = recorder.tell("ps").stdout.splitlines()
    assert lines[0].split()[:2] == ["PID", "NAME"]
    rows = {line.split()[1]: line for line in lines[1:]}
    assert rows["Orders"].split()[0] == str(app.pid) and rows["Orders"].endswith("recording")
    assert rows["Billing"].endswith("not recorded: opted out by NETTRACED_PROFILE=off")
    assert not recorder.listed(shy)["attached"]

    (chosen,) = recorder.ask("ps", "--label", "service=ord*,Search")["processes"]
    assert chosen["pid"] == app.pid
    none = recorder.tell("ps", "--label", "service=Orders", "--label", "image=no-such")
    assert len(none.stdout.splitlines()) == 1 and "no process has such labels" in none.stderr

    recorder.tell("rotate")
    (finished,) = recorder.files()
    nettrace("verify", finished)
    assert marks([finished], app.pid) == ["last"]
    status = recorder.ask("status")
    assert status["processes"] == {"found": 2, "attached": 1}
    assert (status["files"], status["lost"]) == (1, {"runtime": 0, "discarded": 0})
    assert status["events"] >= recorder.listed(app)["events"] > 1
    assert "1 recorded, of 2 found" in recorder.tell("status").stdout


@pytest.mark.parametrize(
    "args, message",
    [
        (["ps", "extra"], "unexpected argument"),
        (["ps", "--label", "colour=red"], "the keys are service"),
        (["attach"], "name one process"),
        (["attach", "0"], "not a process id"),
        (["attach", "1", "--duration", "soon"], "--duration"),
        (["detach", "1", "2"], "name one process"),
    ],
)
def test_wrong_usage_needs_no_daemon(sandbox, args, message):
    assert message in nettrace("--control", sandbox / "ctl", *args, status=2).stderr


def test_a_snapshot_outlasts_retention(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, config="[limits]\nhold_back = 100ms\n")
    recorder.wait_recording(app)
    app.run("mark", text="first")
    recorder.wait_written("first")
    recorder.tell("rotate")
    app.run("mark", text="second")
    recorder.wait_written("second")
    pinned = recorder.tell("snapshot", "--after", "100ms", "--reason", "a stall").stdout.split()
    assert pinned == [str(path) for path in recorder.files()]
    assert marks(pinned, app.pid) == ["first", "second"]
    assert "asks to take a snapshot from 10 min before to 100 ms after: a stall" in recorder.log

    recorder.config.write_text("[output]\nmin_free = off\nkeep_time = 1s\n")
    recorder.tell("reload")
    app.run("mark", text="third")
    recorder.wait_written("third")
    recorder.tell("rotate")
    wait_for(lambda: recorder.ask("status")["spool"]["deleted"], "the third file to be deleted")
    assert [str(path) for path in recorder.files()] == pinned
    recorder.wait_status("spool", pinned_files=2)


def test_clients_find_a_folder_that_was_named_relatively(sandbox, fake_runtime, daemon):
    home = sandbox.folder("home")
    fake = fake_runtime()
    recorder = daemon(output=Path("traces"), cwd=home)
    recorder.output = home.resolve() / "traces"
    recorder.wait_recording(fake)

    pinned = recorder.tell("snapshot").stdout.split()
    assert pinned and pinned == [str(path) for path in recorder.files()]
    assert [process["pid"] for process in recorder.ask("info")["processes"]] == [fake.pid]
    recorder.stop()
    assert "no daemon is listening" in recorder.tell("info", status=1).stderr


def test_a_daemon_that_is_stopping_does_not_reload(workload, daemon):
    app = workload()
    recorder = daemon(config="[limits]\nstop_timeout = 10m\n")
    recorder.wait_recording(app)
    app.freeze()
    recorder.signal(signal.SIGTERM)
    wait_for(lambda: recorder.ask("status")["state"] == "stopping", "the stop to begin")
    refusal = recorder.tell("reload", status=None)
    app.thaw()

    assert recorder.wait() == 0
    assert refusal.returncode == 1 and "the daemon is stopping" in refusal.stderr


def test_a_relative_folder_needs_no_right_to_the_parents(sandbox, fake_runtime, daemon):
    home = sandbox.folder("private/home")
    fake = fake_runtime()
    shut_out = ["sh", "-c", 'chmod 0 .. && exec "$@"', "sh"]
    try:
        recorder = daemon(output=Path("traces"), cwd=home, wrapper=shut_out)
        recorder.wait_recording(fake)
        pinned = recorder.tell("snapshot").stdout.split()
    finally:
        home.parent.chmod(0o700)
    nettrace("verify", *pinned)
    assert pinned


def test_a_snapshot_needs_neither_its_client_nor_its_whole_time(fake_runtime, daemon):
    fake = fake_runtime()
    recorder = daemon()
    recorder.wait_recording(fake)
    assert "at most an hour" in recorder.tell("snapshot", "--after", "2h", status=2).stderr
    with Connection(recorder.control) as impatient:
        impatient.send(command="snapshot", after="1h")
    with Connection(recorder.control) as patient:
        patient.send(command="snapshot", after=3000)
        recorder.wait_log("asks to take a snapshot", 2)
        files = recorder.stop()
        assert patient.receive()["files"] == [str(path) for path in files] != []
