"""Two copies of a service under the same fixed load, which take turns at being recorded.

Two runs of a service differ by more than the 1% that is to be shown, and so do two seconds on a
shared machine. So the twins share one core and one pacer, which cancels the machine, and take
turns, which cancels the difference between them. All else runs on the last core.
"""

import contextlib
import math
import shutil
import signal
import time
from dataclasses import dataclass
from functools import partial
from typing import Callable, ContextManager, Iterator, Optional, Sequence

from support import dotnet
from support.control import Connection
from support.daemon import Daemon, start_daemon
from support.process import Args
from support.sandbox import Sandbox
from support.servers import Postgres
from support.workload import Service

from . import peers
from .pacer import Pacer
from .table import Sample

Recorder = Callable[[Service], ContextManager[None]]

# Code is optimised once, at its first call, and the pool does not try out numbers of threads.
# Otherwise the cost of a request keeps drifting, by a tenth from one second to the next.
STEADY: dict[str, object] = {
    "DOTNET_TieredCompilation": 0,
    "DOTNET_ReadyToRun": 0,
    "DOTNET_HillClimbing_Disable": 1,
}

# Each twin takes this much of their core, which leaves room for the cost of recording.
BUSY_SHARE = 0.4

FIRST_RATE = 1000
WARM_SECONDS = 2
NAMING_SECONDS = 0.25  # The inspector reads the methods that were compiled before the attach.
QUIET_SECONDS = 0.25  # The work of attaching has passed by then.
CYCLE_SECONDS_MAX = 60


@dataclass(frozen=True)
class Turn:
    """The first of each pair is that of the twin whose turn it was."""

    costs: tuple[float, float]  # CPU seconds for each request
    latencies: tuple[Sequence[float], Sequence[float]]  # in milliseconds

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
        self._rates: list[float] = []  # The pacer falls behind while a recorder is costly.
        for service in self.services:
            service.get(path)
        self.rate = rate or FIRST_RATE
        self._pacer = Pacer(self.services, path, self.rate)
        sandbox.defer(lambda: self._pacer.stop())
        time.sleep(WARM_SECONDS)

        # A request gets cheaper as more of them come together, so the rate is found in steps.
        for _ in range(0 if rate else 4):
            self.set_rate(int(float(f"{BUSY_SHARE / self.measure(0).costs[0]:.2g}")))
        self.untraced.clear()
        self._rates.clear()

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

    def set_rate(self, rate: int) -> None:
        self._pacer.stop()
        self.rate = rate
        self._pacer = Pacer(self.services, self.path, rate)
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

    def cycle(self, twin: int, session: str = "requests") -> Turn:
        """A turn under the default profile. It is one whole cycle of the budget, from one shedding
        of `session` to the next. So it begins once a new process's savings are spent.
        """
        with self.daemon(self.services[twin]) as daemon:
            wait = partial(_wait_next_shed, daemon, session)
            wait()
            return self.measure(twin, wait)

    def warm_up(self, *twins: int) -> None:
        """Records each for a moment, so that the code that writes events is compiled."""
        for twin in twins:
            with self.daemon(self.services[twin]):
                time.sleep(WARM_SECONDS)
        time.sleep(QUIET_SECONDS)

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

    def measure(self, twin: int, wait: Callable[[], object] = lambda: time.sleep(1)) -> Turn:
        begin = self._pacer.mark()
        wait()
        end = self._pacer.mark()
        latencies, costs = [], []
        for each in (twin, 1 - twin):
            latencies.append(self._pacer.clients[each].latencies[begin.requests : end.requests])
            costs.append((end.cpu[each] - begin.cpu[each]) / (end.requests - begin.requests))
        self.untraced.append(costs[1] * 1e6)
        self._rates.append((end.requests - begin.requests) / (end.time - begin.time))
        return Turn((costs[0], costs[1]), (latencies[0], latencies[1]))

    def turn(self, recorder: Recorder, twin: int) -> Turn:
        with recorder(self.services[twin]):
            return self.measure(twin)

    def ratio(self, recorder: Recorder) -> float:
        return ratio_of(self.turn(recorder, 0), self.turn(recorder, 1))

    def notes(self) -> str:
        return f"{Sample(self._rates, 'a second')}; untraced: {Sample(self.untraced, 'µs')}"
