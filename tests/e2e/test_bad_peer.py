"""Any local user can offer the daemon a socket. Whatever is behind it harms only itself."""

import os
import shutil
import socket
import stat
import sys
import time
from pathlib import Path

import pytest

from support import dotnet, proc
from support.cli import nettrace_json, printed
from support.control import session_states
from support.environment import built, missing
from support.fake_runtime import FAKE_PROVIDER
from support.faults import FULL_SIZE, PROMPT, lost, numbers, sized, stop_and_verify, written
from support.host import Host
from support.namespaces import after, as_user, quoted
from support.recorder_events import marks, recorder_events
from support.wait import DEADLINE, wait_for
from support.workload import EVENTS

SO_PASSRIGHTS = 83
NAMES_SESSION = "Microsoft-Windows-DotNETRuntime:10"
SHORT_STOP = "[limits]\nrate = off\nhold_back = 200ms\nstop_timeout = 500ms\n"


def assert_whole(files, neighbour):
    """What a fake runtime has sent is in its socket, so not even a short stop loses any of it."""
    kept = numbers(files, neighbour.pid, "Numbered")
    assert kept == list(range(len(kept))) and neighbour.pid not in lost(files)
    assert len(recorder_events(files, neighbour.pid, "SessionOn")) == len(files)


def wait_progress(recorder, process):
    before = recorder.listed(process)["events"]
    wait_for(lambda: recorder.listed(process)["events"] > before, "more events")


@pytest.mark.parametrize(
    "fault, news",
    [
        ("huge-block", "stream was bad.*block"),
        ("nesting", "stream was bad.*nest"),
        ("impostor", "poses as the provider Nettraced"),
        ("past", "before its session began"),
        ("future", "in the future"),
        ("metadata", "is recycled"),
        ("stacks", "is recycled"),
        ("threads", "is recycled"),
        ("endless-rundown", "rundown does not end"),
    ],
)
def test_past_a_limit_that_source_alone_ends(fake_runtime, daemon, fault, news):
    neighbour = fake_runtime(rate=100)
    recorder = daemon("--providers", FAKE_PROVIDER, config=f"{PROMPT}source_memory = 8M")
    recorder.wait_recording(neighbour)
    bad = fake_runtime(count=10, fault=fault)
    bad.wait_sent()
    recorder.wait_log(rf"\(pid {bad.pid}\): .*{news}")
    wait_progress(recorder, neighbour)
    bad.kill()
    files = stop_and_verify(recorder)

    assert_whole(files, neighbour)
    assert numbers(files, bad.pid, "Numbered")[:10] == list(range(10))
    assert not printed(*files, "--provider", "Nettraced", "--event", "Forged")
    if "recycled" not in news and fault != "endless-rundown":
        assert recorder_events(files, bad.pid, "Truncated")


@pytest.mark.parametrize("fault", ["silent", "dripping-reply", "dripping", "endless"])
def test_a_peer_that_never_finishes_holds_up_neither_files_nor_a_stop(fake_runtime, daemon, fault):
    bad, neighbour = fake_runtime(count=10, fault=fault), fake_runtime(rate=100)
    recorder = daemon("--providers", FAKE_PROVIDER, config=SHORT_STOP)
    recorder.wait_recording(neighbour)
    if fault in ("dripping", "endless"):
        bad.wait_sent()
    else:
        wait_for(bad.commands, "a command")
        assert "not answered" in recorder.listed(bad)["reason"]
    wait_progress(recorder, neighbour)
    recorder.tell("rotate")
    assert numbers(recorder.files(), neighbour.pid, "Numbered")

    assert_whole(stop_and_verify(recorder), neighbour)


def test_a_source_cannot_move_the_watermark_of_others(fake_runtime, daemon):
    """It promises times that are yet to come. Believing that would write its events early."""
    bad = fake_runtime(count=0, fault="ahead")
    recorder = daemon("--providers", FAKE_PROVIDER, config=PROMPT.replace("200ms", "1m"))
    neighbour = fake_runtime(rate=100)
    recorder.wait_recording(bad, neighbour)
    wait_progress(recorder, bad)
    wait_progress(recorder, neighbour)
    assert recorder.ask("status")["events"] == 0
    files = stop_and_verify(recorder)

    assert_whole(files, neighbour)
    assert recorder_events(files, neighbour.pid, "Late") == []


@pytest.mark.parametrize("fault", ["stacks", "methods"])
def test_over_the_limit_on_all_tables_the_largest_goes(fake_runtime, daemon, fault):
    neighbour = fake_runtime(rate=100)
    recorder = daemon("--providers", FAKE_PROVIDER, config=f"{PROMPT}table_memory = 2M")
    recorder.wait_recording(neighbour)
    provider = NAMES_SESSION if fault == "methods" else FAKE_PROVIDER
    bad = fake_runtime(count=0, fault=fault, provider=provider)
    recorder.wait_log(rf"\(pid {bad.pid}\): .*over \[limits\] table_memory")
    bad.kill()

    assert_whole(stop_and_verify(recorder), neighbour)


def test_endless_methods_fill_only_their_own_table(fake_runtime, daemon):
    bad = fake_runtime(count=0, fault="methods", provider=NAMES_SESSION)
    recorder = daemon("--providers", FAKE_PROVIDER, config=PROMPT)
    recorder.wait_log(rf"\(pid {bad.pid}\): it has more methods than")
    assert session_states(recorder.listed(bad))["baseline"] == "running"


@pytest.mark.alone
def test_a_crowd_of_bad_peers_gets_bounded_memory_and_control_is_answered(fake_runtime, daemon):
    neighbour = fake_runtime(rate=100)
    recorder = daemon("--providers", FAKE_PROVIDER, config=PROMPT)
    recorder.wait_recording(neighbour)
    each = sized(1, 12)
    crowd = [
        fake_runtime(processes=each, count=0, fault=fault, provider=provider)
        for fault, provider in [
            ("metadata", FAKE_PROVIDER),
            ("stacks", FAKE_PROVIDER),
            ("threads", FAKE_PROVIDER),
            ("methods", NAMES_SESSION),
        ]
    ]
    recorder.wait_log("recording", count=1 + 4 * each)
    waits, end = [], time.monotonic() + sized(0, 30)
    while not waits or time.monotonic() < end:
        began = time.monotonic()
        assert recorder.ask("status")["processes"]["attached"] == 1 + 4 * each
        waits.append(time.monotonic() - began)
    if FULL_SIZE:
        peak = int(proc.status(recorder.pid)["VmHWM"].split()[0]) // 1024
        print(f"status took {max(waits):.1f} s at most, and RSS peaked at {peak} MiB")
        assert peak <= 256 + 512 + 32, "the sum of memory, table_memory and write_queue"
    for fakes in crowd:
        fakes.close()

    assert_whole(stop_and_verify(recorder), neighbour)


def test_a_stream_cannot_pose_as_another_process(fake_runtime, daemon):
    victim = fake_runtime(count=5, name="Victim")
    liar = fake_runtime(count=7, name="Liar", pid=victim.pid)
    recorder = daemon("--providers", FAKE_PROVIDER, config=PROMPT)
    victim.wait_sent()
    liar.wait_sent()
    files = stop_and_verify(recorder)

    assert written(files, FAKE_PROVIDER) == {victim.pid: 5, liar.pid: 7}
    names = {each["pid"]: each["name"] for each in nettrace_json("info", *files)["processes"]}
    assert names == {victim.pid: "Victim", liar.pid: "Liar"}


@pytest.mark.parametrize("trick", ["symbolic link", "name of another"])
def test_a_socket_that_is_not_what_it_seems_gets_no_bytes(sandbox, fake_runtime, daemon, trick):
    hidden = fake_runtime(env={"TMPDIR": sandbox.folder("elsewhere")})
    if trick == "symbolic link":
        (sandbox.sockets / hidden.socket.name).symlink_to(hidden.socket)
    else:
        (sandbox.sockets / f"dotnet-diagnostic-{os.getpid()}-1-socket").hardlink_to(hidden.socket)
    honest = fake_runtime()
    recorder = daemon()
    recorder.wait_recording(honest)

    assert [each["pid"] for each in recorder.ask("ps")["processes"] if each["attached"]] == [
        honest.pid
    ]
    recorder.stop()
    assert hidden.commands() == []
    assert ("another process than" in recorder.log) == (trick == "name of another")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_false_socket_gets_no_bytes_from_a_search_of_the_host(sandbox, fake_runtime, link):
    hidden = fake_runtime(env={"TMPDIR": sandbox.folder("elsewhere")})
    host = Host(sandbox)
    liar = host.start(built("fake-runtime"))
    liar.read_line()
    (path,) = sandbox.sockets.iterdir()
    path.unlink()
    link(hidden.socket, path)
    recorder = host.daemon()

    (entry,) = recorder.ask("doctor", host.pid(liar))["processes"]
    # Without a socket, nothing makes a fake runtime look like .NET.
    assert entry["cause"] == ("wrong_peer" if link is os.link else "not_dotnet")
    recorder.stop()
    assert hidden.commands() == []


def succeeds(call, *args):
    try:
        call(*args)
    except OSError:
        return False
    return True


def test_a_peer_cannot_hand_over_descriptors_where_the_kernel_can_refuse_them(sandbox, daemon):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as visitor:
        listener.bind(str(sandbox.sockets / f"dotnet-diagnostic-{os.getpid()}-1-socket"))
        listener.listen()
        listener.settimeout(DEADLINE)
        daemon("--diagnostic-port", sandbox / "port").wait_ready()
        visitor.connect(str(sandbox / "port"))
        # The first connection only asks who is there.
        listener.accept()[0].close()
        with listener.accept()[0] as probe, open(os.devnull) as file:
            for connection in probe, visitor:
                can_refuse = succeeds(connection.getsockopt, socket.SOL_SOCKET, SO_PASSRIGHTS)
                assert succeeds(socket.send_fds, connection, [b"x"], [file.fileno()]) != can_refuse


def start_on_dead_file_system(host, count, *wrapper):
    """Processes with a thread, whose TMPDIR is on a FUSE mount that its server never answers."""
    if not succeeds(lambda: open("/dev/fuse", "rb").close()):
        missing("a /dev/fuse that opens", cure="it takes a kernel with FUSE")
    folder = host.sandbox.folder("dead")
    options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
    mount = quoted("mount", "-inc", "-t", "fuse", "-o", options, "dead", folder)
    server = host.start(*after(f"exec 3<>/dev/fuse\n{mount}\necho"), "cat")
    server.read_line()
    script = "import threading; threading.Thread(target=input, args=['\\n']).start()"
    command = [*wrapper, sys.executable, "-uc", script]
    processes = [host.start(*command, env={"TMPDIR": folder}) for _ in range(count)]
    for process in processes:
        process.read_line()
    return server, processes


def test_a_process_that_stalls_the_connector_costs_only_itself(sandbox):
    host = Host(sandbox)
    _, (process,) = start_on_dead_file_system(host, 1)
    stuck = host.pid(process)
    recorder = host.daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_log(f"looking at pid {stuck} hangs")
    app = host.workload()
    pid = host.wait_recording(recorder, app)
    app.run("mark", text="beside it")

    listing = recorder.ask("ps")
    assert listing["complete"]
    causes = {each["pid"]: each.get("cause") for each in listing["processes"]}
    assert causes == {stuck: "stuck", pid: None}
    assert marks(stop_and_verify(recorder), pid) == ["beside it"]


def test_many_that_stall_the_connector_cost_only_their_user_while_it_lasts(sandbox):
    sandbox.path.chmod(0o755)
    sandbox.sockets.chmod(0o1777)
    host = Host(sandbox)
    server, _ = start_on_dead_file_system(host, 10, *as_user())
    recorder = host.daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_log("hangs", count=8)
    sibling = host.start(*as_user(), shutil.copy(built("fake-runtime"), sandbox.path))
    sibling.read_line()
    host.wait_recording(recorder, host.workload())
    (entry,) = recorder.ask("doctor", host.pid(sibling))["processes"]
    assert entry["cause"] == "stuck"

    server.kill()
    recorder.wait_log(rf"recording .* \(pid {host.pid(sibling)}\)")
    stop_and_verify(recorder)


def test_a_stall_does_not_pass_to_another_user_with_the_pid(sandbox):
    sandbox.path.chmod(0o755)
    host = Host(sandbox)
    _, (process,) = start_on_dead_file_system(host, 1, *as_user())
    pid = host.pid(process)
    recorder = host.daemon("--providers", EVENTS, config=PROMPT)
    recorder.wait_log(f"looking at pid {pid} hangs")
    process.close()

    app = host.workload_with_pid(pid, dotnet.command("Workload"))
    assert host.wait_recording(recorder, app) == pid
    stop_and_verify(recorder)


def test_one_user_cannot_take_every_session(fake_runtime, daemon):
    recorder = daemon("--providers", FAKE_PROVIDER, config="[limits]\nsessions_per_user = 3")
    fake_runtime(processes=3, count=0)
    recorder.wait_log(r"raise \[limits\] sessions_per_user")
    sessions = recorder.ask("status")["sessions"]
    assert sessions["running"] + sessions["starting"] <= 3


def test_one_user_cannot_take_every_place(sandbox, fake_runtime, daemon):
    sandbox.path.chmod(0o755)
    sandbox.sockets.chmod(0o1777)
    recorder = daemon("--providers", FAKE_PROVIDER, config="[limits]\nprocesses = 8")
    fake_runtime(processes=9, count=0)
    recorder.wait_log("kept for other users", count=3)
    other = sandbox.start(*as_user(), shutil.copy(built("fake-runtime"), sandbox.path), "--count=0")
    recorder.wait_recording(other)
    assert recorder.ask("status")["processes"] == {"found": 10, "attached": 7}


def test_the_main_process_has_no_capability_and_others_cannot_read_its_files(fake_runtime, daemon):
    recorder = daemon(umask=0)
    recorder.wait_recording(fake_runtime())
    recorder.tell("rotate")

    for thread in Path(f"/proc/{recorder.pid}/task").iterdir():
        status = proc.status(int(thread.name))
        assert {int(status[key], 16) for key in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
        assert status["NoNewPrivs"] == "1"
    recorder.stop()
    assert {stat.S_IMODE(path.stat().st_mode) for path in recorder.output.iterdir()} == {0o640}
    assert stat.S_IMODE(recorder.output.stat().st_mode) == 0o750
