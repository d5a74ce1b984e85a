"""What is recorded of requests, calls and database commands, and what that does to others."""

import collections
import json
import signal
import subprocess

import pytest

from support.cli import nettrace, printed
from support.cpu import NO_SAMPLES
from support.dotnet import runtimes
from support.dotnet_trace import ENV, capture, tool
from support.load import run_load
from support.process import run
from support.recorder_events import recorder_events
from support.reports import so_far
from support.servers import Postgres
from support.store import start_shop
from support.tds import start_fake_sql_server
from support.wait import wait_for

HOSTING = "Microsoft.AspNetCore.Hosting"
HTTP = "System.Net.Http"
NPGSQL = "Npgsql.Sql"
SQL_CLIENT = "Microsoft.Data.SqlClient.EventSource"
DIAGNOSTIC = "Microsoft-Diagnostics-DiagnosticSource"


def select(events, provider, name):
    return [each for each in events if (each["provider"], each["event"]) == (provider, name)]


def values(events, provider, name, field):
    return collections.Counter(each["fields"][field] for each in select(events, provider, name))


def holds(files, text):
    data = b"".join(path.read_bytes() for path in files)
    return text.encode() in data or text.encode("utf-16-le") in data


def finish(recorder, app):
    """Stops it once a last request is on disk. A request ends a moment after its answer."""
    app.request("/last")
    recorder.wait_written("/last")
    return recorder.stop()


def changes(recorder, app):
    events = recorder_events([recorder.output], app.pid, "SessionOn", "SessionOff", "Shed")
    return [(each["Session"], each["event"]) for each in events]


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_the_default_records_every_request_with_its_calls_and_commands(
    sandbox, daemon, reader, runtime
):
    shop = start_shop(sandbox, runtime, env={"STORE_SQL_SERVER": start_fake_sql_server(sandbox)})
    recorder = daemon()
    recorder.wait_recording(shop.store)
    counts = {"/orders/{n}": 60, "/customers/ann@example.org": 5, "/orders?count=4": 2}
    counts |= {"/checkout/{n}?status=503": 5, "/throw": 3, "/error": 2, "/lock?ms=200": 1}
    counts |= {"/invoices/{n}": 2, "/invoices/1?procedure=missing": 1}
    load = run_load(shop.store.port, counts, rate=200)
    assert load["/invoices/{n}"].statuses == {200: 2}
    files = finish(recorder, shop.store)
    events = printed(*files, "--pid", shop.store.pid)

    starts = select(events, HOSTING, "RequestStart")[:-1]
    routes = {each["activity"]: each["fields"]["path"] for each in starts}
    assert collections.Counter(routes.values()) == {
        **{"/orders/{n}": 60, "/customers/{email}": 5, "/orders": 2, "/checkout/{n}": 5},
        **{"/throw": 3, "/error": 2, "/lock": 1, "/invoices/{n}": 3},
    }
    assert routes.keys() <= {each["activity"] for each in select(events, HOSTING, "RequestStop")}

    def routes_of(provider, name, key="related_activity"):
        found = select(events, provider, name)
        return collections.Counter(routes.get(each.get(key)) for each in found)

    failures = routes_of(HOSTING, "UnhandledException", "activity")
    assert failures == {"/throw": 3, "/invoices/{n}": 1}
    commands = routes_of(NPGSQL, "CommandStart")
    assert commands == {"/orders/{n}": 60, "/customers/{email}": 5, "/orders": 10}
    assert routes_of(HTTP, "RequestStart") == {"/checkout/{n}": 5}
    assert routes_of(SQL_CLIENT, "BeginExecute") == {"/invoices/{n}": 3}
    for name, route in ("Exception/Start", "/throw"), ("Contention/Start", "/lock"):
        assert route in routes_of("Microsoft-Windows-DotNETRuntime", name, "activity")

    statement = "SELECT count(*) FROM orders WHERE customer = ?"
    assert values(events, NPGSQL, "CommandStart", "sql")[statement] == 5
    assert values(events, HTTP, "RequestStart", "pathAndQuery") == {"/stock/{n}": 5}
    assert values(events, HTTP, "RequestStop", "statusCode") == {503: 5}
    assert values(events, SQL_CLIENT, "BeginExecute", "commandText") == {
        "UPDATE [invoices] SET [reader] = ? WHERE [id] = ?": 2,
        "missing": 1,
    }
    assert select(events, "System.Net.NameResolution", "ResolutionStart")
    assert select(events, "System.Net.Sockets", "ConnectStart")
    assert select(events, HTTP, "RequestLeftQueue")
    assert not [each for each in events if each["event"].startswith(("Accept", "ResponseHeaders"))]
    assert not [each for each in events if each["event"] == "ThreadPoolWorkerThread/Wait"]
    assert not any(each.get("stack") for each in events if each["provider"] in (HOSTING, NPGSQL))
    assert not holds(files, "ann@example.org")
    assert len(reader.events(*files, provider=NPGSQL)) == 2 * sum(commands.values())


def test_settings_keep_or_drop_paths_and_statements(sandbox, daemon):
    shop = start_shop(sandbox)
    config = "[output]\nrequest_paths = drop\nstatements = drop\n"
    recorder = daemon(config=config + "[target store]\nname = Store\nrequest_paths = keep\n")
    recorder.wait_recording(shop.store, shop.stock)
    shop.store.get("/checkout/7")
    shop.store.get("/orders/7")
    events = printed(*finish(recorder, shop.store))
    paths = values(events, HOSTING, "RequestStart", "path")
    assert paths.keys() == {"/checkout/7", "", "/orders/7", "/last"}
    assert values(events, NPGSQL, "CommandStart", "sql") == {"": 1}


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_requests_above_the_budget_are_shed_alone(store, daemon, runtime):
    app = store(runtime)
    # A slow machine brings snapshots and bursts, which would spend this small budget too.
    nothing_unasked = "[discovery]\nstack_snapshots = no\nallocation_bursts = no\n"
    recorder = daemon(config=f"{NO_SAMPLES}{nothing_unasked}[limits]\ncpu_budget = 0.1%\n")
    recorder.wait_recording(app)

    def is_shed():
        run_load(app.port, {"/health": 200}, rate=2000, connections=2)
        return "session 'requests' is off for at least" in recorder.log

    wait_for(is_shed, "requests to be shed")
    recorder.wait_recorder_events("Shed", app.pid)
    app.request("/throw")
    recorder.wait_written("The basket is empty.")
    told = changes(recorder, app)
    of_requests = [event for name, event in told if name == "requests"]
    assert of_requests[:3] == ["SessionOn", "SessionOff", "Shed"]
    # A runtime that cannot filter the pool's idle waits first gives their share to the requests.
    yielding = {"requests", "threads"} if runtime < 10 else {"requests"}
    assert {event for name, event in told if name not in yielding} == {"SessionOn"}


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_no_request_is_lost_or_doubled_while_their_stream_changes(store, daemon, runtime):
    app = store(runtime)
    recorder = daemon(config="[limits]\ncpu_budget = off\n")
    recorder.wait_recording(app)
    with recorder.config.open("a") as file:
        file.write("[limits]\nbuffer_size = 32M\n")
    recorder.signal(signal.SIGHUP)
    run_load(app.port, {"/health": 200}, rate=400)
    recorder.wait_log("reloaded")
    events = printed(*finish(recorder, app))
    assert values(events, HOSTING, "RequestStart", "path")["/health"] == 200
    assert changes(recorder, app).count(("requests", "SessionOn")) == 1


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_microsofts_tools_work_at_the_first_try_and_recording_goes_on(
    sandbox, store, daemon, runtime
):
    app = store(runtime)
    recorder = daemon()
    recorder.wait_recording(app)
    env = ENV | {"TMPDIR": app.tmpdir}

    def assert_still_recorded(path):
        wait_for(lambda: app.request(path) and recorder.has_written(path), f"{path} on disk")

    with capture(sandbox, app, "--providers", f"{HOSTING}:0xF00000000000:4") as path:
        app.request("/orders/secret-4711")
    assert values(printed(path), HOSTING, "RequestStart", "path") == {"/orders/secret-4711": 1}
    assert_still_recorded("/after-trace")

    dump = run(*tool("dotnet-gcdump"), "report", "--process-id", app.pid, env=env).stdout
    assert "Kestrel" in dump and "UNKNOWN" not in dump
    assert_still_recorded("/after-gcdump")

    path = sandbox / "counters.csv"
    command = [*tool("dotnet-counters"), "collect", "--process-id", app.pid, "--output", path]
    # It writes in pieces of 10 KB, which the runtime's own counters help to fill.
    command += ["--format", "csv", "--counters", f"EventCounters\\{HOSTING},System.Runtime"]
    collector = sandbox.start(*command, env=env, stdout=subprocess.DEVNULL)
    wait_for(lambda: path.exists() and "Total Requests" in path.read_text(), "its readings")
    collector.signal(signal.SIGINT)
    collector.wait()
    wait_for(
        lambda: changes(recorder, app).count(("requests", "SessionOn")) > 1,
        "requests to restart, which ends the counters",
    )
    assert_still_recorded("/after-counters")
    assert not printed(*recorder.stop(), "--event", "EventCounters")


@pytest.mark.parametrize("runtime", runtimes(6, 7, 10))
def test_the_applications_own_listeners_hear_what_they_did_before(store, daemon, runtime):
    idle = store(runtime, env={"STORE_LISTENER": "idle"})
    counting = store(runtime, env={"STORE_LISTENER": "counters"})
    recorder = daemon()
    recorder.wait_recording(idle, counting)
    idle.request("/throw")
    finish(recorder, counting)
    assert json.loads(idle.get("/heard")) == {}
    heard = json.loads(counting.get("/heard"))
    assert heard.keys() <= {"EventCounters"}
    wait_for(lambda: json.loads(counting.get("/heard")) != heard, "its counters to go on")


def test_opentelemetry_exports_the_same_spans_and_flags(sandbox, store, daemon):
    needs = {"postgres": Postgres(sandbox), "stock": store(10, name="Stock")}
    traced = store(10, env={"STORE_TELEMETRY": 1}, **needs)
    untraced = store(10, env={"STORE_TELEMETRY": 1, "NETTRACED_PROFILE": "off"}, **needs)
    recorder = daemon()
    recorder.wait_recording(traced)

    def exercise(app):
        sent = []
        for n in range(1, 11):
            parent = f"00-{n:032x}-{n:016x}-0{n % 2}"
            app.request(f"/orders/{n}", traceparent=parent)
            onward = json.loads(app.request(f"/checkout/{n}", traceparent=parent)[1])["traceparent"]
            sent.append((onward[:35], onward[-2:]))

        def servers():
            return [each for each in json.loads(app.get("/spans")) if each["kind"] == "Server"]

        wait_for(lambda: len(servers()) >= 10, "the sampled requests' spans")
        return sent, sorted(json.dumps(each) for each in json.loads(app.get("/spans")))

    sent, spans = exercise(traced)
    assert (sent, spans) == exercise(untraced)
    assert [flags for _, flags in sent] == ["01", "00"] * 5 and len(spans) >= 20
    events = printed(*finish(recorder, traced))
    assert len(select(events, NPGSQL, "CommandStart")) == 10


def test_the_profiles_add_statuses_trace_ids_and_ef_cores_commands(sandbox, store, daemon):
    app = store(10, postgres=Postgres(sandbox))
    sooner = "System.Diagnostics.Metrics:0x2:4:RefreshInterval=1"
    recorder = daemon("--profile", "routes,sql,trace-ids", "--providers", sooner)
    recorder.wait_recording(app)
    parent = f"00-{7:032x}-{7:016x}-01"
    app.get("/orders?count=2")
    app.request("/customers/ann@example.org", traceparent=parent)
    run_load(app.port, {"/throw": 1, "/error": 3})

    def errors():
        counters = so_far(app, "counters", recorder.output).get("counters", [])
        return [e for e in counters if e["kind"] == "increase" and "route=/error" in e["tags"]]

    # The three may fall into two readings of the Meter.
    wait_for(lambda: sum(each["total"] for each in errors()) >= 3, "the errors to be counted")
    recorder.wait_written("pool.name")
    files = recorder.stop()

    def pairs(name):
        found = select(printed(*files), DIAGNOSTIC, name)
        return [{pair["Key"]: pair["Value"] for pair in e["fields"]["Arguments"]} for e in found]

    ends = {each["Path"]: each for each in pairs("Event")}
    assert ends["/customers/{email}"]["TraceParent"][:35] == parent[:35]
    assert ends["/error"]["StatusCode"] == "500" and "/throw" in ends
    statements = [each["CommandText"] for each in pairs("Activity2Start")]
    assert len(statements) == len(pairs("Activity2Stop")) == 3
    assert statements[0].startswith("SELECT o.id, o.customer FROM orders")
    assert not any(holds(files, each) for each in ("ann@", "Username=store", Postgres.PASSWORD))

    (counted,) = errors()
    assert counted["total"] == 3 and "status_code=500" in counted["tags"]
    assert "SELECT o.id" in nettrace("report", "activities", *files).stdout
