"""The shipper whatever the destination: watching, choosing, receipts, signals and commands."""

import re
import signal
import socket
from pathlib import Path

import pytest
from support.environment import built, program
from support.gate import PASS, STALL, Gate, at_first
from support.process import run
from support.servers import files_under, reserve_port
from support.shipping import IMPATIENT, Shipper, Spool, unpacked
from support.wait import DEADLINE, wait_for


@pytest.fixture
def spool(sandbox):
    return Spool(sandbox / "spool")


@pytest.fixture
def gate(sandbox):
    return Gate(sandbox)


def wait_shipped(shipper, destination, stem, parts="both"):
    wait_for(lambda: shipper.receipts(destination).get(stem) == parts, f"{stem} to be shipped")


def test_it_follows_a_spool_that_appears_grows_and_shrinks(sandbox, spool, gate):
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}")
    process = shipper.start()
    process.wait_log("cannot list .*spool: No such file")
    first = spool.add()
    wait_shipped(shipper, "web", first)
    spool.compress(first)
    wait_shipped(shipper, "web", spool.add())
    assert unpacked(gate.objects()) == spool.contents
    spool.delete(first)
    wait_shipped(shipper, "web", spool.add())
    process.terminate()
    assert first not in shipper.receipts("web")
    assert len(gate.requests) == shipper.figure("web", "shipped_files") == 6
    assert shipper.figure("web", "shipped_bytes") == sum(len(seen.body) for seen in gate.requests)


def test_summaries_go_first_and_then_snapshots(sandbox, spool, gate):
    stems = [spool.add() for _ in range(3)]
    spool.pin(stems[2])
    Shipper(sandbox, spool.path, web=f"url = {gate.url}").once()
    summaries = [spool.key(stem, "summaries") for stem in stems]
    assert list(gate.objects()) == summaries + [spool.key(stems[i]) for i in (2, 0, 1)]


def test_a_destination_for_snapshots_gets_a_trace_that_is_pinned_later(sandbox, spool, gate):
    stems = [spool.add(), spool.add()]
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}\nsend = summaries, snapshots")
    shipper.start()
    wait_shipped(shipper, "web", stems[1], "summary")
    spool.pin(stems[1])
    wait_shipped(shipper, "web", stems[1])
    del spool.contents[spool.key(stems[0])]
    assert unpacked(gate.objects()) == spool.contents


def test_dead_and_stalled_destinations_hold_up_no_other(sandbox, spool, gate):
    stalled = Gate(sandbox, lambda _: STALL)
    stem = spool.add()
    shipper = Shipper(
        sandbox,
        spool.path,
        dead=f"url = http://127.0.0.1:{reserve_port(sandbox)}\n{IMPATIENT}",
        stalled=f"url = {stalled.url}\ntimeout = 1h",
        web=f"url = {gate.url}",
    )
    process = shipper.start()
    wait_shipped(shipper, "web", stem)
    wait_for(lambda: stalled.requests and shipper.figure("dead", "failures") > 20, "failures")
    process.terminate()
    assert shipper.figure("stalled", "failures") == 0
    assert shipper.figure("dead", "backlog_files") == 2
    finished = (spool.path / f"{stem}.summary.jsonl").stat().st_mtime_ns
    assert shipper.figure("dead", "backlog_oldest") == finished
    assert "connect" in shipper.receipts("dead")["last_error"]
    assert process.log.count("dead: ") < shipper.figure("dead", "failures")


def test_once_gives_up_on_a_dead_destination_without_trying_every_file(sandbox, spool):
    for _ in range(20):
        spool.add()
    keys = f"url = http://127.0.0.1:{reserve_port(sandbox)}\n{IMPATIENT}"
    shipper = Shipper(sandbox, spool.path, dead=keys)
    assert "dead: 0 sent, 40 left" in shipper.once(status=1).stderr
    assert shipper.figure("dead", "failures") == 4


def test_progress_survives_sigkill(sandbox, spool):
    gate = Gate(sandbox, at_first(PASS, PASS, PASS, STALL))
    first, _ = spool.add(), spool.add()
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}")
    process = shipper.start()
    wait_shipped(shipper, "web", first)
    wait_for(lambda: len(gate.requests) == 4, "the stall")
    process.kill()
    assert "web: 1 sent, 0 left" in shipper.once().stderr
    assert unpacked(gate.objects()) == spool.contents


def test_the_daemon_may_compress_and_delete_files_meanwhile(sandbox, spool):
    stems = [spool.add() for _ in range(3)]

    def meddle(_):
        if not gate.requests:
            spool.compress(stems[1])
            spool.delete(stems[2])
        return PASS

    gate = Gate(sandbox, meddle)
    log = Shipper(sandbox, spool.path, web=f"url = {gate.url}").once().stderr
    assert f"the trace of {stems[2]} was deleted before it could be sent" in log
    assert unpacked(gate.objects()) == spool.contents


def test_a_link_in_the_spool_is_not_followed(sandbox, spool, gate):
    spool.add()
    (sandbox / "private").write_text("not a trace")
    (spool.path / "web-1-20261225T031200Z-000009.nettrace").symlink_to(sandbox / "private")
    log = Shipper(sandbox, spool.path, web=f"url = {gate.url}").once(status=1).stderr
    assert "web: 2 sent, 1 left" in log
    assert unpacked(gate.objects()) == spool.contents


def test_a_new_address_or_damaged_receipts_send_everything_again(sandbox, spool, gate):
    spool.add()
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}/old")
    shipper.once()
    shipper.configure(web=f"url = {gate.url}/old/\nbandwidth = 1M")
    assert "web: 0 sent" in shipper.once().stderr
    shipper.configure(web=f"url = {gate.url}/new")
    assert "web: 2 sent" in shipper.once().stderr
    (shipper.state / "web.receipts").write_bytes(bytes(100))
    assert "web: 2 sent" in shipper.once().stderr


def test_systemd_is_told_and_a_reload_adds_a_destination(sandbox, spool, gate):
    def wait_notice(text):
        while text not in manager.recv(4096).decode():
            pass

    spool.add()
    shipper = Shipper(sandbox, spool.path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox / "notify"))
        manager.settimeout(DEADLINE)
        process = shipper.start(env={"NOTIFY_SOCKET": sandbox / "notify"})
        wait_notice("READY=1")
        shipper.configure(web=f"url = {gate.url}")
        process.signal(signal.SIGHUP)
        wait_notice("RELOADING=1")
        wait_notice("STATUS=Files to send: 0")
        assert unpacked(gate.objects()) == spool.contents

        shipper.configure(web="url = ftp://nowhere")
        process.signal(signal.SIGHUP)
        wait_notice("READY=1")
        assert "keeping the old configuration" in process.log
        stem = spool.add()
        wait_for(lambda: spool.key(stem) in gate.objects(), "the old destination to go on")
        process.signal(signal.SIGTERM)
        wait_notice("STOPPING=1")
    assert process.wait() == 0


def test_the_unit_is_valid_and_hardened(sandbox):
    text = built("systemd/nettrace-ship.service").read_text()
    unit = sandbox / "nettrace-ship.service"
    unit.write_text(re.sub("ExecStart=.*", f"ExecStart={built('nettrace-ship')}", text))
    analyze = program("systemd-analyze")
    assert run(analyze, "verify", "--recursive-errors=no", "--man=no", unit).stderr == ""
    run(analyze, "security", "--offline=true", "--threshold=20", unit)


def test_a_second_shipper_is_refused(sandbox, spool, gate):
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}")
    shipper.start().wait_log("shipping .* to 1 destination")
    assert "another shipper is using" in shipper.once(status=1).stderr


def test_mistakes_are_named(sandbox, spool, gate):
    shipper = Shipper(sandbox, spool.path)
    assert "add a [ship NAME] section" in shipper.once(status=1).stderr
    shipper.configure(web=f"url = {gate.url}")
    assert f"cannot list {spool.path}" in shipper.once(status=1).stderr
    assert "unknown option '--twice'" in run(built("nettrace-ship"), "--twice", status=2).stderr
    assert "unknown option '-x'" in run(built("nettrace-ship"), "-xy", status=2).stderr
    assert "--once" in run(built("nettrace-ship"), "--help").stdout


def test_a_command_gets_its_arguments_without_a_shell(sandbox, spool):
    spool.add()
    folder = sandbox.folder("a $HOME; `b` *")
    shipper = Shipper(
        sandbox,
        spool.path,
        by_path=f'command = install -D {{file}} "{folder}/path/{{key}}"',
        by_input=f"command = dd 'of={sandbox.folder('input')}/{{name}}'",
    )
    shipper.once()
    assert unpacked(files_under(folder / "path")) == spool.contents
    by_name = {Path(key).name: data for key, data in spool.contents.items()}
    assert unpacked(files_under(sandbox / "input")) == by_name


def test_a_failing_command_is_quoted_without_its_secrets(sandbox, spool):
    spool.add()
    script = 'yes | head -c 300000; echo "refused $STORE_SECRET" >&2; exit 3'
    shipper = Shipper(
        sandbox,
        spool.path,
        failing=f"command = sh -c '{script}' {{key}}\n{IMPATIENT}",
        absent=f"command = /nonexistent/upload {{file}}\n{IMPATIENT}",
    )
    log = shipper.once(status=1, env={"STORE_SECRET": "hunter22"}).stderr
    assert "sh exited with status 3: refused ********\n" in log
    assert "cannot run /nonexistent/upload: No such file" in log


def test_a_command_that_hangs_is_ended_with_its_children(sandbox, spool):
    def alive(pid):
        try:
            return " Z " not in Path(f"/proc/{pid}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    spool.add()
    pids = sandbox / "pids"
    keys = f"command = sh -c 'sleep 300 & echo $! >>{pids}; wait' {{key}}\n{IMPATIENT}"
    process = Shipper(sandbox, spool.path, slow=keys + "command_timeout = 300ms").start()
    process.wait_log("sh timed out after 0.3 s")
    wait_for(lambda: pids.exists() and pids.read_text(), "a child")
    process.terminate()
    wait_for(lambda: not any(map(alive, pids.read_text().split())), "the children to end")
