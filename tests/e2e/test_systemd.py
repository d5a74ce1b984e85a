"""The daemon's units, under a real systemd and journald in a throwaway machine."""

import os
import re
import socket
from pathlib import Path

import pytest
from support.control import Connection
from support.daemon import LOSSLESS
from support.environment import built, program
from support.machine import APP_UID, Machine
from support.process import run
from support.systemd import Systemd, built_units, install_build
from support.wait import DEADLINE, wait_for
from support.workload import EVENTS

CONFIG = "/etc/nettraced/nettraced.conf"
RECORD_MARKS = f"{LOSSLESS}[discovery]\nprofile = default\nproviders = {EVENTS}\n"

CAP_DAC_OVERRIDE, CAP_SYS_PTRACE, CAP_SYSLOG = 1, 19, 34


@pytest.fixture
def machine(sandbox):
    made = Machine(sandbox)
    install_build(made)
    made.write(CONFIG, RECORD_MARKS)
    return made


@pytest.fixture
def systemd(machine):
    return Systemd(machine, built_units(), privileged=False)


def control_socket():
    return re.search("ListenStream=(.*)", built_units()["nettraced.socket"])[1]


def status_of(machine, pid):
    lines = (machine / f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def test_the_units_are_valid_and_hardened(sandbox):
    for name, text in built_units().items():
        assert not re.search(r"^(CPUQuota|MemoryHigh)=", text, re.MULTILINE)
        programs = re.sub(r"(Exec\w+=)\S*/(\S+)", lambda m: f"{m[1]}{built(m[2])}", text)
        (sandbox / name).write_text(programs)
    units = [sandbox / name for name in built_units()]
    analyze = program("systemd-analyze")
    assert run(analyze, "verify", "--recursive-errors=no", "--man=no", *units).stderr == ""
    run(analyze, "security", "--offline=true", "--threshold=30", units[0])


def test_it_is_ready_once_started_and_reloads_and_stops(machine, systemd):
    systemd.control("start", "nettraced")
    assert systemd.show("StatusText").startswith("Recording 0 processes")
    pid = systemd.show("MainPID")

    machine.write(CONFIG, "[output]\nmax_sise = 1M\n")
    assert "failed" in systemd.control("reload", "nettraced", status=1).stderr
    refusal = systemd.journal.wait("the old configuration stays")
    assert "max_size" in refusal["MESSAGE"] and refusal["PRIORITY"] == "3"

    machine.write(CONFIG, "[output]\nmax_size = 1M\n")
    systemd.control("reload", "nettraced")
    systemd.journal.wait("the configuration was reloaded")
    systemd.wait("SubState", "running")
    assert systemd.show("MainPID") == pid

    # As the package does in an upgrade.
    systemd.control("restart", "nettraced.service", "nettraced.socket")
    assert machine.json("nettrace", "ps")["processes"] == []

    systemd.control("stop", "nettraced")
    assert (systemd.show("Result"), systemd.show("ExecMainStatus")) == ("success", "0")


def test_a_bad_configuration_fails_the_start_and_says_why(machine, systemd):
    machine.write(CONFIG, "[output]\nmax_size = lots\n")
    systemd.control("start", "nettraced", status=1)
    assert f"{CONFIG}:2" in systemd.journal.wait("max_size")["MESSAGE"]


def test_a_request_starts_it_also_after_a_stop(machine, systemd):
    systemd.control("start", "nettraced.socket")
    for _ in range(2):
        assert systemd.show("ActiveState") == "inactive"
        assert machine.json("nettrace", "ps")["processes"] == []
        systemd.wait("ActiveState", "active")
        systemd.control("stop", "nettraced.service")


def test_the_watchdog_is_fed_and_replaces_a_stuck_daemon(machine, systemd):
    systemd.control("start", "nettraced")
    first = systemd.show("WatchdogTimestampMonotonic")
    systemd.wait("WatchdogTimestampMonotonic", rf"(?!{first}$)[1-9]\d*")
    assert systemd.show("NRestarts") == "0"

    # A starved machine may pass this deadline by itself, with the same outcome.
    systemd.override("WatchdogSec=3s\nRestartSec=0")
    systemd.control("restart", "nettraced")
    stuck = systemd.wait("MainPID", r"[1-9]\d*")
    machine.run("kill", "-STOP", stuck, status=None)
    systemd.wait("MainPID", rf"(?!{stuck}$)[1-9]\d*")
    wait_for(lambda: "Watchdog timeout" in systemd.journal.text(), "systemd to say why")
    wait_for(lambda: machine.run("nettrace", "ps", status=None).returncode == 0, "an answer")


def test_a_stuck_journal_holds_nothing_up_and_missed_messages_are_counted(machine, systemd):
    systemd.control("start", "nettraced")
    machine.write(CONFIG, "[output]\nmax_size = lots\n")
    machine.run("kill", "-STOP", systemd.journal.pid)
    with Connection(machine / control_socket()) as connection:
        for _ in range(3000):
            assert "error" in connection.ask(command="reload")
        machine.run("kill", "-CONT", systemd.journal.pid)

        def counted():
            connection.ask(command="reload")
            return re.search(r"\d+ messages were left out", systemd.journal.text())

        wait_for(counted, "the count of what was left out")
    # Once the socket for structured entries is full, they take the stream and keep their priority.
    refusals = [each for each in systemd.journal.entries() if "stays" in each["MESSAGE"]]
    assert {each["PRIORITY"] for each in refusals} == {"3"}


def test_a_reload_and_a_stop_are_announced_in_order(sandbox, daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox / "notify"))
        manager.settimeout(DEADLINE)

        def next_notice():
            while (notice := manager.recv(4096).decode()).startswith(("STATUS=", "EXTEND_")):
                pass
            return notice

        recorder = daemon(env={"NOTIFY_SOCKET": sandbox / "notify"})
        assert next_notice() == "READY=1"
        recorder.tell("reload")
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", next_notice())
        assert next_notice() == "READY=1"
        recorder.stop()
        assert next_notice() == "STOPPING=1"


def test_the_whole_unit_records_another_users_process_behind_a_private_tmp(machine):
    systemd = Systemd(machine, built_units(), privileged=True)
    app = machine.workload()
    systemd.control("start", "nettraced")
    systemd.journal.wait_recording(app)
    app.run("wait-enabled")
    app.run("mark", text="from another user")

    main = systemd.show("MainPID")
    connector = machine.run("pgrep", "--parent", main).stdout.strip()
    inspector = machine.run("pgrep", "--parent", connector).stdout.strip()
    wait_for(lambda: "mem" in machine.run("ls", "-l", f"/proc/{inspector}/fd").stdout, "its memory")
    uid = machine.run("id", "-u", "nettraced").stdout.strip()
    kept = 1 << CAP_DAC_OVERRIDE | 1 << CAP_SYS_PTRACE | 1 << CAP_SYSLOG
    for pid, capabilities in ((main, 0), (connector, kept), (inspector, 0)):
        for thread in (machine / f"/proc/{pid}/task").iterdir():
            status = status_of(machine, f"{pid}/task/{thread.name}")
            assert status["Uid"].split() == [uid] * 4
            assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
            for kind in ("CapInh", "CapPrm", "CapEff", "CapAmb"):
                assert int(status[kind], 16) == capabilities, (pid, kind)
    # The kernel gives root the files of a process that is not dumpable.
    for pid in connector, inspector:
        assert (machine / f"/proc/{pid}/fd").stat().st_uid == 0
    assert os.statvfs(machine / f"/proc/{main}/root/etc").f_flag & os.ST_RDONLY

    # With the unit's rights and filters, the kernel's own functions are sampled and named.
    if not machine.json("nettrace", "status")["cpu"]["available"]:
        assert "Problem: no CPU samples" in machine.run("nettrace", "doctor").stdout
    else:

        def has_kernel_frames():
            app.run("churn", count=300)
            # This fails until the daemon has begun its first file.
            printed = machine.run("nettrace", "print", "--event=cpu", "--stacks", status=None)
            return "vmlinux!" in printed.stdout

        wait_for(has_kernel_frames, "a sample in the kernel")

    systemd.wait("StatusText", "Recording 1 process: .*")
    entry = systemd.journal.wait("recording Orders")
    assert (entry["_TRANSPORT"], entry["PRIORITY"]) == ("journal", "6")
    assert entry["NETTRACED_PID"] == str(app.hello["pid"])

    systemd.control("reload", "nettraced")
    systemd.control("stop", "nettraced")
    assert systemd.show("Result") == "success"
    app.run("wait-disabled")
    app.finish()
    assert [each for each in systemd.journal.entries() if int(each["PRIORITY"]) < 6] == []

    # Reading and steering are separate rights, and a stranger has neither.
    reader = {"user": APP_UID, "group": "nettrace"}
    admin = {"user": APP_UID, "group": "nettrace-admin"}
    machine.run("nettrace", "verify", **reader)
    assert machine.marks(**reader) == ["from another user"]
    assert "nettrace-admin" in machine.run("nettrace", "ps", status=1, **reader).stderr
    assert systemd.show("ActiveState") == "inactive"
    assert "denied" in machine.run("nettrace", "verify", status=1, **admin).stderr
    assert machine.json("nettrace", "ps", **admin)["processes"] == []


def test_the_whole_unit_writes_only_where_it_is_allowed_to(machine):
    port = Path(control_socket()).with_name("port.sock")
    machine.run("install", "-d", "-o", "nettraced", "-g", "nettrace", "/var/traces")
    machine.write(CONFIG, f"[output]\ndirectory=/var/traces\n[discovery]\ndiagnostic_port={port}\n")
    systemd = Systemd(machine, built_units(), privileged=True)
    systemd.control("start", "nettraced")
    machine.workload()
    systemd.journal.wait("/var/traces.*Read-only file system")
    systemd.wait("StatusText", "CANNOT WRITE .*")

    systemd.override("ReadWritePaths=/var/traces")
    systemd.control("restart", "nettraced")
    wait_for(lambda: list((machine / "/var/traces").glob("*.nettrace*")), "a trace")
    assert (machine / str(port)).is_socket()
