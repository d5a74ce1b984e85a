"""The views of nettrace report, on real processes that did known things."""

import re

import pytest

from support.cli import nettrace, nettrace_json
from support.daemon import start_daemon
from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.providers import RUNTIME
from support.reports import calls, report_on
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import ACTIVITY_IDS, EVENTS, start_workload

VIEWS = (
    "overview gc exceptions contention threadpool threads jit top allocations counters activities"
    " processes memory requests"
).split()
HOSTILE = "bad \x1b[2J\n\u202e order"


@pytest.fixture(scope="module")
def night():
    """Orders is busy and is then killed. Billing does nothing."""
    with Sandbox() as sandbox:
        orders, billing = (start_workload(sandbox, name=name) for name in ("Orders", "Billing"))
        recorder = start_daemon(
            sandbox, "--profile", "default,allocations", "--providers", f"{EVENTS},{ACTIVITY_IDS}"
        )
        recorder.wait_recording(orders, billing)
        orders.run("throw", count=25, message=HOSTILE)
        orders.run("throw", count=3, type="System.TimeoutException")
        orders.run("contend", count=2, ms=150)
        orders.run("allocate", mb=50)
        orders.run("starve", threads=1)
        orders.run("activities", count=3)
        orders.run("activities", ms=200, url="/slow/")
        orders.run("mark", text="the end")
        recorder.wait_written("the end")
        recorder.wait_written("System.TimeoutException")
        orders.kill()
        recorder.wait_log(rf"\(pid {orders.pid}\).* ended")
        recorder.stop()
        yield orders, billing, recorder.output


def test_the_views_of_a_night(night):
    """One test, because each worker would otherwise record a night of its own."""
    for check in (
        check_exceptions,
        check_contention,
        check_threadpool,
        check_allocations,
        check_activities,
        check_processes,
        check_overview,
        check_none_is_not_unrecorded,
        check_text,
        check_selection,
    ):
        check(*night)


def check_exceptions(orders, billing, folder):
    report = report_on(orders, "exceptions", folder)
    assert [(row["type"], row["count"]) for row in report["exceptions"]] == [
        ("Workload.WorkloadException", 25),
        ("System.TimeoutException", 3),
    ]
    site = report["sites"][0]
    assert (site["message"], site["count"]) == (HOSTILE, 25)
    assert calls(site["stack"][:1], "Workload.Exceptions.Throw")
    assert len(report_on(orders, "exceptions", folder, "--limit", 1)["exceptions"]) == 1


def check_contention(orders, billing, folder):
    stacks = report_on(orders, "contention", folder)["stacks"]
    ours = [row for row in stacks if calls(row["stack"], "Workload.Threading.WaitForLock")]
    assert sum(row["count"] for row in ours) == 2
    assert sum(row["wait_ms"] for row in ours) >= 290


def check_threadpool(orders, billing, folder):
    report = report_on(orders, "threadpool", folder)
    assert report["starvations"] == sum(spell["count"] for spell in report["starvation"]) > 0
    assert report["max_threads"] >= report["starvation"][0]["threads"] > 1


def check_allocations(orders, billing, folder):
    report = report_on(orders, "allocations", folder)
    assert report["types"][0]["type"] == "System.Byte[]"
    assert report["types"][0]["bytes"] == pytest.approx(50 << 20, rel=0.1)
    assert calls(report["stacks"][0]["stack"], "Workload.Memory.Allocate")


def check_activities(orders, billing, folder):
    report = report_on(orders, "activities", folder)
    assert {row["name"]: row["count"] for row in report["activities"]} == {"Request": 4, "Query": 4}
    assert (report["open"], report["unpaired"], report["without_id"]) == (0, 0, 0)
    (slow,) = [row for row in report["slowest"] if "/slow/0" in row["details"]]
    assert slow["duration_ms"] >= 199
    durations = [row["duration_ms"] for row in report["slowest"]]
    assert durations == sorted(durations, reverse=True)


def check_processes(orders, billing, folder):
    report = report_on(orders, "processes", folder)
    assert report["runtime"].startswith(orders.hello["runtime"])
    assert report["started"] < report["since"] < report["exit_time"]
    assert [row["kind"] for row in report["history"]] == ["attach", "relabel", "exit", "detach"]
    # Only some kernels tell a process that is not the parent how another ended.
    assert (report["exit_reason"], report["exit_code"]) in [("killed", 9), ("unknown", None)]
    assert report_on(billing, "processes", folder)["exit_time"] is None


def check_overview(orders, billing, folder):
    report = report_on(orders, "overview", folder)
    found = {finding["kind"]: finding["text"] for finding in report["findings"]}
    assert {"lock_wait", "starvation", "exit"} <= set(found)
    assert report["thrown"] == 28
    assert "exit" not in [f["kind"] for f in report_on(billing, "overview", folder)["findings"]]


def check_none_is_not_unrecorded(orders, billing, folder):
    quiet = report_on(billing, "exceptions", folder)
    assert quiet["recorded"] in ("yes", "partly")
    assert (quiet["thrown"], quiet["exceptions"]) == (0, [])
    assert "None happened in Billing" in nettrace("report", "exceptions", folder).stdout

    for view, figure in [("top", "samples"), ("jit", "methods"), ("counters", "readings")]:
        report = report_on(orders, view, folder)
        assert (report["recorded"], report[figure]) == ("no", None)
        assert "Not recorded for Billing" in nettrace("report", view, folder).stdout


def check_text(orders, billing, folder):
    for view in VIEWS:
        text = nettrace("report", view, folder).stdout
        assert re.search(rf"^ +{orders.pid}  Orders ", text, re.MULTILINE), text
        assert "Lost events: 0 or more" in text and f"{orders.pid}): the end is missing" in text
        assert all(line.isprintable() for line in text.split("\n"))
    assert "Unnamed frames: " in nettrace("report", "exceptions", folder).stdout

    since = nettrace_json("report", "gc", folder)["since"]
    hour = (int(since[11:13]) + 3) % 24
    heading = nettrace("report", "gc", folder, env={"TZ": "AAA-3"}).stdout.splitlines()[0]
    assert f" {hour:02}{since[13:19]} to " in heading and "+03:00" in heading


def check_selection(orders, billing, folder):
    chosen = nettrace_json("report", "gc", folder, "--service", "billing")["processes"]
    assert [process["pid"] for process in chosen] == [billing.pid]

    later = report_on(orders, "exceptions", folder)["exceptions"][1]["first"]
    report = report_on(orders, "exceptions", folder, "--since", later)
    assert report["thrown"] == 3
    assert report_on(orders, "top", folder, "--since", later)["recorded"] == "no"
    assert report_on(orders, "exceptions", folder, "--event", "GC/*")["recorded"] == "unknown"

    empty = nettrace("report", "overview", folder, "--until", "2001-01-01").stdout
    assert empty.startswith("Nothing was recorded")


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_top_and_jit_on_a_file_of_dotnet_trace(sandbox, workload, reader, runtime):
    app = workload(runtime)
    providers = f"Microsoft-DotNETCore-SampleProfiler,{RUNTIME}:0x18:5"
    with capture(sandbox, app, "--providers", providers) as path:
        app.spin(300)

    top = report_on(app, "top", path)
    own = {row["method"].split("(")[0]: row for row in top["methods"]}
    assert own["Workload.Threading.Burn"]["self_ms"] > 0
    assert not [method for method in own if "PollGC" in method]
    assert top["samples"] == len(reader.events(path, provider=providers.split(",")[0]))
    assert all(row["total_share"] <= 1 for row in top["inclusive"])
    assert "not CPU time" in nettrace("report", "top", path).stdout

    # TraceEvent also counts a compilation that the start or the end of the trace cut in two.
    jit = report_on(app, "jit", path)
    theirs = reader.stats(path)[app.pid]["jit"]
    assert 0 < jit["methods"] == pytest.approx(theirs["methods"], abs=4)
    assert {row["method"] for row in jit["slowest"]} <= {n.split("(")[0] for n in theirs["names"]}

    unknown = report_on(app, "exceptions", path)
    assert (unknown["recorded"], unknown["exceptions"]) == ("unknown", [])
    assert "Unknown for " in nettrace("report", "exceptions", path).stdout

    torn = sandbox / "torn.nettrace"
    torn.write_bytes(path.read_bytes()[:-2000])
    assert "Thread time" in nettrace("report", "top", torn, status=1).stdout


def test_counters_and_meters(service, daemon):
    app = service(args=["/work"])
    meters = "System.Diagnostics.Metrics:0x2:4:SessionId=test;RefreshInterval=0.2;"
    meters += 'MaxTimeSeries=100;MaxHistograms=5;Metrics="Microsoft.AspNetCore.Hosting"'
    recorder = daemon("--providers", f"System.Runtime:0:2:EventCounterIntervalSec=1,{meters}")
    recorder.wait_recording(app)
    wanted = [
        ("working-set", "level"),
        ("alloc-rate", "increase"),
        ("http.server.active_requests", "level"),
        ("http.server.request.duration", "p99"),
    ]

    def counters():
        if not recorder.has_written("working-set"):
            return None
        rows = report_on(app, "counters", recorder.output)["counters"]
        found = {(row["name"], row["kind"]): row for row in rows}
        return found if set(wanted) <= set(found) else None

    found = wait_for(counters, "readings of all kinds")
    memory, allocated, _, duration = (found[key] for key in wanted)
    assert (memory["provider"], memory["unit"], memory["total"]) == ("System.Runtime", "MB", None)
    assert 1 < memory["min"] <= memory["last"] <= memory["max"]
    assert allocated["total"] == pytest.approx(allocated["mean"] * allocated["readings"])
    assert duration["max"] > 0 and "http.route=/work" in duration["tags"]


def test_a_storm_that_was_shed_is_recorded_only_in_part(workload, daemon):
    app = workload()
    recorder = daemon(config="[limits]\nexception_rate = 16K\n")
    recorder.wait_recording(app)
    app.run("storm")
    recorder.wait_log("budget")
    app.run("stop")

    def kinds():
        report = nettrace_json("report", "overview", recorder.output)
        return [finding["kind"] for each in report["processes"] for finding in each["findings"]]

    recorder.wait_written("storm")
    wait_for(lambda: "shed" in kinds(), "the shedding to be reported")
    recorder.stop()
    assert report_on(app, "exceptions", recorder.output)["recorded"] == "partly"


@pytest.mark.parametrize(
    "args, complaint",
    [
        ([], "name a view: overview, gc,"),
        (["exeptions"], "did you mean 'exceptions'"),
        (["gc", "--html", "x.html"], "--html goes with the view overview"),
        (["gc", "--limit", "-1"], "--limit takes a number"),
    ],
)
def test_wrong_usage_is_explained(args, complaint):
    assert complaint in nettrace("report", *args, status=2).stderr
