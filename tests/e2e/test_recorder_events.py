"""What each file says of its own recording: the provider Nettraced, the Trace block, and time."""

import collections
import json
import os
import signal
import struct
import time
from pathlib import Path

from support import proc
from support.cli import nettrace, nettrace_json, printed
from support.clock import shifted_clock
from support.environment import built
from support.process import run
from support.recorder_events import recorder_events as recorded
from support.scripted import SECOND
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

SLACK = SECOND // 100
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def trace_block(path):
    """The key-values of a v6 file's first block. These tests keep each under 128 bytes."""
    data = path.read_bytes()
    (count,) = struct.unpack_from("<i", data, 60)
    texts, at = [], 64
    for _ in range(2 * count):
        texts.append(data[at + 1 : at + 1 + data[at]].decode())
        at += 1 + data[at]
    return dict(zip(texts[::2], texts[1::2]))


def recorder_events(events, pid, name):
    return [e["fields"] for e in events if (e["pid"], e["event"]) == (pid, name)]


def test_a_file_says_who_was_recorded_how_and_how_each_ended(workload, daemon, reader):
    born = time.time_ns()
    apps = {name: workload(name=name) for name in ("Billing", "Orders", "Search")}
    apps["Workload"] = workload()
    cpu_before = proc.cpu_ms(apps["Workload"].pid)
    began = time.time_ns()
    recorder = daemon("--profile", "default", "--providers", EVENTS)
    recorder.wait_recording(*apps.values())
    attached = time.time_ns()
    recorder.wait_recorder_events("Usage", apps["Workload"].pid)
    cpu_after = proc.cpu_ms(apps["Workload"].pid)
    apps["Billing"].run("exit", code=3)
    apps["Orders"].run("throw", message="m" * 33000)
    apps["Orders"].kill()
    apps["Search"].run("crash")
    recorder.wait_log(r"\): ended", 3)
    events = reader.events(*recorder.stop(), provider="Nettraced")

    for name, app in apps.items():
        (attach,) = recorder_events(events, app.pid, "Attach")
        assert attach["Service"] == attach["Assembly"] == name
        assert attach["RuntimeVersion"] == app.hello["runtime"]
        assert PROVIDER in attach["Providers"] and "DotNETRuntime:0x1C001:4" in attach["Providers"]
        assert born - 5 * SLACK < attach["StartedUnixNs"] < began < attach["SinceUnixNs"] < attached
        for event in "SessionOn", "SessionOff":
            sessions = sorted(each["Session"] for each in recorder_events(events, app.pid, event))
            of_runtime = [each for each in sessions if each != "cpu"]
            assert of_runtime == ["baseline", "exceptions", "requests"]
    endings = {
        name: [
            (each["Reason"], each["Code"], each["LastEvents"])
            for each in recorder_events(events, app.pid, "Exit")
        ]
        + [each["Reason"] for each in recorder_events(events, app.pid, "Detach")]
        for name, app in apps.items()
    }
    assert endings == {
        "Billing": [("exited", 3, "received"), "the process ended"],
        "Orders": [("killed", signal.SIGKILL, "missing"), "the process ended"],
        "Search": [("killed", signal.SIGABRT, "missing"), "the process ended"],
        "Workload": ["the daemon stopped"],
    }
    usage = recorder_events(events, apps["Workload"].pid, "Usage")[0]
    # /proc rounds user and system time down, each to a tick.
    assert 0 < cpu_before <= usage["CpuNs"] / 1e6 <= cpu_after + 2000 / os.sysconf("SC_CLK_TCK")
    assert usage["RssBytes"] > 0 and usage["RssBytes"] % os.sysconf("SC_PAGESIZE") == 0


def test_usage_is_read_at_the_attach_at_each_ten_seconds_and_at_the_end(sandbox, workload, daemon):
    exits, stays = workload(name="Orders"), workload(name="Billing")
    # This only saves waiting for the next multiple of ten seconds.
    (sandbox / "shift").symlink_to(str(8 - int(time.time()) % 10))
    recorder = daemon(env=shifted_clock(sandbox / "shift"))
    recorder.wait_recording(exits, stays)

    def times():
        return [e["time"] for e in printed(recorder.output, "--event", "Usage", "--pid", stays.pid)]

    recorder.wait_recorder_events("Usage", stays.pid)
    wait_for(lambda: any(each.endswith("0.000000000Z") for each in times()), "a round reading")
    stays.run("peak", mb=200)
    exits.run("peak", mb=200, ms=2000)
    exits.finish()
    recorder.wait_log("ended with status 0")
    files = recorder.stop()

    for app in exits, stays:
        first, *_, last = recorded(files, app.pid, "Usage")
        assert first["RssBytes"] <= first["PeakRssBytes"] < 200 << 20 < last["PeakRssBytes"]
        assert first["CpuNs"] < last["CpuNs"]
    assert last["RssBytes"] < 200 << 20


def test_ten_files_each_stand_alone_and_merge_into_one_history(sandbox, workload, daemon, reader):
    busy, silent = workload(name="Orders"), workload(name="Billing")
    config = "[labels]\nrack = r7\nzone = süd\n[limits]\nhold_back = 200ms\n"
    recorder = daemon("--providers", EVENTS, config=config)
    recorder.wait_recording(busy, silent)
    for number in range(10):
        busy.run("mark", text=f"mark {number}")
        recorder.wait_written(f"mark {number}")
        recorder.rotate()
    files = recorder.stop()[:10]
    names = {busy.pid: "Orders", silent.pid: "Billing"}

    expected = {
        "HostName": os.uname().nodename,
        "BootId": BOOT_ID,
        "NettracedVersion": run(built("nettraced"), "--version").stdout.split()[1],
        "Label.rack": "r7",
        "Label.zone": "süd",
    }
    for file in files:
        assert trace_block(file).items() >= expected.items()

    nettrace("merge", *files, "-o", sandbox / "all.nettrace")
    for summary in reader.summaries(*files, sandbox / "all.nettrace"):
        assert {each["pid"]: each["name"] for each in summary["processes"]} == names
        for process in summary["processes"]:
            assert process["counts"]["Nettraced/Attach"] == 1
            assert process["counts"]["Nettraced/SessionOn"] == 1
            assert process["counts"]["Microsoft-DotNETCore-EventPipe/ProcessInfo"] == 1
    marks = reader.events(sandbox / "all.nettrace", provider=PROVIDER, event="Mark")
    assert [(e["fields"]["text"], e["tid"]) for e in marks] == [
        (f"mark {number}", busy.pid) for number in range(10)
    ]
    listed = nettrace_json("info", *files)["processes"]
    assert sorted((each["pid"], each["name"]) for each in listed) == sorted(names.items())


def test_times_follow_a_wall_clock_that_steps(sandbox, workload, daemon, reader):
    """A step forward is also what a suspend looks like. Only the daemon's clock is shifted."""
    link = sandbox / "shift"
    app = workload()
    recorder = daemon("--providers", EVENTS, env=shifted_clock(link))
    recorder.wait_recording(app)
    expected = {}
    for step, shift in enumerate([0, 3600, -86400]):
        if step:
            (sandbox / "next").symlink_to(str(shift))
            (sandbox / "next").replace(link)
            recorder.wait_log("the wall clock has stepped", step)
        before = time.time_ns() + shift * SECOND
        app.run("mark", text=f"shifted by {shift}.")
        expected[f"shifted by {shift}."] = before, time.time_ns() + shift * SECOND
        recorder.wait_written(f"shifted by {shift}.")
    files = recorder.stop()

    assert len(files) == 3
    marks = reader.events(*files, provider=PROVIDER, event="Mark")
    assert [mark["fields"]["text"] for mark in marks] == list(expected)
    for mark, (before, after) in zip(marks, expected.values()):
        assert before - SLACK < mark["time"] < after + SLACK


def test_a_reload_gives_a_service_its_new_name_everywhere_and_stops_no_session(
    sandbox, workload, daemon
):
    app = workload(name="Orders")
    config = sandbox / "nettraced.conf"
    config.write_text("[output]\nmin_free = off\n[target shop]\nname = Orders\nservice = old\n")
    recorder = daemon("--config", config)
    recorder.wait_recording(app)
    app.run("throw", count=1)
    recorder.wait_event("Exception/Start")
    config.write_text(config.read_text().replace("= old", "= new"))
    recorder.tell("reload")
    app.run("throw")
    app.run("throw", message="under the new name")
    recorder.wait_written("under the new name")
    renamed = recorder.rotate()
    listed = recorder.listed(app)
    metrics = recorder.tell("status", "--prometheus").stdout
    app.run("throw", count=4)
    _, later = recorder.stop()

    assert (listed["name"], listed["service"], listed["assembly"]) == ("new", "new", "Orders")
    assert 'exceptions_total{service="new"} 2' in metrics and '"old"' not in metrics
    for files in [renamed], [later], [renamed, later]:
        assert [each["name"] for each in nettrace_json("info", *files)["processes"]] == ["new"]
    thrown = printed(renamed, "--event", "Exception/Start")
    assert [each["process"] for each in thrown] == ["old", "new", "new"]
    (attach,) = printed(later, "--event", "Attach")
    assert attach["fields"]["Service"] == "new"
    assert not printed(renamed, "--event", "SessionOff")

    (process,) = nettrace_json("report", "exceptions", "--service", "new", renamed, later)[
        "processes"
    ]
    assert (process["name"], process["exceptions"][0]["count"]) == ("new", 6)
    counts = collections.Counter()
    for summary in recorder.output.glob("*.summary.jsonl"):
        for line in map(json.loads, summary.read_text().splitlines()):
            counts[line["service"]] += line["exceptions"] or 0
    assert counts == {"old": 1, "new": 6}
