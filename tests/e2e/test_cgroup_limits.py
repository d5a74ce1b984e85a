"""Limits in real cgroups below the test's own. tests/vm/test_cgroups.py has systemd's."""

import os
import signal

from support import proc
from support.cgroup import CpuCgroup, MemoryCgroup, Subgroup
from support.cli import nettrace, nettrace_json
from support.environment import missing
from support.namespaces import after, unshare
from support.recorder_events import recorder_events
from support.reports import report_on
from support.wait import wait_for

MIB = 1 << 20
LIMIT = 256 * MIB


def test_a_kill_for_memory_is_told_from_its_neighbours_ends_after_their_groups_are_gone(
    sandbox, workload, daemon
):
    shared = MemoryCgroup(sandbox, LIMIT)
    groups = [Subgroup(sandbox, shared.path, name) for name in ("victim", "shot", "done")]
    apps = victim, shot, done = [workload(wrapper=group.wrapper) for group in groups]
    recorder = daemon()
    recorder.wait_recording(*apps)
    if reason := recorder.listed(victim)["oom_kills"]["reason"]:
        missing("the kernel's log", cure=f"root outside a container has it; here {reason}")

    # The connector hears of the ends only after the processes are reaped and the groups removed.
    connector = proc.only_child(recorder.pid)
    os.kill(connector, signal.SIGSTOP)
    try:
        victim.send("peak", mb=2 * LIMIT // MIB)
        assert victim.wait() == -signal.SIGKILL
        shot.kill()
        done.finish()
        for group in groups:
            group.remove()
    finally:
        os.kill(connector, signal.SIGCONT)
    recorder.wait_log(r"\): ended", len(apps))
    files = recorder.stop()

    verdicts = [report_on(app, "processes", *files)["oom_kill"] for app in apps]
    assert verdicts == ["confirmed", "no", "no"]
    incidents = nettrace_json("explain", *files)["incidents"]
    (kill,) = [each for each in incidents if each["kind"] == "oom_kill"]
    assert kill["pid"] == victim.pid
    assert f"at the limit of 256 MiB on {shared.path.name}" in kill["summary"]


def test_throttling_by_a_parent_is_counted_and_named(sandbox, workload, daemon):
    shared = CpuCgroup(sandbox)
    app = workload(wrapper=Subgroup(sandbox, shared.path, "unit").wrapper)
    shared.limit(0.1)
    recorder = daemon()
    recorder.wait_recording(app)
    recorder.wait_recorder_events("Usage", app.pid)

    def throttled_ms():
        stat = dict(line.split() for line in (shared.path / "cpu.stat").read_text().splitlines())
        return int(stat.get("throttled_usec", 0)) / 1e3 + int(stat.get("throttled_time", 0)) / 1e6

    before = throttled_ms()

    def spin():
        app.run("spin", ms=500)
        return throttled_ms() > before + 2000

    wait_for(spin, "throttling")
    app.finish()
    recorder.wait_log(r"\): ended")
    files = recorder.stop()

    assert 2000 <= report_on(app, "processes", *files)["throttled_ms"] <= throttled_ms()
    last = recorder_events(files, app.pid, "Resources")[-1]
    assert (last["Cgroup"], last["CgroupCpuLimitMillicores"]) == (shared.path.name, 100)


def test_a_daemon_in_a_cgroup_namespace_knows_a_neighbours_limit_or_says_that_it_does_not(
    sandbox, workload, daemon
):
    shared = MemoryCgroup(sandbox, 4 * LIMIT)
    own, beside = [Subgroup(sandbox, shared.path, name) for name in ("daemon", "beside")]
    app = workload(wrapper=beside.wrapper)
    private = [*own.wrapper, *unshare("--cgroup", "--mount")]
    host = sandbox.folder("host")
    hide = "mount -t tmpfs tmpfs /sys/fs/cgroup"

    recorder = daemon(wrapper=[*private, *after(f"mount --rbind /sys/fs/cgroup {host}; {hide}")])
    recorder.wait_recording(app)
    recorder.wait_recorder_events("Usage", app.pid)
    assert "cgroup" not in recorder.tell("doctor", app.pid).stdout.replace(str(sandbox.path), "")
    resources = recorder_events(recorder.stop(), app.pid, "Resources")
    assert resources[0]["MemoryLimitBytes"] == shared.limit

    blind = daemon(wrapper=[*private, *after(hide)], output=sandbox / "blind")
    blind.wait_recording(app)
    blind.wait_recorder_events("Usage", app.pid)
    assert "Mount the host's /sys/fs/cgroup" in blind.tell("doctor", app.pid).stdout
    assert "limit is unknown" in blind.tell("heap", app.pid, status=1).stderr
    files = blind.stop()
    assert recorder_events(files, app.pid, "Resources")[0]["MemoryLimitBytes"] == -1
    assert "throttling are unknown" in " ".join(
        nettrace("report", "threads", *files).stdout.split()
    )
