"""Digests and threads make `explain` and `report overview` faster, and change no answer."""

import json
import os

import pytest
from support.cli import nettrace
from support.environment import built
from support.process import run
from support.providers import RUNTIME
from support.scripted import SECOND, Script, utc, utf16
from support.wait import wait_for

START = utc("2020-06-01 03:00")
FILES, LENGTH = 10, 300
SERVICES = {100: "Orders", 200: "Stock", 300: "Mail"}

# Orders throws in these seconds, which lie in the middle of the sixth file.
STORM = range(5 * LENGTH + 150, 5 * LENGTH + 160)


def write_file(folder, index):
    """Stock leaks half a megabyte in every ten seconds, which no single file shows."""
    first = index * LENGTH
    script = Script(START + first * SECOND, index + 1)

    def own_event(second, pid, number, name, **fields):
        time = START + second * SECOND
        script.event(time, pid, name, fields, provider="Nettraced", event_id=number)

    for pid, service in SERVICES.items():
        script.process(pid, service)
        own_event(first, pid, 1, "Attach", Service=service, SinceUnixNs=START)
        own_event(first, pid, 3, "SessionOn", Session="all", Providers=f"{RUNTIME}:0x8001:4")
    for second in range(first, first + LENGTH + 1):
        for pid in SERVICES if second % 10 == 0 else ():
            rss = (100 << 20) + (pid == 200) * second * (50 << 10)
            own_event(second, pid, 11, "Usage", CpuNs=second * SECOND // 100, RssBytes=rss)
        for each in range(50 if second in STORM else 0):
            time = START + second * SECOND + each * SECOND // 50
            payload = utf16("Shop.Error") + utf16("No stock") + bytes(16)
            script.event(time, 100, "", payload, provider=RUNTIME, event_id=80, version=1)
    path = folder / script.name
    path.write_bytes(script.finished)
    os.utime(path, (START // SECOND + first + LENGTH,) * 2)
    return path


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
    recorder = daemon(config="[output]\nkeep_time = 0\nmin_free = 0\ncompress = none\n")
    digests = [trace.with_suffix(".digest") for trace in traces]
    wait_for(lambda: all(digest.exists() for digest in digests), "the digests")
    recorder.stop()
    assert answers() == (without, warnings)

    digests[2].write_bytes(digests[5].read_bytes())
    digests[5].write_bytes(digests[5].read_bytes()[:-1])
    spoilt, warnings = answers()
    assert spoilt == without
    assert f"{traces[2]} and 1 more: their digests are stale or damaged" in warnings[0]

    traces[8].write_bytes(traces[8].read_bytes()[:-100])
    assert str(traces[8]) in nettrace("explain", "--pid", 300, *traces, status=1).stderr


def test_the_overview_is_the_same_on_one_core(traces):
    command = ["report", "overview", "--json", *traces]
    alone = run("taskset", "-c", min(os.sched_getaffinity(0)), built("nettrace"), *command).stdout
    assert nettrace(*command).stdout == alone
    assert [each["name"] for each in json.loads(alone)["processes"]] == sorted(SERVICES.values())
