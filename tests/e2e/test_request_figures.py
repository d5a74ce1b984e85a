"""Real requests in the summaries, the metrics, OTLP and the trigger slow_request."""

import json

import pytest

from support import otlp
from support.gate import Gate
from support.load import run_load
from support.metrics import metrics
from support.recorder_events import recorder_events
from support.servers import documented_query, duckdb
from support.shipping import Shipper
from support.store import served_ms, start_shop
from support.wait import wait_for

CONFIG = """
[trigger hung]
on = slow_request
route = /hang
threshold = 1s
after = 1s
"""
# Providers that are asked for by name are never recorded in bursts, so the counts are exact.
PROVIDERS = "Npgsql.Sql:0xFFFFFFFFFFFFFFFF:4"


def test_summaries_metrics_and_the_trigger_agree_with_the_client(sandbox, daemon):
    shop = start_shop(sandbox)
    recorder = daemon("--profile", "default,http", "--providers", PROVIDERS, config=CONFIG)
    recorder.wait_recording(shop.store)

    # A new destination begins with the newest file, and the trigger will finish this one.
    gate = Gate(sandbox)
    otel = f"otlp = {gate.url}\nsend = metrics"
    shipper = Shipper(sandbox, recorder.output, otel=otel)
    shipper.once()
    counts = {"/orders/{n}": 40, "/report?ms=120": 5, "/throw": 3}
    load = run_load(shop.store.port, counts, rate=50)
    for status in (200, 404):
        shop.store.request(f"/checkout/1?status={status}")
    hung = shop.store.hang()
    recorder.wait_log("trigger hung: .*GET /hang has been open for")

    def figure(name, label):
        return metrics(recorder).get(f'{name}{{service="Store",{label}}}')

    orders, report = 'route="GET /orders/{n}"', 'route="GET /report"'
    wait_for(lambda: figure("requests_total", orders) == 40, "the last request")
    assert figure("request_duration_seconds_count", report) == 5
    assert figure("request_duration_seconds_bucket", f'{report},le="0.1"') == 0
    report_seconds = figure("request_duration_seconds_sum", report)
    assert figure("requests_failed_total", 'route="GET /throw"') == load["/throw"].failures == 3
    commands = figure("calls_total", 'dependency="PostgreSQL"')
    assert commands >= 45
    assert recorder.ask("status")["requests"]["failed"] == 3
    files = recorder.stop()
    hung.close()
    served = sum(served_ms(shop.store, files)["GET /report"]) / 1000
    assert 0.6 <= report_seconds == pytest.approx(served, abs=0.001)

    assert len(recorder_events(files, shop.store.pid, "Trigger")) == 1
    paths = recorder.output.glob("*.summary.jsonl")
    lines = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    called = [
        count
        for line in lines
        for name, count in zip(line.get("dependencies", []), line.get("dependencies_calls", []))
        if (line["service"], name) == ("Store", "PostgreSQL")
    ]
    assert sum(called) == commands

    copy = sandbox / "copy"
    shipper.configure(copy=f"command = install -D {{file}} {copy}/{{key}}")
    shipper.once()
    rows = duckdb(copy, documented_query("The p99 by route", "DuckDB"))
    routes = {row["route"]: row for row in rows if row["service"] == "Store"}
    assert routes["GET /orders/{n}"]["timed"] == 40 and routes["GET /report"]["p99_ms"] >= 250
    assert "GET /hang" not in routes

    shipper.configure(otel=otel)
    shipper.once()

    def sent(name):
        return [p for p in otlp.counts(gate.requests, name) if p["service.name"] == "Store"]

    served = sent("http.server.request.duration")
    assert sum(p["count"] for p in served if p["http.route"] == "/orders/{n}") == 40
    assert sum(p["count"] for p in served if "error.type" in p) == 3
    database = sent("db.client.operation.duration")
    assert {p["db.system.name"] for p in database} == {"postgresql"}
    assert sum(p["count"] for p in database) == commands and sum(p["sum"] for p in database) >= 0.6
    assert {
        (p["server.port"], p["http.response.status_code"], p.get("error.type"), p["count"])
        for p in sent("http.client.request.duration")
    } == {(shop.stock.port, 200, None, 1), (shop.stock.port, 404, "404", 1)}
