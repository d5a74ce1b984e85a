"""The ways in which a collector can hurt an application. `bench/run harm` measures the times."""

import pytest
from support import proc
from support.cgroup import MemoryCgroup
from support.cli import nettrace, printed
from support.control import DEFAULT_SESSIONS, session_states
from support.dotnet import runtimes
from support.faults import assert_unharmed, mark_until_written, sized, stop_and_verify
from support.other_tools import (
    DIAGNOSTIC_SOURCE,
    LOGS,
    METERS,
    counters_is_served,
    gcdump_names_types,
    stack_names_methods,
    trace_has_events,
)
from support.providers import RUNTIME
from support.recorder_events import recorder_events
from support.wait import wait_for
from support.workload import EVENTS

MB = 1_000_000
MIB = 1 << 20
METHODS = sized(20_000, 80_000)

# The last tenth must leave room for the heap, which on .NET 8 can take 8 MB at once, even untraced.
LIMIT = 320 * MIB

# By default, 20 to 80 MB of garbage pile up before a collection.
LITTLE_GARBAGE = {"DOTNET_GCgen0size": f"{MIB:x}"}

# Optimizing code in the background takes megabytes at a moment of its own, even untraced.
STEADY_MEMORY = LITTLE_GARBAGE | {"DOTNET_TieredCompilation": 0}

each_runtime = pytest.mark.parametrize("runtime", runtimes(6, 8, 10))


def assert_no_rundown(recorder, app):
    """The workload counts them from its first `rundowns` on."""
    assert app.run("rundowns") == {"rundowns": 0}
    names = recorder.listed(app)["names"]
    assert (names["way"], names["rundowns"]) == ("memory", 0), names


def run_unseen_code(recorder, app):
    """Puts bulk methods and new libraries on recorded stacks, so that all of them need names."""
    app.run("throw", type="System.FormatException")
    app.run("new-code")
    method = app.run("call-compiled", number=METHODS - 1, message="unseen")["method"]
    recorder.wait_written("unseen")
    return method


def last_noted_rss(recorder, app):
    recorder.wait_recorder_events("Usage", app.pid)
    readings = recorder_events([recorder.output], app.pid, "Usage")
    return readings[-1]["RssBytes"]


def times_shed(recorder, app):
    return {each["name"]: each["shed"] for each in recorder.listed(app)["sessions"] if each["shed"]}


def wait_sheds_written(recorder, app, sessions):
    """A session's Shed event follows the end of its stream, and so comes later than `ps` tells."""
    selection = ["--provider", "Nettraced", "--event", "Shed", "--pid", app.pid]

    def written():
        events = printed(recorder.output, *selection, status=None)
        return {each["fields"]["Session"] for each in events} >= set(sessions)

    wait_for(written, f"the shedding of {list(sessions)} to be written")


@each_runtime
def test_attaching_to_a_process_that_unloads_code_takes_no_rundown(workload, daemon, runtime):
    app = workload(runtime)
    app.run("rundowns")
    app.run("unload", pause_ms=10)
    recorder = daemon()
    recorder.wait_named(app.pid)

    for count in range(1, sized(12, 1000) + 1):
        recorder.tell("detach", app.pid, "--all")
        recorder.wait_log("detached by", count)
        recorder.tell("attach", app.pid)
        recorder.wait_recording(app, count=count + 1)
        unloaded = app.run("progress")["steps"]
        wait_for(lambda: app.run("progress")["steps"] > unloaded + 2, "more code to be unloaded")

    recorder.wait_named(app.pid)
    assert_no_rundown(recorder, app)
    files = stop_and_verify(recorder)
    assert app.run("rundowns") == {"rundowns": 0}
    assert "collectible" in nettrace("report", "exceptions", *files).stdout
    assert_unharmed(app)


def test_the_workload_notices_a_rundown(sandbox, workload):
    app = workload()
    app.run("rundowns")
    assert trace_has_events(sandbox, app)
    assert app.run("rundowns") == {"rundowns": 1}


@each_runtime
def test_many_methods_are_named_for_little_of_the_applications_memory(workload, daemon, runtime):
    app, twin = workload(runtime), workload(runtime, name="Search")
    before = {}
    for each in (app, twin):
        each.run("compile", count=METHODS)
        each.run("rundowns")
        before[each] = each.run("memory", reset_peak=True)["resident"]
    recorder = daemon("--pid", app.pid)
    recorder.wait_named(app.pid)
    method = run_unseen_code(recorder, app)
    twin.run("new-code")
    assert_no_rundown(recorder, app)
    files = stop_and_verify(recorder)

    traced, untraced = (each.run("memory")["peak"] - before[each] for each in (app, twin))
    assert traced - untraced <= 10 * MB
    assert method in nettrace("print", "--stacks", "--event", "Exception/Start", *files).stdout


@each_runtime
@pytest.mark.parametrize("fills", ["before the attach", "after it"])
def test_a_process_near_its_memory_limit_survives(sandbox, workload, daemon, runtime, fills):
    cgroup = MemoryCgroup(sandbox, LIMIT)
    app = workload(runtime, wrapper=cgroup.wrapper, env=LITTLE_GARBAGE)
    app.run("compile", count=METHODS)
    # The first run of this work takes over 10 MB by itself, even untraced.
    app.run("new-code")
    app.run("storm", count=50_000)
    app.run("flood", count=1_000_000)
    if fills == "before the attach":
        cgroup.fill(app, 90)
    recorder = daemon()
    recorder.wait_named(app.pid)
    sockets = proc.sockets(app.pid)
    if fills == "after it":
        cgroup.fill(app, 90)
        wait_for(lambda: last_noted_rss(recorder, app) > 0.8 * LIMIT, "the growth to be noted")
    run_unseen_code(recorder, app)

    def has_settled():
        names = {each["name"] for each in recorder.listed(app)["sessions"]}
        return proc.sockets(app.pid) <= sockets + 1 + ("allocation burst" in names)

    # While nobody reads, a session fills the whole of its buffer.
    recorder.tell("attach", app.pid, "--providers", EVENTS)
    wait_for(has_settled, "no session to be stopping")
    recorder.freeze()
    app.run("storm", count=50_000)
    app.run("flood", count=1_000_000)
    recorder.thaw()
    stop_and_verify(recorder)
    assert_unharmed(app)


@each_runtime
def test_exceptions_are_shed_when_hundreds_of_threads_throw_together(workload, daemon, runtime):
    app = workload(runtime)
    # The bytes stay far within these rates, so only the threads can be the cause.
    recorder = daemon(config="[limits]\nrate = 1G\nexception_rate = 1G\n")
    recorder.wait_named(app.pid)
    # The slower the machine, the fewer threads write at once, and the more rounds it takes.
    for _ in range(8):
        if "exceptions" not in times_shed(recorder, app):
            app.run("throw-together", threads=400, rounds=10)
    wait_for(lambda: "exceptions" in times_shed(recorder, app), "the exceptions to be shed")
    assert session_states(recorder.listed(app))["baseline"] in ("running", "starting")
    wait_sheds_written(recorder, app, ["exceptions"])
    files = stop_and_verify(recorder)

    assert "exceptions" in [each["Session"] for each in recorder_events(files, app.pid, "Shed")]
    assert "not recorded" in nettrace("report", "exceptions", *files).stdout.lower()
    assert_unharmed(app)


def churn(recorder, app, threads, **kind):
    """Starts threads in batches, each once the daemon has seen the last. Returns the growth."""
    batch = 1000
    app.run("short-threads", count=batch, **kind)
    before = app.run("memory")["anonymous"]
    for number in range(threads // batch):
        app.run("short-threads", count=batch, **kind)
        # Each writing thread takes a piece of the runtime's buffer, so a mark may find it full.
        mark_until_written(recorder, app, f"batch {number}.")
    return app.run("memory")["anonymous"] - before


def start_churn_daemon(daemon, budget):
    """Only memory can be the cause of any shedding."""
    limits = f"cpu_budget = off\nmemory_budget = {budget}\nhold_back = 100ms\n"
    return daemon("--profile", "default", "--providers", EVENTS, config=f"[limits]\n{limits}")


@each_runtime
@pytest.mark.parametrize("throwing", [False, True], ids=["idle", "throwing"])
def test_thread_churn_stays_within_the_memory_budget(workload, daemon, runtime, throwing):
    """The runtime leaks about 600 bytes for each thread that has written an event."""
    budget = sized(4, 16) * MIB
    app = workload(runtime, env=STEADY_MEMORY)
    recorder = start_churn_daemon(daemon, budget)
    recorder.wait_named(app.pid)
    assert churn(recorder, app, sized(12_000, 160_000), throwing=throwing) <= budget

    cost = recorder.listed(app)["cost"]
    assert cost["memory_budget_bytes"] == budget and cost["memory_bytes"] <= budget, cost
    shed = times_shed(recorder, app)
    wait_sheds_written(recorder, app, shed)
    files = stop_and_verify(recorder)
    assert {each["Session"] for each in recorder_events(files, app.pid, "Shed")} >= set(shed)
    assert shed or not throwing


@pytest.mark.parametrize("runtime", [each for each in runtimes(10) if each >= 10])
def test_thread_churn_costs_no_shedding_where_events_can_be_filtered(workload, daemon, runtime):
    budget = sized(4, 16) * MIB
    app = workload(runtime, env=STEADY_MEMORY)
    recorder = start_churn_daemon(daemon, budget)
    recorder.wait_named(app.pid)
    assert churn(recorder, app, sized(12_000, 160_000), patient=True) <= budget
    assert times_shed(recorder, app) == {}

    app.run("contend")
    files = stop_and_verify(recorder)
    assert recorder_events(files, app.pid, "Shed") == []
    assert printed(*files, "--event", "Contention/Start")


@each_runtime
def test_the_default_settles_at_one_session(workload, daemon, runtime):
    """Each session delays the process's exit, and holds one of its sockets."""
    app = workload(runtime)
    untraced = proc.sockets(app.pid)
    recorder = daemon()
    recorder.wait_named(app.pid)
    app.run("new-code")
    app.run("throw", message="in the one session")
    recorder.wait_written("in the one session")

    wait_for(lambda: proc.sockets(app.pid) == untraced + 1, "only one session to be left")
    entry = recorder.listed(app)
    assert session_states(entry) == DEFAULT_SESSIONS
    assert 0 <= entry["cost"]["cpu"] and entry["cost"]["cpu_budget"] >= 0.005, entry
    app.finish()


@each_runtime
def test_names_take_a_second_session_only_where_sharing_is_costly(workload, daemon, runtime):
    """Their level brings an event for every 100 KB that is allocated, unless it is filtered."""
    app = workload(runtime)
    untraced = proc.sockets(app.pid)
    # On a slow machine the garbage lasts long enough for a burst, which records that level.
    recorder = daemon(config="[discovery]\nallocation_bursts = no\n")
    recorder.wait_named(app.pid)
    app.run("allocate", mb=2000)
    app.run("throw", message="after much garbage")
    recorder.wait_written("after much garbage")

    expected = 1 if runtime >= 10 else 2
    wait_for(lambda: proc.sockets(app.pid) == untraced + expected, f"{expected} sessions")
    app.run("gc", count=3)
    files = stop_and_verify(recorder)
    events = printed(*files, "--provider", RUNTIME)
    assert {event["level"] for event in events} <= {0, 2, 4}
    numbers = [event["fields"]["Count"] for event in events if event["id"] == 1]
    assert len(numbers) > 3 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    assert printed(*files, "--event", "Exception/Start")


@each_runtime
def test_other_tools_work_at_the_first_try(sandbox, workload, daemon, runtime):
    app = workload(runtime)
    recorder = daemon()
    recorder.wait_named(app.pid)

    sockets = proc.sockets(app.pid)
    assert gcdump_names_types(app)
    # The daemon hears of the dump's end a hold-back before it writes this, and then starts and
    # stops an empty session, which makes the runtime forget the names that it has sent.
    wait_for(lambda: app.run("throw", message="dumped") and recorder.has_written("dumped"), "more")
    wait_for(lambda: proc.sockets(app.pid) <= sockets, "the empty session to end")
    assert gcdump_names_types(app), "the runtime sends a type's name only once"
    assert counters_is_served(sandbox, app)
    assert stack_names_methods(app)
    assert trace_has_events(sandbox, app)
    wait_for(lambda: app.run("throw", message="after") and recorder.has_written("after"), "more")


@each_runtime
def test_meters_step_aside_for_dotnet_counters_and_come_back(sandbox, workload, daemon, runtime):
    app = workload(runtime)
    recorder = daemon(*METERS.flags, "--providers", "System.Runtime:0:2:EventCounterIntervalSec=1")
    recorder.wait_recording(app)
    METERS.wait_recorded(recorder, app, "before")

    assert counters_is_served(sandbox, app) or counters_is_served(sandbox, app)
    METERS.wait_recorded_again(recorder, app)
    assert METERS.has_stated_gap(recorder, app)

    def event_counters():
        return len(printed(recorder.output, "--provider", "System.Runtime"))

    so_far = event_counters()
    wait_for(lambda: event_counters() > so_far, "EventCounters to go on too")


@pytest.mark.parametrize("rival", ["attach", "dotnet-trace"])
@pytest.mark.parametrize(
    "provider, runtime",
    [
        pytest.param(provider, runtime, id=f"{name}-{runtime}")
        for name, provider, wanted in [
            ("logs", LOGS, (8, 10)),
            ("meters", METERS, (6, 8, 10)),
            ("diagnostic-source", DIAGNOSTIC_SOURCE, (6, 8, 10)),
        ]
        for runtime in runtimes(*wanted)
    ],
)
def test_a_shared_provider_is_recorded_again_after_another_session(
    sandbox, daemon, provider, runtime, rival
):
    app = provider.start(sandbox, runtime)
    recorder = daemon(*provider.flags)
    recorder.wait_recording(app)
    provider.wait_recorded(recorder, app, "before")

    if rival == "attach":
        provider.attach_briefly(recorder, app)
    else:
        provider.trace_briefly(sandbox, app)
    provider.wait_recorded_again(recorder, app)
    assert provider.has_stated_gap(recorder, app)
