"""The diagnostic port: runtimes that come to the daemon, and wait to be resumed."""

import os
import select
import signal
import socket
import struct

import pytest
from support import dotnet
from support.cli import nettrace
from support.dotnet import runtimes
from support.providers import RUNTIME
from support.wait import DEADLINE
from support.workload import EVENTS

ALL_WITH_PORTS = runtimes(5, 6, 7, 8, 9, 10)
RESUME = b"DOTNET_IPC_V1\0" + struct.pack("<HBBH", 20, 4, 1, 0)

# The default profile takes the user's first session, and the workload's events need another.
SECOND_IN_LINE = f"""
[profile events]
providers = {EVENTS}
stacks = no
[target orders]
name = Orders
profile = default, events
"""


@pytest.fixture
def port(sandbox):
    return sandbox / "port"


@pytest.fixture
def listening(daemon, port):
    def start(*flags, **options):
        recorder = daemon("--diagnostic-port", port, "--providers", EVENTS, *flags, **options)
        recorder.wait_ready()
        return recorder

    return start


@pytest.mark.parametrize("runtime", ALL_WITH_PORTS)
def test_a_short_life_is_recorded_once_from_its_first_instruction(
    workload, listening, port, reader, runtime
):
    """The daemon also finds its socket. It is over within moments, and still has names."""
    recorder = listening("--old-runtimes", "--profile", "jit")
    app = workload(
        runtime, name="Orders", args=["mark text=first"], env={"DOTNET_DiagnosticPorts": port}
    )
    app.finish()
    recorder.wait_log("ended")

    events = reader.events(*recorder.stop(), stacks=True)
    (attach,) = [event for event in events if event["event"] == "Attach"]
    (mark,) = [event for event in events if event["event"] == "Mark"]
    assert attach["pid"] == mark["pid"] == app.pid
    assert attach["fields"]["Assembly"] == "Orders"
    assert "Workload.Program.Main(class System.String[])" in mark["stack"]
    compiled = [e["fields"].get("MethodName") for e in events if e["provider"] == RUNTIME]
    assert "Main" in compiled


def test_children_inherit_the_port_and_are_recorded(workload, listening, port, reader):
    recorder = listening()
    app = workload(env={"DOTNET_DiagnosticPorts": port})
    child = app.run("spawn", commands="mark text=child")
    app.run("mark", text="parent")
    assert child["code"] == 0
    assert reader.marks(*recorder.stop()) == [(child["pid"], "child"), (app.pid, "parent")]


def test_the_port_alone_is_enough(sandbox, workload, listening, port, reader):
    recorder = listening()
    env = {"DOTNET_DiagnosticPorts": f"{port},nosuspend", "TMPDIR": sandbox.folder("elsewhere")}
    app = workload(env=env)
    recorder.wait_recording(app)
    app.run("mark", text="by the port")
    assert reader.marks(*recorder.stop()) == [(app.pid, "by the port")]
    app.run("wait-disabled")


@pytest.mark.parametrize(
    "flags, config, reason",
    [
        (["--no-auto-attach"], "", "not recorded"),
        ([], "[target quiet]\nname = Orders\nrecord = no\n", "not recorded"),
        (["--set", "limits.sessions_per_user=1"], SECOND_IN_LINE, "sessions_per_user"),
        (["--pid", "1"], "", "ready"),
    ],
    ids=["not asked for", "ignored", "attach fails", "another is wanted"],
)
def test_a_runtime_that_is_not_recorded_is_resumed(
    workload, listening, port, flags, config, reason
):
    recorder = listening(*flags, config=config)
    app = workload(name="Orders", env={"DOTNET_DiagnosticPorts": port})
    recorder.wait_log(reason)
    assert app.run("enabled") == {"enabled": False}
    app.finish()


def test_one_that_is_turned_away_is_resumed_once_and_then_left_in_peace(listening, port):
    """The test plays the runtime, which drops a command whose connection is already closed."""
    recorder = listening("--pid", "1")

    def visit(cookie):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(DEADLINE)
        connection.connect(str(port))
        connection.sendall(b"ADVR_V1\0" + cookie * 16 + struct.pack("<QH", os.getpid(), 0))
        return connection

    with visit(b"a") as first:
        assert first.recv(100) == RESUME
        # The daemon has dealt with the second visit once it has answered a later one.
        with visit(b"a") as second, visit(b"b") as later:
            assert later.recv(100) == RESUME
            assert not select.select([first, second], [], [], 0)[0]
    recorder.stop()


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_a_runtime_is_resumed_while_the_main_process_is_stuck(workload, listening, port, runtime):
    recorder = listening()
    recorder.freeze()
    app = workload(runtime, env={"DOTNET_DiagnosticPorts": port})
    recorder.thaw()
    recorder.wait_recording(app)
    app.run("wait-enabled")


def test_a_runtime_that_started_first_waits_and_outlives_a_restart(
    workload, listening, port, reader
):
    app = workload(env={"DOTNET_DiagnosticPorts": port}, wait=False)
    app.send("mark", text="first")
    recorder = listening()
    app.wait_ready()
    app.receive()
    recorder.stop(signal.SIGINT)

    recorder = listening()
    recorder.wait_recording(app)
    app.run("mark", text="second")
    assert reader.marks(*recorder.stop()) == [(app.pid, "first"), (app.pid, "second")]


def test_record_traces_a_command_and_its_children_and_returns_its_status(sandbox, reader):
    """A shell runs two workloads, and the first starts a third."""
    script = '"$@" "mark text=first" "spawn commands=mark"; "$@" "mark text=last" "exit code=7"'
    command = ["sh", "-c", script, "sh", *dotnet.command("Workload")]
    output = sandbox / "command.nettrace"
    flags = ["--providers", EVENTS, "-o", output]
    nettrace("record", *flags, "--", *command, status=7, env={"TMPDIR": sandbox.sockets})

    found = reader.marks(output)
    assert [text for _, text in found] == ["first", "", "last"]
    assert len({pid for pid, _ in found}) == 3
