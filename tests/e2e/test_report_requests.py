"""report requests, on a service with a real database and a second service behind it."""

import http.client

import pytest

from support.cli import nettrace
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.load import run_load
from support.reports import report_on, so_far
from support.servers import Postgres
from support.store import served_ms, start_shop
from support.tds import start_fake_sql_server
from support.wait import wait_for

# Each path has its route, and the number of times that it is asked for.
LOAD = {
    "/orders/{n}": ("GET /orders/{n}", 40),
    "POST /orders": ("POST /orders", 5),
    "/orders?count=25": ("GET /orders", 3),
    "/checkout/{n}?ms=300": ("GET /checkout/{n}", 5),
    "/report?ms=1000": ("GET /report", 2),
    "/lock?ms=350": ("GET /lock", 1),
    "/invoices/{n}": ("GET /invoices/{n}", 2),
    "/throw": ("GET /throw", 6),
    "/bad-query": ("GET /bad-query", 2),
}


def by(key, rows):
    return {row[key]: row for row in rows}


def the(rows, key, part):
    (row,) = [each for each in rows if part in (each[key] or "")]
    return row


def wait_finished(recorder, app):
    app.request("/last")
    recorder.wait_written("/last")


def check_against_the_client(report, load, served):
    routes = by("route", report["routes"])
    for path, (route, count) in LOAD.items():
        row, client = routes[route], load[path]
        assert (row["count"], row["finished"], row["failed"]) == (count, count, client.failures)
        assert row["max_ms"] == pytest.approx(served[route][-1], abs=0.001)
        steps = [step for step in report["routes_over_time"] if step["route"] == route]
        assert sum(step["count"] for step in steps) == count
    for path, least in ("/checkout/{n}?ms=300", 290), ("/report?ms=1000", 1000):
        route, count = LOAD[path]
        median = served[route][(count - 1) // 2]
        assert least <= median == pytest.approx(routes[route]["p50_ms"], rel=0.01)
    assert report["failed"] == sum(route.failures for route in load.values()) == 8
    assert report["untimed"] == report["end_lost"] == 0


def check_causes(report, stock_port):
    stock = by("dependency", [row for row in report["dependencies"] if row["kind"] == "http"])
    assert stock.keys() == {f"localhost:{stock_port}"}
    assert the(report["paths"], "path", "/stock/{n}")["p50_ms"] >= 290
    assert {"dns", "connect", "connection_wait"} <= by("kind", report["dependencies"]).keys()
    assert by("kind", report["dependencies"])["connection_wait"]["route"]

    statements = report["statements"]
    slow = the(statements, "statement", "pg_sleep")
    assert (slow["count"], slow["route"]) == (2, "GET /report") and slow["p50_ms"] >= 990
    loop = the(statements, "statement", "FROM items")
    assert (loop["count"], loop["calls_per_request"], loop["route"]) == (75, 25, "GET /orders")
    assert the(statements, "statement", "no_such_table")["failed"] == 2
    assert the(statements, "statement", "UPDATE [invoices]")["route"] == "GET /invoices/{n}"
    assert report["failed_calls"] == 2

    slowest = by("route", report["slowest"])
    assert "pg_sleep" in slowest["GET /report"]["main_call"]
    assert slowest["GET /checkout/{n}"]["main_call"] == f"localhost:{stock_port}/stock/{{n}}"
    assert slowest["GET /orders"]["calls"] == 26
    assert slowest["GET /lock"]["lock_ms"] > 0
    for row in report["slowest"]:
        parts = sum(row[f"{part}_ms"] for part in ("calls", "lock", "gc", "starved", "rest"))
        assert parts == pytest.approx(row["duration_ms"])
        assert row["route"] != "GET /report" or row["calls_ms"] + row["gc_ms"] >= 1000


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_the_default_recording_explains_requests(sandbox, daemon, runtime):
    shop = start_shop(sandbox, runtime, env={"STORE_SQL_SERVER": start_fake_sql_server(sandbox)})
    store = shop.store
    recorder = daemon()
    recorder.wait_recording(store, shop.stock)
    hung = store.hang()
    load = run_load(store.port, {path: count for path, (_, count) in LOAD.items()}, rate=100)
    wait_finished(recorder, store)
    files = recorder.stop()
    hung.close()

    report = report_on(store, "requests", *files)
    check_against_the_client(report, load, served_ms(store, files))
    check_causes(report, shop.stock.port)
    assert the(report["open_requests"], "route", "GET /hang")["open_ms"] >= 1000
    assert by("route", report_on(shop.stock, "requests", *files)["routes"]).keys() == {
        "GET /stock/{n}"
    }

    thrown = report_on(store, "exceptions", *files)
    assert the(thrown["exceptions"], "type", "PostgresException")["route"] == "GET /bad-query"
    assert {row["route"] for row in thrown["sites"] if "basket" in row["message"]} == {"GET /throw"}
    assert "GET /lock" in by("route", report_on(store, "contention", *files)["stacks"])

    kinds = by("kind", report_on(store, "overview", *files)["findings"])
    assert {"slow_request", "failed_requests", "repeated_calls"} <= kinds.keys()
    assert "slow_activity" not in kinds and "FROM items" in kinds["repeated_calls"]["text"]
    assert "GET /orders/{n}" in nettrace("report", "requests", "-n", "all", *files).stdout


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_a_request_that_an_exception_handler_answers_has_failed(store, daemon, runtime):
    app = store(runtime)
    recorder = daemon()
    recorder.wait_recording(app)
    statuses = {
        f"GET /{middleware}/{when}": app.request(f"/{middleware}/{when}")[0]
        for middleware in ("handled", "explained")
        for when in ("now", "later", "caught")
    }
    wait_finished(recorder, app)
    files = recorder.stop()

    assert list(statuses.values()) == [500, 500, 200] * 2
    routes = by("route", report_on(app, "requests", *files)["routes"])
    for route, status in statuses.items():
        assert routes[route]["failed"] == (status == 500), route
    text = " ".join(nettrace("report", "requests", *files).stdout.split())
    assert "2 more requests may have failed" in text
    if runtime >= 10:
        catches = nettrace("print", "--event", "ExceptionCatch/Start", *files).stdout.splitlines()
        assert len(catches) == 4, "no other catch is stored"


def test_a_later_file_alone_shows_what_a_hung_request_waits_for(sandbox, daemon):
    shop = start_shop(sandbox)
    recorder = daemon()
    recorder.wait_recording(shop.store)
    connections = [http.client.HTTPConnection("127.0.0.1", shop.store.port) for _ in range(2)]
    connections[0].request("GET", "/report?ms=600000")
    connections[1].request("GET", "/checkout/1?ms=600000")
    recorder.wait_written("pg_sleep")
    recorder.wait_written("/stock/{n}")
    first = recorder.rotate()
    wait_finished(recorder, shop.store)
    second = recorder.rotate()
    for connection in connections:
        connection.close()

    for files in [first, second], [second]:
        report = report_on(shop.store, "requests", *files)
        assert (report["requests"], report["calls"]) == (3, 2)
        waiting = {row["route"]: row["waiting_for"] for row in report["open_requests"]}
        assert waiting["GET /report"] == "PostgreSQL: SELECT true FROM pg_sleep(? / ?)"
        assert waiting["GET /checkout/{n}"] == f"localhost:{shop.stock.port}/stock/{{n}}"


def test_bursts_give_estimates_and_no_hung_requests(store, daemon):
    app = store()
    recorder = daemon(config="[limits]\ncpu_budget = 0.1%\n[cpu]\nsamples = no\n")
    recorder.wait_recording(app)
    sent = []

    def is_shed():
        sent.append(run_load(app.port, {"/slow?ms=1": 200}, rate=2000)["/slow?ms=1"].count)
        return "session 'requests' is off for at least" in recorder.log

    wait_for(is_shed, "requests to be shed")
    recorder.wait_recorder_events("Shed", app.pid)
    is_shed()
    files = recorder.stop()
    report = report_on(app, "requests", *files)
    assert report["recorded"] == "partly" and report["open"] == 0
    assert report["finished"] + report["cut_off"] == report["requests"] < sum(sent)
    assert report["estimated_requests"] > report["requests"]
    assert "are estimates" in nettrace("report", "requests", *files).stdout


def test_a_trace_without_ids_is_counted_exactly_and_normalized(sandbox, store):
    app = store()
    with capture(sandbox, app, "--providers", "Microsoft.AspNetCore.Hosting") as path:
        hung = app.hang()
        run_load(app.port, {"/users/ann{n}@example.org": 20, "/throw": 3}, rate=400)
    hung.close()
    report = report_on(app, "requests", path)
    routes = by("route", report["routes"])
    assert routes["GET /users/{email}"]["count"] == 20 and report["failed"] == 3
    assert report["untimed"] >= 22 and report["calls"] == 0
    assert report["open"] and all(row["doubtful"] for row in report["open_requests"])


def test_the_profiles_add_statuses_and_count_no_command_twice(sandbox, store, daemon):
    app = store(10, postgres=Postgres(sandbox))
    sooner = "System.Diagnostics.Metrics:0x2:4:RefreshInterval=1"
    recorder = daemon("--profile", "default,routes,sql,trace-ids", "--providers", sooner)
    recorder.wait_recording(app)
    run_load(app.port, {"/orders?count=4": 2, "/error": 3})
    app.get("/orders/1")

    def metered_so_far():
        rows = so_far(app, "requests", recorder.output).get("metered_routes", [])
        return sum(row["count"] for row in rows)

    wait_for(lambda: metered_so_far() == 6, "the Meter to have counted them all")
    report = report_on(app, "requests", *recorder.stop())

    assert by("route", report["routes"])["GET /error"]["failed"] == 3
    metered = {(row["route"], row["status"]): row["count"] for row in report["metered_routes"]}
    assert metered["GET /error", 500] == 3 and metered["GET /orders/{id:int}", 200] == 1
    loop = the(report["statements"], "statement", "FROM items")
    assert (report["calls"], loop["count"], loop["calls_per_request"]) == (11, 8, 4)
    assert loop["p50_ms"] and not report["open_calls"]
