"""nettrace record: one trace, with no daemon running."""

import signal
import time

import pytest

from support import dotnet
from support.cli import nettrace, nettrace_json
from support.environment import built
from support.process import run
from support.terminal import Terminal
from support.workload import EVENTS


@pytest.fixture
def output(sandbox):
    return sandbox / "one.nettrace"


@pytest.fixture
def record(sandbox, output):
    def start(*args, **options):
        flags = ["--socket-dir", sandbox.sockets, "--providers", EVENTS, "-o", output]
        env = {"TMPDIR": sandbox.folder("scratch")}
        return sandbox.start(built("nettrace"), "record", *flags, *args, env=env, **options)

    return start


def marks(reader, path):
    nettrace("verify", path)
    return sorted((text, pid) for pid, text in reader.marks(path))


def test_it_warns_of_a_provider_that_has_sent_nothing(workload, record):
    app = workload()
    recording = record("-p", app.pid, "--providers", "Test-Worklod")
    app.run("wait-enabled")
    app.ask_runtime()
    app.run("mark", text="heard")
    app.finish()
    assert recording.wait() == 0
    assert "the provider 'Test-Worklod' has sent nothing" in recording.log
    assert "'Test-Workload'" not in recording.log


def test_it_shows_progress_on_a_terminal_until_interrupted(
    sandbox, workload, record, output, reader
):
    wanted, other = workload(), workload()
    with Terminal() as terminal:
        recording = record("-p", wanted.pid, stderr=terminal.fd)
        terminal.wait_text(r"\d:\d\d .*1 process.*Ctrl-C")
        wanted.run("wait-enabled")
        wanted.run("mark", text="wanted")
        assert other.run("enabled") == {"enabled": False}
        recording.signal(signal.SIGINT)
        last_line = terminal.wait_text(r"[^\r]*wrote.*\n").group()

    assert recording.wait() == 0
    assert "Ctrl-C" not in last_line and str(output) in last_line
    assert marks(reader, output) == [("wanted", wanted.pid)]
    assert list((sandbox / "scratch").iterdir()) == []
    wanted.run("wait-disabled")


def test_it_ends_with_the_named_process_and_keeps_a_log_plain(workload, record, output, reader):
    wanted, other = workload(name="Orders"), workload(name="Billing")
    recording = record("-n", "Orders")
    wanted.run("wait-enabled")
    wanted.ask_runtime()
    for app in (other, wanted):
        app.run("mark", text=app.name)
    wanted.finish()

    assert recording.wait() == 0
    assert "\r" not in recording.log and "\x1b" not in recording.log
    assert marks(reader, output) == [("Orders", wanted.pid)]


def test_all_includes_processes_that_start_later(workload, record, output, reader):
    early = workload()
    recording = record("--all")
    early.run("wait-enabled")
    late = workload()
    late.run("wait-enabled")
    early.run("mark", text="early")
    late.run("mark", text="late")
    recording.signal(signal.SIGTERM)

    assert recording.wait() == 0
    assert marks(reader, output) == [("early", early.pid), ("late", late.pid)]


def test_it_stops_after_the_duration(workload, record, output):
    app = workload()
    # A loaded machine may use up a short duration before anything is attached.
    for seconds in (1, 8, 64):
        began = time.monotonic()
        status = record("--all", "--duration", f"{seconds}s").wait()
        assert time.monotonic() - began >= seconds
        if output.exists():
            break

    assert status == 0 and app.running
    assert app.pid in [process["pid"] for process in nettrace_json("info", output)["processes"]]


def test_a_commands_status_is_its_own(record, output, reader):
    recording = record("--", *dotnet.command("Workload"), "mark text=first", "exit code=7")
    pid = recording.read_json()["pid"]

    assert recording.wait() == 7
    assert marks(reader, output) == [("first", pid)]


def test_a_commands_status_survives_a_caller_that_ignores_sigchld(sandbox, output):
    ignoring = ["env", "--ignore-signal=CHLD", built("nettrace")]
    env = {"TMPDIR": sandbox.folder("scratch")}
    run(*ignoring, "record", "-o", output, "--", "sh", "-c", "exit 7", env=env, status=7)


def test_a_commands_output_stays_out_of_a_trace_on_stdout(record, output, reader):
    with output.open("wb") as stream:
        command = [*dotnet.command("Workload"), "mark text=piped", "exit code=0"]
        recording = record("-o", "-", "--", *command, stdout=stream)
        assert recording.wait() == 0

    pid = int(recording.wait_log(r'"pid":(\d+)').group(1))
    assert marks(reader, output) == [("piped", pid)]


def test_with_nothing_to_record_it_gives_1_and_no_file(record, output):
    recording = record("--all", "--duration", "200ms")
    assert recording.wait() == 1
    assert "no .NET process" in recording.log and not output.exists()


def test_an_unwritable_file_is_refused_before_recording(sandbox, record):
    recording = record("--all", "-o", sandbox / "missing/one.nettrace")
    assert recording.wait() == 1
    assert "missing/one.nettrace" in recording.log


def test_a_folder_is_refused_before_the_command_runs(sandbox, record):
    recording = record("-o", sandbox.folder("traces"), "--", "touch", sandbox / "ran")
    assert recording.wait() == 1
    assert "Is a directory" in recording.log and not (sandbox / "ran").exists()


def test_an_earlier_file_outlasts_a_recording_of_nothing(record, output):
    output.write_text("earlier")
    assert record("--", "true").wait() == 1
    assert output.read_text() == "earlier"


@pytest.mark.parametrize(
    "args, hint",
    [
        ([], "-p PID"),
        (["--all", "-n", "Orders"], "one of"),
        (["-p", "Orders"], "-n"),
        (["-o", "", "--", "true"], "-o FILE, ahead of the command"),
        (["--all", "--duration", "soon"], "soon"),
        (["--all", "--profile", "no-such-profile"], "no-such-profile"),
    ],
)
def test_wrong_usage_gives_2_and_a_hint(record, output, args, hint):
    recording = record(*args)
    assert recording.wait() == 2
    assert hint in recording.log and not output.exists()
