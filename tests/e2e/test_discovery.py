"""Finding every .NET process of a host. The host is a PID namespace of each test's own."""

import time

import pytest
from support import dotnet
from support.cli import nettrace
from support.dotnet import runtimes
from support.host import Host
from support.namespaces import after, as_user, container, quoted
from support.workload import ACTIVITY_IDS, EVENTS, PROVIDER

ID_LIMIT = 1 << 22
SHIFTED_CLOCKS = ["unshare", "--time", "--monotonic=86400", "--boottime=172800", "--fork"]
CONTAINER_ID = "4f1d7c2ab9e0" + "5" * 52

# What a clock pair, and TraceEvent's rounding of it, may be off by.
SLACK_NS = 10_000_000


@pytest.fixture
def host(sandbox):
    return Host(sandbox)


def orders(runtime=None):
    return dotnet.command("Workload", runtime, "Orders")


def with_private_tmp(sandbox, name):
    """A wrapper that does what systemd's PrivateTmp does, and a command that any user can run."""
    private = sandbox.folder(name)
    private.chmod(0o1777)
    script = ""
    for part, source in ("dotnet", dotnet.host().parent), ("app", dotnet.project("Workload")):
        script += quoted("mount", "-r", "--bind", source, sandbox.folder(f"{name}/{part}")) + "\n"
    script += quoted("mount", "--rbind", private, "/tmp") + "\nunset TMPDIR"
    return ["unshare", "--mount", *after(script)], ["/tmp/dotnet/dotnet", "/tmp/app/Orders.dll"]


def marks_and_attaches(reader, file):
    nettrace("verify", file)
    events = reader.events(file, provider=f"{PROVIDER},Nettraced", stacks=True)
    marks = {each["fields"]["text"]: each for each in events if each["event"] == "Mark"}
    return marks, [each for each in events if each["event"] == "Attach"]


def test_processes_are_found_wherever_their_sockets_are(sandbox, host, reader):
    private, private_command = with_private_tmp(sandbox, "private")
    other, other_command = with_private_tmp(sandbox, "other")
    apps = {"already running": host.workload(command=orders())}
    recorder = host.daemon("--providers", EVENTS)

    def in_folder(length):
        folder = sandbox.folder("x" * (length - len(str(sandbox.path)) - 1))
        return host.workload(command=orders(), env={"TMPDIR": folder})

    apps |= {
        "name cut in its key": in_folder(82),
        "name cut in its pid": in_folder(87),
        "relative TMPDIR": host.workload(
            *after(quoted("cd", sandbox.path)), command=orders(), env={"TMPDIR": "s"}
        ),
        "private /tmp": host.workload(*private, command=private_command),
        "everything at once": host.workload(
            *other, *SHIFTED_CLOCKS, *container(), *as_user(), command=other_command
        ),
    }
    pids = {text: host.wait_recording(recorder, app) for text, app in apps.items()}
    began = time.time_ns()
    for text, app in apps.items():
        app.run("mark", text=text)
    ended = time.time_ns()

    marks, attaches = marks_and_attaches(reader, *recorder.stop())
    assert {text: mark["pid"] for text, mark in marks.items()} == pids
    assert all(began - SLACK_NS < mark["time"] < ended + SLACK_NS for mark in marks.values())
    assert sorted((e["pid"], e["fields"]["Assembly"], e["fields"]["User"]) for e in attaches) == [
        (pid, "Orders", "nobody" if pid == pids["everything at once"] else "root")
        for pid in sorted(pids.values())
    ]


@pytest.mark.parametrize("runtime", runtimes())
def test_a_process_that_becomes_dotnet_by_exec_is_found(host, reader, runtime):
    """It is old news by then, and in a time namespace, which shifts the key in a socket's name."""
    app = host.workload(*SHIFTED_CLOCKS, *after("echo; read -r _"), command=orders(runtime))
    app.read_line()
    recorder = host.daemon("--old-runtimes", "--providers", EVENTS)
    app.write_line("")
    pid = host.wait_recording(recorder, app)
    app.run("wait-enabled")
    app.run("mark", text="found")

    marks, (attach,) = marks_and_attaches(reader, *recorder.stop())
    assert marks["found"]["pid"] == attach["pid"] == pid
    assert attach["fields"]["Assembly"] == "Orders"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("single_file", ["false", "true"])
def test_an_application_with_its_own_runtime_is_found(host, reader, single_file):
    folder = dotnet.project("Workload", "SelfContained=true", f"PublishSingleFile={single_file}")
    assert (folder / "libcoreclr.so").exists() == (single_file == "false")
    recorder = host.daemon("--providers", EVENTS)
    app = host.workload(command=[folder / "Workload"])
    pid = host.wait_recording(recorder, app)
    app.run("mark", text="found")
    recorder.wait_written("Workload.Series")

    marks, (attach,) = marks_and_attaches(reader, *recorder.stop())
    assert marks["found"]["pid"] == attach["pid"] == pid
    assert attach["fields"]["Assembly"] == "Workload"
    assert "Workload.Series.Mark(class System.String)" in marks["found"]["stack"]


def activities(reader, *files):
    """The pids of the requests whose activity ids TraceEvent can follow."""
    events = reader.events(*files, provider=PROVIDER, event="Request/Start")
    return {e["fields"]["url"]: e["pid"] for e in events if "activity_path" in e}


def test_containers_that_are_both_pid_1_get_the_ids_of_the_host(host, each_reader):
    recorder = host.daemon("--providers", f"{EVENTS},{ACTIVITY_IDS}")
    apps = {}
    for name in "Billing", "Orders":
        app = host.workload(*container(), command=dotnet.command("Workload", None, name))
        apps[host.wait_recording(recorder, app)] = name, app
        assert app.hello["pid"] == 1
    tids = {}
    for pid, (name, app) in apps.items():
        app.run("activities", url=name)
        app.run("tick", every_ms=50)
        app.run("series", threads=3, count=1)
        app.run("mark", text=f"the end of {name}")
        tids[pid] = host.tids(app)
    for name, _ in apps.values():
        recorder.wait_written(f"the end of {name}")
    (file,) = recorder.stop()

    names = {each["pid"]: each["name"] for each in each_reader.summary(file)["processes"]}
    assert names == {pid: name for pid, (name, _) in apps.items()}
    assert activities(each_reader, file) == {f"{name}0": pid for pid, name in names.items()}
    events = each_reader.events(file, provider=PROVIDER)
    assert {e["tid"] for e in events if e["event"] == "Mark"} == set(apps)
    ticking = {(e["pid"], e["tid"]) for e in events if e["event"] == "Flood"}
    assert len(ticking) == 2 and all(tid != pid and tid in tids[pid] for pid, tid in ticking)
    # These threads were gone before anyone could ask who they were, and still stay apart.
    assert len({e["tid"] for e in events if e["event"] == "Numbered"}) == 6


def test_a_reused_pid_is_another_process(host, reader):
    recorder = host.daemon("--providers", f"{EVENTS},{ACTIVITY_IDS}")
    for count, name in enumerate(["Billing", "Orders"], start=1):
        app = host.workload_with_pid(5000, dotnet.command("Workload", None, name))
        host.wait_recording(recorder, app, count)
        app.run("activities", url=name)
        app.run("mark", text=name)
        app.finish()
        recorder.wait_log("ended", count)
        app.close()
    (file,) = recorder.stop()

    pids = {each["name"]: each["pid"] for each in reader.summary(file)["processes"]}
    assert pids.keys() == {"Billing", "Orders"}
    assert pids["Billing"] == 5000 and pids["Orders"] > ID_LIMIT
    assert activities(reader, file) == {f"{name}0": pid for name, pid in pids.items()}
    assert len({e["tid"] for e in reader.events(file, provider=PROVIDER, event="Mark")}) == 2


def test_processes_that_share_only_a_folder_are_recorded(host, workload, reader):
    recorder = host.daemon("--providers", f"{EVENTS},{ACTIVITY_IDS}", whole_host=False)
    billing = workload(name="Billing", wrapper=container())
    orders = workload(name="Orders", wrapper=[*SHIFTED_CLOCKS, *container()])
    recorder.wait_log("recording", 2)
    began = time.time_ns()
    for app in billing, orders:
        app.run("activities", url=app.name)
    ended = time.time_ns()
    orders.finish()
    recorder.wait_written("Billing0")
    billing.kill()
    recorder.wait_log(r"\): ended", 2)
    (file,) = recorder.stop()

    pids = {each["name"]: each["pid"] for each in reader.summary(file)["processes"]}
    assert pids.keys() == {"Billing", "Orders"} and min(pids.values()) > ID_LIMIT
    assert activities(reader, file) == {f"{name}0": pid for name, pid in pids.items()}
    events = reader.events(file, provider=f"{PROVIDER},Nettraced", event="Request/Start,Exit")
    assert sorted(e["pid"] for e in events if e["event"] == "Exit") == sorted(pids.values())
    times = [e["time"] for e in events if e["event"] != "Exit"]
    # These rest on the runtime's own pair of clock readings, between which it may be preempted.
    assert began - 100 * SLACK_NS < min(times) and max(times) < ended + 100 * SLACK_NS


def test_an_unseen_process_that_is_reachable_both_ways_is_recorded_once(
    sandbox, host, workload, reader
):
    port = sandbox / "port"
    recorder = host.daemon("--providers", EVENTS, "--diagnostic-port", port, whole_host=False)
    app = workload(name="Orders", env={"DOTNET_DiagnosticPorts": port})
    recorder.wait_log("recording")
    recorder.wait_log("already known")
    app.run("series", count=100)
    app.finish()
    (file,) = recorder.stop()

    (process,) = reader.summary(file)["processes"]
    assert process["counts"][f"{PROVIDER}/Numbered"] == 100
    assert process["name"] == "Orders"


GROUP = f"system.slice/docker-{CONTAINER_ID}.scope"
MOCK_CGROUPS = {
    "v2": (f"0::/{GROUP}", f"{GROUP}/cpu.stat", "throttled_usec 2500", f"{GROUP}/memory.events"),
    "v1": (
        f"5:cpuset:/\n4:memory:/m\n3:cpu,cpuacct:/c\n1:name=systemd:/{GROUP}\n0::/",
        "cpu/c/cpu.stat",
        "throttled_time 2500000",
        "memory/m/memory.oom_control",
    ),
}


@pytest.mark.parametrize("version", MOCK_CGROUPS)
def test_the_control_group_gives_unit_container_throttling_and_kills(
    sandbox, host, reader, version
):
    """The groups are mock files, mounted over the real ones within this test's host."""
    membership, cpu_file, throttled, memory_file = MOCK_CGROUPS[version]
    root = sandbox.folder("cgroup")
    for name, text in [
        ("membership", membership),
        (cpu_file, f"nr_periods 9\nnr_throttled 7\n{throttled}"),
        (memory_file, "oom_kill_disable 0\noom_kill 3"),
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    host.run(quoted("mount", "--bind", root, "/sys/fs/cgroup"))
    recorder = host.daemon()
    app = host.workload(*after("mount --bind /sys/fs/cgroup/membership /proc/$$/cgroup"))
    recorder.wait_recorder_events("Usage", host.wait_recording(recorder, app))
    (root / memory_file).write_text("oom_kill 4\n")
    app.kill()
    recorder.wait_log("out of memory")

    fields = {
        e["event"]: e["fields"] for e in reader.events(*recorder.stop(), provider="Nettraced")
    }
    assert fields["Attach"]["Unit"] == f"docker-{CONTAINER_ID}.scope"
    assert fields["Attach"]["Container"] == CONTAINER_ID[:12]
    assert (fields["Usage"]["ThrottledNs"], fields["Usage"]["ThrottledPeriods"]) == (2_500_000, 7)
    expected = {"Reason": "killed", "Code": 9, "OomKills": 1, "LastEvents": "missing"}
    assert fields["Exit"].items() >= {**expected, "OomKill": "likely"}.items()
