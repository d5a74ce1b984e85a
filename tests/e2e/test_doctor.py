"""nettrace doctor, and the processes in nettrace ps that have no usable socket."""

import os
import socket
from pathlib import Path

import pytest
from support import dotnet
from support.cli import nettrace, nettrace_json
from support.dotnet import runtimes
from support.host import Host
from support.namespaces import NOBODY, as_user
from support.wait import wait_for


def diagnosis(recorder, pid):
    (entry,) = recorder.ask("doctor", pid)["processes"]
    assert entry["pid"] == pid
    assert entry["attached"] or entry["advice"]
    return entry


def make_stale(path):
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_doctor_says_why_a_process_has_no_usable_socket(sandbox, workload, daemon, runtime):
    apps = {
        "diagnostics_disabled": workload(runtime, env={"DOTNET_EnableDiagnostics": "0"}),
        # .NET 6 does not even start without its TMPDIR, so this one runs on the installed runtime.
        "no_socket": workload(env={"TMPDIR": sandbox / "missing"}),
        "out_of_scope": workload(runtime, env={"TMPDIR": sandbox.folder("elsewhere")}),
        "socket_removed": workload(runtime),
        "stale_socket": workload(runtime, name="Billing"),
    }
    apps["socket_removed"].socket.unlink()
    make_stale(apps["stale_socket"].socket)
    recorder = daemon()
    assert {cause: diagnosis(recorder, app.pid)["cause"] for cause, app in apps.items()} == {
        cause: cause for cause in apps
    }
    said = recorder.tell("doctor", apps["diagnostics_disabled"].pid).stdout
    assert "diagnostics are disabled by DOTNET_EnableDiagnostics=0" in said
    assert "Restart it without" in said

    # With --socket-dir, only what that folder names is listed.
    (listed,) = recorder.ask("ps")["processes"]
    assert (listed["name"], listed["cause"], listed["attached"]) == (
        "Billing",
        "stale_socket",
        False,
    )


def test_doctor_explains_the_daemons_own_decisions(fake_runtime, daemon):
    apps = {
        None: fake_runtime(),
        "old_runtime": fake_runtime(runtime=5),
        "opted_out": fake_runtime(env={"NETTRACED_PROFILE": "off"}),
        "no_answer": fake_runtime(),
    }
    apps["no_answer"].freeze()
    recorder = daemon()
    recorder.wait_recording(apps[None])
    recorder.wait_log("not recorded", 2)
    answer = recorder.ask("doctor")
    causes = {each["cause"]: each["pid"] for each in answer["processes"]}
    assert causes == {cause: app.pid for cause, app in apps.items()}
    assert (answer["problems"], answer["complete"]) == ([], True)
    assert "old_runtimes = yes" in recorder.tell("doctor", apps["old_runtime"].pid).stdout
    apps["no_answer"].thaw()
    recorder.wait_recording(apps["no_answer"])


def test_doctor_knows_what_is_no_dotnet_process(sandbox, workload, daemon):
    app = workload()
    recorder = daemon()
    recorder.wait_recording(app)
    assert diagnosis(recorder, sandbox.start("cat").pid)["cause"] == "not_dotnet"
    thread = min(set(map(int, os.listdir(f"/proc/{app.pid}/task"))) - {app.pid})
    assert diagnosis(recorder, thread)["reason"] == f"it is a thread of process {app.pid}"

    leftover = app.socket
    app.kill()
    recorder.wait_log("ended by signal")
    answer = recorder.ask("doctor", app.pid)
    assert answer["processes"][0]["cause"] == "no_process"
    assert answer["stale_sockets"] == [str(leftover)]
    assert recorder.ask("ps")["processes"] == []
    assert "Stale socket" in recorder.tell("doctor").stdout


def test_thousands_of_stale_sockets_are_summed_up_and_hide_no_process(sandbox, daemon):
    recorder = daemon()
    first = sandbox.sockets / "dotnet-diagnostic-5000000-1-socket"
    make_stale(first)

    def add(pids):
        for pid in pids:
            os.link(first, sandbox.sockets / f"dotnet-diagnostic-{5_000_000 + pid}-1-socket")

    add(range(1, 30))
    assert len(recorder.ask("doctor")["stale_sockets"]) == 30
    assert recorder.tell("doctor").stdout.startswith("30 stale sockets of processes that have")
    add(range(30, 8000))
    # The order of a folder is arbitrary, so it takes several to have one come late.
    living = [sandbox.start("cat").pid for _ in range(16)]
    for pid in living:
        started = Path(f"/proc/{pid}/stat").read_text().split()[21]
        os.link(first, sandbox.sockets / f"dotnet-diagnostic-{pid}-{started}-socket")
    answer = recorder.ask("doctor")
    assert [each["pid"] for each in answer["processes"]] == sorted(living)
    assert answer["complete"] and answer["more_stale_sockets"]
    summary = recorder.tell("doctor").stdout.splitlines()[-1]
    assert summary.startswith("At least 4096 stale sockets") and str(sandbox.sockets) in summary


def test_a_misspelt_provider_is_said_to_have_sent_nothing(workload, daemon):
    app = workload()
    recorder = daemon("--profile", "default,http", "--providers", "Test-Workload,Test-Worklod")
    recorder.wait_recording(app)
    app.run("mark", text="heard")
    recorder.wait_written("heard")
    sessions = diagnosis(recorder, app.pid)["sessions"]
    assert [name for each in sessions for name in each["silent_providers"]] == ["Test-Worklod"]
    assert "the provider 'Test-Worklod' has sent nothing" in recorder.tell("doctor").stdout


def test_another_users_process_is_a_matter_of_permission(sandbox, workload, daemon):
    sandbox.path.chmod(0o755)
    sandbox.folder("out").chmod(0o777)
    app = workload(name="Orders")
    # The build folder may be closed to others, so this user is root without root's capabilities.
    powerless = [*as_user(0, 0), "--bounding-set=-all", "--inh-caps=-all"]
    os.chown(app.socket, NOBODY, NOBODY)
    recorder = daemon(wrapper=powerless)
    entry = wait_for(lambda: recorder.listed(app), "the process")
    assert (entry["name"], entry["cause"]) == ("Orders", "permission")
    assert "CAP_DAC_OVERRIDE" in diagnosis(recorder, app.pid)["advice"]


def test_with_a_pid_the_daemon_lists_no_other(fake_runtime, daemon):
    chosen, other = fake_runtime(), fake_runtime()
    recorder = daemon("--pid", chosen.pid)
    recorder.wait_recording(chosen)
    assert [each["pid"] for each in recorder.ask("ps")["processes"]] == [chosen.pid]
    assert diagnosis(recorder, other.pid)["cause"] == "out_of_scope"


def test_doctor_helps_without_a_daemon(sandbox, workload):
    fine = workload(name="Orders")
    disabled = workload(env={"COMPlus_EnableDiagnostics": "0"})
    doctor = ["--control", sandbox / "ctl", "doctor"]

    result = nettrace(*doctor, fine.pid, status=1)
    assert "no daemon is listening" in result.stderr
    assert f"Orders (pid {fine.pid}) is not attached" in result.stdout
    assert "systemctl start nettraced" in result.stdout
    answer = nettrace_json(*doctor, disabled.pid, status=1)
    assert answer["error"] == "no_daemon"
    assert answer["processes"][0]["cause"] == "diagnostics_disabled"


@pytest.mark.parametrize("runtime", runtimes(3, 10))
def test_on_a_whole_host_ps_lists_those_without_a_socket_too(sandbox, runtime):
    host = Host(sandbox)
    command = dotnet.command("Workload", runtime, "Orders")
    disabled = host.workload(command=command, env={"COMPlus_EnableDiagnostics": "0"})
    cleaned = host.workload(command=command)
    for app in disabled, cleaned:
        app.wait_ready()
    cleaned.socket.unlink()
    recorder = host.daemon()
    fine = host.wait_recording(recorder, host.workload())
    assert {each["pid"]: each["cause"] for each in recorder.ask("ps")["processes"]} == {
        host.pid(disabled): "diagnostics_disabled",
        host.pid(cleaned): "socket_removed",
        fine: None,
    }
