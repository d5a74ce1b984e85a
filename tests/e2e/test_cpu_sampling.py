"""Taking CPU samples: whose, at which rate, with which rights, and what becomes of lost ones."""

import os
import signal

import pytest
from support import cpu, dotnet, proc
from support.cli import nettrace_json, printed
from support.control import DEFAULT_SESSIONS, session_states
from support.cpu import goes_without_samples, sampled_ms, samples
from support.environment import built, program
from support.host import Host
from support.namespaces import after, container, quoted, unshare
from support.process import run
from support.recorder_events import recorder_events
from support.wait import wait_for

BURN = "Workload.Threading.Burn("
CAP_SYS_ADMIN, CAP_PERFMON = 21, 38


def spin_until_sampled(recorder, app):
    """At the normal rate, a short time may get no sample, and a long one wraps the rings."""
    enough = len(cpu.pids_in_rings(recorder)) + 6
    wait_for(lambda: app.spin(50) and len(cpu.pids_in_rings(recorder)) >= enough, "some samples")


def in_burn(found):
    return [each for each in found if any(frame.startswith(BURN) for frame in each["stack"])]


def without_rights():
    if os.geteuid() != 0:
        return []
    dropped = "-sys_admin,-perfmon,-bpf"
    return [program("setpriv"), f"--bounding-set={dropped}", f"--inh-caps={dropped}"]


def test_only_recorded_processes_are_sampled_and_only_while_they_are(sandbox, workload, daemon):
    app = workload(name="Orders")
    opted_out = workload(name="Billing", env={"NETTRACED_PROFILE": "off"})
    unsampled = workload(name="Search")
    stranger = sandbox.start("sh", "-c", "while :; do :; done")
    recorder = daemon(config="[target quiet]\nname = Search\ncpu_samples = no\n")
    recorder.wait_recording(app, unsampled)
    if goes_without_samples(recorder, app.pid):
        return
    spin_until_sampled(recorder, app)
    for each in opted_out, unsampled:
        each.spin(400)
    wait_for(lambda: proc.cpu_ms(stranger.pid) > 400, "the stranger to run")
    stranger.kill()

    assert set(cpu.pids_in_rings(recorder)) == {app.pid}
    assert recorder.listed(app)["cpu"]["period_seconds"] == 0.053
    assert not session_states(recorder.listed(unsampled), cpu=True)
    connector = proc.only_child(recorder.pid)
    for pid in recorder.pid, connector, proc.only_child(connector):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for kind in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
                held = int(proc.status(int(thread))[kind], 16)
                assert not held & (1 << CAP_SYS_ADMIN | 1 << CAP_PERFMON), (pid, thread, kind)
    assert not any("perf_event" in path for path in proc.open_paths(recorder.pid))

    recorder.ask("detach", app.pid)
    ran = cpu.timers_ns(recorder)
    app.run("spin", ms=100)
    assert cpu.timers_ns(recorder) == ran > 0

    counted = recorder.ask("status")["cpu"]
    files = recorder.stop()
    found = samples(files, "--stacks")
    assert {(each["pid"], each["fields"]["Value"]) for each in found} == {(app.pid, 53)}
    assert (counted["samples"], counted["lost"], counted["processes"]) == (len(found), 0, 0)
    assert in_burn(found)
    on = recorder_events(files, app.pid, "SessionOn")
    assert [each["Providers"] for each in on if each["Session"] == "cpu"] == [
        "Universal.Events:0x0:4"
    ]


def test_attach_raises_the_rate_of_one_process_and_the_time_adds_up(workload, daemon):
    app, other = workload(name="Orders"), workload(name="Billing")
    recorder = daemon(config="[cpu]\nperiod = 29ms\nfast_period = 3ms\n")
    recorder.wait_recording(app, other)
    if goes_without_samples(recorder, app.pid):
        return
    recorder.ask("attach", app.pid, "--profile", "cpu")
    assert "3 ms" in recorder.tell("ps").stdout
    before = proc.cpu_ms(app.pid)
    app.spin(1500)
    used = proc.cpu_ms(app.pid) - before
    other.spin(400)
    recorder.ask("detach", app.pid, "--added")
    app.spin(400)

    files = recorder.stop()
    found = samples(files, "--pid", app.pid)
    fast = [each for each in found if each["fields"]["Value"] == 3]
    lost = sum(each["Count"] for each in recorder_events(files, app.pid, "SamplesLost"))
    assert sampled_ms(fast) + 3 * lost == pytest.approx(used, rel=0.2)
    assert found[-1]["fields"]["Value"] == 29
    assert {each["fields"]["Value"] for each in samples(files, "--pid", other.pid)} == {29}


def test_a_trigger_raises_the_rate_for_a_while(workload, daemon):
    app = workload()
    burst = "[trigger t]\non = exception\nsnapshot = no\nprofile = cpu\nduration = 1h\n"
    recorder = daemon(config=burst)
    recorder.wait_recording(app)
    if goes_without_samples(recorder, app.pid):
        return
    app.run("throw")
    both = {"cpu": "running", "trigger t": "running"}
    wait_for(lambda: session_states(recorder.listed(app), cpu=True) == both, "the burst")
    app.spin(200)
    app.finish()
    assert 7 in {each["fields"]["Value"] for each in samples(recorder.stop())}


def test_samples_lost_with_an_inspector_are_counted_apart_from_events(workload, daemon):
    app = workload()
    before = proc.cpu_ms(app.pid)
    recorder = daemon("--profile", "default,cpu", config="[cpu]\nfast_period = 1ms\n")
    recorder.wait_recording(app)
    if goes_without_samples(recorder, app.pid):
        return
    inspector = recorder.inspector()
    os.kill(inspector, signal.SIGSTOP)
    app.spin(100 * os.cpu_count() + 500)
    app.run("throw", message="while it hangs")
    recorder.wait_written("while it hangs")
    if proc.is_sandboxed_inspector(inspector):
        os.kill(inspector, signal.SIGKILL)
    recorder.wait_recorder_events("SamplesLost", app.pid)

    arrived = recorder.listed(app)["cpu"]["samples"]
    app.spin(200)
    wait_for(lambda: recorder.listed(app)["cpu"]["samples"] > arrived + 20, "the next to read on")
    used = proc.cpu_ms(app.pid) - before
    assert "of its CPU samples did not arrive" in recorder.tell("doctor").stdout

    files = recorder.stop()
    lost = sum(each["Count"] for each in recorder_events(files, app.pid, "SamplesLost"))
    assert lost > 200 and len(samples(files)) + lost == pytest.approx(used, rel=0.2)
    assert nettrace_json("info", *files)["lost"] == 0
    assert nettrace_json("report", "cpu", *files)["processes"][0]["lost_samples"] == lost


def test_in_namespaces_threads_match_and_a_reused_pid_is_not_sampled(sandbox):
    host = Host(sandbox)
    recorder = host.daemon()
    contained = host.workload(*container())
    pid = host.wait_recording(recorder, contained)
    if goes_without_samples(recorder, pid):
        return
    contained.run("throw")
    spin_until_sampled(recorder, contained)
    recorder.wait_event("cpu")
    tids = host.tids(contained)

    # The connector does not even hear of the exit until the pid has run as another process.
    connector = proc.only_child(recorder.pid)
    os.kill(connector, signal.SIGSTOP)
    contained.finish()
    heir = host.workload_with_pid(pid, ["sh", "-c", "while :; do :; done"])
    quiet = cpu.pids_in_rings(recorder)
    wait_for(lambda: proc.cpu_ms(heir.pid) > 300, "the pid's next owner to run")
    assert cpu.pids_in_rings(recorder) == quiet
    os.kill(connector, signal.SIGCONT)
    heir.kill()

    files = recorder.stop()
    (thrown,) = printed(*files, "--event", "ExceptionThrown")[-1:]
    burning = in_burn(samples(files, "--stacks"))
    assert {(each["pid"], each["tid"]) for each in burning} == {(pid, thrown["tid"])}
    assert thrown["tid"] in tids


def test_a_daemon_in_a_time_namespace_samples_and_tells_of_cpus_that_it_missed(
    sandbox, workload, daemon
):
    app = workload()
    online = sandbox / "online"
    online.write_text("0\n")
    hide = after(quoted("mount", "--bind", online, "/sys/devices/system/cpu/online"))
    recorder = daemon(wrapper=[*unshare("--mount", "--time", "--monotonic=5000"), *hide])
    recorder.wait_recording(app)
    if goes_without_samples(recorder, app.pid):
        return
    os.sched_setaffinity(app.pid, {0})
    spin_until_sampled(recorder, app)
    recorder.wait_event("cpu")

    online.write_text("0-1\n")
    recorder.wait_recorder_events("Unsupported", app.pid)
    assert recorder.ask("status")["cpu"]["missing_cpus"] == 1
    assert "Restart the daemon" in recorder.tell("doctor").stdout


def test_without_the_rights_all_else_is_recorded_and_the_cure_is_named(workload, daemon):
    app = workload()
    recorder = daemon(wrapper=without_rights())
    recorder.wait_recording(app)
    assert session_states(recorder.listed(app)) == DEFAULT_SESSIONS
    assert not session_states(recorder.listed(app), cpu=True)
    assert "cpu: unsupported" in recorder.tell("ps").stdout
    assert "not sampled" in recorder.tell("status").stdout
    assert "cpu_sampling_available 0" in recorder.tell("status", "--prometheus").stdout
    (problem,) = recorder.ask("doctor")["problems"]
    assert recorder.tell("doctor").stdout.count(problem["advice"]) == 1
    assert problem["advice"] in recorder.tell("attach", app.pid, "--profile=cpu", status=1).stderr

    app.run("throw", message="all else")
    recorder.wait_written("all else")
    (lack,) = recorder_events(recorder.stop(), app.pid, "Unsupported")
    assert (lack["Feature"], lack["Action"]) == ("cpu", problem["advice"])


def test_record_samples_each_thread_with_the_rights_of_an_ordinary_user(sandbox):
    output = sandbox / "out.nettrace"
    command = [built("nettrace"), "record", "-o", output, "--", *dotnet.command("Workload")]
    result = run(*without_rights(), *command, input="spin ms=600\n")

    lacks = [each["fields"]["Feature"] for each in printed(output, "--event", "Unsupported")]
    if lacks == ["cpu"]:
        assert "no CPU samples are recorded" in result.stderr and not samples([output])
        return
    with open("/proc/sys/kernel/perf_event_paranoid") as file:
        assert lacks == (["kernel_cpu"] if int(file.read()) > 1 else [])
    found = samples([output], "--stacks")
    assert {each["fields"]["Value"] for each in found} == {7} and in_burn(found)
