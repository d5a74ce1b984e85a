"""The workloads do what other tests count on, as Microsoft's own collector and reader see it."""

from collections import Counter

import pytest

from support.dotnet import runtimes
from support.dotnet_trace import capture
from support.providers import RUNTIME
from support.reader import VERSIONS, named, open_reader
from support.workload import ACTIVITY_IDS, EVENTS

GC_JIT_CONTENTION_EXCEPTIONS_THREADS = f"{RUNTIME}:0x1C019:5"


def has_frame(event, prefix):
    return any(frame.startswith(prefix) for frame in event["stack"])


@pytest.mark.parametrize("runtime", runtimes(3, 10))
def test_the_workload_writes_the_events_it_is_asked_for(sandbox, workload, reader, runtime):
    app = workload(runtime, name="Orders")
    with capture(sandbox, app, "--providers", f"{EVENTS},{ACTIVITY_IDS}") as path:
        app.run("wait-enabled")
        tids = app.run("series", threads=2, count=2, text="a b=%\n\u00e9")["tids"]
        app.run("shapes", names="Basket,Login")
        app.run("activities")
        app.run("dynamic", count=2, keep=True)
        app.run("new-code", libraries="regex")
        app.run("churn", count=3)

    events = reader.events(path, stacks=True)
    assert {
        (event["tid"], *event["fields"].values(), has_frame(event, "Workload.Series.Odd("))
        for event in named(events, "Numbered")
    } == {(tids[s], "a b=%\n\u00e9", s, n, n == 1) for s in (0, 1) for n in (0, 1)}
    assert named(events, "Login")[0]["fields"] == {"user": "ada", "attempts": 3}
    assert named(events, "Query/Stop")[0]["activity_path"] == f"/#{app.pid}/1/1/1/"
    marks = {event["fields"]["text"]: event for event in named(events, "Mark")}
    assert has_frame(marks["Dynamic1"], "dynamicClass.Dynamic1(")
    assert has_frame(marks["regex"], "System.Text.RegularExpressions.")
    assert len({event["tid"] for event in named(events, "Flood")}) == 3


def test_the_workload_troubles_the_runtime_as_it_is_asked_to(sandbox, workload, reader):
    app = workload()
    with capture(sandbox, app, "--providers", GC_JIT_CONTENTION_EXCEPTIONS_THREADS) as path:
        app.run("gc", count=3)
        attempts = app.run("gc-pause", ms=200)["attempts"]
        app.run("throw", count=2, message="<b>")
        app.run("contend", count=2)

    events = reader.events(path, stacks=True, provider=RUNTIME)
    thrown = Counter(tuple(e["fields"].values())[:2] for e in named(events, "Exception/Start"))
    assert thrown == {("Workload.WorkloadException", "<b>"): 2}
    waits = named(events, "Contention/Start")
    assert sum(has_frame(event, "Workload.Threading.WaitForLock(") for event in waits) == 2
    for version in VERSIONS:
        collections = open_reader(version).stats(path)[app.pid]["gc"]["each"]
        assert [gc["reason"] for gc in collections].count("Induced") == 3 + attempts
