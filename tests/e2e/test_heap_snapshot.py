"""`nettrace heap`: taking snapshots of real processes, and what becomes of the files."""

import array
import json
import re
import signal
import socket

import pytest

from support.cgroup import MemoryCgroup
from support.cli import nettrace, nettrace_json, printed
from support.control import Connection
from support.dotnet import runtimes
from support.dotnet_trace import ENV, tool
from support.environment import built
from support.faults import ShimmedDisk, assert_unharmed, set_timeouts
from support.process import run
from support.recorder_events import recorder_events
from support.reports import report_on
from support.shipping import Shipper
from support.wait import DEADLINE, wait_for

MIB = 1 << 20
ASKED = "asks to take a heap snapshot"


def states(path, app):
    return [each["State"] for each in recorder_events([path], app.pid, "HeapSnapshot")]


def heap_files(recorder):
    return sorted(recorder.output.glob("*.heap.*"))


def start_heap(sandbox, recorder, app, *args, count=1):
    """Returns the running command once the daemon has its `count`th request."""
    command = [built("nettrace"), "--control", recorder.control, "heap", app.pid, *args]
    client = sandbox.start(*command)
    recorder.wait_log(ASKED, count)
    return client


def wait_for_heap_size(recorder, app):
    app.run("gc")
    wait_for(
        lambda: recorder.ask("heap", app.pid, "--estimate")["estimate"]["basis"] == "heap",
        "the daemon to know the heap's size",
    )


@pytest.mark.parametrize("runtime", runtimes(6, 8, 9, 10))
def test_snapshots_are_whole_and_the_trace_explains_their_pauses(
    sandbox, workload, daemon, runtime
):
    server_gc = {"DOTNET_gcServer": int(runtime in (8, 10))}
    app = workload(runtime, name="Orders", env=server_gc)
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("graph", count=3000)

    first = recorder.tell("heap", "orders")
    assert re.match(r"nettrace: Orders \(pid \d+\) has .* expect about .* of pause", first.stderr)
    (spooled,) = heap_files(recorder)
    assert first.stdout == f"{spooled}\n"

    app.run("graph", count=2000, only="leak")
    own = sandbox / "second.nettrace"
    second = recorder.ask("heap", app.pid, "-o", own)
    assert (second["complete"], second["file"]) == (True, str(own))
    assert second["bytes"] == own.stat().st_size
    assert heap_files(recorder) == [spooled]
    recorder.stop()

    nettrace("verify", spooled, own)
    assert states(own, app) == ["begun", "complete"]
    (attach,) = recorder_events([own], app.pid, "Attach")
    assert attach["Service"] == "Orders"
    assert "Workload.Heap.Session" in nettrace("report", "heap", recorder.output).stdout

    # The second snapshot is the one that would lack the names of types.
    run(*tool("dotnet-gcdump"), "convert", own, env=ENV)
    census = run(*tool("dotnet-gcdump"), "report", own.with_suffix(".gcdump"), env=ENV).stdout
    assert re.search(r" 5,000 +Workload\.Heap\.Session ", census) and "UNKNOWN" not in census

    assert states(recorder.output, app) == ["begun", "complete"] * 2
    assert printed(recorder.output, "--event", "GC/BulkNode") == []
    reasons = report_on(app, "gc", recorder.output)["reasons"]
    counts = {each["reason"]: each["collections"] for each in reasons}
    assert counts["HeapSnapshot"] == 2 * second["estimate"]["collections"]
    assert "Induced" not in counts
    assert "by a heap snapshot" in nettrace("report", "overview", recorder.output).stdout


def test_it_works_without_a_daemon_and_leaves_nothing_behind(sandbox, workload):
    app = workload(name="Orders")
    path, scratch = sandbox / "alone.nettrace", sandbox.folder("t")
    args = ["heap", app.pid, "--no-daemon"]
    assert "name a file with -o" in nettrace(*args, status=2).stderr

    answer = nettrace_json(*args, "-o", path, env={"TMPDIR": scratch})
    assert (answer["complete"], answer["estimate"]["basis"]) == (True, "resident")
    assert states(path, app) == ["begun", "complete"]
    assert list(scratch.iterdir()) == []
    assert_unharmed(app)


def test_a_full_cgroup_is_refused_and_force_gives_what_fits(sandbox, workload, daemon):
    cgroup = MemoryCgroup(sandbox, 400 * MIB)
    app = workload(wrapper=cgroup.wrapper)
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("graph", count=1_000_000, only="leak")
    wait_for_heap_size(recorder, app)
    cgroup.fill(app, 90)

    assert "would be refused" in recorder.tell("heap", app.pid, "--estimate").stdout
    refused = recorder.ask("heap", app.pid, status=1)
    assert refused["error"] == "no_room" and "cgroup" in refused["message"]
    assert refused["estimate"]["room_bytes"] < refused["estimate"]["memory_bytes"]
    assert heap_files(recorder) == []

    forced = recorder.tell("heap", app.pid, "--force", status=1)
    assert "the snapshot is incomplete" in forced.stderr
    (path,) = heap_files(recorder)
    nettrace("verify", path)
    assert states(path, app) == ["begun", "incomplete"]
    assert_unharmed(app)
    assert states(recorder.stop()[0], app) == ["refused", "begun", "incomplete"]


def test_a_snapshot_that_cannot_begin_ends_with_its_client_or_its_process(
    sandbox, workload, daemon
):
    app, other = workload(), workload()
    recorder = daemon()
    recorder.wait_recording(app, other)
    folder = sandbox.folder("wanted")

    app.freeze()
    client = start_heap(sandbox, recorder, app, "-o", folder / "heap.nettrace")
    assert recorder.ask("heap", other.pid, status=1)["error"] == "busy"
    client.signal(signal.SIGINT)
    assert client.wait() == 1 and list(folder.iterdir()) == []
    app.thaw()
    recorder.wait_log("no heap snapshot: the client has left")

    other.freeze()
    client = start_heap(sandbox, recorder, other, count=2)
    other.kill()
    assert client.wait() == 1 and "no snapshot: " in client.log
    assert heap_files(recorder) == []
    assert printed(*recorder.stop(), "--pid", app.pid, "--event", "GCStart") == []


def test_a_slow_client_loses_nothing_and_a_stopping_daemon_leaves_no_torn_file(
    sandbox, workload, daemon
):
    app = workload()
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("graph", count=1_200_000, only="leak")
    path = sandbox / "slow.nettrace"

    # The file is larger than the daemon's queue, and is read only once the walk is long over.
    with Connection(recorder.control) as connection:
        connection.send(command="heap", pid=app.pid, stream=True)
        line, ((_, _, rights),), _, _ = connection.socket.recvmsg(1, socket.CMSG_SPACE(4))
        assert line == b"\n"
        wait_for(
            lambda: any(
                each["fields"]["Reason"] in (1, "Induced")
                for each in printed(recorder.output, "--event", "GCStart", status=None)
            ),
            "the forced collection",
        )
        with socket.socket(fileno=array.array("i", rights)[0]) as stream, path.open("wb") as out:
            stream.settimeout(DEADLINE)
            while block := stream.recv(MIB):
                out.write(block)
        answer = connection.receive()
    assert answer["complete"] and answer["bytes"] == path.stat().st_size > 96 * MIB
    nettrace("verify", path)

    client = start_heap(sandbox, recorder, app, "--json", count=2)
    wait_for(lambda: heap_files(recorder), "the snapshot to begin")
    recorder.stop()
    answer = json.loads(client.read_line())
    (spooled,) = heap_files(recorder)
    nettrace("verify", spooled)
    assert states(spooled, app) == ["begun", "complete" if answer["ok"] else "incomplete"]
    assert_unharmed(app)


def test_a_failing_or_stalled_disk_leaves_no_file(sandbox, workload):
    app = workload()
    disk = ShimmedDisk(sandbox)
    recorder = disk.daemon()
    recorder.wait_recording(app)

    disk.fail("failing-sync")
    assert "no snapshot: cannot finish" in recorder.tell("heap", app.pid, status=1).stderr
    disk.mend()
    assert heap_files(recorder) == []

    disk.fail("stalled")
    set_timeouts(recorder, "1s")
    assert "the disk has stalled" in recorder.tell("heap", app.pid, status=1).stderr
    set_timeouts(recorder, "30s")
    disk.mend()
    wait_for(lambda: not heap_files(recorder), "the unfinished snapshot to be removed")
    assert_unharmed(app)


def test_a_file_that_outgrows_its_estimate_does_not_push_out_the_traces(workload, daemon):
    app = workload()
    app.run("graph", count=1_000_000, only="chain")
    # Each of these takes 24 bytes of the heap, and 44 of the file.
    recorder = daemon(config="[output]\nkeep_size = 54M\n")
    recorder.wait_recording(app)
    wait_for_heap_size(recorder, app)
    assert "outgrew the spool's room" in recorder.tell("heap", app.pid, status=1).stderr
    assert heap_files(recorder) == []
    assert_unharmed(app)


def test_a_trigger_takes_one_that_is_pinned_compressed_and_shipped(sandbox, workload, daemon):
    app = workload()
    config = "[output]\ncompress = zstd\n[trigger leak]\non = exception\nheap_snapshot = yes\n"
    recorder = daemon(config=config + "cooldown = 1s\nafter = 0s\n")
    recorder.wait_recording(app)
    app.run("throw")
    recorder.wait_log("a heap snapshot of")
    wait_for(
        lambda: app.run("throw") is not None and "within heap_cooldown" in recorder.log,
        "the trigger to fire again",
    )
    recorder.stop()
    snapshot, pin = heap_files(recorder)
    assert snapshot.name.endswith(".heap.nettrace.zst") and pin.read_text() == "trigger leak\n"
    assert states(snapshot, app) == ["begun", "complete"]
    assert report_on(app, "heap", recorder.output)["complete"]

    store = sandbox.folder("store")
    copy = "command = install -D {file} %s/%s/{key}\nsend = %s"
    kinds = ["heaps", "traces", "snapshots"]
    shipper = Shipper(sandbox, recorder.output, **{k: copy % (store, k, k) for k in kinds})
    shipper.once()
    shipped = {path.relative_to(store).parts[:2] for path in store.rglob(snapshot.name)}
    assert shipped == {("heaps", "heaps"), ("snapshots", "heaps")}
    assert shipper.receipts("heaps")[snapshot.name.removesuffix(".nettrace.zst")] == "trace"


def test_a_snapshot_that_a_killed_daemon_left_is_recovered_as_cut_short(workload, daemon):
    app = workload()
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("graph", count=3000)
    recorder.tell("heap", app.pid)
    recorder.stop()
    (path,) = heap_files(recorder)
    path.with_suffix(".nettrace.part").write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    path.unlink()

    again = daemon()
    again.wait_ready()
    assert heap_files(again) == [path]
    nettrace("verify", path)
    assert states(path, app) == ["begun"]
