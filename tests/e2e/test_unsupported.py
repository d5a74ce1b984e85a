"""Processes that are built so that some events, or all, can never come."""

import json

from support import dotnet
from support.cli import printed
from support.recorder_events import recorder_events
from support.workload import Workload

SWITCH = "System.Diagnostics.Tracing.EventSource.IsSupported"


def start(sandbox, *command, env=None, **options):
    """A program's own host must be told of a runtime that is not in the usual place."""
    env = {"DOTNET_ROOT": dotnet.host().parent, **(env or {})}
    app = sandbox.start_as(Workload, command, env, **options)
    app.wait_ready()
    return app


def minimal(*properties):
    return dotnet.project("Minimal", *properties) / "Minimal"


def features(entries, key):
    return [each[key] for each in entries]


def test_a_process_without_event_source_is_said_to_lack_it(sandbox, workload, daemon):
    host, assembly = dotnet.command("Workload")
    config = json.loads((dotnet.project("Workload") / "Workload.runtimeconfig.json").read_text())
    config["runtimeOptions"]["configProperties"][SWITCH] = False
    (sandbox / "off.json").write_text(json.dumps(config))
    program = minimal("EventSourceSupport=false")
    lacking = [
        start(sandbox, program),
        start(sandbox, host, "Minimal.dll", cwd=program.parent),
        start(sandbox, host, "exec", "--runtimeconfig", sandbox / "off.json", assembly),
        start(
            sandbox,
            minimal("EventSourceSupport=false", "PublishSingleFile=true", "SelfContained=false"),
        ),
    ]
    ordinary = workload()
    recorder = daemon()
    recorder.wait_recording(ordinary, *lacking)
    lacking[0].run("planted")

    assert recorder.listed(ordinary)["unsupported"] == []
    for app in lacking:
        assert features(recorder.listed(app)["unsupported"], "feature") == ["EventSource"]
    assert recorder.tell("ps").stdout.count("EventSource: unsupported") == len(lacking)
    said = recorder.tell("doctor", lacking[0].pid).stdout
    assert SWITCH in said and "EventSourceSupport=true" in said
    recorder.wait_event("Exception/Start", "--pid", lacking[0].pid)
    first = recorder.rotate()
    (second,) = recorder.stop()[1:]

    for file in first, second:
        told = printed(file, "--event", "Unsupported")
        assert sorted(features(told, "pid")) == sorted(app.pid for app in lacking)
    names = features(printed(first, "--pid", lacking[0].pid), "event")
    assert "Exception/Start" in names and not any("ThreadPool" in name for name in names)


def test_native_aot_has_no_stacks_and_by_default_no_socket(sandbox, daemon):
    silent = start(sandbox, minimal("PublishAot=true"))
    program = minimal("PublishAot=true", "EventSourceSupport=true")
    app = start(sandbox, program)
    homeless = start(sandbox, program, env={"TMPDIR": sandbox / "missing"})
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("planted")

    (entry,) = recorder.ask("doctor", silent.pid)["processes"]
    assert entry["cause"] == "native_aot"
    assert "EventSourceSupport=true" in entry["advice"] and "TMPDIR" not in entry["advice"]
    (entry,) = recorder.ask("doctor", homeless.pid)["processes"]
    assert entry["cause"] == "no_socket"
    names = recorder.listed(app)["names"]
    assert (names["way"], names["cause"], names["rundowns"]) == ("none", "native_aot", 0)
    assert "whose events have no stacks" in recorder.tell("doctor", app.pid).stdout
    files = recorder.stop()

    assert features(recorder_events(files, app.pid, "Unsupported"), "Feature") == ["stacks"]
    (thrown,) = printed(*files, "--event", "Exception/Start")
    assert not thrown.get("stack")
