"""Decoded values on real captures: against TraceEvent, and against what the workload wrote."""

import struct
from collections import defaultdict, deque

import pytest

from support.cli import nettrace, printed
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.providers import RUNTIME, SAMPLER
from support.scripted import Script, utc, utf16
from support.workload import ACTIVITY_IDS, EVENTS

DIAGNOSTIC = "Microsoft-Diagnostics-DiagnosticSource"
LOGGING = "Microsoft-Extensions-Logging"

PROVIDERS = (
    f"{RUNTIME}:0xFFFFFFFFFFFF:5,{SAMPLER}:0:5,{EVENTS},{ACTIVITY_IDS},"
    f"Test-Types:0xFFFFFFFFFFFFFFFF:5,{DIAGNOSTIC}:3:5:FilterAndPayloadSpecs=Test-Listener"
)
COMMANDS = "variety diagnostic types shapes activities gc allocate throw contend dynamic".split()
# Only starvation is sure to start a pool thread: one from before the capture may serve the rest.
COMMANDS.append("starve")

# Each runtime must write these, or the comparison has lost its subject.
ALWAYS = """
    GC/Start GC/Stop GC/HeapStats GC/SuspendEEStart GC/RestartEEStop GC/Triggered GC/MarkWithType
    GC/PerHeapHistory GC/GlobalHeapHistory GC/SetGCHandle GC/BulkNode
    Type/BulkType Exception/Start ExceptionCatch/Start ExceptionFilter/Start ExceptionFinally/Start
    Contention/Start Contention/Stop ThreadPoolWorkerThread/Start Thread/Creating Thread/Sample
    Method/JittingStarted Method/LoadVerbose Method/ILToNativeMap Loader/AssemblyLoad
    Loader/ModuleLoad Method/DCStopVerbose Loader/ModuleDCStop Loader/AssemblyDCStop Runtime/Start
""".split()
SINCE = {
    "AssemblyLoader/Stop": 5,
    "TypeLoad/Stop": 5,
    "GC/LOHCompact": 6,
    "ThreadPoolMinMaxThreads": 7,
    "WaitHandleWait/Start": 9,
}

# TraceEvent has no layout for the first three, and turns the last into events of its own making.
NOT_IN_TRACEEVENT = {
    "Method/TailCallFailed",
    "GC/IncreaseMemoryPressure",
    "GC/DecreaseMemoryPressure",
    "GC/DynamicTraceEvent",
}
THEIR_NAMES = {"GC/DestroyGCHandle": "GC/DestoryGCHandle"}
THEIR_FIELDS = {("GC/MarkWithType", "Bytes"): "Promoted", ("GC/Join", "JoinID"): "ID"}
HIDDEN_BY_TRACEEVENT = {"ClrInstanceID", "Reserved1", "ILVersionID"}
REWORKED_BY_TRACEEVENT = {
    ("GC/PerHeapHistory", "CompactMechanisms"),
    ("GC/PerHeapHistory", "ExpandMechanisms"),
    # Its accessors for these are right, but PayloadValue() returns their neighbours.
    ("Method/MethodDetails", "TypeParameterCount"),
    ("Method/MethodDetails", "LoaderModuleID"),
}
METHOD_FLAGS_MASK = 0x7F  # it shows the optimisation tier, above these bits, apart

# .NET 5 leaves null strings out of these. We put them back, and TraceEvent reads past the end.
SHORT_ON_5 = {
    "AssemblyLoader/AssemblyLoadContextResolvingHandlerInvoked",
    "AssemblyLoader/AppDomainAssemblyResolveHandlerInvoked",
}

# We know only the head of this one.
PARTLY_BYTES = {"GC/FitBucketInfo": (6, 7, 8, 9, 10)}


def same(ours, theirs):
    """TraceEvent reads most unsigned numbers as signed."""
    if isinstance(ours, int) and isinstance(theirs, int) and theirs < 0:
        return ours - theirs in (0, 2**16, 2**32, 2**64)
    return ours == theirs


def differences(ours, theirs):
    """Arrays, which TraceEvent does not list, are checked only by their using up the payload."""
    name = ours["event"]
    if theirs["event"] != THEIR_NAMES.get(name, name):
        yield name, "is called", theirs["event"]
    for field, value in ours["fields"].items():
        their_field = THEIR_FIELDS.get((name, field), field)
        if isinstance(value, list) or (name, field) in REWORKED_BY_TRACEEVENT:
            continue
        if their_field not in theirs["fields"] and field in HIDDEN_BY_TRACEEVENT:
            continue
        if field == "MethodFlags":
            value &= METHOD_FLAGS_MASK
        if not same(value, theirs["fields"].get(their_field)):
            yield name, field, f"{value!r} against {theirs['fields'].get(their_field)!r}"


def check_runtime_events(events, expected, runtime):
    waiting = defaultdict(deque)
    for event in expected:
        waiting[event["provider"], event["id"], event["tid"]].append(event)
    found, compared = {}, set()
    for event in events:
        name = event["event"]
        if not event["provider"].startswith((RUNTIME, SAMPLER)):
            continue
        if runtime in PARTLY_BYTES.get(name, ()):
            continue
        assert not {"_payload", "_rest"} & set(event["fields"]), event
        if name not in NOT_IN_TRACEEVENT and not (runtime == 5 and name in SHORT_ON_5):
            theirs = waiting[event["provider"], event["id"], event["tid"]].popleft()
            found |= {(n, field): what for n, field, what in differences(event, theirs)}
            compared.add(name)
    assert found == {}
    wanted = {*ALWAYS, *(name for name, first in SINCE.items() if runtime >= first)}
    wanted.add("AllocationSampling" if runtime >= 10 else "GC/AllocationTick")
    assert wanted - compared == set()


def check_event_sources(events, runtime):
    fields = {e["event"]: e["fields"] for e in events if not e["provider"].startswith(RUNTIME)}
    guid, time = "01234567-89ab-cdef-0123-456789abcdef", "2020-02-29T03:12:00.0000000Z"
    assert fields["Integers"] == {
        **{f"i{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)},
        **{f"u{bits}": 2**bits - 1 for bits in (8, 16, 32, 64)},
    }
    assert fields["Reals"] == {"single": 0.1, "real": 0.1, "nan": "NaN", "infinite": "-Infinity"}
    assert fields["Others"] == {"flag": True, "letter": "é", "guid": guid, "time": time, "day": 5}
    assert fields["Nothing"] == {}
    assert list(fields["Scalars"].values()) == [
        *(-8, 200, -1600, 60000, -320000, 4000000000, -6400000000000, 18000000000000000000),
        *(1.5, -2.25, "é", "naïve 😀", guid, time, True, 19.75, 42),
    ]
    assert fields["Nested"] == {"order": {"id": 17, "customer": {"name": "grace"}}, "last": 1}
    assert fields["Event"] == {
        "SourceName": "Test-Listener",
        "EventName": "Shipped",
        "Arguments": [{"Key": "city", "Value": "Oslo"}, {"Key": "parcels", "Value": "2"}],
    }
    if runtime >= 5:
        assert fields["Lists"] == {"numbers": [1, 2, 3], "label": "three"}

    # The runtime describes neither of these.
    assert fields["Arrays"] == {"_payload": "03000100000002000000030000000200cafe01000000"}
    assert fields["Blob"] == {"_payload": "080000000000000000000000"}


@pytest.mark.parametrize("runtime", runtimes())
def test_values_are_those_that_traceevent_reads(sandbox, workload, reader, runtime):
    app = workload(runtime)
    with capture(sandbox, app, "--providers", PROVIDERS) as path:
        app.run("wait-enabled")
        for command in COMMANDS:
            app.run(command)
    events, expected = printed(path), reader.events(path)

    assert len(events) == len(expected)
    check_runtime_events(events, expected, runtime)
    check_event_sources(events, runtime)
    (ours,) = [event["activity"] for event in events if event["event"] == "QueryStop"]
    (theirs,) = [event["activity_path"] for event in expected if event["event"] == "Query/Stop"]
    assert theirs == f"/#{app.pid}{ours[1:]}/"


def test_stacks_and_times_are_those_that_traceevent_reads(sandbox, workload, reader):
    app = workload()
    with capture(sandbox, app, "--providers", EVENTS) as path:
        app.run("wait-enabled")
        app.run("series", count=4)
    events = printed(path, "--event", "Numbered")
    expected = reader.events(path, event="Numbered", stacks=True)

    assert [event["stack"] for event in events] == [event["stack"] for event in expected]
    assert len(events) == 4 and "Workload.Series.Odd" in " ".join(events[1]["stack"])
    for event, theirs in zip(events, expected):
        time = utc(event["time"][:19]) + int(event["time"][20:29])
        assert abs(time - theirs["time"]) < 1000  # it counts in 100 ns, through a double
    text = nettrace("print", "--plumbing", "--event", "Numbered", path).stdout
    assert text.count("\n    at ") == sum(len(event["stack"]) for event in events)
    ours = [frame for frame in events[0]["stack"] if frame.startswith("Workload.Series.")]
    assert ours and all(f"\n    at {frame}" in text for frame in ours if "<" not in frame)


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_logger_messages_have_their_arguments(sandbox, service, runtime):
    app = service(runtime)
    with capture(sandbox, app, "--providers", f"{LOGGING}:0x2:5") as path:
        app.get("/work", times=2)
    messages = [event["fields"] for event in printed(path, "--event", "Message")]

    assert not [fields for fields in messages if {"_payload", "_rest"} & set(fields)]
    assert any({"Key": "Path", "Value": "/work"} in fields["Arguments"] for fields in messages)


@pytest.mark.parametrize("runtime", runtimes(3, 10))
def test_a_logged_message_without_an_event_name_has_its_fields(workload, daemon, reader, runtime):
    """.NET Core 3.1 writes nothing for that name, not even an empty string."""
    app = workload(runtime)
    app.run("log")
    recorder = daemon("--old-runtimes", "--providers", f"{LOGGING}:0xC:4,{EVENTS}")
    recorder.wait_recording(app)
    app.run("wait-enabled")
    app.run("log", text="order-8")
    files = recorder.stop()

    for events in (printed("--provider", LOGGING, *files), reader.events(*files, provider=LOGGING)):
        fields = {event["event"]: event["fields"] for event in events}
        text, json = fields["FormattedMessage"], fields["MessageJson"]
        assert (text["LoggerName"], text["EventName"]) == ("Shop", "")
        assert text["FormattedMessage"] == "No order-8"
        assert "too slow" in json["ExceptionJson"] and "order-8" in json["ArgumentsJson"]


def test_a_32_bit_process_decodes_like_any_other(sandbox):
    script = Script(start := utc("2020-06-01 03:00"), pointer_size=4)
    script.process(10, "Old")
    payload = utf16("E") + utf16("m") + struct.pack("<IIHH", 0xAABBCCDD, 5, 16, 0)
    script.event(start, 10, "", payload, provider=RUNTIME, event_id=80, version=1)
    (sandbox / "old.nettrace").write_bytes(script.finished)

    (event,) = printed(sandbox / "old.nettrace")
    assert list(event["fields"].values()) == ["E", "m", 0xAABBCCDD, 5, 16, 0]
