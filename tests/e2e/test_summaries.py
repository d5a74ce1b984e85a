"""The summary beside each file, and a fleet of real daemons behind one query."""

import json
import signal

import pytest
from support.cli import nettrace_json
from support.servers import ClickHouse, Minio, documented_query, duckdb
from support.shipping import Shipper
from support.wait import wait_for
from support.workload import EVENTS


def summary_lines(recorder):
    paths = [path.with_suffix(".summary.jsonl") for path in recorder.files()]
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def total(lines, service, measure):
    return sum(line[measure] or 0 for line in lines if line["service"] == service)


def test_summaries_add_up_to_the_reports_across_rotations(workload, daemon):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--set", "labels.zone=a")
    recorder.wait_recording(orders, billing)
    for count in range(1, 4):
        orders.run("gc", count=2)
        orders.run("contend", count=2)
        billing.run("throw", count=5)
        wait_for(lambda: list(recorder.output.glob("*.part")), "an open file")
        recorder.signal(signal.SIGUSR1)
        recorder.wait_files(count)
    orders.finish()
    billing.finish()
    recorder.stop()

    lines = summary_lines(recorder)
    report = nettrace_json("report", "gc", recorder.output, "--pid", orders.pid)["processes"][0]
    assert total(lines, "Orders", "gc_count") == report["collections"] >= 6
    assert total(lines, "Orders", "gc_pause_ms") == pytest.approx(report["pause_ms"], abs=0.05)
    assert total(lines, "Orders", "lock_waits") >= 6
    assert [total(lines, name, "exceptions") for name in ("Orders", "Billing")] == [0, 15]
    assert max(line["rss_bytes"] or 0 for line in lines) > 1 << 20
    assert all(line["labels"] == {"zone": "a"} for line in lines)
    keys = [(line["trace_key"], line["service"], line["time"]) for line in lines]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("summaries", ["yes", "no"])
def test_the_file_of_a_killed_daemon_is_summarised_by_the_next(workload, daemon, summaries):
    app = workload(name="Orders")
    recorder = daemon("--set", "labels.zone=a")
    recorder.wait_recording(app)
    app.run("gc", count=2)
    app.run("throw", count=5)
    app.finish()
    (trace,) = recorder.stop()
    # Undoing the finish, instead of killing, leaves the live summary to compare with.
    summary = trace.with_suffix(".summary.jsonl")
    live = summary_lines(recorder)
    summary.unlink()
    trace.with_suffix(".nettrace.part").write_bytes(trace.read_bytes()[:-4])
    trace.unlink()

    successor = daemon("--set", "labels.zone=b", "--set", f"output.summaries={summaries}")
    successor.wait_ready()
    assert successor.stop() == [trace]
    if summaries == "no":
        assert not summary.exists()
        return
    lines = summary_lines(successor)
    assert total(lines, "Orders", "exceptions") == 5
    assert total(lines, "Orders", "gc_count") >= 2
    for measure in ("gc_count", "gc_pause_ms", "cpu_ms"):
        expected = pytest.approx(total(live, "Orders", measure), abs=0.05)
        assert total(lines, "Orders", measure) == expected
    for field in ("service", "labels", "machine_id", "trace_key"):
        assert all(line[field] == live[0][field] for line in lines)


def test_what_was_not_recorded_is_null_and_not_zero(workload, daemon):
    app = workload()
    recorder = daemon("--providers", f"{EVENTS},Microsoft-Windows-DotNETRuntime:0x4000:4")
    recorder.wait_recording(app)
    app.run("gc")
    app.run("throw")
    app.finish()
    recorder.stop()
    lines = summary_lines(recorder)
    assert {(line["gc_count"], line["exceptions"]) for line in lines} == {(None, None)}
    assert any(line["lock_waits"] is not None for line in lines)


def test_one_query_finds_the_host_and_file_of_a_planted_pause(sandbox, workload, daemon):
    store, clickhouse = Minio(sandbox), ClickHouse(sandbox, shards=2)
    for host in ("web-1", "web-2", "web-3"):
        sockets = sandbox.folder(f"{host}-s")
        app = workload(name="Orders", env={"TMPDIR": sockets})
        recorder = daemon(
            *("--set", f"output.host_name={host}"),
            output=sandbox / host,
            control=sandbox / f"{host}.ctl",
            socket_dir=sockets,
        )
        recorder.wait_recording(app)
        planted = app.run("gc-pause", ms=1500) if host == "web-2" else app.run("allocate", mb=1)
        app.finish()
        recorder.stop()
        Shipper(
            sandbox, recorder.output, s3=store.settings("prod"), sql=clickhouse.settings()
        ).once()
        assert host != "web-2" or planted["ms"] >= 1500

    copy = store.download("prod", sandbox / "copy")
    for engine, ask in (("ClickHouse", clickhouse.query), ("DuckDB", lambda q: duckdb(copy, q))):
        worst = ask(documented_query("The longest GC pauses", engine))[0]
        assert (worst["host"], worst["service"]) == ("web-2", "Orders")
        fetched = sandbox / "fetched.nettrace.zst"
        fetched.write_bytes(store.get("prod", worst["trace_key"]))
        (process,) = nettrace_json("report", "gc", fetched)["processes"]
        assert process["pause_ms"] + 0.01 >= worst["gc_pause_max_ms"] >= 1000
