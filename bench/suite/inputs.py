"""Traces to read. Each is made once for its size, and kept outside the tree."""

import shutil
import signal
import struct
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Callable

from support.cli import nettrace, nettrace_json
from support.environment import CACHE
from support.fake_runtime import FAKE_PROVIDER, start_fake_runtime
from support.sandbox import Sandbox
from support.workload import ACTIVITY_IDS, PROVIDER, start_service, start_workload

from . import peers
from .meter import MB

FLOOD_PROVIDER = f"{PROVIDER}:0xFFFFFFFFFFFFFFFF:4"

# All that one would turn on to study a service: samples, the runtime, and each request.
SERVICE_PROVIDERS = (
    "Microsoft-DotNETCore-SampleProfiler:0:4,Microsoft-Windows-DotNETRuntime:0x1C001:5,"
    "Microsoft.AspNetCore.Hosting:0:4,Microsoft-AspNetCore-Server-Kestrel:0:4,"
    f"Microsoft-Extensions-Logging:0x4:2,{ACTIVITY_IDS}"
)

STREAMS_EVENTS_A_SECOND = 2_000_000

SPOOL_START = datetime(2026, 1, 1, tzinfo=timezone.utc)
SPOOL_FILE_AGE = timedelta(minutes=15)
SPOOL_FILE_SIZE = 64 * MB

# Where a file's header has its date, and its ticks a second.
V5_DATE, V5_FREQUENCY, V6_DATE = 53, 77, 24


def _cached(name: str, make: Callable[[Sandbox, Path], None]) -> list[Path]:
    folder = CACHE / "bench" / name
    if not folder.exists():
        print(f"making {folder}", file=sys.stderr)
        unfinished = folder.with_name(f"{name}.part")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        with Sandbox() as sandbox:
            make(sandbox, unfinished)
        unfinished.rename(folder)
    return sorted(folder.iterdir())


def flood(events: int) -> Path:
    """One thread of a real process, writing 8-byte events as fast as it can."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        app = start_workload(sandbox)
        copy = peers.start_copy(sandbox, app.pid, FLOOD_PROVIDER, folder / "flood.nettrace")
        app.run("wait-enabled")
        for done in range(0, events, 1_000_000):
            app.run("flood", count=min(events - done, 1_000_000))
        app.finish()
        copy.wait()

    return _cached(f"flood-{events}", make)[0]


def service(megabytes: int) -> Path:
    """A real ASP.NET Core service under wrk, recorded by dotnet-trace up to about this size."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        app, path = start_service(sandbox), folder / "service.nettrace"
        collector = peers.start_dotnet_trace(sandbox, app, path, "--providers", SERVICE_PROVIDERS)
        while path.stat().st_size < megabytes * MB:
            assert collector.running, collector.log
            peers.load(sandbox, [app], "/mixed", 1)
        collector.signal(signal.SIGINT)
        assert collector.wait() == 0, collector.log

    return _cached(f"service-{megabytes}", make)[0]


def streams(count: int, events: int) -> list[Path]:
    """Fake runtimes that write at one even pace, so that their streams interleave event by event:
    the worst case for a merge."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        each, rate = max(events // count, 1), STREAMS_EVENTS_A_SECOND // count
        fake = start_fake_runtime(sandbox, processes=count, count=each, rate=rate)
        copies = [
            peers.start_copy(sandbox, pid, f"{FAKE_PROVIDER}:0:4", folder / f"{pid}.nettrace")
            for pid in fake.pids
        ]
        fake.wait_sent()
        fake.finish()
        for copy in copies:
            copy.wait()

    return _cached(f"streams-{count}-{events}", make)


def _patch(path: Path, offset: int, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def _date(time: datetime) -> bytes:
    weekday = time.isoweekday() % 7
    return struct.pack("<8H", time.year, time.month, weekday, time.day, *time.timetuple()[3:6], 0)


def _slowed_down(sandbox: Sandbox, trace: Path) -> Path:
    """The start of a trace as a v6 file of the daemon's usual size, stretched to its usual age."""
    slow, result = sandbox / "slow.nettrace", sandbox / "file.nettrace"
    info = nettrace_json("info", trace)
    first, last = (datetime.fromisoformat(info[key][:26]) for key in ("first", "last"))
    seconds = (last - first).total_seconds() * min(1, SPOOL_FILE_SIZE / trace.stat().st_size)
    frequency = round(1e9 * seconds / SPOOL_FILE_AGE.total_seconds())
    shutil.copy(trace, slow)
    _patch(slow, V5_DATE, _date(SPOOL_START))
    _patch(slow, V5_FREQUENCY, struct.pack("<q", frequency))
    nettrace("merge", "--until", (SPOOL_START + SPOOL_FILE_AGE).isoformat(), slow, "-o", result)
    return result


def spool(megabytes: int, trace: Path) -> list[Path]:
    """Copies of one file made from `trace`, dated and named as if the daemon had rotated them."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        file = _slowed_down(sandbox, trace)
        for index in range(max(3, round(megabytes * MB / file.stat().st_size))):
            opened = SPOOL_START + index * SPOOL_FILE_AGE
            path = folder / f"bench-{opened:%Y%m%dT%H%M%SZ}-{index + 1:06}.nettrace"
            shutil.copy(file, path)
            _patch(path, V6_DATE, _date(opened))

    return _cached(f"spool-{megabytes}", make)
