"""Digests and threads make `explain` and `report overview` faster, and change no answer."""

import json
import os
import shutil

import pytest
from support.cli import nettrace
from support.environment import built
from support.process import run
from support.providers import RUNTIME
from support.scripted import SECOND, Script, utc, utf16
from support.wait import wait_for

START = utc("2020-06-01 03:00")
FILES, LENGTH = 10, 300
EVENT_IDS = {"Attach": 1, "SessionOn": 3, "Exit": 6, "Usage": 11, "Relabel": 15, "Resources": 16}
SERVICES = {100: "Orders", 200: "Stock", 300: "Mail"}

# Orders throws in these seconds, which lie in the middle of the sixth file.
STORM = range(5 * LENGTH + 150, 5 * LENGTH + 160)


def own_event(script, second, pid, name, **fields):
    time = START + second * SECOND
    script.event(time, pid, name, fields, provider="Nettraced", event_id=EVENT_IDS[name])


def attach(script, second, pid, service, since=0):
    script.process(pid, service)
    own_event(script, second, pid, "Attach", Service=service, SinceUnixNs=START + since * SECOND)
    own_event(script, second, pid, "SessionOn", Session="all", Providers=f"{RUNTIME}:0x8001:4")


def write_file(folder, index, names=SERVICES, also=lambda script, second: None):
    """Stock leaks half a megabyte in every ten seconds, which no single file shows."""
    first = index * LENGTH
    script = Script(START + first * SECOND, index + 1)
    for pid, service in names.items():
        attach(script, first, pid, service)
    for second in range(first, first + LENGTH + 1):
        for pid in names if second % 10 == 0 else ():
            rss = (100 << 20) + (pid == 200) * second * (50 << 10)
            own_event(script, second, pid, "Usage", CpuNs=second * SECOND // 100, RssBytes=rss)
        also(script, second)
        for each in range(50 if second in STORM else 0):
            time = START + second * SECOND + each * SECOND // 50
            payload = utf16("Shop.Error") + utf16("No stock") + bytes(16)
            script.event(time, 100, "", payload, provider=RUNTIME, event_id=80, version=1)
    path = folder / script.name
    path.write_bytes(script.finished)
    os.utime(path, (START // SECOND + first + LENGTH,) * 2)
    return path


def incidents_in(sandbox, traces, *selection):
    """Traces that are not named like a spool's are read whole, and must give the same incidents."""
    copies = [shutil.copy(trace, sandbox / f"{n}.nettrace") for n, trace in enumerate(traces)]
    results = [nettrace("explain", "--json", *selection, *files) for files in (traces, copies)]
    by_digests, whole = (json.loads(result.stdout)["incidents"] for result in results)
    assert results[0].stderr == results[1].stderr
    assert [(i["kind"], i["summary"]) for i in by_digests] == [
        (i["kind"], i["summary"]) for i in whole
    ]
    return [(i["service"], i["kind"]) for i in by_digests]


@pytest.fixture
def traces(sandbox):
    return [write_file(sandbox.folder("out"), index) for index in range(FILES)]


def test_digests_change_no_answer_and_bad_ones_are_noticed(traces, daemon):
    folder = traces[0].parent
    selections = [
        [],
        ["--service", "ord*"],
        ["--pid", 300],
        ["--service", "Ordres"],
        ["--since", "2020-06-01T03:12:00Z", "--until", "2020-06-01T03:42:30Z"],
    ]

    def answers():
        results = [nettrace("explain", "--json", *chosen, *traces) for chosen in selections]
        return [json.loads(r.stdout) for r in results], [r.stderr for r in results]

    without, warnings = answers()
    found = [[(i["service"], i["kind"]) for i in each["incidents"]] for each in without]
    storm, leak = ("Orders", "exception_storm"), ("Stock", "memory_growth")
    assert found == [[storm, leak], [storm], [], [], [storm, leak]]
    assert without[0]["incidents"][0]["since"].startswith("2020-06-01T03:27:30")
    assert without[4]["until"].startswith("2020-06-01T03:42:30")
    assert "did you mean 'Orders'?" in warnings[3]

    (folder / ".hosts").write_text("web\n")
    config = "[output]\nkeep_time = 0\nmin_free = 0\ncompress = none\n"
    recorder = daemon(config=config)
    digests = [trace.with_suffix(".digest") for trace in traces]
    wait_for(lambda: all(digest.exists() for digest in digests), "the digests")
    recorder.stop()
    assert answers() == (without, warnings)

    digests[2].write_bytes(digests[5].read_bytes())
    digests[5].write_bytes(digests[5].read_bytes()[:-1])
    spoilt, warnings = answers()
    assert spoilt == without
    assert f"{traces[2]} and 1 more: their digests are stale or damaged" in warnings[0]

    recorder = daemon(config=config)
    wait_for(lambda: not nettrace("explain", *traces).stderr, "the bad digests to be replaced")
    wait_for(lambda: all(digest.exists() for digest in digests), "the digests")
    recorder.stop()

    traces[8].write_bytes(traces[8].read_bytes()[:-100])
    assert str(traces[8]) in nettrace("explain", "--pid", 300, *traces, status=1).stderr


@pytest.mark.parametrize(
    "end, since",
    [
        ({"Reason": "exited", "Code": 1}, "2020-06-01T03:00:00Z"),
        ({"Reason": "killed", "Code": 9}, "2020-06-01T03:25:00Z"),
    ],
)
def test_a_crash_loop_is_found_although_no_trace_has_two_of_its_exits(sandbox, end, since):
    def run_and_fail(script, second):
        index, age = divmod(second - 100, LENGTH)
        if index in range(2, 7) and age == 0:
            attach(script, second, 400 + 2 * index, "Worker", since=second)
        if index in range(2, 7) and age == 5:
            own_event(script, second, 400 + 2 * index, "Exit", **end)

    folder = sandbox.folder("out")
    traces = [write_file(folder, index, {100: "Orders"}, run_and_fail) for index in range(FILES)]
    found = incidents_in(sandbox, traces, "--service", "Worker", "--since", since)
    assert found == [("Worker", "crash_loop")]


def test_throttling_names_the_limit_of_its_time_although_the_change_is_not_read(sandbox):
    def write(index):
        script = Script(START + index * LENGTH * SECOND, index + 1)
        attach(script, index * LENGTH, 100, "Orders")
        for second in range(index * LENGTH, (index + 1) * LENGTH + 1, 10):
            early, late = (min(max(second - onset, 0), 50) for onset in (750, 2550))
            cpu_ms, throttled = 50 * second + 150 * early + 300 * late, early + late
            usage = {
                "ThrottledNs": throttled * SECOND * 8 // 10,
                "ThrottledPeriods": throttled * 10,
            }
            limit = 200 if second < 1650 else 350
            own_event(script, second, 100, "Usage", CpuNs=cpu_ms * SECOND // 1000, **usage)
            own_event(script, second, 100, "Resources", CpuLimitMillicores=limit)
        path = sandbox.folder("out") / script.name
        path.write_bytes(script.finished)
        return path

    traces = [write(index) for index in range(FILES)]
    assert incidents_in(sandbox, traces) == [("Orders", "throttling")] * 2
    text = nettrace("explain", *traces).stdout
    assert "limit of 0.20 cores" in text and "limit of 0.35 cores" in text


@pytest.mark.parametrize("renamed_at", [100, LENGTH + 100])
def test_a_renamed_service_is_found_by_either_name(sandbox, renamed_at):
    def rename(script, second):
        if second == renamed_at:
            own_event(script, second, 100, "Relabel", Service="Orders")

    folder = sandbox.folder("out")
    traces = [
        write_file(folder, index, {100: "Api" if index * LENGTH < renamed_at else "Orders"}, rename)
        for index in range(FILES)
    ]
    for name in ("Api", "Orders"):
        assert incidents_in(sandbox, traces, "--service", name) == [("Orders", "exception_storm")]


def test_the_overview_is_the_same_on_one_core(traces):
    command = ["report", "overview", "--json", *traces]
    alone = run("taskset", "-c", min(os.sched_getaffinity(0)), built("nettrace"), *command).stdout
    assert nettrace(*command).stdout == alone
    assert [each["name"] for each in json.loads(alone)["processes"]] == sorted(SERVICES.values())
