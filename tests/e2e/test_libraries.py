"""The events of .NET's libraries: the profiles for them, and `exception_messages = drop`."""

import json

import pytest
from support import dotnet
from support.cli import printed
from support.dotnet import runtimes
from support.providers import RUNTIME
from support.workload import Workload

LOGGING = "Microsoft-Extensions-Logging"
HOSTING = "Microsoft.AspNetCore.Hosting"

# Each with the messages that tests/dotnet/Failures makes it carry.
SOURCES = {
    "System.Net.Http:*:5": ["secret-http"],
    "System.Net.Security:*:5": ["secret-tls"],
    "System.Net.Sockets:*:5": [],
    "System.Net.NameResolution:*:5": [],
    "Private.InternalDiagnostics.System.Net.Http:*:5": ["secret-http"],
    "Private.InternalDiagnostics.System.Net.Sockets:*:2": ["Connection refused"],
    "Microsoft-AspNetCore-Server-Kestrel:*:5": [],
    "System.Threading.Tasks.TplEventSource:*:5": [],
    "System.Threading.Tasks.Dataflow.DataflowEventSource:*:5": ["secret-dataflow"],
    f"{RUNTIME}:0x4:4": ["secret-loader"],
    f"{LOGGING}:0xE:4": ["secret-kestrel", "secret-outer", "secret-inner", "secret-report"],
    "System.Diagnostics.Metrics:0x3:5:SessionId=a;RefreshInterval=1;Metrics=Failures": [
        "secret-meter"
    ],
    "Test-Failures:*:5:EventCounterIntervalSec=1": ["secret-counter"],
    'Microsoft-Diagnostics-DiagnosticSource:0x3:4:FilterAndPayloadSpecs="Failures/Failed:'
    'exception.Message;Whole=exception;Order"': ["secret-diagnostic"],
}


@pytest.fixture
def failures(sandbox):
    def start(runtime):
        app = sandbox.start_as(Workload, dotnet.command("Failures", runtime))
        app.wait_ready()
        return app

    return start


def holds(file, text):
    content = file.read_bytes()
    return text.encode("utf-16-le") in content or text.encode() in content


def texts(events):
    return [json.dumps(event["fields"], ensure_ascii=False) for event in events]


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_no_library_gets_an_exception_message_past_drop(failures, daemon, reader, runtime):
    files = {}
    for choice in "keep", "drop":
        app = failures(runtime)
        flags = ["--profile", "default,http", "--providers", ",".join(SOURCES)]
        recorder = daemon(*flags, config=f"[output]\nexception_messages = {choice}\n")
        recorder.wait_recording(app)
        app.run("fail")
        for periodic in "ObservableInstrumentCallbackError", "EventSourceMessage":
            recorder.wait_event(periodic)
        files[choice] = recorder.stop()[-1]
        files[choice] = files[choice].rename(recorder.output.parent / f"{choice}.nettrace")
        app.kill()

    kept = printed(files["keep"])
    for source, messages in SOURCES.items():
        theirs = texts(event for event in kept if event["provider"] == source.split(":")[0])
        for message in messages:
            assert any(message in text for text in theirs), (source, message)
    for message in "secret-", "first line", "Connection refused":
        assert holds(files["keep"], message) and not holds(files["drop"], message), message

    # Only the messages are gone, and TraceEvent still reads the fields on both sides of them.
    events = reader.events(files["drop"])
    logged = [event["fields"] for event in events if event["event"] == "MessageJson"]
    (failed,) = (each for each in logged if "Payment" in each["FormattedMessage"])
    assert failed["FormattedMessage"] == "Payment failed for order-7"
    exception = json.loads(failed["ExceptionJson"])
    assert (exception["TypeName"], exception["Message"]) == ("System.TimeoutException", "")
    assert " ---> System.InvalidOperationException\n   at Failures." in exception["VerboseMessage"]
    assert "Retrying after " in [each["FormattedMessage"] for each in logged]
    (attempt,) = (e["fields"] for e in events if e["fields"].get("Result") in ("Exception", 5))
    assert attempt["AssemblyName"].startswith("Missing") and attempt["ErrorMessage"] == ""
    dropped = printed(files["drop"])
    for name in "FormattedMessage", "Message", "Event":
        assert any("order-7" in text for text in texts(e for e in dropped if e["event"] == name))


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_http_has_both_sides_of_a_request_and_can_go_without_queries(failures, daemon, runtime):
    app = failures(runtime)
    config = "[output]\nexception_messages = drop\nrequest_paths = keep\n"
    recorder = daemon("--profile", "http", config=config)
    recorder.wait_recording(app)
    app.run("fail")
    (file,) = recorder.stop()

    starts = printed(file, "--event", "RequestStart")
    served = [event["fields"]["path"] for event in starts if event["provider"] == HOSTING]
    assert served == ["/orders", "/moved", "/orders", "/broken"]
    made = [event["fields"]["pathAndQuery"] for event in starts if event["provider"] != HOSTING]
    assert made == ["/orders?*", "/moved", "/broken", "/"]
    assert not holds(file, "query-")


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_app_logs_has_messages_and_exceptions_but_nothing_for_a_request(failures, daemon, runtime):
    app = failures(runtime)
    recorder = daemon("--profile", "app-logs")
    recorder.wait_recording(app)
    app.run("fail")
    events = printed(*recorder.stop(), "--provider", LOGGING)

    messages = [event["fields"] for event in events if event["event"] == "MessageJson"]
    kestrel = "Microsoft.AspNetCore.Server.Kestrel"
    assert [each["LoggerName"] for each in messages] == [kestrel, *["Shop"] * 4]
    assert json.loads(messages[0]["ExceptionJson"])["Message"] == "secret-kestrel"
    assert messages[-1]["FormattedMessage"] == "Order order-7 is done"
    scopes = [event["fields"] for event in events if event["event"] != "MessageJson"]
    assert {each["LoggerName"] for each in scopes} <= {kestrel}, "only a connection has a scope"


@pytest.mark.parametrize(
    "profile, event_counters, meters",
    [("event-counters", True, False), ("meters", False, True), ("counters", True, True)],
)
def test_event_counters_and_meters_can_be_had_apart(
    failures, daemon, profile, event_counters, meters
):
    app = failures(None)
    recorder = daemon("--profile", profile)
    recorder.wait_recording(app)
    asked = ",".join(session["providers"] for session in recorder.listed(app)["sessions"])
    assert ("EventCounterIntervalSec" in asked) == event_counters
    announced = printed(*recorder.stop(), "--event", "BeginInstrumentReporting")
    assert bool(announced) == meters
