"""Summaries of several hosts in ClickHouse and DuckDB, with the tables and queries of the docs."""

import re

import pytest
from support.environment import ROOT
from support.gate import LOSE_ANSWER, PASS, Gate, at_first
from support.sandbox import Sandbox
from support.servers import ClickHouse, documented_query, duckdb
from support.shipping import IMPATIENT, MEASURES, Shipper, Spool

AWKWARD = "it's \"a\\b\"\n\t'); DROP TABLE x; -- größe \U0001f600"

ADDED_MEASURES = (
    "cpu_sampled_ms large_heap_bytes attached_ms requests requests_failed requests_ms "
    "requests_recorded_ms calls_recorded_ms"
).split()


@pytest.fixture(scope="module")
def cluster():
    with Sandbox() as sandbox:
        yield ClickHouse(sandbox, shards=2)


@pytest.fixture
def clickhouse(cluster):
    """Empty, and with merges stopped, so that repeated rows stay where queries can meet them."""
    for shard in range(2):
        cluster.execute("TRUNCATE TABLE nettrace.summary_rows", shard)
        cluster.execute("SYSTEM STOP MERGES", shard)
    return cluster


def ship_to_both(sandbox, clickhouse, spools):
    """Returns a function that runs a query in either engine."""
    copy = sandbox / "copy"
    for spool in spools:
        command = f"command = install -D {{file}} {copy}/{{key}}"
        Shipper(sandbox, spool.path, copy=command, sql=clickhouse.settings()).once()
    return {"ClickHouse": clickhouse.query, "DuckDB": lambda select: duckdb(copy, select)}


def test_the_documented_queries_agree_on_a_fleet(sandbox, clickhouse):
    spools = [Spool(sandbox / f"spool{i}", f"web-{i}", f"{i:032x}") for i in range(6)]
    for i, spool in enumerate(spools):
        usual = {"gc_pause_max_ms": 3.5, "exceptions": 2, "labels": {"zone": "ab"[i % 2]}}
        spool.add(rows=[usual, usual | {"service": "Billing", "exceptions": None}])
    stall = {"time": "2026-12-25T03:12:10Z", "gc_pause_max_ms": 812.125, "lost_events": 7}
    stem = spools[4].add(rows=[stall | {"labels": {"zone": "a"}, "exceptions": 5}])

    for engine, ask in ship_to_both(sandbox, clickhouse, spools).items():
        assert ask(documented_query("The longest GC pauses", engine))[0] == {
            "time": "2026-12-25 03:12:10",
            "host": "web-4",
            "service": "Orders",
            "gc_pause_max_ms": 812.125,
            "trace_key": spools[4].key(stem),
        }
        rows = ask(documented_query("Exceptions by service", engine))
        assert [(row["service"], row["blind"]) for row in rows] == [("Billing", 6), ("Orders", 0)]
        assert [row["thrown"] and int(row["thrown"]) for row in rows] == [None, 17]
        rows = ask(documented_query("Hosts that lost events", engine))
        assert [(row["host"], int(row["lost"])) for row in rows] == [("web-4", 7)]
        assert ask(documented_query("Pauses by label", engine)) == [
            {"zone": "a", "worst_ms": 812.125},
            {"zone": "b", "worst_ms": 3.5},
        ]
    rows = clickhouse.query(documented_query("The longest GC pauses of an hour", "ClickHouse"))
    assert rows[0]["trace_key"] == spools[4].key(stem)
    per_shard = [clickhouse.query("SELECT host FROM nettrace.summaries", i) for i in range(2)]
    assert all(per_shard) and sum(map(len, per_shard)) == 13


def test_the_tables_and_the_docs_have_every_measure(sandbox, clickhouse):
    source = (ROOT / "lib/store/summary.c").read_text()
    measures = set(re.findall(r'{"(\w+)", AT\(', source))
    assert measures == {"processes", *MEASURES, *ADDED_MEASURES}
    assert measures <= set(re.findall(r"`(\w+)`", (ROOT / "docs/fleet.md").read_text()))

    spool = Spool(sandbox / "spool")
    values = {name: number for number, name in enumerate(sorted(measures))}
    spool.add(rows=[values])
    ask = ship_to_both(sandbox, clickhouse, [spool])
    for engine, table in (("ClickHouse", "nettrace.fleet"), ("DuckDB", "summaries")):
        (row,) = ask[engine](f"SELECT {', '.join(measures)} FROM {table};")
        assert {name: float(value) for name, value in row.items()} == values


def sampled(methods, **more):
    """A line with these milliseconds by method."""
    lists = {"cpu_methods": list(methods), "cpu_methods_ms": list(methods.values())}
    return lists | {"cpu_sampled_ms": sum(methods.values())} | more


def test_one_query_finds_what_burns_the_fleet(sandbox, clickhouse):
    spools = [Spool(sandbox / f"spool{i}", f"web-{i}", f"{i:032x}") for i in range(4)]
    for spool in spools[:3]:
        spool.add(rows=[sampled({"Cart.Price": 2000.0, AWKWARD: 500.0})])
    spools[0].add(rows=[sampled({"Pdf.Draw": 4000.0}, service="Billing"), sampled({})])
    spools[3].add()  # This host runs the first release, which has no such fields.
    for engine, ask in ship_to_both(sandbox, clickhouse, spools).items():
        rows = ask(documented_query("What burns the fleet's CPU", engine))
        assert [(r["service"], r["method"], r["cpu_seconds"], r["hosts"]) for r in rows] == [
            ("Orders", "Cart.Price", 6, 3),
            ("Billing", "Pdf.Draw", 4, 1),
            ("Orders", AWKWARD, 1.5, 3),
        ]


def served(routes, recorded_ms=10_000):
    """A line with these buckets by route. One request of each route has failed."""
    counts = [sum(buckets) for buckets in routes.values()]
    return {
        "attached_ms": 10_000,
        "requests_recorded_ms": recorded_ms,
        "requests": sum(counts),
        "requests_failed": len(routes),
        "routes": list(routes),
        "routes_requests": counts,
        "routes_buckets": list(routes.values()),
    }


def test_latencies_merge_across_hosts_and_bursts_are_scaled(sandbox, clickhouse):
    spools = [Spool(sandbox / f"spool{i}", f"web-{i}", f"{i:032x}") for i in range(4)]
    # Of 300, the 297th is in the third bucket. No host has that percentile by itself.
    spools[0].add(rows=[served({"GET /cart": [199, 0, 1], "GET /untimed": []})])
    spools[1].add(rows=[served({AWKWARD: [0] * 14 + [50], "GET /cart": [0, 95, 2]})])
    spools[2].add(rows=[served({"GET /cart": [0] * 9 + [3]}, recorded_ms=2000)])
    spools[2].add(rows=[{"attached_ms": 10_000, "requests": None, "requests_recorded_ms": None}])
    spools[3].add()  # This host runs the first release, which has no such fields.
    for engine, ask in ship_to_both(sandbox, clickhouse, spools).items():
        rows = ask(documented_query("The p99 by route", engine))
        assert [(row["route"], row["timed"], row["p99_ms"]) for row in rows] == [
            (AWKWARD, 50, None),
            ("GET /cart", 300, 5),
        ]
        (row,) = ask(documented_query("Requests by service", engine))
        assert (int(row["counted"]), row["estimated"], row["least_recorded"]) == (350, 377, 0.1)
        assert row["failed_share"] == pytest.approx(5 / 350)


def placed(*pods):
    """What a line has if its processes ran in these pods."""
    others = ("units", "container_names", "images", "namespaces", "workloads")
    return {"pods": list(pods)} | {
        key: ["prod" * (key == "namespaces")] * len(pods) for key in others
    }


def test_a_pod_leads_to_its_traces(sandbox, clickhouse):
    spool = Spool(sandbox / "spool")
    spool.add(rows=[placed(AWKWARD, "shop-0"), {"service": "Old"}])
    spool.add(rows=[placed("shop-1")])
    for engine, ask in ship_to_both(sandbox, clickhouse, [spool]).items():
        (row,) = ask(documented_query("The traces of a pod", engine))
        assert "-000001." in row["trace_key"]


def test_the_released_tables_take_new_summaries_and_can_be_upgraded(sandbox, clickhouse):
    def layouts():
        tables = ("summary_rows", "summaries", "fleet_rows", "fleet")
        return [clickhouse.query(f"DESCRIBE nettrace.{t}", i) for t in tables for i in range(2)]

    fresh = layouts()
    for shard in range(2):
        clickhouse.execute("DROP DATABASE nettrace", shard)
    released = ROOT / "tests/released/sql"
    clickhouse.load(released / "clickhouse.sql", released / "clickhouse-cluster.sql")

    spools = [Spool(sandbox / f"spool{i}", f"web-{i}", f"{i:032x}") for i in range(4)]
    for upgrade in (None, "clickhouse-upgrade.sql", "clickhouse-cluster-upgrade.sql"):
        if upgrade:
            clickhouse.load(ROOT / "sql" / upgrade)
        for spool in spools:
            new = sampled({AWKWARD: 250.0}, exceptions=1) | served({"GET /": [0, 2], "[x]": []})
            spool.add(rows=[new | placed("shop-0", "shop-1"), {"service": "Old"}])
            Shipper(sandbox, spool.path, sql=clickhouse.settings()).once()

    for upgrade in "clickhouse-upgrade.sql", "clickhouse-cluster-upgrade.sql":
        with pytest.raises(AssertionError, match="already exists"):
            clickhouse.load(ROOT / "sql" / upgrade)

    assert layouts() == fresh
    (row,) = clickhouse.query(documented_query("The p99 by route", "ClickHouse"))
    assert (row["route"], row["timed"], row["p99_ms"]) == ("GET /", 8, 2.5)
    totals = "count() AS n, sum(exceptions) AS thrown, count(cpu_sampled_ms) AS with_cpu"
    assert clickhouse.query(f"SELECT {totals} FROM nettrace.fleet") == [
        {"n": 24, "thrown": 12, "with_cpu": 4}
    ]
    (row,) = clickhouse.query(documented_query("What burns the fleet's CPU", "ClickHouse"))
    assert (row["method"], row["cpu_seconds"]) == (AWKWARD, 1)
    assert len(clickhouse.query(documented_query("The traces of a pod", "ClickHouse"))) == 4


def test_text_stays_text_and_later_fields_are_skipped(sandbox, clickhouse):
    spool = Spool(sandbox / "spool", host="007")
    spool.add(rows=[{"service": AWKWARD, "labels": {"team": AWKWARD}, "added_later": 1}])
    ask = ship_to_both(sandbox, clickhouse, [spool])
    expected = [{"host": "007", "service": AWKWARD, "team": AWKWARD}]
    select = "SELECT host, service, {} AS team FROM {};"
    assert ask["ClickHouse"](select.format("label_values[1]", "nettrace.fleet")) == expected
    assert ask["DuckDB"](select.format("labels['team']", "summaries")) == expected


@pytest.mark.parametrize("table, view", [("summary_rows", "summaries"), ("fleet_rows", "fleet")])
def test_a_retry_is_not_counted_twice(sandbox, clickhouse, table, view):
    spool = Spool(sandbox / "spool")
    # The first request is refused for a setting that this server lacks.
    # A rotation splits an interval between two files, and both halves count.
    spool.add(rows=[{"exceptions": 1}, {"exceptions": 10, "service": "Billing"}])
    spool.add(rows=[{"exceptions": 100}])
    gate = Gate(sandbox, at_first(PASS, LOSE_ANSWER, LOSE_ANSWER), behind=clickhouse.ports[0])
    keys = clickhouse.settings(gate.port, f"nettrace.{table}") + IMPATIENT
    Shipper(sandbox, spool.path, sql=keys).once()
    total = "SELECT sum(exceptions) AS total FROM nettrace."
    assert clickhouse.query(total + table) == [{"total": 222}]
    assert clickhouse.query(total + view) == [{"total": 111}]


def test_an_insert_waits_for_the_disk_on_every_server_that_could_answer_early(sandbox, clickhouse):
    spool = Spool(sandbox / "spool")
    spool.add()
    spool.add()
    # The real server is from before asynchronous inserts. A gate alone takes any setting.
    old, new = Gate(sandbox, behind=clickhouse.ports[0]), Gate(sandbox)
    settings = {"old": clickhouse.settings(old.port), "new": clickhouse.settings(new.port)}
    shipper = Shipper(sandbox, spool.path, **settings)
    shipper.once()
    for gate, expected in ((new, [True, True]), (old, [True, False, False])):
        assert ["&wait_for_async_insert=1" in seen.path for seen in gate.requests] == expected
    assert shipper.figure("old", "failures") == 0
    assert clickhouse.query("SELECT count() AS rows FROM nettrace.fleet") == [{"rows": 2}]


def test_a_damaged_summary_and_a_missing_table_are_explained(sandbox, clickhouse):
    spool = Spool(sandbox / "spool")
    damaged = spool.add(rows=[{}, {"version": 2}])
    spool.write(spool.add() + ".summary.jsonl", b"")
    spool.add()
    shipper = Shipper(
        sandbox,
        spool.path,
        sql=clickhouse.settings(),
        typo=clickhouse.settings(table="nettrace.nothing") + IMPATIENT,
    )
    log = shipper.once(status=1).stderr
    assert f"sql: {damaged}.summary.jsonl: line 2: it is not a summary of version 1" in log
    assert "nettrace.nothing doesn't exist" in log
    assert clickhouse.PASSWORD not in log
    assert clickhouse.query("SELECT sequence FROM nettrace.fleet") == [{"sequence": 3}]
