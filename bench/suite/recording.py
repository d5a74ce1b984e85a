"""What the daemon itself costs while it records."""

import os
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

from support.cli import nettrace_json
from support.daemon import Daemon, start_daemon
from support.fake_runtime import FAKE_PROVIDER, start_fake_runtime
from support.host import Host
from support.process import Process
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import PROVIDER, Workload, start_workload

from . import peers
from .inputs import FLOOD_PROVIDER
from .meter import Cost, CoreShare, cpu_seconds, family, interleave, peak_rss, pss, size_of
from .table import Row, Sample, Settings, number

Collector = Callable[[Sandbox, Workload, Path], Process]

FLOOD_EVENTS = 1_000_000
CROWD_RATE = 2000  # events a second from each fake process
UNLIMITED = ("--set", "limits.rate=off", "--set", "limits.exception_rate=off")
FLOOD_FLAGS = ("--providers", FLOOD_PROVIDER, "--buffer-size", f"{peers.BUFFER_MB}M", *UNLIMITED)

# Longer than the runtime's delay and the daemon's hold-back together.
DRAIN_SECONDS = 1.5

# The daemon notes each process's CPU and memory this often, so a window holds one such round.
WINDOW_SECONDS = 10

# After this many windows, the code that the workload runs has been compiled, loaded and named.
SETTLING_WINDOWS = 4

CORE = "% of a core"


def _events_of(provider: str, path: Path) -> int:
    return int(nettrace_json("info", "--provider", provider, path)["events"])


def _room_for(count: int) -> list[str]:
    room = max(4 * count, 64)
    return [f"--set=limits.{key}={room}" for key in ("processes", "sessions_per_user")]


def _wait_attached(daemon: Daemon, count: int) -> None:
    def attached() -> bool:
        return bool(daemon.ask("status")["processes"]["attached"] >= count)

    wait_for(attached, f"{count} processes to be attached")


def flood_daemon(sandbox: Sandbox, _: Workload, path: Path) -> Process:
    return start_daemon(sandbox, *FLOOD_FLAGS, output=path)


def _flood_dotnet_trace(sandbox: Sandbox, app: Workload, path: Path) -> Process:
    return peers.start_dotnet_trace(sandbox, app, path, "--providers", FLOOD_PROVIDER)


def _flood_copy(sandbox: Sandbox, app: Workload, path: Path) -> Process:
    return peers.start_copy(sandbox, app.pid, FLOOD_PROVIDER, path)


def _wait_stored(path: Path) -> None:
    """Returns once what the collector has written has stopped growing."""
    size = None
    while size != (size := size_of(path.glob("*.nettrace*") if path.is_dir() else [path])):
        time.sleep(DRAIN_SECONDS)


def flood_cost(start: Collector, events: int) -> Cost:
    """What the collector spends on the events, without its start and end."""
    with Sandbox() as sandbox:
        app, path = start_workload(sandbox), sandbox / "flood.nettrace"
        collector = start(sandbox, app, path)
        app.run("wait-enabled")
        time.sleep(0.5)
        pids = family(collector)
        before = cpu_seconds(pids)
        app.run("flood", count=events)
        _wait_stored(path)
        cost = Cost(cpu_seconds(pids) - before, peak_rss(pids))
        app.finish()
        if isinstance(collector, Daemon):
            collector.stop()
        collector.wait()
        stored = _events_of(PROVIDER, path)
        assert stored >= events, f"only {stored} of {events} events were stored"
        return cost


def flood(settings: Settings) -> Iterator[Row]:
    """A real process writes events with stacks. The plain copy is `cat` from its socket."""
    starts: Sequence[Collector] = (flood_daemon, _flood_dotnet_trace, _flood_copy)
    events = settings.size(FLOOD_EVENTS)
    costs = interleave(settings.runs(5), {s: partial(flood_cost, s, events) for s in starts})
    ours, theirs, copy = (
        Sample((cost.cpu * 1e9 / events for cost in each), "ns/event") for each in costs.values()
    )
    for name, peer, target in (("dotnet-trace", theirs, 0.33), ("a plain copy", copy, 3)):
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


@dataclass(frozen=True)
class Window:
    memory: float  # at its end, in MB
    cpu: float  # as a percentage of one core


def _summarize(windows: Sequence[Window]) -> tuple[Sample, Sample]:
    return Sample((w.memory for w in windows), "MB"), Sample((w.cpu for w in windows), CORE)


def _watch_windows(count: int, windows: int, with_peer: bool) -> list[Sequence[Window]]:
    """The windows of the daemon, then those of a dotnet-trace for each process, side by side."""
    with Sandbox() as sandbox:
        apps = [start_workload(sandbox) for _ in range(count)]
        daemon = start_daemon(sandbox, *_room_for(count))
        _wait_attached(daemon, count)
        providers = ("--providers", peers.DEFAULT_PROVIDERS)
        tracers = [
            peers.start_dotnet_trace(sandbox, app, sandbox / f"{app.pid}.nettrace", *providers).pid
            for app in (apps if with_peer else [])
        ]
        time.sleep(DRAIN_SECONDS)
        readings = []
        for _ in range(windows):
            shares = [CoreShare(family(daemon)), CoreShare(tracers)]
            _work_lightly(apps)
            used = [share.read() for share in shares]
            readings.append([Window(pss(share.pids), cpu) for share, cpu in zip(shares, used)])
        assert daemon.ask("status")["events"] >= count * WINDOW_SECONDS, daemon.log
    return list(zip(*readings))


def watch(count: int, windows: int, with_peer: bool = True) -> list[tuple[Sample, Sample]]:
    """Memory and CPU from the attach on: the daemon's, then those of the dotnet-traces."""
    return [_summarize(side) for side in _watch_windows(count, windows, with_peer)]


def one_process(settings: Settings) -> Iterator[Row]:
    (ours, _), (theirs, _) = watch(1, settings.runs(2))
    cells = (str(ours), f"dotnet-trace: {theirs}", f"{ours.median / theirs.median:.2f} of it")
    yield Row("Memory, 1 process", *cells, "8 MB", ours.median <= 8)


def hundred_processes(settings: Settings) -> Iterator[Row]:
    count = settings.size(100)
    settling = settings.runs(SETTLING_WINDOWS)
    sides = _watch_windows(count, settling + settings.runs(3), with_peer=True)
    spans = {
        f"in the {WINDOW_SECONDS} s after the attach": slice(1),
        f"from {settling * WINDOW_SECONDS} s on": slice(settling, None),
    }
    for when, span in spans.items():
        ours, theirs = (_summarize(side[span]) for side in sides)
        for what, our, their, limit in zip(("Memory", "CPU"), ours, theirs, (64, 2)):
            yield Row(
                f"{what}, {count} real processes, {when}",
                str(our),
                f"{count} dotnet-traces: {their}",
                f"{our.median / their.median:.2f} of it",
                f"{limit} {our.unit}",
                our.median <= limit,
            )


@dataclass(frozen=True)
class Crowd:
    memory: float  # at its peak, in MB
    cpu: float  # as a percentage of one core
    pace: float  # events stored in a second
    lost: int  # sent, and not in the files
    counted: int  # as lost, by the files


def record_crowd(count: int) -> Crowd:
    os.sync()  # or the daemon's writes wait behind the gigabytes that other groups wrote
    with Sandbox() as sandbox:
        fake = start_fake_runtime(sandbox, processes=count, rate=CROWD_RATE)
        flags = ["--providers", FAKE_PROVIDER, "--keep-size=100G", *_room_for(count)]
        daemon = start_daemon(sandbox, *flags)
        _wait_attached(daemon, count)
        time.sleep(DRAIN_SECONDS)
        pids, before = family(daemon), daemon.ask("status")["events"]
        share = CoreShare(pids)
        time.sleep(WINDOW_SECONDS)
        stored, cpu = daemon.ask("status")["events"] - before, share.read()
        pace, memory = stored / (time.monotonic() - share.began), peak_rss(pids)
        daemon.stop()
        counted = nettrace_json("info", daemon.output)["lost"]
        lost = sum(fake.wait_sent().values()) - _events_of(FAKE_PROVIDER, daemon.output)
    return Crowd(memory, cpu, pace, lost, counted)


def figures_of(crowds: Sequence[Crowd]) -> tuple[Sample, Sample]:
    """Memory and CPU."""
    return Sample((c.memory for c in crowds), "MB"), Sample((c.cpu for c in crowds), CORE)


def thousand_processes(settings: Settings) -> Iterator[Row]:
    """Fake runtimes make up the events, and what they sent is compared with the files."""
    count = settings.size(1000)
    crowds = [record_crowd(count) for _ in range(settings.runs(3))]
    memory, cpu = figures_of(crowds)
    pace = Sample((crowd.pace / 1e6 for crowd in crowds), "M events/s")
    lost, counted = sum(c.lost for c in crowds), sum(c.counted for c in crowds)
    kept_up = lost == 0 and pace.values[0] * 1e6 >= 0.95 * count * CROWD_RATE
    yield Row(
        f"{count:,} fake processes, {count * CROWD_RATE / 1e6:g} M events/s",
        f"{cpu}, {memory}",
        "",
        f"{pace} stored, {lost:,} lost" + (f", {counted:,} counted" if lost or counted else ""),
        "none lost, one core, 256 MB",
        kept_up and cpu.values[-1] <= 100 and memory.values[-1] <= 256,
    )


def _idle_row(work: str, daemon: Daemon, windows: int) -> Row:
    shares = []
    daemon.wait_ready()
    time.sleep(1)
    for _ in range(windows):
        share = CoreShare(family(daemon))
        time.sleep(WINDOW_SECONDS)
        shares.append(share.read())
    used, memory = Sample(shares, CORE), pss(family(daemon))
    return Row(work, f"{used}, {number(memory)} MB", "", "", f"0.1 {CORE}", used.values[-1] < 0.1)


def idle(settings: Settings) -> Iterator[Row]:
    """An empty folder, and then a PID namespace of sleeping processes, which needs root."""
    with Sandbox() as sandbox:
        yield _idle_row("Nothing to record in a folder", start_daemon(sandbox), settings.runs(2))
    if os.geteuid() != 0:
        yield Row("Nothing to record on a host", "not measured: a PID namespace needs root")
        return
    with Sandbox() as sandbox:
        host, count = Host(sandbox), settings.size(300)
        sleepers = f"for i in $(seq {count}); do sleep 1h & done; echo; wait"
        host.start("sh", "-c", sleepers).read_line()
        work = f"Nothing to record on a host of {count:,} processes"
        yield _idle_row(work, host.daemon(), settings.runs(2))
