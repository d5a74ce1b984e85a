"""Traces to read. Each is made once for its size, and kept outside the tree."""

import math
import shutil
import signal
import struct
import sys
import urllib.parse
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Callable

from support.cli import nettrace, nettrace_json
from support.daemon import start_daemon
from support.dotnet_trace import capture
from support.environment import CACHE
from support.fake_runtime import FAKE_PROVIDER, start_fake_runtime
from support.gcdump import HEAP_DUMP
from support.load import run_load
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
REQUESTS_A_SECOND = {"/work": 15, "/mixed?every=5": 20, "/allocate?kb=600": 10, "/lock?ms=5": 5}

# Of the workload's `graph`, and the bytes that the runtime must buffer to lose none of them.
OBJECTS_A_STEP = 11
BUFFER_AN_OBJECT, BUFFER_MB_LEAST = 100, 256

SPOOL_START = datetime(2026, 1, 1, tzinfo=timezone.utc)
SPOOL_FILE_AGE = timedelta(minutes=15)
SPOOL_FILE_SIZE = 64 * MB
MINUTE = timedelta(minutes=1)
MERGED_GROWTH = 1.35  # Interleaved events repeat their threads and labels.

# Where a file's header has its date, and its ticks a second.
V5_DATE, V5_FREQUENCY, V6_DATE, V6_DATE_END = 53, 77, 24, 40


def cached(name: str, make: Callable[[Sandbox, Path], None]) -> list[Path]:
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

    return cached(f"flood-{events}", make)[0]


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

    return cached(f"service-{megabytes}", make)[0]


def recording(seconds: int) -> bytes:
    """A real ASP.NET Core service under a steady load, recorded with the default profile."""
    path = CACHE / "bench" / f"page-{seconds}.nettrace"
    if not path.exists():
        with Sandbox() as sandbox:
            service = start_service(sandbox, name="Catalog")
            daemon = start_daemon(sandbox)
            daemon.wait_recording(service)
            counts = {route: rate * seconds for route, rate in REQUESTS_A_SECOND.items()}
            port = urllib.parse.urlsplit(service.url).port or 0
            run_load(port, counts, rate=sum(REQUESTS_A_SECOND.values()))
            nettrace("merge", *daemon.stop(), "-o", sandbox / "one.nettrace")
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sandbox / "one.nettrace", path)
    return path.read_bytes()


def copy_of(trace: bytes, number: int) -> bytes:
    """That recording as another service's. Each replacement keeps its length, and so the file
    stays valid."""
    at = trace.index(b"boot_id") + len(b"boot_id") + 1
    boot_id = trace[at : at + 36].decode()
    names = {boot_id: f"{number:08x}{boot_id[8:]}", "Catalog": f"App{number:04}"}
    for old, new in (names | {"Shop": f"S{number:03x}"}).items():
        for encoding in ("utf-8", "utf-16-le"):
            trace = trace.replace(old.encode(encoding), new.encode(encoding))
    return trace


def heap_snapshots(objects: int) -> list[Path]:
    """Two heap dumps of one real process, between which a leak grows by a hundredth."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        app = start_workload(sandbox)
        app.run("graph", count=math.ceil(objects / OBJECTS_A_STEP))
        buffer = f"--buffersize={BUFFER_MB_LEAST + objects * BUFFER_AN_OBJECT // MB}"
        for name in ("first", "second"):
            with capture(sandbox, app, "--providers", HEAP_DUMP, buffer) as path:
                app.run("hello")
            shutil.move(path, folder / f"{name}.nettrace")
            app.run("graph", count=objects // 200, only="leak")

    return cached(f"heap-{objects}", make)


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

    return cached(f"streams-{count}-{events}", make)


def _patch(path: Path, offset: int, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def _date(time: datetime) -> bytes:
    weekday = time.isoweekday() % 7
    return struct.pack("<8H", time.year, time.month, weekday, time.day, *time.timetuple()[3:6], 0)


def dated(trace: bytes, opened: datetime) -> bytes:
    """A v6 file, as if it had been opened at that time."""
    return trace[:V6_DATE] + _date(opened) + trace[V6_DATE_END:]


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

    return cached(f"spool-{megabytes}", make)


def full_file(megabytes: int) -> Path:
    """A file of the daemon's usual age and about this size, from as many services as that takes.
    Each repeats one real minute, and has names of its own."""

    def make(sandbox: Sandbox, folder: Path) -> None:
        minutes, services = sandbox.folder("minutes"), sandbox.folder("services")
        real, first = sandbox / "real.nettrace", sandbox / "first.nettrace"
        real.write_bytes(recording(60))
        _patch(real, V6_DATE, _date(SPOOL_START))

        # The cut leaves out the Detach, after which every method would be named again.
        for index in range(SPOOL_FILE_AGE // MINUTE):
            path = minutes / f"{index}.nettrace"
            nettrace("merge", real, "--until", (SPOOL_START + MINUTE).isoformat(), "-o", path)
            _patch(path, V6_DATE, _date(SPOOL_START + index * MINUTE))
        nettrace("merge", minutes, "-o", first)
        trace = first.read_bytes()
        for number in range(max(1, round(megabytes * MB / (len(trace) * MERGED_GROWTH)))):
            (services / f"{number}.nettrace").write_bytes(copy_of(trace, number))
        nettrace("merge", services, "-o", folder / "full.nettrace")

    return cached(f"full-{megabytes}", make)[0]
