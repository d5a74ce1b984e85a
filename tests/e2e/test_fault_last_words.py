"""Why a process crashed, from where its standard error went."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import dotnet, hung_disk, proc
from support.cli import nettrace, nettrace_json
from support.environment import program
from support.faults import sized
from support.machine import APP_UID, Machine
from support.namespaces import after, as_user, container, quoted, unshare
from support.recorder_events import recorder_events
from support.reports import report_on
from support.systemd import Systemd, built_units, install_build
from support.wait import wait_for
from support.workload import DotnetProcess

SMALL_HEAP = {"DOTNET_GCHeapHardLimit": "0x1000000"}
THROWN = "System.InvalidOperationException"
OLD_CRASH = "Unhandled exception. Old.Exception: earlier\n   at Old.Main()\n"

# Each way to die has a kind, a type, a message, and a frame of its stack.
WAYS = {
    "throw": ("unhandled_exception", THROWN, "planted", "Shop.Orders.Place("),
    "fail-fast": ("fail_fast", "", "planted", "Shop.Orders.GiveUp("),
    "overflow": ("stack_overflow", "", "", "[the 2 frames above, "),
    "out-of-memory": ("out_of_memory", "", "", ""),
}


def start(sandbox, runtime=None, wrapper=(), **options):
    command = [*wrapper, *dotnet.command("Crashes", runtime)]
    app = sandbox.start_as(DotnetProcess, command, SMALL_HEAP, **options)
    app.wait_ready()
    return app


def die(app, line):
    app.write_line(line)
    app.wait()


def crashes(files, app):
    return recorder_events(files, app.pid, "Crash")


def gist(crash):
    return crash["Kind"], crash["ExceptionType"], crash["Message"]


@pytest.mark.parametrize("runtime", dotnet.runtimes(*sized((6, 10), (8, 10))))
def test_each_kind_of_crash_is_recorded_with_no_configuration(sandbox, daemon, runtime):
    recorder = daemon()
    dead = []
    for _ in range(sized(1, 20)):
        apps = {way: start(sandbox, runtime) for way in WAYS}
        recorder.wait_recording(*apps.values())
        for way, app in apps.items():
            die(app, f"{way} planted")
            dead.append((app.pid, way))
    recorder.wait_log(r"\): ended", len(dead))
    files = recorder.stop()

    nettrace("verify", *files)
    lines = nettrace("print", "--format=json", "--event=Crash", *files).stdout.splitlines()
    found = {event["pid"]: event["fields"] for event in map(json.loads, lines)}
    assert len(lines) == len(dead)
    for pid, way in dead:
        assert gist(found[pid]) == WAYS[way][:3] and WAYS[way][3] in found[pid]["Stack"]


def test_a_crash_is_shown_everywhere_and_pinned(sandbox, daemon, reader):
    metrics = sandbox / "metrics.prom"
    config = f"[trigger died]\non = exit\nafter = 0s\n[metrics]\nfile = {metrics}\n"
    recorder = daemon(config=config)
    app = start(sandbox)
    recorder.wait_recording(app)
    die(app, "await no%20stock")
    recorder.wait_log("trigger died")
    files = recorder.stop()

    summary = f"unhandled {THROWN} in Shop.Orders.Place (/src/Program.cs:"
    assert f"crashed: {summary}" in recorder.log and "no stock" not in recorder.log
    for view in "overview", "processes":
        text = nettrace("report", view, *files).stdout
        assert f"Crashed: {summary}" in text and "IOException: inner no stock" in text
    assert report_on(app, "processes", *files)["crash"] == "unhandled_exception"
    entry = report_on(app, "exceptions", *files)
    (crash,), (cause,) = entry["crashes"], entry["crash_causes"]
    assert (crash["type"], crash["message"], crash["source"]) == (THROWN, "no stock", "file")
    assert crash["inner_exceptions"] == ["System.IO.IOException: inner no stock"]
    assert cause["frames"][0]["name"] == "Shop.Stock<T>.Reserve"
    assert "at Shop.Orders.PlaceAsync (/src/" in nettrace("print", "--stacks", *files).stdout
    assert 'nettraced_crashes_total{service="Crashes"} 1' in metrics.read_text()
    events = reader.events(*files, provider="Nettraced")
    assert [e["fields"]["Message"] for e in events if e["event"] == "Crash"] == ["no stock"]
    assert crashes([path for path in files if path.with_suffix(".pin").exists()], app)


def test_messages_are_dropped_when_asked(sandbox, daemon):
    recorder = daemon(config="[output]\nexception_messages = drop\n")
    app = start(sandbox)
    recorder.wait_recording(app)
    die(app, "fail-fast-caught hunter2")
    recorder.wait_log(r"\): ended")
    (crash,) = crashes(recorder.stop(), app)
    assert crash["InnerExceptions"] == f"{THROWN}\nSystem.IO.IOException"
    assert not recorder.has_written("hunter2")


@pytest.mark.parametrize("runtime", dotnet.runtimes(8))
def test_megabytes_of_frames_are_folded(sandbox, daemon, runtime):
    recorder = daemon()
    app = start(sandbox, runtime)
    recorder.wait_recording(app)
    die(app, "overflow-in-leaf")
    recorder.wait_log(r"\): ended")
    files = recorder.stop()
    (crash,) = crashes(files, app)
    assert "Descend\n        [the frame above, " in nettrace("report", "exceptions", *files).stdout
    assert "Shop.Orders.Descend()\n[the frame above, " in crash["Stack"]
    assert crash["Stack"].endswith("Shop.Program.Main(System.String[])")


def test_a_file_gives_each_process_only_its_own_crash(sandbox, daemon):
    recorder = daemon()
    paths = {name: sandbox / name for name in ("shared", "overwritten", "emptied", "read-only")}
    for path in paths.values():
        path.write_text(OLD_CRASH * 100)
    with open(paths["shared"], "ab") as log:
        loud, silent, killed = (start(sandbox, stderr=log) for _ in range(3))
    with open(paths["overwritten"], "r+b") as log:
        overwriting = start(sandbox, stderr=log)
    with open(paths["emptied"], "ab") as log:
        emptied = start(sandbox, stderr=log)
    with open(paths["read-only"], "rb") as log:
        reading = start(sandbox, stderr=log)
    recorder.wait_recording(loud, silent, killed, overwriting, emptied, reading)

    paths["shared"].unlink()
    os.truncate(paths["emptied"], 0)
    with open(paths["read-only"], "a") as log:
        log.write(OLD_CRASH)
    die(loud, "throw loud")
    recorder.wait_log(r"\): ended")
    killed.kill()
    for app, line in (silent, "abort"), (reading, "abort"), (emptied, "pool emptied"):
        die(app, line)
    die(overwriting, "throw overwriting")
    recorder.wait_log(r"\): ended", 6)
    files = recorder.stop()

    for app, message in (loud, "loud"), (overwriting, "overwriting"), (emptied, "emptied"):
        assert [each["Message"] for each in crashes(files, app)] == [message]
    (crash,) = crashes(files, silent)
    assert crash["Kind"] == "unknown" and str(paths["shared"]) in crash["Action"]
    assert "not open for writing" in crashes(files, reading)[0]["Reason"]
    assert crashes(files, killed) == []
    assert not recorder.has_written("Old.Exception")


def test_where_the_text_is_out_of_reach_it_says_why(sandbox, daemon):
    recorder = daemon()
    master, terminal = os.openpty()
    sandbox.defer(lambda: (os.close(master), os.close(terminal)))
    streams = {"/dev/null": subprocess.DEVNULL, "a pipe": subprocess.STDOUT, "a terminal": terminal}
    apps = {where: start(sandbox, stderr=stream) for where, stream in streams.items()}
    recorder.wait_recording(*apps.values())
    for where, app in apps.items():
        wait_for(lambda: recorder.listed(app)["stderr"]["source"] != "unknown", "a look at it")
        said = recorder.tell("doctor", app.pid).stdout
        assert f"the cause will be missing: its standard error is {where}" in said
        die(app, "throw planted")
    recorder.wait_log(r"\): ended", len(apps))
    overview = nettrace("report", "overview", *recorder.stop()).stdout
    for where in apps:
        assert f"Crashed: the cause is unknown, because its standard error is {where}." in overview
    assert f"Look at {os.ttyname(terminal)}." in overview


# As before Linux 6.15, the ioctl that gives a reaped process's status fails.
WITHOUT_EXIT_STATUS = """
import ctypes, os, struct, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
ioctl = seccomp.seccomp_syscall_resolve_name(b"ioctl")
second_argument_is = struct.pack("IIQQ", 1, 4, 0xC040FF0B, 0)
assert seccomp.seccomp_rule_add_array(rules, 0x50019, ioctl, 1, second_argument_is) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_crash_is_found_where_the_kernel_does_not_tell_the_status(sandbox, daemon):
    recorder = daemon(wrapper=[sys.executable, "-c", WITHOUT_EXIT_STATUS])
    crashed, killed = start(sandbox), start(sandbox)
    hidden, clean = (start(sandbox, stderr=subprocess.DEVNULL) for _ in range(2))
    apps = crashed, killed, hidden, clean
    recorder.wait_recording(*apps)
    connector = proc.only_child(recorder.pid)
    os.kill(connector, signal.SIGSTOP)
    killed.kill()
    for app, line in (crashed, "throw planted"), (hidden, "throw planted"), (clean, "exit 0"):
        die(app, line)
    for app in apps:
        app.close()
    os.kill(connector, signal.SIGCONT)
    recorder.wait_log(r"\): ended\n", len(apps))
    files = recorder.stop()
    kinds = [[each["Kind"] for each in crashes(files, app)] for app in apps]
    assert kinds == [["unhandled_exception"], [], ["unconfirmed"], []]


def test_a_log_that_never_answers_holds_up_no_other_process(sandbox, daemon):
    folder = sandbox.folder("hung")
    server = sandbox.start(*unshare("--mount"), sys.executable, "-I", hung_disk.__file__, folder)
    server.read_line()
    recorder = daemon()
    with open(f"/proc/{server.pid}/root{folder}/log", "r+b", buffering=0) as log:
        stuck = start(sandbox, stderr=log)
    recorder.wait_recording(stuck)
    die(stuck, "abort")
    other = start(sandbox)
    recorder.wait_recording(other)
    die(other, "throw planted")
    recorder.wait_log(r"\): ended", 2)
    server.kill()
    files = recorder.stop()
    assert gist(crashes(files, other)[0]) == WAYS["throw"][:3]
    assert crashes(files, stuck)[0]["Reason"] == "its log could not be read in time"


def test_record_keeps_the_crash_of_a_short_lived_command_that_is_pid_1(sandbox):
    output = sandbox / "one.nettrace"
    command = [*container(), *dotnet.command("Crashes"), "throw planted"]
    with open(sandbox / "errors", "w") as log:
        nettrace("record", "-o", output, "--", *command, status=None, stderr=log)
    (entry,) = nettrace_json("report", "exceptions", output)["processes"]
    assert [(each["type"], each["message"]) for each in entry["crashes"]] == [(THROWN, "planted")]


# conmon is real. In place of runc, this starts the command and leaves it for conmon to adopt.
FAKE_RUNC = """#!/bin/sh
while [ "$1" != --pid-file ]; do shift; done
{command} <>{fifo} &
printf %s $! >"$2"
"""

# No engine runs here. Named like its shim, this writes a pipe's lines as the engine would.
FAKE_ENGINE = """
import json, os, subprocess, sys, time
form, path, *command = sys.argv[1:]
log = open(path, "a", buffering=1)
app = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
lines = app.stderr.readlines()
time.sleep(0.2)
for number, line in enumerate(lines):
    if number == 2:
        os.rename(path, path + ".1")
        log = open(path, "a", buffering=1)
    record = json.dumps({"log": line, "stream": "stderr", "time": "2026-01-01T00:00:00Z"})
    print(record if form == "docker" else "2026-01-01T00:00:00Z stderr F " + line[:-1], file=log)
"""


def under_conmon(machine, name, log, command):
    folder = f"/run/{name}"
    script = FAKE_RUNC.format(command=quoted(*command), fifo=f"{folder}/in")
    machine.write(f"{folder}/runc", script)
    machine.run("sh", "-ec", f"cd {folder}; chmod +x runc; mkfifo in")
    flags = ["--sync", "-c", name * 16, "-u", name, "-n", name, "-r", f"{folder}/runc", "-l", log]
    flags += ["-b", folder, "-p", f"{folder}/pid", "--socket-dir-path", folder]
    machine.start(program("conmon"), *flags)
    return lambda line: machine.run("tee", f"{folder}/in", input=f"{line}\n")


def under_fake_engine(systemd, form, path, identity, command):
    machine = systemd.machine
    shim = "/run/containerd-shim-runc-v2"
    if not (machine / shim).exists():
        shutil.copy(os.path.realpath(sys.executable), machine / shim)
    machine.write(path, "")
    machine.write(f"/run/{form}-cgroup", f"0::/system.slice/{form}-{identity}.scope\n")
    # The unit has a /proc of its own, and that is where the made-up cgroup must show.
    in_unit = f"nsenter --target {systemd.show('MainPID')} --mount"
    in_cgroup = after(f"{in_unit} mount --bind /run/{form}-cgroup /proc/$$/cgroup")
    return machine.start(shim, "-c", FAKE_ENGINE, form, path, *in_cgroup, *command).write_line


def test_the_whole_unit_reads_the_journal_and_containers_logs(sandbox):
    machine = Machine(sandbox, dotnet.project("Crashes"))
    install_build(machine)
    machine.write("/etc/nettraced/nettraced.conf", "[forward died]\non = exit\n")
    systemd = Systemd(machine, built_units(), privileged=True)
    systemd.control("start", "nettraced")
    app = [*as_user(APP_UID, APP_UID), *dotnet.command("Crashes")]
    docker, pod = "d0" * 32, "c1" * 32
    docker_log = f"/var/lib/docker/containers/{docker}/{docker}-json.log"
    machine.run("mkdir", "/var/log/containers")
    machine.run("ln", "-s", "/var/log/pods/0.log", f"/var/log/containers/shop_a_b-{pod}.log")
    logged = [*as_user(APP_UID, APP_UID), "systemd-cat", *dotnet.command("Crashes")]
    silent = machine.start(*logged)
    deep = machine.start(*logged)
    senders = {
        "service": machine.start(*logged).write_line,
        "podman": under_conmon(machine, "aaaa", "k8s-file:/var/log/ctr.log", app),
        "journald": under_conmon(machine, "bbbb", "journald", app),
        "docker": under_fake_engine(systemd, "docker", docker_log, docker, app),
        "kubelet": under_fake_engine(systemd, "cri", "/var/log/pods/0.log", pod, app),
    }

    def attached():
        listed = machine.json("nettrace", "ps")["processes"]
        return [e for e in listed if e["attached"] and e["stderr"]["source"] != "unknown"]

    wait_for(lambda: len(attached()) == len(senders) + 2, "all to be attached")
    for name, send in senders.items():
        send(f"throw {name}")
    silent.write_line("abort")
    # Its frames are more than the first read takes.
    deep.write_line("fail-fast deep" + "%0A%20%20%20at%20A.F()" * 7000)

    def forwarded():
        found = [each for each in systemd.journal.entries() if "NETTRACED_CRASH" in each]
        return found if len(found) == len(senders) + 2 else None

    entries = wait_for(forwarded, "each exit to be forwarded")
    systemd.control("stop", "nettraced")
    lines = machine.run("nettrace", "print", "--format=json", "--event=Crash").stdout.splitlines()
    found = {each["Message"]: each for each in (json.loads(line)["fields"] for line in lines)}
    assert {message: each["Source"] for message, each in found.items()} == {
        "service": "journal",
        "deep": "journal",
        "podman": "cri_log",
        "journald": "container_journal",
        "docker": "docker_log",
        "kubelet": "cri_log",
        "": "journal",
    }
    assert "journalctl _PID=" in found.pop("")["Action"]
    assert found.pop("deep")["Stack"].startswith("A.F()\n[the frame above, ")
    assert all("Shop.Program.Main(" in each["Stack"] for each in found.values())
    (entry,) = [each for each in entries if each.get("NETTRACED_EXCEPTION_MESSAGE") == "service"]
    assert f"signal {signal.SIGABRT.value}: unhandled {THROWN}" in entry["MESSAGE"]
    assert entry["NETTRACED_STACK"].startswith("Shop.Orders.Place (/src/Program.cs:")
