"""What being recorded costs an application, in CPU time per request.

Two runs of a service differ by more than the 1% that is to be shown, and so do two seconds on a
shared machine. So twin services are loaded at once on one core, which cancels the machine, and take
turns at being recorded, which cancels the difference between them.

Under the default profile a turn holds a whole burst of recorded requests and its pause. It follows
some load, which spends the budget that a process starts with. A burst's own cost is that of the
first second after an attach. In a storm the daemon's turn holds the time before the session is shed
and one retry; dotnet-trace sheds nothing, so its turns stay short.
"""

import contextlib
import math
import shutil
import signal
import time
from functools import partial
from typing import Callable, ContextManager, Iterator

from support.daemon import start_daemon
from support.process import Args
from support.sandbox import Sandbox
from support.workload import Service, start_service

from . import peers
from .meter import cpu_seconds, interleave
from .table import Overhead, Row, Sample, Settings

Recorder = Callable[[Service], ContextManager[object]]

# dotnet-sampled-thread-time is another name for sampling.
PROFILES = (
    *("waits", "allocations", "jit", "counters", "logs", "app-logs", "http", "sampling"),
    *("requests", "routes", "trace-ids", "dotnet-common", "gc-verbose", "gc-collect"),
)

# Code is optimised once, at its first call. Otherwise the cost of a request keeps drifting.
STEADY = {"DOTNET_TieredCompilation": 0, "DOTNET_ReadyToRun": 0}

# The event of a throw, with its stack, and no other: the least that a collector can ask for.
THROWS_ONLY = ("--providers", "Microsoft-Windows-DotNETRuntime:0x8000:2")

STORM_SECONDS = 30  # holds the time before the session is shed, and one retry
CYCLE_SECONDS = 16  # holds one burst of recorded requests, and the pause that pays for it
WARM_UP_SECONDS = 3
NAMING_SECONDS = 0.25  # for the inspector to read the methods compiled before the attach
QUIET_CPU_SECONDS = 0.002
QUIET_INTERVAL = 0.05


def _wait_quiet(service: Service) -> None:
    """Lets the work of attaching pass. Under the sampler it is never quiet, so this gives up."""
    for _ in range(8):
        before = cpu_seconds([service.pid])
        time.sleep(QUIET_INTERVAL)
        if cpu_seconds([service.pid]) - before < QUIET_CPU_SECONDS:
            return


class Twins:
    def __init__(self, sandbox: Sandbox, path: str, seconds: int = 1) -> None:
        self.sandbox, self.path, self.seconds = sandbox, path, seconds
        self.services = [
            start_service(sandbox, env=STEADY, wrapper=peers.on_core(0)) for _ in range(2)
        ]
        self.untraced: list[float] = []
        self.shed: list[bool] = []
        for service in self.services:
            service.get(path)
        # Recorded, so that the code that writes events is compiled now too.
        daemon = start_daemon(sandbox, output=sandbox / "warm-up")
        daemon.wait_recording(*self.services)
        peers.load(sandbox, self.services, path, WARM_UP_SECONDS)
        daemon.stop()

    @contextlib.contextmanager
    def nettraced(self, service: Service, profile: str = "default") -> Iterator[None]:
        flags = ["--pid", service.pid, "--profile", profile]
        daemon = start_daemon(self.sandbox, *flags, wrapper=peers.on_core(-1))
        daemon.wait_recording(service)
        time.sleep(NAMING_SECONDS)
        yield
        self.shed.append(daemon.ask("status")["sessions"]["shed"] > 0)
        daemon.stop()
        shutil.rmtree(daemon.output)

    @contextlib.contextmanager
    def nettraced_for_long(self, service: Service) -> Iterator[None]:
        """A lasting load has spent the budget that a process starts with."""
        with self.nettraced(service):
            peers.load(self.sandbox, [service], self.path, WARM_UP_SECONDS)
            yield

    @contextlib.contextmanager
    def dotnet_trace(self, service: Service, args: Args = ()) -> Iterator[None]:
        path = self.sandbox / "peer.nettrace"
        core = peers.on_core(-1)
        tracer = peers.start_dotnet_trace(self.sandbox, service, path, *args, wrapper=core)
        yield
        tracer.signal(signal.SIGINT)
        tracer.wait()
        path.unlink()

    def _turn(self, recorder: Recorder, traced: Service, plain: Service) -> float:
        with recorder(traced):
            _wait_quiet(traced)
            pair = [traced, plain]
            before = [cpu_seconds([each.pid]) for each in pair]
            counts = peers.load(self.sandbox, pair, self.path, self.seconds)
            costs = [(cpu_seconds([s.pid]) - b) / n for s, b, n in zip(pair, before, counts)]
        self.untraced.append(costs[1] * 1e6)
        return costs[0] / costs[1]

    def ratio(self, recorder: Recorder) -> float:
        """CPU per request when recorded, over that when not, from one turn of each twin."""
        first, second = self.services
        return math.sqrt(self._turn(recorder, first, second) * self._turn(recorder, second, first))

    def notes(self) -> str:
        shed = f"; shed in {sum(self.shed)} of {len(self.shed)} turns" if any(self.shed) else ""
        return f"untraced: {Sample(self.untraced, 'µs')}{shed}"


def _compare(twins: Twins, recorder: Recorder, work: str, rounds: int, target: int) -> Row:
    ours = Overhead([twins.ratio(recorder) for _ in range(rounds)])
    # dotnet-trace sheds nothing, so one second of it costs the same as the next.
    notes, twins.seconds = twins.notes(), 1
    theirs = Overhead([twins.ratio(twins.dotnet_trace) for _ in range(rounds)])
    cells = (str(ours), f"dotnet-trace: {theirs}", notes, f"under {target}%")
    return Row(f"CPU per request, {work}", *cells, ours.under(target))


def requests(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        twins = Twins(sandbox, "/work", seconds=CYCLE_SECONDS)
        yield _compare(twins, twins.nettraced_for_long, "default profile", settings.runs(4, 2), 1)
        rounds = range(settings.runs(4, 2))
        burst = Overhead([twins.ratio(twins.nettraced) for _ in rounds])
        yield Row("The same during a burst, in which every request is recorded", str(burst))
        control = Overhead([twins.ratio(contextlib.nullcontext) for _ in rounds])
        yield Row("The same with nothing attached, as a control", str(control))


def exceptions(settings: Settings) -> Iterator[Row]:
    few = settings.runs(3, 2)
    with Sandbox() as sandbox:
        twins = Twins(sandbox, "/mixed", seconds=CYCLE_SECONDS)
        yield _compare(twins, twins.nettraced_for_long, "one in ten throws", few, 3)
        least = partial(twins.dotnet_trace, args=THROWS_ONLY)
        floor = Overhead([twins.ratio(least) for _ in range(settings.runs(6, 2))])
        yield Row("The same with only the throws recorded", "", f"dotnet-trace: {floor}")
    with Sandbox() as sandbox:
        twins = Twins(sandbox, "/throw", seconds=STORM_SECONDS)
        yield _compare(twins, twins.nettraced, f"a storm of {STORM_SECONDS} s", few, 10)


def profiles(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        twins = Twins(sandbox, "/work")
        turns = {
            name: partial(twins.ratio, partial(twins.nettraced, profile=name)) for name in PROFILES
        }
        for name, ratios in interleave(settings.runs(3, 2), turns).items():
            yield Row(f"CPU per request, profile `{name}`", str(Overhead(ratios)))
