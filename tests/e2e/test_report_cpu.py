"""One real process's CPU samples: in reports, in summaries, and in other tools' readers."""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support import proc
from support.cli import nettrace
from support.consumers import flamegraph, pprof
from support.cpu import goes_without_samples, sampled_ms, samples
from support.daemon import start_daemon
from support.environment import CACHE, missing
from support.exporting import convert
from support.reports import report_on
from support.sandbox import Sandbox
from support.shipping import unpacked
from support.wait import wait_for
from support.workload import start_workload

BURN = "Workload.Threading.Burn"
BURN_FRAME = f"{BURN}(int64)"
COLLECT = "Workload.Memory.Collect"
MS = 10**6
PERIOD_MS = 3


@pytest.fixture(scope="module")
def recording():
    """Has `files` only where the machine gives samples."""
    with Sandbox() as sandbox:
        app = start_workload(sandbox, name="Orders")
        config = f"[cpu]\nfast_period = {PERIOD_MS}ms\n"
        recorder = start_daemon(sandbox, "--profile", "default,cpu", config=config)
        recorder.wait_recording(app)
        if goes_without_samples(recorder, app.pid):
            text = nettrace("report", "cpu", recorder.output).stdout
            assert "CPU samples were not recorded, because" in text
            yield SimpleNamespace(app=app, files=[], folder=recorder.output)
            return
        # The first calls are mostly the JIT's time.
        app.run("spin", ms=1)
        app.run("gc")
        used = {BURN: app.spin(1000)}
        recorder.tell("rotate")
        used[COLLECT] = app.spend(1000, "gc", count=200)
        yield SimpleNamespace(
            app=app,
            main_thread=proc.status(app.pid)["Name"],
            files=recorder.stop(),
            folder=recorder.output,
            used=used,
        )


def by_name(rows):
    return {row["name"]: row for row in rows}


def summary_lines(folder):
    paths = folder.glob("*.summary.jsonl")
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def test_time_goes_to_the_method_that_asked_for_it(recording):
    report = report_on(recording.app, "cpu", recording.folder)
    if not recording.files:
        assert (report["recorded"], report["cpu_ms"]) == ("no", None)
        return
    callers = by_name(report["callers"])

    assert report["cpu_ms"] == sampled_ms(samples(recording.files))
    for table in ("callers", "threads", "over_time"):
        assert sum(row["ms"] for row in report[table]) == report["cpu_ms"]

    # At this rate a ring overflows when the inspector is kept from it, which the report must say.
    lost = report["lost_samples"] * PERIOD_MS
    for method, part in ((BURN, "application"), (COLLECT, "gc")):
        assert callers[method]["part"] == part
        used = recording.used[method]
        assert 0.75 * used - lost <= callers[method]["ms"] <= 1.25 * used
    assert "libcoreclr.so" in {row["module"] for row in report["methods"]}
    assert report["threads"][0]["thread"] == recording.app.pid
    assert report["threads"][0]["thread_name"] == recording.main_thread

    top = report_on(recording.app, "top", recording.folder)
    assert (top["recorded"], top["thread_ms"]) == ("no", None)


def test_summaries_name_the_same_methods_also_when_made_again(sandbox, daemon, recording):
    report = report_on(recording.app, "cpu", recording.folder)
    lines = summary_lines(recording.folder)
    if not recording.files:
        assert {line["cpu_sampled_ms"] for line in lines} == {None}
        return

    def check(lines):
        assert sum(line["cpu_sampled_ms"] or 0 for line in lines) == report["cpu_ms"]
        times = [dict(zip(line["cpu_methods"], line["cpu_methods_ms"])) for line in lines]
        for method in (BURN, COLLECT):
            expected = by_name(report["callers"])[method]["ms"]
            assert sum(each.get(method, 0) for each in times) == pytest.approx(expected, rel=0.05)

    check(lines)

    # A daemon takes these for what a killed one has left.
    folder = sandbox.folder("left")
    for path in recording.files:
        plain = (
            unpacked({"": path.read_bytes()})[""] if path.suffix == ".zst" else path.read_bytes()
        )
        (folder / (path.name.split(".nettrace")[0] + ".nettrace.part")).write_bytes(plain)
    recorder = daemon(output=folder)
    wait_for(lambda: len(list(folder.glob("*.jsonl"))) >= len(recording.files), "the summaries")
    recorder.stop()
    check(summary_lines(folder))


def test_other_tools_read_the_same_time(sandbox, recording):
    if not recording.files:
        command = ("convert", "-f", "folded", "--weight", "cpu", "-o", "-", recording.folder)
        assert "no CPU sample" in nettrace(*command, status=1).stderr
        return
    report = report_on(recording.app, "cpu", recording.folder)
    total, burnt = report["cpu_ms"] * MS, by_name(report["inclusive"])[BURN]["ms"] * MS

    path = convert(sandbox, "pprof", *recording.files)
    table = pprof(sandbox, "-top", "-nodefraction=0", "-unit=ns", path)
    (row,) = [line.split() for line in table.splitlines() if line.endswith(f"  {BURN_FRAME}")]
    assert "Type: cpu" in table and row[3] == f"{burnt}ns"

    drawn = flamegraph("--minwidth=0", convert(sandbox, "folded", *recording.files)).stdout
    titles = [title.text for title in ElementTree.fromstring(drawn).findall(".//{*}title")]
    assert f"all ({total:,} samples, 100%)" in titles

    schema = CACHE / "npm/speedscope/package/dist/release/file-format-schema.json"
    schema = json.loads(schema.read_text()) if schema.exists() else missing("speedscope")
    for options, count in (((), len(report["threads"])), (("--merge-threads",), 1)):
        document = json.loads(
            convert(sandbox, "speedscope", *options, *recording.files).read_text()
        )
        pytest.importorskip("jsonschema").validate(document, schema)
        assert len(document["profiles"]) == count
        assert sum(sum(profile["weights"]) for profile in document["profiles"]) == total
