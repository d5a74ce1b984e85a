"""Limits under systemd and cgroup v2, where a group goes as soon as its last process has ended."""

import contextlib
import json

import pytest
from guest import in_unit, patiently

MIB = 1 << 20
LIMIT_MB = 40
KILLS = 10
CONFIG = "/etc/nettraced/nettraced.conf"

# The Workload ends with its input, and this FIFO never does.
IDLE = ["/bin/sh", "-c", 'exec "$@" <>/run/idle', "sh"]


@pytest.fixture(scope="module", autouse=True)
def prepared(booted):
    """Nothing here needs CPU samples, which take most of an emulated CPU on a busy host."""
    booted.shell(f"sed -i.kept '/^.cpu.$/a samples = no' {CONFIG}; systemctl restart nettraced")
    booted.shell("rm -f /run/idle; mkfifo /run/idle")
    yield
    booted.shell(f"mv {CONFIG}.kept {CONFIG}; systemctl restart nettraced")


def start_idle(guest, name, *properties):
    """Returns the pid of a unit as soon as it is recorded, which is long before it has started."""
    options = [f"--property={each}" for each in properties]
    guest.run("systemd-run", "--collect", f"--unit={name}", *options, *IDLE, *guest.application())
    pid = guest.main_pid(name)
    guest.wait_recording(pid)
    return pid


def squeeze(guest, pid, group="."):
    """Lowers a limit to 1 MiB and waits for the kill, since filling memory is slow here."""
    guest.shell(
        f"echo 1M >/sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/{group}/memory.max || true\n"
        f"while test -e /proc/{pid}; do sleep 1; done"
    )


def start_unit(guest, name, *properties):
    app = guest.workload(*in_unit(name, *properties), *guest.application())
    guest.wait_recording(app.hello["pid"])
    return app, app.hello["pid"]


def fields_of(guest, event, pid, *paths):
    """Those of the latest such event of the recorder, once there is one."""
    selection = ("--provider", "Nettraced", "--event", event, "--pid", pid)
    return guest.wait_events(*paths, *selection)[-1]["fields"]


def summaries(guest, kind, pid):
    incidents = guest.nettrace("explain", "--pid", pid)["incidents"]
    return [each["summary"] for each in incidents if each["kind"] == kind]


@contextlib.contextmanager
def slice_with(guest, name, *properties):
    guest.run("systemctl", "set-property", "--runtime", name, *properties)
    try:
        yield f"Slice={name}"
    finally:
        guest.run("systemctl", "stop", name)
        guest.run("systemctl", "revert", name)


def assert_killed_at_their_limit(guest, pids, limit_mb):
    fields_of(guest, "Exit", pids[-1])
    exits = guest.events("--provider", "Nettraced", "--event", "Exit")
    keys = ("Reason", "OomKill", "MemoryLimitBytes")
    told = [[each["fields"][key] for key in keys] for each in exits if each["pid"] in pids]
    assert told == [["killed", "confirmed", limit_mb * MIB]] * len(pids)
    (summary,) = summaries(guest, "oom_kill", pids[-1])
    assert f"The kernel killed it for lack of memory, at its limit of {limit_mb} MiB" in summary


def test_a_unit_is_killed_for_memory_every_time(guest):
    pids = []
    for number in range(KILLS):
        pids.append(start_idle(guest, f"hungry-{number}", "MemoryMax=200M"))
        squeeze(guest, pids[-1])
    assert_killed_at_their_limit(guest, pids, 1)


def test_a_container_is_killed_for_memory_every_time(guest):
    """Its files are the guest's own, which saves loading an image."""
    shared = [f"--volume={path}:{path}:ro" for path in ("/usr", "/bin", "/lib", "/lib64", "/opt")]
    options = ["--detach", "--rm", "--network=none", "--memory=200m", "--pidfile=/run/hungry.pid"]
    options += ["--env=DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "--volume=/run/idle:/run/idle"]
    guest.run("mkdir", "-p", "/var/tmp/empty/tmp")
    pids = []
    for _ in range(KILLS):
        command = [*IDLE, *guest.application()]
        guest.run("podman", "run", *options, *shared, "--rootfs", "/var/tmp/empty", *command)
        pids.append(int(guest.shell("cat /run/hungry.pid; rm -f /run/hungry.pid")))
        guest.wait_recording(pids[-1])
        squeeze(guest, pids[-1])
    assert_killed_at_their_limit(guest, pids, 1)


def test_only_the_one_that_passes_a_slices_limit_is_called_its_victim(guest):
    with slice_with(guest, "shared.slice", f"MemoryMax={LIMIT_MB}M") as shared:
        victim, victim_pid = start_unit(guest, "victim", shared, "OOMScoreAdjust=1000")
        shot_pid = start_idle(guest, "shot", shared)
        victim.send("peak", mb=LIMIT_MB)
        victim.wait()
        guest.shell(f"kill -9 {shot_pid}")

    assert fields_of(guest, "Exit", shot_pid)["OomKill"] == "no"
    fields_of(guest, "Exit", victim_pid)
    (summary,) = summaries(guest, "oom_kill", victim_pid)
    assert f"at the limit of {LIMIT_MB} MiB on shared.slice" in summary


def test_a_process_that_dies_with_its_group_is_killed_for_memory_too(guest):
    # This policy sets memory.oom.group. The kernel chooses dd, which joins the unit.
    pid = start_idle(guest, "together", f"MemoryMax={LIMIT_MB}M", "OOMPolicy=kill")
    guest.shell(
        "echo $$ >/sys/fs/cgroup/system.slice/together.service/cgroup.procs\n"
        "echo 1000 >/proc/self/oom_score_adj\n"
        f"exec dd if=/dev/zero of=/dev/null bs={LIMIT_MB}M count=1",
        status=None,
    )
    assert_killed_at_their_limit(guest, [pid], LIMIT_MB)


def test_a_kill_by_the_host_is_not_put_down_to_a_limit(guest):
    pid = start_idle(guest, "roomy", "MemoryMax=10G", "OOMScoreAdjust=1000")
    # This runs the killer as when the host has no memory left.
    guest.shell("echo f >/proc/sysrq-trigger")

    assert fields_of(guest, "Exit", pid)["OomScope"] == "host"
    (summary,) = summaries(guest, "oom_kill", pid)
    assert "when the host ran out" in summary


def test_a_slices_cpu_quota_is_counted_once_and_named(guest):
    with slice_with(guest, "slow.slice", "CPUQuota=100%") as slow:
        app, pid = start_unit(guest, "slowed", slow, "CPUQuota=90%")
        guest.run("systemctl", "set-property", "--runtime", "slow.slice", "CPUQuota=20%")
        app.run("spin", ms=20_000)
        app.finish()
        fields_of(guest, "Exit", pid)
        stat = guest.shell("cat /sys/fs/cgroup/slow.slice/cpu.stat")

    kernel_ms = int(dict(line.split() for line in stat.splitlines())["throttled_usec"]) / 1000
    (process,) = guest.nettrace("report", "processes", "--pid", pid)["processes"]
    assert process["throttled_ms"] == pytest.approx(kernel_ms, rel=0.1)
    (summary, *_) = summaries(guest, "throttling", pid)
    assert "the CPU limit of 0.20 cores on slow.slice" in summary


# Each is what a pod may have, after its own view is mounted at /sys/fs/cgroup.
MOUNTS = {
    "elsewhere": "true",
    "over": "mount --move /mnt /sys/fs/cgroup",
    "none": "umount /mnt",
}


@contextlib.contextmanager
def daemon_in_namespace(guest, mount, *properties):
    """Runs a second daemon, and gives its spool and a way to run `doctor` on it."""
    folder = guest.shell("mktemp -d").strip()
    script = (
        "mount --bind /sys/fs/cgroup /mnt; umount /sys/fs/cgroup\n"
        f"mount -t cgroup2 none /sys/fs/cgroup; {MOUNTS[mount]}\n"
        f"exec nettraced --config {CONFIG} --output {folder}/spool --control {folder}/control"
    )
    options = [f"--property={each}" for each in ("Type=notify", "Slice=pod-a.slice", *properties)]
    private = ["unshare", "--cgroup", "--mount", "sh", "-ec", script]
    guest.run("systemd-run", "--collect", "--unit=private", *options, *private)

    def doctor(pid):
        command = ["nettrace", "--control", f"{folder}/control", "doctor", pid, "--json"]
        return json.loads(guest.run(*command).stdout)["processes"][0]

    try:
        yield f"{folder}/spool", doctor
    finally:
        guest.run("systemctl", "stop", "private")
        guest.run("rm", "-r", folder)


@pytest.mark.parametrize("mount", ["elsewhere", "over"])
def test_a_daemon_in_a_cgroup_namespace_knows_its_neighbours(guest, mount):
    with (
        slice_with(guest, "pod-b.slice", f"MemoryMax={LIMIT_MB}M", "CPUQuota=20%") as pod,
        daemon_in_namespace(guest, mount) as (spool, doctor),
    ):
        pid = start_idle(guest, "neighbour", pod)
        resources = fields_of(guest, "Resources", pid, spool)
        assert resources["MemoryLimitBytes"] == LIMIT_MB * MIB
        assert resources["CpuLimitMillicores"] == 200
        examined = doctor(pid)
        assert examined["unit"] == "neighbour.service"
        assert "cgroup" not in [each["feature"] for each in examined["unsupported"]]

        patiently(lambda: fields_of(guest, "Resources", pid, spool)["Cgroup"], "throttling")
        assert fields_of(guest, "Resources", pid, spool)["Cgroup"] == "pod-b.slice"
        squeeze(guest, pid, "..")
        ending = fields_of(guest, "Exit", pid, spool)
        assert (ending["OomKill"], ending["Cgroup"]) == ("confirmed", "pod-b.slice")


def test_a_daemon_without_the_mount_and_the_log_says_what_it_does_not_know(guest):
    without_log = "CapabilityBoundingSet=~CAP_SYSLOG"
    with daemon_in_namespace(guest, "none", without_log) as (spool, doctor):
        pid = start_idle(guest, "hidden", f"MemoryMax={LIMIT_MB}M")
        resources = fields_of(guest, "Resources", pid, spool)
        assert (resources["MemoryLimitBytes"], resources["CpuLimitMillicores"]) == (-1, -1)
        examined = doctor(pid)
        assert examined["unit"] == "hidden.service"
        assert any("/sys/fs/cgroup" in each["advice"] for each in examined["unsupported"])
        assert "CAP_SYSLOG" in examined["oom_kills"]["advice"]
        squeeze(guest, pid)
        assert fields_of(guest, "Exit", pid, spool)["OomKill"] == "possible"
