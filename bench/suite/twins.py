"""Two copies of a service under the same fixed load, which take turns at being recorded.

Two runs of a service differ by more than the 1% that is to be shown, and so do two seconds on a
shared machine. So the twins run at once on one core, which cancels the machine, and take turns,
which cancels the difference between them. All else runs on the last core.
"""

import contextlib
import math
import shutil
import signal
import time
from dataclasses import dataclass
from functools import partial
from typing import Callable, ContextManager, Iterator, Optional

from support import dotnet
from support.control import Connection
from support.daemon import Daemon, start_daemon
from support.process import Args
from support.sandbox import Sandbox
from support.servers import Postgres
from support.workload import Service

from . import peers
from .meter import cpu_seconds
from .table import Sample

# A recorder may give a function that returns when its turn is over. Otherwise a turn is a second.
Wait = Callable[[], object]
Recorder = Callable[[Service], ContextManager[Optional[Wait]]]

# Code is optimised once, at its first call. Otherwise the cost of a request keeps drifting.
STEADY: dict[str, object] = {"DOTNET_TieredCompilation": 0, "DOTNET_ReadyToRun": 0}

# Each twin takes this much of their core, which leaves room for the cost of recording.
BUSY_SHARE = 0.4

FIRST_RATE = 1000
NAMING_SECONDS = 0.25  # The inspector reads the methods that were compiled before the attach.
QUIET_SECONDS = 0.25  # The work of attaching has passed by then.
CYCLE_SECONDS_MAX = 45


@dataclass(frozen=True)
class Turn:
    """The first of each pair is that of the twin whose turn it was."""

    costs: tuple[float, float]  # CPU seconds for each request
    latencies: tuple[list[float], list[float]]  # in milliseconds

    @property
    def ratio(self) -> float:
        return self.costs[0] / self.costs[1]


def ratio_of(first: Turn, second: Turn) -> float:
    """CPU per request when recorded, over that when not, from one turn of each twin."""
    return math.sqrt(first.ratio * second.ratio)


def _start(sandbox: Sandbox, command: Args, core: int) -> Service:
    hook = dotnet.project("bench/Telemetry") / "Telemetry.dll"
    env = STEADY | {"DOTNET_STARTUP_HOOKS": str(hook)}
    service = sandbox.start_as(Service, [*peers.on_core(core), *command], env)
    service.wait_ready()
    return service


def _wait_next_shed(daemon: Daemon, name: str) -> None:
    """Returns when the budget next stops that session, or when it evidently will not."""
    with Connection(daemon.control) as control:

        def sheds() -> int:
            (process,) = control.ask(command="ps")["processes"]
            return sum(each["shed"] for each in process["sessions"] if each["name"] == name)

        before, deadline = sheds(), time.monotonic() + CYCLE_SECONDS_MAX
        while sheds() == before and time.monotonic() < deadline:
            time.sleep(0.1)


class Twins:
    def __init__(self, sandbox: Sandbox, command: Args, path: str, rate: Optional[int]) -> None:
        """Without a `rate`, they get the one at which each takes BUSY_SHARE."""
        self.sandbox, self.path = sandbox, path
        self.services = [_start(sandbox, command, 0) for _ in range(2)]
        self.untraced: list[float] = []
        self._loads: dict[int, peers.FixedLoad] = {}
        for service in self.services:
            service.get(path)

        # They are recorded, so that the code that writes events is compiled now too.
        daemon = start_daemon(sandbox)
        daemon.wait_recording(*self.services)
        self._set_rate(rate or FIRST_RATE)
        time.sleep(2)
        daemon.stop()
        shutil.rmtree(daemon.output)

        # A request gets cheaper as more of them come together, so the rate is found in steps.
        for _ in range(0 if rate else 4):
            self._set_rate(int(float(f"{BUSY_SHARE / self.measure(0).costs[0]:.2g}")))
        self.untraced.clear()

    @classmethod
    def minimal(
        cls,
        sandbox: Sandbox,
        runtime: Optional[int] = None,
        path: str = "/work",
        rate: Optional[int] = None,
    ) -> "Twins":
        return cls(sandbox, dotnet.command("Service", runtime), path, rate)

    @classmethod
    def realistic(
        cls, sandbox: Sandbox, runtime: Optional[int] = None, rate: Optional[int] = None
    ) -> "Twins":
        basket = dotnet.project("bench/Basket") / "Basket.dll"
        with peers.starting_on_core(-1):
            postgres = Postgres(sandbox)
        stock = _start(sandbox, [dotnet.host(), basket], -1)
        command = [dotnet.host(runtime), basket, postgres.connection, stock.url]
        return cls(sandbox, command, "/basket/7", rate)

    def _set_rate(self, rate: int) -> None:
        for load in self._loads.values():
            load.stop()
        self.rate = rate
        self._loads = {
            each.pid: peers.FixedLoad(self.sandbox, each.url + self.path, rate)
            for each in self.services
        }
        time.sleep(QUIET_SECONDS)

    @contextlib.contextmanager
    def daemon(self, service: Service, *flags: object) -> Iterator[Daemon]:
        daemon = start_daemon(self.sandbox, "--pid", service.pid, *flags, wrapper=peers.on_core(-1))
        daemon.wait_recording(service)
        yield daemon
        daemon.stop()
        shutil.rmtree(daemon.output)

    @contextlib.contextmanager
    def profile(self, name: str, service: Service) -> Iterator[None]:
        """The budget is off, so that the turn has the profile's whole cost."""
        with self.daemon(service, "--profile", name, "--set=limits.cpu_budget=off"):
            time.sleep(NAMING_SECONDS + QUIET_SECONDS)
            yield

    @contextlib.contextmanager
    def default(self, service: Service, session: str = "requests") -> Iterator[Wait]:
        """The turn is one whole cycle of the budget, from one shedding of `session` to the next.
        So it begins when the savings that a process starts with are spent.
        """
        with self.daemon(service) as daemon:
            _wait_next_shed(daemon, session)
            yield partial(_wait_next_shed, daemon, session)

    @contextlib.contextmanager
    def dotnet_trace(self, service: Service, args: Args = ()) -> Iterator[None]:
        path = self.sandbox / "peer.nettrace"
        core = peers.on_core(-1)
        tracer = peers.start_dotnet_trace(self.sandbox, service, path, *args, wrapper=core)
        time.sleep(2 * QUIET_SECONDS)
        yield
        tracer.signal(signal.SIGINT)
        tracer.wait()
        path.unlink()

    @contextlib.contextmanager
    def open_telemetry(self, service: Service) -> Iterator[None]:
        service.signal(signal.SIGWINCH)
        assert service.read_line() == "on"
        time.sleep(4 * QUIET_SECONDS)
        yield
        service.signal(signal.SIGWINCH)
        assert service.read_line() == "off"

    def measure(self, twin: int, wait: Optional[Wait] = None) -> Turn:
        pids = [self.services[twin].pid, self.services[1 - twin].pid]
        marks = [(self._loads[pid].mark(), cpu_seconds([pid])) for pid in pids]
        if wait:
            wait()
        else:
            time.sleep(1)
        ends = [(self._loads[pid].mark(), cpu_seconds([pid])) for pid in pids]
        latencies, costs = [], []
        for pid, (begin, before), (end, after) in zip(pids, marks, ends):
            latencies.append(self._loads[pid].latencies(begin, end))
            costs.append((after - before) / len(latencies[-1]))
        self.untraced.append(costs[1] * 1e6)
        return Turn((costs[0], costs[1]), (latencies[0], latencies[1]))

    def turn(self, recorder: Recorder, twin: int) -> Turn:
        with recorder(self.services[twin]) as wait:
            return self.measure(twin, wait)

    def ratio(self, recorder: Recorder) -> float:
        return ratio_of(self.turn(recorder, 0), self.turn(recorder, 1))

    def notes(self) -> str:
        return f"{self.rate:,} a second; untraced: {Sample(self.untraced, 'µs')}"
