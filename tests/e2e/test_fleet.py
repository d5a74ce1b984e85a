"""Summaries of several hosts in ClickHouse and DuckDB, with the tables and queries of the docs."""

import re

import pytest
from support.environment import ROOT
from support.gate import LOSE_ANSWER, Gate, at_first
from support.sandbox import Sandbox
from support.servers import ClickHouse, documented_query, duckdb
from support.shipping import IMPATIENT, MEASURES, Shipper, Spool

AWKWARD = "it's \"a\\b\"\n\t'); DROP TABLE x; -- größe \U0001f600"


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
    assert measures == {"processes", *MEASURES}
    assert measures <= set(re.findall(r"`(\w+)`", (ROOT / "docs/fleet.md").read_text()))

    spool = Spool(sandbox / "spool")
    values = {name: number for number, name in enumerate(sorted(measures))}
    spool.add(rows=[values])
    ask = ship_to_both(sandbox, clickhouse, [spool])
    for engine, table in (("ClickHouse", "nettrace.fleet"), ("DuckDB", "summaries")):
        (row,) = ask[engine](f"SELECT {', '.join(measures)} FROM {table};")
        assert {name: float(value) for name, value in row.items()} == values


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
    # A rotation splits an interval between two files, and both halves count.
    spool.add(rows=[{"exceptions": 1}, {"exceptions": 10, "service": "Billing"}])
    spool.add(rows=[{"exceptions": 100}])
    gate = Gate(sandbox, at_first(LOSE_ANSWER, LOSE_ANSWER), behind=clickhouse.ports[0])
    keys = clickhouse.settings(gate.port, f"nettrace.{table}") + IMPATIENT
    Shipper(sandbox, spool.path, sql=keys).once()
    total = "SELECT sum(exceptions) AS total FROM nettrace."
    assert clickhouse.query(total + table) == [{"total": 222}]
    assert clickhouse.query(total + view) == [{"total": 111}]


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
