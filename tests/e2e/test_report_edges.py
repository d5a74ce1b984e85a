"""Reports at the edges of files, hosts and selections, on files with chosen times."""

import pytest

from support.cli import nettrace, nettrace_json
from support.providers import RUNTIME
from support.scripted import SECOND, Script, utc

START = utc("2020-06-01 03:10")
PID = 7
ATTACH, SESSION_ON, USAGE, STILL_OPEN = 1, 3, 11, 14


def recording(folder, opened, *, pid=PID, waiting=False, lasts=0):
    """Writes a file of an idle process, which begins `opened` seconds after START."""
    script = Script(START + opened * SECOND, sequence=1 + opened)

    def say(second, name, number, fields):
        time = START + second * SECOND
        script.event(time, pid, name, fields, provider="Nettraced", event_id=number)

    script.process(pid, "Shop")
    say(opened, "Attach", ATTACH, {"SinceUnixNs": START - 60 * SECOND})
    say(opened, "SessionOn", SESSION_ON, {"Session": "all", "Providers": f"{RUNTIME}:0xc001:4"})
    if waiting:
        say(opened, "StillOpen", STILL_OPEN, {"What": "lock_wait", "SinceUnixNs": START - SECOND})
    for second in range(opened, opened + lasts + 1, 10):
        say(second, "Usage", USAGE, {"CpuNs": 0})
    script.lose(START + (opened + lasts) * SECOND, pid, 0)
    (folder / script.name).write_bytes(script.finished)


def entries(view, *args):
    return {each["pid"]: each for each in nettrace_json("report", view, *args)["processes"]}


@pytest.mark.parametrize("since", ["03:10:05", "03:10:10"])
def test_a_merged_range_has_a_wait_once_though_each_file_restates_it(tmp_path, since):
    recording(tmp_path, 0, waiting=True, lasts=9)
    recording(tmp_path, 10, waiting=True, lasts=9)
    merged = tmp_path / "merged.out"
    nettrace("merge", "--since", f"2020-06-01T{since}Z", tmp_path, "-o", merged)
    entry = entries("contention", merged)[PID]
    assert (entry["waits"], entry["open"], entry["end_lost"]) == (1, 1, 0)


@pytest.mark.parametrize(
    "selection, waits",
    [(("--provider", RUNTIME), 1), (("--provider", "Shop"), 0), (("--event", "GC"), 0)],
)
def test_a_wait_is_not_open_where_the_selection_would_hide_its_end(tmp_path, selection, waits):
    recording(tmp_path, 0, waiting=True, lasts=10)
    assert entries("contention", *selection, tmp_path)[PID]["waits"] == waits


def test_a_process_is_recorded_only_as_far_as_its_own_files_reach(tmp_path):
    recording(tmp_path, 0, waiting=True, lasts=12)
    recording(tmp_path, 1, pid=PID + 1, lasts=20)
    entry = entries("contention", tmp_path)[PID]
    assert (entry["recorded_ms"], entry["wait_ms"]) == (12_000, 12_000)
    later = entries("exceptions", "--since", "2020-06-01T03:10:13Z", tmp_path)
    assert (later[PID]["recorded"], later[PID + 1]["recorded"]) == ("no", "yes")


@pytest.mark.parametrize("since", ["03:10:00", "03:10:05"])
def test_a_restated_wait_is_no_event_to_any_view(tmp_path, since):
    quiet, waiting = tmp_path / "quiet", tmp_path / "waiting"
    for folder in quiet, waiting:
        folder.mkdir()
        recording(folder, 0, waiting=folder == waiting, lasts=20)
    counts = {
        entries(view, "--since", f"2020-06-01T{since}Z", folder)[PID]["events"]
        for view in ("contention", "jit")
        for folder in (quiet, waiting)
    }
    assert len(counts) == 1
