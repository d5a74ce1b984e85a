"""`explain` and `report overview` on the daemon's files: one file, many files, and a week.

All inputs are made of four half minutes of one real service, recorded with the default
configuration: a busy one, a quiet one, one with a second of high load, and one with a lock convoy.
They are repeated in time, and copied under other services' names.
"""

import json
import os
import shutil
import time
import urllib.parse
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

import pytest
from support.cli import nettrace
from support.daemon import start_daemon
from support.environment import built, program
from support.load import run_load
from support.process import run
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import start_service

from . import inputs
from .meter import Cost, cost_of, interleave, memory_of, nettrace_cost, seconds_of, size_of
from .table import Row, Sample, Settings

COMMANDS = (["explain"], ["report", "overview"])

PIECE = timedelta(seconds=30)
PAGES = [f"/{page}" for page in "about account basket help news offers search stores".split()]
ROUTES = [*inputs.REQUESTS_A_SECOND, *PAGES]
BUSY_RATE, QUIET_RATE = 100, 2

BUSY_SERVICES = 8
FILE_PIECES = 18
MANY_FILES, MANY_FILES_PIECES = 16, 4
WEEK_SERVICES = 20
WEEK_FILES = timedelta(weeks=1) // (FILE_PIECES * PIECE)
WEEK_INCIDENTS = 3


def _pieces() -> dict[str, Path]:
    def make(sandbox: Sandbox, folder: Path) -> None:
        service, daemon = start_service(sandbox, name="Catalog"), start_daemon(sandbox)
        port = urllib.parse.urlsplit(service.url).port or 0
        began: dict[str, datetime] = {}

        def left_of(name: str) -> float:
            return (began[name] + PIECE - datetime.now(timezone.utc)).total_seconds()

        def load(rate: int, seconds: float) -> None:
            run_load(port, dict.fromkeys(ROUTES, round(rate * seconds / len(ROUTES))), rate=rate)

        daemon.wait_recording(service)
        load(BUSY_RATE, 20)
        for name in ("busy", "quiet", "burst", "convoy"):
            began[name] = datetime.now(timezone.utc)
            if name == "burst":
                load(BUSY_RATE, 1)
            if name == "convoy":
                run_load(port, {"/lock?ms=150": 64}, rate=8)

            # No request may be open at either end of a piece, or it would seem to hang.
            load(BUSY_RATE if name == "busy" else QUIET_RATE, left_of(name) - 3)
            time.sleep(max(left_of(name), 0))
        files = daemon.stop()
        for name, since in began.items():
            times = ["--since", since.isoformat(), "--until", (since + PIECE).isoformat()]
            nettrace("merge", *files, *times, "-o", folder / f"{name}.nettrace")

    return {path.stem: path for path in inputs.cached("pieces", make)}


def _start() -> datetime:
    """The inputs lie after the recording, since nothing counts before a process has started."""
    recorded = datetime.fromtimestamp(_pieces()["busy"].stat().st_mtime, timezone.utc)
    return (recorded + timedelta(days=1)).replace(hour=12, minute=0, second=0, microsecond=0)


def _in_a_row(sandbox: Sandbox, names: Sequence[str]) -> bytes:
    folder = sandbox.folder("row")
    for index, name in enumerate(names):
        path = folder / f"{index}.nettrace"
        path.write_bytes(inputs.dated(_pieces()[name].read_bytes(), _start() + index * PIECE))
    nettrace("merge", folder, "-o", sandbox / "row.nettrace")
    shutil.rmtree(folder)
    return (sandbox / "row.nettrace").read_bytes()


def _side_by_side(sandbox: Sandbox, services: Sequence[bytes]) -> bytes:
    folder = sandbox.folder("services")
    for number, trace in enumerate(services):
        (folder / f"{number}.nettrace").write_bytes(inputs.copy_of(trace, number))
    nettrace("merge", folder, "-o", sandbox / "all.nettrace")
    shutil.rmtree(folder)
    return (sandbox / "all.nettrace").read_bytes()


def _name(opened: datetime, index: int) -> str:
    return f"bench-{opened:%Y%m%dT%H%M%SZ}-{index + 1:06}.nettrace"


def busy_files(count: int, pieces: int) -> list[Path]:
    """Files without digests, each of that many half minutes of the busy services."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        trace = _side_by_side(sandbox, [_in_a_row(sandbox, ["busy"] * pieces)] * BUSY_SERVICES)
        for index in range(count):
            opened = _start() + index * pieces * PIECE
            (folder / _name(opened, index)).write_bytes(inputs.dated(trace, opened))

    return inputs.cached(f"busy-{count}-{pieces}", make)


def _have_digests_made(sandbox: Sandbox, folder: Path, count: int) -> None:
    """A daemon digests for a second in each round of its maintenance, and a reload starts one."""
    (folder / ".hosts").write_text("bench\n")
    config = "[output]\nkeep_time = 0\nkeep_size = 0\nmin_free = 0\n"
    daemon = start_daemon(sandbox, config=config, output=folder)

    def made() -> int:
        return len(list(folder.glob("*.digest")))

    while (before := made()) < count:
        daemon.tell("reload")
        wait_for(lambda: made() > before, "more digests")
    daemon.stop()


def week_files(count: int) -> list[Path]:
    """Compressed files of nine minutes with the daemon's digests, and a few lock convoys.

    A real week would take 70 GB, so these services serve only two requests a second, with a burst
    every two minutes. That makes the traces small, but the digests about as large as a busy host's.
    The time for the few traces that are opened is therefore much less than it would be there.
    """

    def pack(sandbox: Sandbox, data: bytes) -> bytes:
        (sandbox / "plain").write_bytes(data)
        run(program("zstd"), "--quiet", "--force", sandbox / "plain", "-o", sandbox / "packed")
        return (sandbox / "packed").read_bytes()

    def make(sandbox: Sandbox, folder: Path) -> None:
        names = ["burst" if index % 4 == 2 else "quiet" for index in range(FILE_PIECES)]
        quiet = _in_a_row(sandbox, names)
        names[FILE_PIECES // 2] = "convoy"
        firsts = (quiet, _in_a_row(sandbox, names))
        traces = [_side_by_side(sandbox, [one] + [quiet] * (WEEK_SERVICES - 1)) for one in firsts]
        planted = {count * (n + 1) // (WEEK_INCIDENTS + 1) for n in range(WEEK_INCIDENTS)}

        # Only the date differs between files, so all that follows it is compressed once.
        rests = [pack(sandbox, trace[inputs.V6_DATE_END :]) for trace in traces]
        for index in range(count):
            opened = _start() + index * FILE_PIECES * PIECE
            head = inputs.dated(traces[index in planted][: inputs.V6_DATE_END], opened)
            path = folder / f"{_name(opened, index)}.zst"
            path.write_bytes(pack(sandbox, head) + rests[index in planted])
            os.utime(path, ((opened + FILE_PIECES * PIECE).timestamp(),) * 2)
        _have_digests_made(sandbox, folder, count)

    count = max(count, 4 * WEEK_INCIDENTS)
    files = inputs.cached(f"week-{count}", make)
    return [path for path in files if path.suffix == ".zst"]


def one_file(settings: Settings) -> Iterator[Row]:
    files = busy_files(1, settings.size(FILE_PIECES))
    contenders = {" ".join(c): partial(nettrace_cost, *c, *files) for c in (["info"], *COMMANDS)}
    costs = interleave(settings.runs(5), contenders)
    info = seconds_of(costs.pop("info"))
    for name, ours in costs.items():
        times = seconds_of(ours).median / info.median
        yield Row(
            f"`{name}`, {size_of(files):.0f} MB of the daemon's",
            f"{seconds_of(ours)}, {memory_of(ours)}",
            f"`nettrace info`: {info}",
            f"{times:.1f} times the CPU",
            "3 times",
            times <= 3,
        )


def _timed(cores: Sequence[int], *args: object) -> tuple[float, Cost]:
    began = time.monotonic()
    cost = cost_of(program("taskset"), "-c", ",".join(map(str, cores)), built("nettrace"), *args)
    return time.monotonic() - began, cost


def two_cores(settings: Settings) -> Iterator[Row]:
    """The files have no digests, so all of them are read. This compares the time that passes."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("there is only one core")
    files = busy_files(settings.size(MANY_FILES), MANY_FILES_PIECES)
    for command in COMMANDS:
        contenders = {n: partial(_timed, cores[:n], *command, *files) for n in (1, 2)}
        results = interleave(settings.runs(3), contenders).values()
        answers = {cost.output for runs in results for _, cost in runs}
        assert len(answers) == 1, f"the answer depends on the cores: {answers}"
        one, two = (Sample((seconds for seconds, _ in runs), "s") for runs in results)
        times = one.median / two.median
        yield Row(
            f"`{' '.join(command)}` on two cores, {len(files)} files, {size_of(files):.0f} MB",
            str(two),
            f"itself, on one: {one}",
            f"{times:.2f} times as fast",
            "1.7 times",
            times >= 1.7,
        )


def week(settings: Settings) -> Iterator[Row]:
    files = week_files(settings.size(WEEK_FILES))
    folder, cores = files[0].parent, sorted(os.sched_getaffinity(0))
    sizes = size_of(files), size_of(folder.glob("*.digest"))
    for command in (["explain"], ["explain", "--service", "App0000"]):
        runs = [_timed(cores, *command, "--json", folder) for _ in range(settings.runs(5))]
        found = [(i["service"], i["kind"]) for i in json.loads(runs[0][1].output)["incidents"]]
        assert found == [("App0000", "lock_convoy")] * WEEK_INCIDENTS, f"it found {found}"
        passed = Sample((seconds for seconds, _ in runs), "s")
        memory = memory_of(cost for _, cost in runs)
        yield Row(
            f"`{' '.join(command)}`, {WEEK_SERVICES} services in {len(files):,} files",
            f"{passed}, {memory}",
            "",
            f"{sizes[0]:,.0f} MB of traces, {sizes[1]:.0f} MB of digests",
            "1 s, 100 MB",
            passed.median <= 1 and memory.median <= 100,
        )
