"""Stuck threads: snapshots on request and unasked, and `report threads`."""

import os
import sys
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from support import hung_disk
from support.cli import nettrace, nettrace_json, printed
from support.daemon import start_daemon
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.environment import missing
from support.namespaces import container, unshare
from support.recorder_events import recorder_events
from support.reports import calls, report_on
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import start_workload

STUCK = "Workload.Stuck"
# Each command, and the cause of the snapshot that it must bring.
INCIDENTS = {
    "block-pool": "starvation",
    "deadlock": "open_wait",
    "take-turns": "convoy",
    "fsync": "disk_wait",
}


def hung_file(sandbox):
    """Call it after starting those who use the file: they cannot end before its server does."""
    if not os.access("/dev/fuse", os.W_OK):
        missing("a /dev/fuse that opens", cure="it takes a kernel with FUSE")
    folder = sandbox.folder("hung")
    server = sandbox.start(*unshare("--mount"), sys.executable, "-I", hung_disk.__file__, folder)
    server.read_line()
    return server, f"/proc/{server.pid}/root{folder}/journal"


def having(groups, method):
    return [group for group in groups if calls(group["stack"], method)]


def wait_snapshot(recorder, app, cause):
    """On a busy machine, another cause may come first."""
    selection = ["--event", "StackSnapshot", "--pid", app.pid, recorder.output]
    wait_for(
        lambda: cause in [each["fields"]["What"] for each in printed(*selection, status=None)],
        f"a snapshot for {cause}",
    )
    recorder.wait_recorder_events("ThreadStack", app.pid)


def stacks_of(recorder, app, **options):
    (entry,) = recorder.ask("stacks", app.pid, **options)["processes"]
    return entry


@pytest.fixture(scope="module", params=runtimes(8, 10))
def night(request):
    """Four services get stuck under a daemon that has no configuration, and nobody asks it."""
    with Sandbox() as sandbox:
        apps = {name: start_workload(sandbox, request.param) for name in INCIDENTS}
        recorder = start_daemon(sandbox)
        _, journal = hung_file(sandbox)
        recorder.wait_recording(*apps.values())
        for name, app in apps.items():
            app.run(name, **({"path": journal} if name == "fsync" else {}))
        for name, app in apps.items():
            wait_snapshot(recorder, app, INCIDENTS[name])

        # A lock is free for a moment at each turn, so the first snapshot may show no holder.
        def shows_holder():
            report = nettrace_json(
                "report", "threads", "--pid", apps["take-turns"].pid, recorder.output
            )
            return any(group["waiters"] for group in report["processes"][0]["stacks"])

        wait_for(shows_holder, "a snapshot with the lock's holder")
        yield SimpleNamespace(apps=apps, files=recorder.stop())


def seen(night, incident):
    """Its entry in `report threads`, and the overview's findings by kind."""
    app = night.apps[incident]
    entry = report_on(app, "threads", "--limit=all", *night.files)
    assert INCIDENTS[incident] in [snapshot["cause"] for snapshot in entry["snapshots"]]
    assert not any(snapshot["problem"] for snapshot in entry["snapshots"])
    findings = {}
    for finding in report_on(app, "overview", *night.files)["findings"]:
        findings[finding["kind"]] = findings.get(finding["kind"], "") + finding["text"]
    return entry, findings


def test_the_call_site_of_a_sync_over_async_stall(night):
    entry, findings = seen(night, "block-pool")
    blocked = max(having(entry["stacks"], f"{STUCK}.FetchPrice"), key=lambda group: group["count"])
    assert blocked["state"] == "blocked" and blocked["count"] > os.cpu_count() / 2
    assert f"were blocked in {STUCK}.FetchPrice" in findings["starvation"]


def test_both_sides_of_a_deadlock(night):
    entry, findings = seen(night, "deadlock")
    one, other = [group for group in entry["stacks"] if group["cycle"] and group["snapshot"] == 1]
    assert ([one["owner"]], [other["owner"]]) == (other["threads"], one["threads"])
    assert having([one, other], "Workload.Incidents.TakeSecond") == [one, other]
    assert "deadlock" in findings and "deadlock" in entry["snapshots"][0]["text"]


def test_the_holder_in_a_lock_convoy(night):
    entry, findings = seen(night, "take-turns")
    holder = next(group for group in entry["stacks"] if group["waiters"])
    assert calls(holder["stack"], f"{STUCK}.Book") and not holder["presumed"]
    assert holder["names"] == ["clerk"]
    assert any([group["owner"]] == holder["threads"] for group in entry["stacks"])
    assert f"waiting for while it was in {holder_site(holder)}" in findings["lock_wait"]


def holder_site(holder):
    return next(frame["name"] for frame in holder["frames"] if frame["name"].startswith(STUCK))


def test_a_thread_stuck_in_fsync(night):
    entry, findings = seen(night, "fsync")
    stuck = having(entry["stacks"], f"{STUCK}.SaveJournal")[0]
    assert (stuck["state"], stuck["system_call"], stuck["names"]) == ("io", "fsync", ["journal"])
    assert entry["io_ms"] >= 1000 and entry["blocked_ms"] > entry["io_ms"]
    assert entry["running_ms"] > 0 and entry["cpu_wait_ms"] >= 0 and entry["max_threads"] > 5
    assert entry["resources"][0]["max_descriptors"] > 5
    assert f"(journal) was in fsync under {STUCK}.SaveJournal" in findings["disk_wait"]


def test_snapshots_are_neither_samples_nor_pauses(night, reader):
    for app in night.apps.values():
        assert report_on(app, "top", *night.files)["sampler"] != "runtime"
    assert report_on(night.apps["deadlock"], "overview", *night.files)["stopped_ms"] == 0
    assert not printed(*night.files, "--provider", "Microsoft-DotNETCore-SampleProfiler")
    nettrace("verify", *night.files)
    events = reader.events(*night.files, provider="Nettraced")
    assert any(each["fields"].get("SystemCall") == "fsync" for each in events)


@pytest.mark.parametrize("runtime", runtimes(6, 7, 8, 9, 10))
def test_stacks_groups_all_threads_and_leaves_the_sampler_off(workload, daemon, runtime):
    app = workload(runtime, name="Orders")
    recorder = daemon(config="[discovery]\nstack_snapshots = no\n[limits]\nhold_back = 200ms\n")
    recorder.wait_recording(app)
    app.run("park", count=20, name="a\x1b[2J\nb")
    app.run("deadlock")

    def waiting():
        entry = stacks_of(recorder, app)
        sides = having(entry["groups"], "Workload.Incidents.TakeSecond")
        is_whole = sum(side["count"] for side in sides if side["state"] == "lock_wait") == 2
        return is_whole and entry["cycles"] == (app.hello["runtime"][0] not in "67") and entry

    entry = wait_for(waiting, "both threads to wait for their locks")
    (parked,) = having(entry["groups"], f"{STUCK}.Descend")
    assert (parked["count"], parked["state"]) == (20, "blocked")
    assert set(parked["names"]) == {"a\x1b[2J\\nb"}
    assert sum(group["count"] for group in entry["groups"]) == entry["threads"]
    text = recorder.tell("stacks", "orders").stdout
    assert "20 threads blocked" in text and f"    at {STUCK}.Descend" in text and "\x1b" not in text

    # A sampler that went on would suspend the runtime each millisecond until the daemon stops.
    after = datetime.now(timezone.utc).isoformat()
    app.run("sleep", ms=50)
    files = recorder.stop()
    suspensions = printed(*files, "--event", "GCSuspendEEBegin")
    assert suspensions and not printed(*files, "--event", "GCSuspendEEBegin", "--since", after)
    snapshots = recorder_events(files, app.pid, "StackSnapshot")
    assert {snapshot["What"] for snapshot in snapshots} == {"request"}
    assert report_on(app, "threads", *files)["snapshot_count"] == len(snapshots)


def test_stacks_of_a_process_that_is_not_recorded_or_is_stopped(sandbox, workload, daemon):
    app = workload(env={"NETTRACED_PROFILE": "off"})
    app.run("park", count=2)
    recorder = daemon(config="[limits]\nhold_back = 200ms\n")
    assert having(stacks_of(recorder, app)["groups"], f"{STUCK}.Descend")
    assert not recorder.listed(app)["attached"]

    other = workload()
    recorder.wait_recording(other)
    other.freeze()
    entry = stacks_of(recorder, other, status=1)
    assert "it is stopped" in entry["message"]
    assert [group["state"] for group in entry["groups"]] == ["stopped"]
    other.thaw()
    assert stacks_of(recorder, other)["ok"]

    result = nettrace("--control", sandbox / "none", "stacks", app.pid, status=1)
    assert "no daemon is listening" in result.stderr and "--pid PID" in result.stderr


def test_stacks_in_a_container_have_the_ids_of_the_host(workload, daemon):
    app = workload(wrapper=container())
    recorder = daemon(config="[limits]\nhold_back = 200ms\n")
    recorder.wait_log("recording Workload")
    app.run("park", count=3)
    (entry,) = recorder.ask("stacks", "Workload")["processes"]
    (parked,) = having(entry["groups"], f"{STUCK}.Descend")
    assert set(map(str, parked["threads"])) < set(os.listdir(f"/proc/{entry['pid']}/task"))


def test_no_sampler_runs_while_a_thread_waits_for_a_page(sandbox, workload, daemon):
    """The runtime could not suspend that thread, and would keep all others waiting for it."""
    app = workload()
    recorder = daemon(config="[limits]\nhold_back = 200ms\n")
    server, path = hung_file(sandbox)
    recorder.wait_recording(app)
    app.run("touch-mapped", path=path)
    recorder.wait_recorder_events("ThreadStack", app.pid)
    app.run("throw")
    server.kill()
    entry = report_on(app, "threads", *recorder.stop())
    assert "waits for memory or a mapped file" in entry["snapshots"][0]["problem"]
    assert (entry["stacks"][0]["state"], entry["stacks"][0]["names"]) == ("io", ["mapper"])


def test_a_snapshot_leaves_another_tools_sampler_running(sandbox, workload, daemon):
    app = workload()
    recorder = daemon(config="[limits]\nhold_back = 200ms\n")
    recorder.wait_recording(app)
    with capture(sandbox, app, "--providers", "Microsoft-DotNETCore-SampleProfiler") as path:
        assert stacks_of(recorder, app)["ok"]
        app.spin(200)
    assert "Workload.Threading.Burn" in nettrace("report", "top", path).stdout
