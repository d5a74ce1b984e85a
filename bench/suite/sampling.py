"""What the CPU profile costs the application, the daemon and the disk."""

import contextlib
import shutil
import signal
import time
from functools import partial
from pathlib import Path
from typing import Iterator

from support.cli import nettrace_json
from support.daemon import Daemon, start_daemon
from support.environment import program
from support.process import Process
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import Service, start_service

from . import peers
from .meter import CoreShare, family, interleave, size_of
from .recording import CORE
from .table import Overhead, Row, Sample, Settings, number
from .twins import NAMING_SECONDS, Twins

PROVIDER = "Universal.Events"
RUNTIME_SAMPLER = ("--providers", "Microsoft-DotNETCore-SampleProfiler")
PERIOD_MS = 53
WINDOW_SECONDS = 10

# A file repeats its stacks and names, so its size is taken over as many samples as a busy core
# gives in a file's 15 minutes. A shorter period gathers them sooner.
FILE_SAMPLES = 15 * 60 * 1000 // PERIOD_MS
HURRIED_MS = 2


def _start_sampling(sandbox: Sandbox, service: Service, period: int = PERIOD_MS) -> Daemon:
    flags = ["--pid", service.pid, "--providers", PROVIDER, f"--set=cpu.period={period}ms"]
    flags += ["--set=limits.cpu_budget=off"]
    daemon = start_daemon(sandbox, *flags, wrapper=peers.on_core(-1))
    daemon.wait_recording(service)
    time.sleep(NAMING_SECONDS)
    return daemon


def _start_perf(sandbox: Sandbox, service: Service, path: Path, period: int = PERIOD_MS) -> Process:
    command = [*peers.on_core(-1), program("perf"), "record", "-g", "--quiet", "--no-buildid"]
    command += ["-e", "cpu-clock", "-c", period * 1_000_000, "-p", service.pid, "-o", path]
    perf = sandbox.start(*command)
    wait_for(lambda: (path.exists() and path.stat().st_size) or not perf.running, "perf to begin")
    assert perf.running, perf.log
    return perf


def _stop(collector: Process) -> None:
    collector.signal(signal.SIGINT)
    collector.wait()


def _samples_in(daemon: Daemon) -> int:
    """Stops the daemon."""
    count = int(nettrace_json("info", "--provider", PROVIDER, *daemon.stop())["events"])
    assert count, daemon.log
    return count


@contextlib.contextmanager
def _sampled(sandbox: Sandbox, service: Service) -> Iterator[None]:
    daemon = _start_sampling(sandbox, service)
    yield
    _samples_in(daemon)
    shutil.rmtree(daemon.output)


@contextlib.contextmanager
def _under_perf(sandbox: Sandbox, service: Service) -> Iterator[None]:
    perf = _start_perf(sandbox, service, sandbox / "perf.data")
    yield
    _stop(perf)
    (sandbox / "perf.data").unlink()


def _application(settings: Settings) -> Row:
    with Sandbox() as sandbox:
        twins = Twins.minimal(sandbox)
        twins.warm_up(0, 1)
        rounds = range(settings.runs(16, 2))
        ours = Overhead([twins.ratio(partial(_sampled, sandbox)) for _ in rounds])
        turns = {
            "perf record -g": partial(twins.ratio, partial(_under_perf, sandbox)),
            "dotnet-trace's sampler": partial(
                twins.ratio, partial(twins.dotnet_trace, args=RUNTIME_SAMPLER)
            ),
        }
        theirs = interleave(settings.runs(3, 2), turns)
        cells = (str(ours), "; ".join(f"{name}: {Overhead(of)}" for name, of in theirs.items()))
        work = "CPU per request, with CPU samples alone"
        return Row(work, *cells, twins.notes(), "under 0.5%", ours.under(0.5))


def _recorder(settings: Settings, sandbox: Sandbox, service: Service) -> Row:
    """Two daemons record the same service at once, and only the first takes samples."""
    daemons = [
        start_daemon(
            sandbox,
            f"--set=cpu.samples={samples}",
            output=sandbox / f"out-{samples}",
            control=sandbox / f"control-{samples}",
            wrapper=peers.on_core(-1),
        )
        for samples in ("yes", "no")
    ]
    for daemon in daemons:
        daemon.wait_recording(service)
    perf = _start_perf(sandbox, service, sandbox / "slow.data")
    peers.load(sandbox, [service], "/work", 2 * WINDOW_SECONDS)
    readings = []
    for _ in range(settings.runs(3)):
        shares = [CoreShare(pids) for pids in ([service.pid], *map(family, daemons), [perf.pid])]
        peers.load(sandbox, [service], "/work", WINDOW_SECONDS)
        busy, sampling, plain, peer = (share.read() for share in shares)
        readings.append((100 * (sampling - plain) / busy, 100 * peer / busy, sampling))
    _stop(perf)
    _samples_in(daemons[0])
    daemons[1].stop()
    ours, theirs, whole = (Sample(each, CORE) for each in zip(*readings))
    cells = (str(ours), f"perf record -g, which names nothing: {theirs}", f"in all: {whole}")
    work = "The daemon's CPU for the samples of one busy core"
    return Row(work, *cells, f"0.3 {CORE}", ours.median < 0.3)


def _disk(settings: Settings, sandbox: Sandbox, service: Service) -> Row:
    daemon = _start_sampling(sandbox, service, HURRIED_MS)
    path = sandbox / "fast.data"
    perf = _start_perf(sandbox, service, path, HURRIED_MS)
    peers.load(sandbox, [service], "/work", settings.size(FILE_SAMPLES * HURRIED_MS / 1000))
    _stop(perf)
    hours = _samples_in(daemon) * PERIOD_MS / 3_600_000
    ours, theirs = size_of(daemon.files()) / hours, size_of([path]) / hours
    cells = (f"{number(ours)} MB", f"perf record -g: {number(theirs)} MB")
    work = "CPU samples on disk, for a busy core-hour"
    return Row(work, *cells, f"{ours / theirs:.2f} of it", "4 MB", ours < 4)


def cpu(settings: Settings) -> Iterator[Row]:
    yield _application(settings)
    with Sandbox() as sandbox:
        service = start_service(sandbox, wrapper=peers.on_core(0))
        yield _recorder(settings, sandbox, service)
        yield _disk(settings, sandbox, service)
