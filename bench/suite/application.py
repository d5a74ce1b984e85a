"""What being recorded costs a service: its CPU time per request, its latency, and the disk.

The minimal service only computes some JSON. The realistic one also asks PostgreSQL and calls a
second service. twins.py has the method.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Callable, Iterator, Sequence

from support.sandbox import Sandbox

from .meter import MB, interleave, packed_size_of, size_of
from .table import Overhead, Row, Sample, Settings, number
from .twins import Recorder, Turn, Twins, ratio_of

SERVICES: dict[str, Callable[..., Twins]] = {"minimal": Twins.minimal, "realistic": Twins.realistic}

# dotnet-sampled-thread-time is another name for sampling.
PROFILES = (
    *("waits", "allocations", "jit", "counters", "logs", "app-logs", "http", "sampling"),
    *("requests", "routes", "trace-ids", "dotnet-common", "gc-verbose", "gc-collect"),
)

# The event of a throw, with its stack, and no other: the least that a collector can ask for.
THROWS_ONLY = ("--providers", "Microsoft-Windows-DotNETRuntime:0x8000:2")

CONTROL_SECONDS = 8  # Both twins together then answer as many requests as one does in a cycle.

QUIET_RATE = 100
QUIET_SETTLE_SECONDS = 45  # By then a quiet service has spent the savings that it starts with.
QUIET_WINDOW_SECONDS = 20
DAY_SECONDS = 86_400
DAY_MB = 516


def _cases(settings: Settings) -> list[tuple[str, int]]:
    return [(name, runtime) for name in SERVICES for runtime in settings.runtimes if runtime >= 8]


def _slowest_thousandth(latencies: Sequence[float]) -> float:
    return sorted(latencies)[len(latencies) * 999 // 1000]


def _latency_rows(work: str, rounds: Sequence[tuple[list[float], list[float]]]) -> Iterator[Row]:
    """Each round has the latencies when recorded, and those when nothing was attached. A recorded
    twin slows the other too, so that one is no measure.
    """
    tails = [[_slowest_thousandth(each) for each in pair] for pair in rounds]
    ours, theirs = (Sample(each, "ms") for each in zip(*tails))
    change = Overhead([recorded / plain for recorded, plain in tails])
    cells = (str(ours), f"untraced: {theirs}", str(change), "within 5%")
    yield Row(f"p99.9 latency, {work}", *cells, change.under(5))

    ours, theirs = (Sample(map(max, each), "ms") for each in zip(*rounds))
    more = ours.median - theirs.median
    cells = (str(ours), f"untraced: {theirs}", f"{more:+.1f} ms", "within 20 ms")
    yield Row(f"Longest stall, {work}", *cells, more <= 20)


def _lasting_cost(twins: Twins) -> Overhead:
    """Turns cannot show this, since both twins then have it. Call it before any recording."""
    before = [twins.measure(0).ratio for _ in range(CONTROL_SECONDS)]
    twins.warm_up(0)
    after = [twins.measure(0).ratio for _ in range(CONTROL_SECONDS)]
    twins.warm_up(1)
    return Overhead([later / earlier for earlier, later in zip(before, after)])


def _round(twins: Twins) -> tuple[list[Turn], list[Turn]]:
    """Returns a recorded turn of each twin, and one of each with nothing attached."""
    recorded, plain = [], []
    for twin in range(2):
        recorded.append(twins.cycle(twin))
        plain.append(twins.measure(twin, partial(time.sleep, CONTROL_SECONDS)))
    return recorded, plain


def _busy(settings: Settings, twins: Twins, work: str) -> Iterator[Row]:
    lasting = _lasting_cost(twins)
    rounds = [_round(twins) for _ in range(settings.runs(5, 2))]
    ratios, controls = ([ratio_of(*turns) for turns in each] for each in zip(*rounds))
    ours, notes = Overhead(ratios), twins.notes()
    others: dict[str, Recorder] = {
        "dotnet-trace": twins.dotnet_trace,
        "OpenTelemetry": twins.open_telemetry,
    }
    theirs = "; ".join(
        f"{name}: {Overhead([twins.ratio(recorder) for _ in range(settings.runs(3, 2))])}"
        for name, recorder in others.items()
    )
    yield Row(f"CPU per request, {work}", str(ours), theirs, notes, "under 1%", ours.under(1))
    yield Row("The same with nothing attached, as a control", str(Overhead(controls)))
    yield Row("What is left after a detach", str(lasting))


def requests(settings: Settings) -> Iterator[Row]:
    for name, runtime in _cases(settings):
        with Sandbox() as sandbox:
            twins = SERVICES[name](sandbox, runtime)
            yield from _busy(settings, twins, f"{name} service, .NET {runtime}")


def latency(settings: Settings) -> Iterator[Row]:
    """The load is halved. On a core that is nearly full, latencies only show the queue."""
    for name, runtime in _cases(settings):
        with Sandbox() as sandbox:
            twins = SERVICES[name](sandbox, runtime)
            twins.set_rate(twins.rate // 2)
            twins.warm_up(0, 1)
            latencies = [
                (
                    [ms for turn in recorded for ms in turn.latencies[0]],
                    [ms for turn in plain for each in turn.latencies for ms in each],
                )
                for recorded, plain in (_round(twins) for _ in range(settings.runs(5, 2)))
            ]
        work = f"{name} service at {twins.rate:,} a second, .NET {runtime}"
        yield from _latency_rows(work, latencies)


def _quiet(settings: Settings, name: str, runtime: int) -> list[Row]:
    """Each twin is recorded once, for a run of windows. The file of those gives a day's size."""
    turns: list[list[Turn]] = []
    plain = packed = seconds = 0.0
    with Sandbox() as sandbox:
        twins = SERVICES[name](sandbox, runtime, rate=QUIET_RATE)
        window = partial(time.sleep, QUIET_WINDOW_SECONDS)
        for twin, service in enumerate(twins.services):
            with twins.daemon(service) as daemon:
                time.sleep(QUIET_SETTLE_SECONDS)
                daemon.rotate()
                began = time.monotonic()
                turns.append([twins.measure(twin, window) for _ in range(settings.runs(6, 2))])
                file = daemon.rotate()
                seconds += time.monotonic() - began
                plain, packed = plain + size_of([file]), packed + packed_size_of([file])

    work = f"{name} service at {QUIET_RATE} a second, .NET {runtime}"
    overhead = Overhead([ratio_of(*pair) for pair in zip(*turns)])
    cores = Sample(twins.untraced, "µs").median / 1e6 * QUIET_RATE
    notes = f"{number(overhead.mean * cores)}% of a core; {twins.notes()}"
    met = overhead.under(0.5 / cores)
    plain, packed = (size * DAY_SECONDS / seconds for size in (plain, packed))
    each = f"{plain * MB / DAY_SECONDS / QUIET_RATE:.0f} bytes a request"
    return [
        Row(f"CPU per request, {work}", str(overhead), "", notes, "0.5% of a core", met),
        Row(
            f"A day of the {work}",
            f"{number(plain)} MB; {number(packed)} MB with zstd",
            "",
            each,
            f"{DAY_MB} MB; a sixth",
            plain <= DAY_MB and packed <= DAY_MB / 6,
        ),
    ]


def quiet(settings: Settings) -> Iterator[Row]:
    """Such services leave the machine mostly idle, so all run at once."""
    cases = _cases(settings)
    with ThreadPoolExecutor(len(cases)) as pool:
        for rows in pool.map(lambda case: _quiet(settings, *case), cases):
            yield from rows


def _throwing(settings: Settings, path: str, work: str, target: int) -> Row:
    rounds = range(settings.runs(3, 2))
    with Sandbox() as sandbox:
        twins = Twins.minimal(sandbox, path=path)
        cycle = partial(twins.cycle, session="exceptions")
        ours = Overhead([ratio_of(cycle(0), cycle(1)) for _ in rounds])
        notes = twins.notes()
        usual, least = (
            Overhead([twins.ratio(partial(twins.dotnet_trace, args=args)) for _ in rounds])
            for args in ((), THROWS_ONLY)
        )
    theirs = f"dotnet-trace: {usual}; for the throws alone: {least}"
    cells = (str(ours), theirs, notes, f"under {target}%")
    return Row(f"CPU per request, {work}", *cells, ours.under(target))


def exceptions(settings: Settings) -> Iterator[Row]:
    yield _throwing(settings, "/mixed", "one in ten throws", 3)


def storm(settings: Settings) -> Iterator[Row]:
    yield _throwing(settings, "/throw", "every request throws", 10)


def profiles(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        twins = Twins.minimal(sandbox)
        twins.warm_up(0, 1)
        turns = {name: partial(twins.ratio, partial(twins.profile, name)) for name in PROFILES}
        for name, ratios in interleave(settings.runs(3, 2), turns).items():
            yield Row(f"CPU per request, profile `{name}`", str(Overhead(ratios)))
