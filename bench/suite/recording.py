"""What the daemon itself costs while it records."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

from support.cli import nettrace_json
from support.daemon import Daemon, start_daemon
from support.fake_runtime import FAKE_PROVIDER, start_fake_runtime
from support.process import Process
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import PROVIDER, Workload, start_service, start_workload

from . import peers
from .inputs import FLOOD_PROVIDER
from .meter import MB, CoreShare, cpu_seconds, family, interleave, pss
from .table import Row, Sample, Settings, number

Collector = Callable[[Sandbox, Workload, Path], Process]

FLOOD_EVENTS = 1_000_000
UNLIMITED = ("--set", "limits.rate=off", "--set", "limits.exception_rate=off")

# Longer than the runtime's delay and the daemon's hold-back together.
DRAIN_SECONDS = 1.5

# The daemon notes each process's CPU and memory this often, so a window holds one such round.
WINDOW_SECONDS = 10

CORE = "% of a core"


def _events_of(provider: str, path: Path) -> int:
    return int(nettrace_json("info", "--provider", provider, path)["events"])


def _wait_attached(daemon: Daemon, count: int) -> None:
    def attached() -> bool:
        return bool(daemon.ask("status")["processes"]["attached"] >= count)

    wait_for(attached, f"{count} processes to be attached")


def _flood_daemon(sandbox: Sandbox, _: Workload, path: Path) -> Process:
    flags = ["--providers", FLOOD_PROVIDER, "--buffer-size", f"{peers.BUFFER_MB}M", *UNLIMITED]
    return start_daemon(sandbox, *flags, output=path)


def _flood_dotnet_trace(sandbox: Sandbox, app: Workload, path: Path) -> Process:
    return peers.start_dotnet_trace(sandbox, app, path, "--providers", FLOOD_PROVIDER)


def _flood_copy(sandbox: Sandbox, app: Workload, path: Path) -> Process:
    return peers.start_copy(sandbox, app.pid, FLOOD_PROVIDER, path)


def _flood_cost(start: Collector, events: int) -> float:
    """Nanoseconds of the collector's CPU for each event it stored, without its start and end."""
    with Sandbox() as sandbox:
        app, path = start_workload(sandbox), sandbox / "flood.nettrace"
        collector = start(sandbox, app, path)
        app.run("wait-enabled")
        time.sleep(0.5)
        pids = family(collector)
        before = cpu_seconds(pids)
        app.run("flood", count=events)
        time.sleep(DRAIN_SECONDS)
        spent = cpu_seconds(pids) - before
        app.finish()
        if isinstance(collector, Daemon):
            collector.stop()
        collector.wait()
        return spent * 1e9 / _events_of(PROVIDER, path)


def flood(settings: Settings) -> Iterator[Row]:
    starts: Sequence[Collector] = (_flood_daemon, _flood_dotnet_trace, _flood_copy)
    events = settings.size(FLOOD_EVENTS)
    costs = interleave(settings.runs(3), {s: partial(_flood_cost, s, events) for s in starts})
    ours, theirs, copy = (Sample(each, "ns/event") for each in costs.values())
    for name, peer, target in (("dotnet-trace", theirs, 0.5), ("a plain copy", copy, 3)):
        times = ours.median / peer.median
        cells = (str(ours), f"{name}: {peer}", f"{times:.2f} times the CPU", f"{target} times")
        yield Row("Record a live flood", *cells, times <= target)


def _work_lightly(apps: Sequence[Workload]) -> None:
    """For one window: each second, every process throws once, allocates 1 MB and collects."""
    began = time.monotonic()
    for step in range(WINDOW_SECONDS * len(apps)):
        app = apps[step % len(apps)]
        app.run("throw")
        app.run("allocate", mb=1)
        app.run("gc", generation=0)
        time.sleep(max(0, began + (step + 1) / len(apps) - time.monotonic()))


def _watch(count: int, windows: int) -> list[tuple[Sample, Sample]]:
    """Memory and CPU of the daemon, then of a dotnet-trace for each process, side by side."""
    with Sandbox() as sandbox:
        apps = [start_workload(sandbox) for _ in range(count)]
        daemon = start_daemon(sandbox)
        _wait_attached(daemon, count)
        providers = ("--providers", peers.DEFAULT_PROVIDERS)
        tracers = [
            peers.start_dotnet_trace(sandbox, app, sandbox / f"{app.pid}.nettrace", *providers).pid
            for app in apps
        ]
        time.sleep(DRAIN_SECONDS)
        readings = []
        for _ in range(windows):
            shares = [CoreShare(family(daemon)), CoreShare(tracers)]
            _work_lightly(apps)
            used = [share.read() for share in shares]
            readings.append([(pss(share.pids), cpu) for share, cpu in zip(shares, used)])
        assert daemon.ask("status")["events"] >= count * WINDOW_SECONDS, daemon.log
    return [
        (Sample((memory for memory, _ in side), "MB"), Sample((cpu for _, cpu in side), CORE))
        for side in zip(*readings)
    ]


def one_process(settings: Settings) -> Iterator[Row]:
    (ours, _), (theirs, _) = _watch(1, settings.runs(2))
    cells = (str(ours), f"dotnet-trace: {theirs}", f"{ours.median / theirs.median:.2f} of it")
    yield Row("Memory, 1 process", *cells, "8 MB", ours.median <= 8)


def hundred_processes(settings: Settings) -> Iterator[Row]:
    count = settings.size(100)
    ours, theirs = _watch(count, settings.runs(2))
    for what, our, their, limit in zip(("Memory", "CPU"), ours, theirs, (64, 2)):
        yield Row(
            f"{what}, {count} real processes",
            str(our),
            f"{count} dotnet-traces: {their}",
            f"{our.median / their.median:.2f} of it",
            f"{limit} {our.unit}",
            our.median <= limit,
        )


def thousand_processes(settings: Settings) -> Iterator[Row]:
    count, rate, seconds = settings.size(1000), 2000, settings.runs(10)
    limits = [f"--set=limits.{key}={4 * count}" for key in ("processes", "sessions_per_user")]
    os.sync()  # or the daemon's writes wait behind the gigabytes that other groups wrote
    with Sandbox() as sandbox:
        fake = start_fake_runtime(sandbox, processes=count, rate=rate)
        daemon = start_daemon(sandbox, "--providers", FAKE_PROVIDER, "--keep-size=100G", *limits)
        _wait_attached(daemon, count)
        time.sleep(DRAIN_SECONDS)
        pids, cpu, memory = family(daemon), [], []
        began, before = time.monotonic(), daemon.ask("status")["events"]
        for _ in range(seconds):
            share = CoreShare(pids)
            time.sleep(1)
            cpu.append(share.read())
            memory.append(pss(pids))
        pace = (daemon.ask("status")["events"] - before) / (time.monotonic() - began)
        daemon.stop()
        counted = nettrace_json("info", daemon.output)["lost"]
        lost = sum(fake.wait_sent().values()) - _events_of(FAKE_PROVIDER, daemon.output)
    used = Sample(cpu, CORE)
    yield Row(
        f"{count:,} fake processes, {count * rate / 1e6:g} M events/s",
        f"{used}, {Sample(memory, 'MB')}",
        "",
        f"{number(pace / 1e6)} M events/s stored, {lost:,} lost, {counted:,} counted as lost",
        "none lost, one core, 256 MB",
        lost == 0 and pace >= 0.95 * count * rate and used.median <= 100 and max(memory) <= 256,
    )


def idle(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        daemon, shares = start_daemon(sandbox), []
        daemon.wait_ready()
        time.sleep(1)
        for _ in range(settings.runs(3)):
            share = CoreShare(family(daemon))
            time.sleep(WINDOW_SECONDS / 2)
            shares.append(share.read())
        used, memory = Sample(shares, CORE), pss(family(daemon))
    ours = f"{used}, {number(memory)} MB"
    yield Row("Nothing to record", ours, "", "", f"0.1 {CORE}", used.median < 0.1)


def disk(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        services, folder = [start_service(sandbox) for _ in range(3)], sandbox.folder("raw")
        daemon = start_daemon(sandbox, "--set=output.compress=zstd", *UNLIMITED)
        daemon.wait_recording(*services)
        copies = [
            peers.start_copy(sandbox, each.pid, peers.DEFAULT_PROVIDERS, folder / str(each.pid))
            for each in services
        ]
        peers.load(sandbox, services, "/mixed", settings.size(8))
        for service, copy in zip(services, copies):
            service.finish()
            copy.wait()
        daemon.tell("rotate")
        wait_for(lambda: all(file.suffix == ".zst" for file in daemon.files()), "compression")
        plain = daemon.ask("status")["bytes"] / MB
        small = sum(file.stat().st_size for file in daemon.files()) / MB
        raw = sum(file.stat().st_size for file in folder.iterdir()) / MB
    yield Row(
        "Size on disk, 3 services, default profile",
        f"{number(plain)} MB; {number(small)} MB with zstd",
        f"raw: {number(raw)} MB",
        f"{plain / raw:.2f} times; {small / raw:.2f}",
        "1.1 times; 0.2",
        plain <= 1.1 * raw and small <= raw / 5,
    )
