"""report heap, on dotnet-trace's heap dumps of a known graph, and against dotnet-gcdump."""

import shutil
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import pytest

from support import gcdump
from support.browser import open_browser, open_page
from support.cli import nettrace, nettrace_json
from support.dotnet import installed, runtimes
from support.dotnet_trace import capture
from support.reports import report_on
from support.sandbox import Sandbox
from support.workload import Workload, start_workload

COUNT, LEAKED = 3000, 20000
SMALLEST = 24
LIST = "System.Collections.Generic.List"
LEAK = ["static Leaked", f"{LIST}<Session>", "Workload.Heap.Session[]", "Workload.Heap.Session"]


@dataclass
class Dumps:
    app: Workload
    before: Path
    after: Path


def dump(sandbox, app, *args):
    with capture(sandbox, app, "--providers", gcdump.HEAP_DUMP, *args) as path:
        return path


@pytest.fixture(scope="module")
def dumps_on():
    """Two dumps of one process on a runtime, between which its leak has grown."""
    made = {}
    with Sandbox() as sandbox:

        def on(runtime):
            if runtime not in made:
                # The server collector walks several heaps, and not in the order of addresses.
                env = {"DOTNET_gcServer": int(runtime == 8)}
                app = start_workload(sandbox, runtime, name="Orders", env=env)
                app.run("graph", count=COUNT)
                before = dump(sandbox, app)
                app.run("graph", count=LEAKED, only="leak")
                made[runtime] = Dumps(app, before, dump(sandbox, app))
            return made[runtime]

        yield on


@pytest.fixture
def dumps(dumps_on):
    return dumps_on(installed())


def row(report, table, **wanted):
    (found,) = [each for each in report[table] if wanted.items() <= each.items()]
    return found


@pytest.mark.parametrize("runtime", runtimes(6, 8, 10))
def test_counts_and_holders_are_those_of_the_graph(sandbox, dumps_on, runtime):
    dumps = dumps_on(runtime)
    report = report_on(dumps.app, "heap", dumps.before)
    assert report["complete"] and not report["incomplete"] and report["growth"] == []
    converted = gcdump.convert(dumps.before, sandbox / "before.gcdump")
    assert gcdump.counts_in(report) == gcdump.counts(converted)
    assert "looks like a .gcdump file" in nettrace("report", "heap", converted, status=1).stderr

    # A key retains its attachment, and a weak handle takes no link from the chain.
    for name, each in {"Session": 2, "Key": 2, "Link": 1, "Ring": 1, "Shared": 1}.items():
        found = row(report, "types", name=f"Workload.Heap.{name}")
        assert (found["count"], found["retained_bytes"]) == (COUNT, each * COUNT * SMALLEST), name
    for field in ("Chain", "Cycle"):
        assert row(report, "roots", field=field)["retained_bytes"] == COUNT * SMALLEST
    leak = row(report, "roots", field="Leaked")
    assert (leak["count"], leak["retained_bytes"]) == (2 * COUNT + 2, leak["bytes"])
    owners = [row(report, "roots", field=field) for field in ("Left", "Right")]
    shared = sum(each["bytes"] - each["retained_bytes"] for each in owners)
    assert shared == COUNT * SMALLEST

    def path(name):
        return row(report, "paths", name=name, count=COUNT)["path"]

    assert path("Workload.Heap.Session") == LEAK
    assert path("Workload.Heap.Link") == ["static Chain", "Workload.Heap.Link (repeated)"]
    assert path("Workload.Heap.Handled") == ["strong handles", "Workload.Heap.Handled"]
    assert path("Workload.Heap.Attachment")[-2] == "Workload.Heap.Key"
    assert path("byte[]")[::3] == ["static Cache", "Workload.Heap.Entry<byte[]>"]
    assert path("int[,]")[:2] == ["static Grids", f"{LIST}<int[,]>"]

    grown = report_on(dumps.app, "heap", dumps.after, dumps.before)
    assert (grown["snapshot_count"], grown["base_bytes"]) == (2, report["bytes"])
    added = row(grown, "growth", name="Workload.Heap.Session")
    assert added in grown["growth"][:2] and added["path"] == LEAK
    assert (added["base_count"], added["count"]) == (COUNT, COUNT + LEAKED)
    assert grown["roots"][0]["field"] == "Leaked"


def test_one_trace_may_hold_dumps_of_several_processes(sandbox, workload, dumps):
    other = workload(name="Billing")
    other.run("graph", count=7)
    # The start of any other session has the runtime dump its heap again.
    with capture(sandbox, other, "--providers", gcdump.HEAP_DUMP) as twice:
        other.run("graph", count=5, only="leak")
        again = dump(sandbox, other)
    merged = sandbox / "merged.nettrace"
    nettrace("merge", twice, dumps.before, "-o", merged)

    billing, orders = nettrace_json("report", "heap", merged)["processes"]
    assert orders["types"] == report_on(dumps.app, "heap", dumps.before)["types"]
    added = row(billing, "growth", name="Workload.Heap.Cart")
    assert (added["base_count"], added["count"]) == (7, 12)
    (chosen,) = nettrace_json("report", "heap", merged, "--service", "Orders")["processes"]
    assert chosen == orders
    later = report_on(other, "heap", merged, "--since", billing["snapshots"][1]["time"])
    assert later["snapshots"] == billing["snapshots"][1:]
    # Both sessions got the second dump, which counts once.
    assert report_on(other, "heap", twice, again)["snapshots"][1]["complete"]


def test_a_snapshot_that_is_cut_short_says_so(sandbox, dumps):
    cut = sandbox / "cut.nettrace"
    cut.write_bytes(dumps.after.read_bytes()[: 2**20])
    text = nettrace("report", "heap", cut, status=1).stdout
    assert "incomplete: its end is missing" in text and "sizes are lower bounds" in text


def test_a_snapshot_that_lost_events_says_so(sandbox, workload):
    app = workload()
    app.run("graph", count=500_000, only="chain")
    report = report_on(app, "heap", dump(sandbox, app, "--buffersize", 1))
    assert report["lost"] > 0 and report["incomplete"] and not report["complete"]
    assert 0 < report["objects"] < 500_000


def test_without_a_snapshot_it_says_how_to_take_one(dumps):
    for selection in (["--since", "2100-01-01"], ["--event", "GC/Start"]):
        assert "'nettrace heap PID' takes one" in (
            nettrace("report", "heap", dumps.before, *selection).stdout
        )


def test_in_a_spool_only_this_view_reads_the_snapshots(sandbox, dumps):
    spool = sandbox.folder("spool")
    stem = f"web-{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-000001"
    nettrace("merge", dumps.before, "--event", "GC/Start", "-o", spool / f"{stem}.nettrace")
    assert "'nettrace heap PID' takes one" in nettrace("report", "heap", spool).stdout
    assert report_on(dumps.app, "heap", spool)["snapshot_count"] == 0

    shutil.copy(dumps.before, spool / f"{stem}.nettrace")
    overview = nettrace_json("report", "overview", spool)
    shutil.copy(dumps.after, spool / f"{stem}.heap.nettrace")
    assert report_on(dumps.app, "heap", spool) == report_on(dumps.app, "heap", dumps.after)
    assert nettrace_json("report", "overview", spool) == overview


def test_text_and_page_show_the_owner(sandbox, dumps):
    text = nettrace("report", "heap", dumps.before, dumps.after).stdout
    assert "\n          -> ".join(LEAK) in text.partition("What grew")[2].partition("By root")[0]

    page = sandbox.folder("page") / "heap.html"
    nettrace("report", "overview", dumps.after, "--html", page)
    with open_browser(sandbox) as browser:
        open_page(browser, page)
        browser.find_element("css selector", "#views [value=heap]").click()
        tables = browser.find_element("css selector", "#tables").get_attribute("textContent")
        assert "".join(LEAK) in tables and browser.get_log("browser") == []
