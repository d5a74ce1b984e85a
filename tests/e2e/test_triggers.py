"""[trigger NAME], on real processes."""

import signal

import pytest
from support import proc
from support.cli import nettrace_json, printed
from support.providers import SAMPLER
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

PROVIDERS = ("--profile", "default", "--providers", EVENTS)


def firings(recorder):
    events = printed(recorder.output, "--provider", "Nettraced", "--event", "Trigger")
    return [event["fields"] for event in events]


def pinned(recorder):
    return [path for path in recorder.files() if path.with_suffix(".pin").exists()]


def test_a_long_pause_pins_what_came_before_and_a_burst_after(workload, daemon):
    app = workload(name="Orders")
    text = "[trigger stall]\non = gc_pause\nthreshold = 200ms\nafter = 0s\n"
    recorder = daemon(*PROVIDERS, config=text + "profile = sampling\nduration = 3s\n")
    recorder.wait_recording(app)
    app.run("mark", text="before")
    wait_for(lambda: list(recorder.output.glob("*.part")), "an open file")
    recorder.signal(signal.SIGUSR1)
    recorder.wait_files(1)
    app.run("gc-pause", ms=300)
    app.run("tick")
    recorder.wait_log(r"snapshot: \d+ (file is|files are) pinned")
    app.run("stop")

    files = pinned(recorder)
    assert "trigger stall: Orders" in files[0].with_suffix(".pin").read_text()
    (mark,) = printed(*files, "--provider", PROVIDER, "--event", "Mark")
    (fired,) = printed(*files, "--provider", "Nettraced", "--event", "Trigger")
    samples = printed(*files, "--provider", SAMPLER)
    assert samples and mark["time"] < fired["time"] < samples[-1]["time"]
    assert fired["fields"]["Reason"].startswith("GC pause of ")
    assert fired["fields"]["Action"] == "burst of 3 s, snapshot"
    assert nettrace_json("report", "gc", *files)["processes"][0]["pause_ms"] >= 200


def test_a_trigger_cools_down_for_each_service_apart(workload, daemon):
    apps = [workload(name="Orders"), workload(name="Billing"), workload(name="Search")]
    text = "[trigger t]\non = exception\nservice = Orders, Bill*\nsnapshot = yes\nafter = 0s\n"
    recorder = daemon(*PROVIDERS, config=text)
    recorder.wait_recording(*apps)
    for app in apps * 2:
        app.run("throw", count=3, message="a secret")
    recorder.wait_log("snapshot: ", count=2)
    for app in apps:
        app.finish()
    recorder.stop()
    events = printed(recorder.output, "--provider", "Nettraced", "--event", "Trigger")
    assert sorted(event["process"] for event in events) == ["Billing", "Orders"]
    assert "a secret" not in recorder.log


CASES = {
    "type": ("on = exception\ntype = *.Workload*", ("throw", {}), "WorkloadException"),
    "rate": ("on = exception\nrate = 50", ("throw", {"count": 500}), "50 exceptions in a second"),
    "starvation": ("on = starvation", ("starve", {}), "thread-pool starvation"),
    "event": (f"on = event\nprovider = {PROVIDER}\nevent = Mark", ("mark", {}), "/Mark"),
    "exit": ("on = exit", ("exit", {"code": 3}), "exited with status 3|unknown status"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_fires_and_others_do_not(workload, daemon, case):
    keys, (command, arguments), reason = CASES[case]
    app = workload()
    text = f"[trigger wanted]\n{keys}\nafter = 0s\n"
    text += "[trigger slow]\non = gc_pause\nthreshold = 1h\n"
    text += "[trigger rare]\non = exception\ntype = No.Such.Exception\n"
    text += "[trigger storm]\non = exception\nrate = 100000\n"
    recorder = daemon(*PROVIDERS, config=text)
    recorder.wait_recording(app)
    app.run("gc")
    app.run(command, **arguments)
    recorder.wait_log(f"trigger wanted: .*({reason})")
    recorder.wait_log("snapshot: ")
    recorder.stop()
    assert [fields["Name"] for fields in firings(recorder)] == ["wanted"]
    assert printed(*pinned(recorder), "--provider", "Nettraced", "--event", "Trigger")


def test_events_go_by_the_names_that_readers_take_also_after_a_reload(workload, daemon):
    def rules(**events):
        rule = "[trigger {}]\non = event\nevent = {}\nafter = 0s\n"
        return "".join(rule.format(*pair) for pair in events.items())

    app = workload()
    recorder = daemon(*PROVIDERS, config=rules(first="GCStart"))
    recorder.wait_recording(app)
    app.run("gc")
    recorder.wait_log("trigger first: .*GC/Start")

    # The verdicts of only the first 64 rules are remembered for each type of event.
    names = {"shown": "GC/Start", "alias": "GCEnd", "ids": "[2]", "full": f"{PROVIDER}/Mark"}
    idle = {f"idle{i}": "NoSuchEvent" for i in range(64)}
    recorder.config.write_text(rules(part="GCStar", **names, **idle, far="GCStop"))
    recorder.tell("reload")
    app.run("gc")
    app.run("mark")
    for name in [*names, "far"]:
        recorder.wait_log(f"trigger {name}: ")
    recorder.stop()
    assert {fields["Name"] for fields in firings(recorder)} == {"first", "far", *names}


def test_an_exit_just_before_the_daemon_stops_is_acted_on(workload, daemon):
    recorder = daemon(*PROVIDERS, config="[trigger crash]\non = exit\nafter = 1h\n")
    app = workload()
    recorder.wait_recording(app)
    connector = proc.only_child(recorder.pid)
    assert proc.watches(connector, app.pid)
    # So it hears of the exit and of its own stop in one turn of its loop.
    recorder.freeze()
    app.kill()
    wait_for(lambda: not proc.watches(connector, app.pid), "the connector to tell of the exit")
    recorder.signal(signal.SIGTERM)
    recorder.thaw()
    assert recorder.wait() == 0

    assert [(each["Name"], each["Action"]) for each in firings(recorder)] == [("crash", "snapshot")]
    assert pinned(recorder) == recorder.files()
