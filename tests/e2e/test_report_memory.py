"""Leaks, churn and large objects, from what the default configuration records."""

import pytest
from support.cli import nettrace
from support.dotnet import runtimes
from support.recorder_events import recorder_events
from support.reports import calls, report_on
from support.wait import wait_for

MIB = 1 << 20
KINDS = {"managed_leak", "native_leak", "memory_growth", "allocation", "large_objects"}

# These stand in for the machine's cache, by which the runtime chooses how often to collect.
OFTEN = {"DOTNET_GCgen0size": f"{4 * MIB:x}", "DOTNET_GCgen0MaxBudget": f"{8 * MIB:x}"}
SELDOM = {
    "DOTNET_GCgen0size": f"{1024 * MIB:x}",
    "DOTNET_gcServer": "1",
    "DOTNET_GCDynamicAdaptationMode": "0",
}


def troubles(app, files):
    findings = report_on(app, "overview", *files)["findings"]
    return {each["kind"] for each in findings if not each["routine"]} & KINDS


def wait_for_bursts(recorder, *apps):
    """Returns once each has had a whole burst."""
    for app in apps:
        recorder.wait_log(rf"\(pid {app.pid}\): sampling allocations")
    for app in apps:
        recorder.wait_recorder_events("SessionOff", app.pid)


def assert_allocates(app, files, cause, type_name, method):
    report = report_on(app, "allocations", *files)
    assert report["recorded"] == "partly"
    assert cause in [burst["cause"] for burst in report["bursts"]]
    assert report["stacks"][0]["type"].endswith(type_name)
    assert calls(report["stacks"][0]["stack"], f"Workload.Leaks.{method}")
    return report


@pytest.mark.parametrize("runtime", runtimes(6, 10))
def test_leaks_are_told_apart(workload, daemon, runtime):
    recorder = daemon(config="[target quiet]\nname = Search\nallocation_bursts = no\n")
    managed, native, healthy = (workload(runtime, env=OFTEN) for _ in range(3))
    seldom, waiting = (workload(runtime, env=SELDOM) for _ in range(2))
    unsampled = workload(runtime, name="Search", env=SELDOM)
    apps = managed, native, seldom, waiting, unsampled
    recorder.wait_recording(healthy, *apps)
    healthy.run("consume", garbage=20)
    managed.run("consume", managed=20)
    native.run("consume", native=20, garbage=20)
    waiting.run("consume", garbage=20)
    for app in seldom, unsampled:
        app.run("consume", native=20)
    wait_for_bursts(recorder, managed, native, seldom, waiting)
    # On a busy machine, its pauses may have caused the first.
    recorder.wait_log(rf"\(pid {managed.pid}\): sampling allocations, since .* grew")
    managed.run("gc")
    for app in apps:
        app.run("stop")
    allocated = native.run("allocated")["bytes"]
    files = recorder.stop()

    assert troubles(managed, files) == {"managed_leak"}
    assert_allocates(managed, files, "growth", "Entry[]", "Remember")
    for app in native, seldom:
        assert troubles(app, files) == {"native_leak"}
        memory = report_on(app, "memory", *files)
        (growth,) = memory["growth"]
        assert memory["max_rss_bytes"] / 2 < growth["bytes"] < memory["max_rss_bytes"]
        assert growth["estimated"] == (app is seldom)
    assert report_on(seldom, "memory", *files)["max_heap_bytes"] is None
    assert 0.8 < report_on(native, "memory", *files)["allocated_bytes"] / allocated <= 1

    (growth,) = report_on(waiting, "memory", *files)["growth"]
    assert (growth["kind"], growth["routine"]) == ("uncollected", True)
    assert troubles(unsampled, files) == {"memory_growth"}
    assert report_on(healthy, "memory", *files)["growth"] == []
    assert troubles(healthy, files) == troubles(waiting, files) == set()
    for app in healthy, unsampled:
        assert recorder_events(files, app.pid, "AllocationBurst") == []
    assert "sampled in bursts" in nettrace("report", "allocations", *files).stdout


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_churn_and_large_objects_are_named(workload, daemon, runtime):
    # The smaller budget is spent well within a burst's two seconds.
    recorder = daemon(config="[limits]\ncpu_budget = 0.5%\n")
    churning = workload(runtime, env={"DOTNET_GCgen0size": f"{32 * MIB:x}"})
    large = workload(runtime)
    recorder.wait_recording(churning, large)
    churning.run("consume", garbage=1000, size=8000)
    large.run("consume", garbage=30, size=200_000)
    wait_for_bursts(recorder, churning, large)
    wait_for(lambda: large.run("gc", count=0)["collections"][2] >= 10, "ten full collections")
    totals = {}
    for app in churning, large:
        app.run("stop")
        totals[app] = app.run("allocated")["bytes"]
    files = recorder.stop()

    assert_allocates(churning, files, "gc_cost", "Byte[]", "Waste")
    ends = recorder_events(files, churning.pid, "SessionOff")
    assert "cpu_budget" in ends[0]["Reason"] and ends[0]["Session"] == "allocation burst"
    assert assert_allocates(large, files, "large_objects", "Byte[]", "Waste")["large_share"] > 0.9
    assert troubles(large, files) == {"large_objects"}
    assert troubles(churning, files) <= {"allocation"}
    assert report_on(large, "memory", *files)["max_large_bytes"] > MIB
    for app, total in totals.items():
        assert 0.8 < report_on(app, "memory", *files)["allocated_bytes"] / total <= 1
