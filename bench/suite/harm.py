"""The ways in which a collector can hurt an application, measured from inside it.

Each row has an untraced twin in the same run. The twin's socket lies in a folder that the daemon
does not search.
"""

import os
import random
import select
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Callable, Iterator, Sequence

from support import other_tools
from support.cgroup import MemoryCgroup
from support.daemon import Daemon, start_daemon
from support.other_tools import DIAGNOSTIC_SOURCE, LOGS, METERS, SharedProvider
from support.sandbox import Sandbox
from support.wait import DEADLINE
from support.workload import DotnetProcess, Workload, start_workload

from . import peers
from .meter import MB, interleave
from .table import Row, Sample, Settings, number

Measurement = Callable[[Settings, int], Iterator[Row]]

METHODS = 80_000
UNLOADERS = 10  # processes that are attached to at once
MEMORY_LIMIT = 320 << 20
THREADS_IN_BATCH = 2000

# By when whatever follows an attach, or a stack with an unknown address, has been done.
SETTLE_SECONDS = 3

# How long the daemon gets to take a shared provider up again.
RETURN_SECONDS = 90


def _start_untraced(sandbox: Sandbox, runtime: int, **options: Any) -> Workload:
    return start_workload(sandbox, runtime, env={"TMPDIR": sandbox.folder("untraced")}, **options)


def _run_all(apps: Sequence[Workload], command: str, **keys: object) -> list[dict[str, Any]]:
    """All work at once, so that the machine's speed is the same for them."""
    for app in apps:
        app.send(command, **keys)
    return [app.receive() for app in apps]


def _record(sandbox: Sandbox, *apps: DotnetProcess, flags: Sequence[str] = ()) -> Daemon:
    daemon = start_daemon(sandbox, *flags)
    daemon.wait_recording(*apps)
    time.sleep(SETTLE_SECONDS)
    return daemon


def _what_was_shed(daemon: Daemon, app: Workload) -> str:
    names = [each["name"] for each in daemon.listed(app)["sessions"] if each["shed"]]
    return f"shed: {', '.join(names) or 'nothing'}"


def _start_unloading(app: Workload) -> Workload:
    app.run("rundowns")
    app.run("unload")
    return app


def _unloading(settings: Settings, runtime: int) -> Iterator[Row]:
    """Processes keep loading, running and unloading a collectible assembly, while the daemon
    attaches for a moment again and again. One that dies is counted and replaced, and the
    survivors count the rundowns that were asked of them.
    """
    wanted = settings.size(1000)
    attaches = deaths = 0
    with Sandbox() as sandbox:
        twin = _start_unloading(_start_untraced(sandbox, runtime))
        count = min(UNLOADERS, wanted)
        apps = [_start_unloading(start_workload(sandbox, runtime)) for _ in range(count)]
        daemon = _record(sandbox)
        while attaches < wanted:
            # Either fails if a process dies under it.
            daemon.tell("detach", "Workload", "--all", status=None)
            attached = daemon.tell("attach", "Workload", status=None).returncode == 0
            time.sleep(random.uniform(0.1, 0.5))
            living = [app for app in apps if app.running]
            assert attached or len(living) < count, daemon.log
            # An attach that overtakes the detach starts no new recording, and does not count.
            attaches = daemon.log.count("nettraced: recording ")
            deaths += count - len(living)
            for _ in range(count - len(living)):
                living.append(_start_unloading(start_workload(sandbox, runtime)))
            apps = living
        daemon.stop()
        living = [app for app in apps if app.running]
        deaths += count - len(living)
        rundowns = sum(answer["rundowns"] for answer in _run_all(living, "rundowns"))
        unloads = sum(answer["steps"] for answer in _run_all(living, "progress"))
        yield Row(
            f"Deaths in {attaches:,} attaches while code is unloaded",
            str(deaths),
            f"untraced: {int(not twin.running)}",
            f"{rundowns:,} rundowns, {unloads:,} unloads",
            "0",
            deaths == 0,
        )


def _run_unseen_code(apps: Sequence[Workload]) -> None:
    """Puts a bulk method and new libraries on recorded stacks, so that they need names."""
    _run_all(apps, "call-compiled")
    _run_all(apps, "variety")
    _run_all(apps, "new-code")
    time.sleep(SETTLE_SECONDS)


def _stalls_and_growth(runtime: int, count: int) -> list[tuple[float, float]]:
    """In ms and MB: of the traced process, and then of its twin."""
    with Sandbox() as sandbox:
        apps = [start_workload(sandbox, runtime), _start_untraced(sandbox, runtime)]
        _run_all(apps, "compile", count=count)
        _run_all(apps, "probe")
        time.sleep(1)
        _run_all(apps, "stalls")
        before = _run_all(apps, "memory", reset_peak=True)
        daemon = _record(sandbox, apps[0])
        _run_unseen_code(apps)
        daemon.stop()
        stalls, after = _run_all(apps, "stalls"), _run_all(apps, "memory")
    return [
        (max(stall.values()), (end["peak"] - start["resident"]) / MB)
        for stall, start, end in zip(stalls, before, after)
    ]


def _methods(settings: Settings, runtime: int) -> Iterator[Row]:
    """Three probes time a sleep of 1 ms, the compiling of an empty method and a generation 0
    collection, while the daemon starts, names new code and stops. The stall is the longest step
    of any probe, and the growth is the peak RSS over the RSS before.
    """
    count = settings.size(METHODS)
    runs = [_stalls_and_growth(runtime, count) for _ in range(settings.runs(3))]
    for i, (what, unit, most) in enumerate([("Longest stall", "ms", 20), ("Growth", "MB", 10)]):
        ours, twins = (Sample((run[side][i] for run in runs), unit) for side in (0, 1))
        more = Sample((traced[i] - twin[i] for traced, twin in runs), unit)
        cells = (str(ours), f"untraced: {twins}", f"{more} more", f"{most} {unit} more")
        # One stall in a few runs may be the machine's, or ours.
        met = True if more.values[-1] <= most else None if more.values[0] <= most else False
        yield Row(f"{what} with {count:,} methods", *cells, met)


def _survives(app: Workload, work: Callable[[], object]) -> bool:
    try:
        work()
    except (AssertionError, BrokenPipeError):
        if app.wait() >= 0:
            raise
    return app.running


def _limit(settings: Settings, runtime: int) -> Iterator[Row]:
    """The process takes native memory until its cgroup, which cannot swap, is 90% full, before
    the attach or after it. This needs root, and with cgroup v2 it must run in the top cgroup.
    """
    count = settings.size(METHODS)
    with Sandbox() as sandbox:
        cgroups, apps = [], []
        starts: list[Callable[..., Workload]] = [start_workload, start_workload, _start_untraced]
        for start in starts:
            cgroups.append(MemoryCgroup(sandbox, MEMORY_LIMIT))
            apps.append(start(sandbox, runtime, wrapper=cgroups[-1].wrapper))
        full, growing, twin = apps
        _run_all(apps, "compile", count=count)
        cgroups[0].fill(full, 90)
        cgroups[2].fill(twin, 90)
        daemon = _record(sandbox, growing)
        cgroups[1].fill(growing, 90)
        for app in apps:
            _survives(app, partial(_run_unseen_code, [app]))
        daemon.stop()
        fates = {
            app: "lives" if _survives(app, partial(app.run, "gc")) else "killed" for app in apps
        }
    for app, when in ((full, "before"), (growing, "after")):
        work = f"{count:,} methods, at 90% of {MEMORY_LIMIT >> 20} MiB {when} the attach"
        yield Row(work, fates[app], f"untraced: {fates[twin]}", "", "lives", fates[app] == "lives")


def _throw_four_times(app: Workload, threads: int) -> float:
    return sum(float(app.run("throw-together", threads=threads)["seconds"]) for _ in range(4))


def _throwing(settings: Settings, runtime: int) -> Iterator[Row]:
    """Threads meet at a barrier, throw and sleep, 20 times in a run. The daemon is new for each
    four runs, so they hold the time before anything is shed.
    """
    threads = settings.size(400)
    ours, twins, shed = [], [], ""
    # Each turn has a new daemon, so that it holds the time before anything is shed.
    for _ in range(settings.runs(3)):
        with Sandbox() as sandbox:
            app, twin = start_workload(sandbox, runtime), _start_untraced(sandbox, runtime)
            _run_all([app, twin], "throw-together", threads=threads, rounds=1)
            daemon = start_daemon(sandbox)
            daemon.wait_recording(app)
            twins.append(_throw_four_times(twin, threads))
            ours.append(_throw_four_times(app, threads))
            shed = _what_was_shed(daemon, app)
    times = Sample((traced / plain for traced, plain in zip(ours, twins)), "times")
    cells = (str(Sample(ours, "s")), f"untraced: {Sample(twins, 's')}", f"{times}; {shed}")
    yield Row(
        f"{threads} threads throw together, four runs", *cells, "1.5 times", times.median <= 1.5
    )


def _threads(settings: Settings, runtime: int) -> Iterator[Row]:
    """Batches of threads that do nothing, each followed by a full collection. The growth is
    that of anonymous memory.
    """
    batches = settings.size(80)
    with Sandbox() as sandbox:
        apps = [start_workload(sandbox, runtime), _start_untraced(sandbox, runtime)]
        before = _run_all(apps, "memory")
        daemon = _record(sandbox, apps[0])
        for _ in range(batches):
            _run_all(apps, "short-threads", count=THREADS_IN_BATCH)
        time.sleep(1)
        after, shed = _run_all(apps, "memory"), _what_was_shed(daemon, apps[0])
    ours, twin = ((end["anonymous"] - start["anonymous"]) / MB for start, end in zip(before, after))
    yield Row(
        f"Growth over {batches * THREADS_IN_BATCH:,} short threads",
        f"{number(ours)} MB",
        f"untraced: {number(twin)} MB",
        f"{number(ours - twin)} MB more; {shed}",
        "16 MB more",
        ours - twin <= 16,
    )


def _time_exit(apps: list[Workload]) -> float:
    """In ms. The runtime's sessions wake every 100 ms, so the moment is chosen at random."""
    app = apps.pop()
    time.sleep(random.uniform(0, 0.1))
    with os.fdopen(os.pidfd_open(app.pid), "rb") as ended:
        began = time.monotonic()
        app.close_stdin()
        assert select.select([ended], [], [], DEADLINE)[0], f"{app.args} did not exit"
        return 1000 * (time.monotonic() - began)


def _exit(settings: Settings, runtime: int) -> Iterator[Row]:
    """From closing a process's input to its end. The peer is `cat` on a session with the
    default keywords, which is the least that the runtime allows.
    """
    runs = settings.runs(11, 2)
    with Sandbox() as sandbox:
        traced = [start_workload(sandbox, runtime, name="Orders") for _ in range(runs)]
        bare = [start_workload(sandbox, runtime) for _ in range(runs)]
        twins = [_start_untraced(sandbox, runtime) for _ in range(runs)]
        for app in bare:
            peers.start_copy(sandbox, app.pid, peers.DEFAULT_PROVIDERS, sandbox / f"{app.pid}.raw")
        start_daemon(
            sandbox, config="[target bare]\nname = Workload\nrecord = no\n"
        ).wait_recording(*traced)
        time.sleep(SETTLE_SECONDS)
        turns = {i: partial(_time_exit, apps) for i, apps in enumerate([traced, bare, twins])}
        ours, least, untraced = (Sample(each, "ms") for each in interleave(runs, turns).values())
    cells = (str(ours), f"untraced: {untraced}", f"with one bare session: {least}")
    yield Row("Time to exit", *cells, "as with one session", ours.median <= least.values[-1])


def _verdict(work: str, worked: bool, alone: str = "") -> Row:
    return Row(work, "works" if worked else "fails", alone, "", "works", worked)


def _returns(provider: SharedProvider, daemon: Daemon, app: DotnetProcess) -> bool:
    try:
        provider.wait_recorded_again(daemon, app, RETURN_SECONDS)
    except AssertionError:
        return False
    return True


def _tools(_: Settings, runtime: int) -> Iterator[Row]:
    with Sandbox() as sandbox:
        app, twin = start_workload(sandbox, runtime), _start_untraced(sandbox, runtime)
        _record(sandbox, app)
        uses: dict[str, Callable[[Workload], bool]] = {
            "dotnet-gcdump, twice": lambda each: all(
                other_tools.gcdump_names_types(each) for _ in range(2)
            ),
            "dotnet-counters": partial(other_tools.counters_is_served, sandbox),
            "dotnet-stack": other_tools.stack_names_methods,
            "dotnet-trace": partial(other_tools.trace_has_events, sandbox),
        }
        for name, use in uses.items():
            yield _verdict(name, use(app), f"untraced: {'works' if use(twin) else 'fails'}")
    with Sandbox() as sandbox:
        app = start_workload(sandbox, runtime)
        daemon = _record(sandbox, app, flags=METERS.flags)
        served = any(other_tools.counters_is_served(sandbox, app) for _ in range(2))
        yield _verdict("dotnet-counters beside `counters`, in two tries", served)
        yield _verdict("`counters` after it", _returns(METERS, daemon, app))


def _sharing(_: Settings, runtime: int) -> Iterator[Row]:
    """The daemon records a provider that keeps one state for the process. Another session asks
    for it too and leaves, and new events must then reach the disk. There is no twin.
    """

    def after(case: tuple[SharedProvider, str]) -> Row:
        provider, rival = case
        with Sandbox() as sandbox:
            app = provider.start(sandbox, runtime)
            daemon = _record(sandbox, app, flags=provider.flags)
            provider.wait_recorded(daemon, app, "before")
            if rival == "dotnet-trace":
                provider.trace_briefly(sandbox, app)
            else:
                provider.attach_briefly(daemon, app)
            return _verdict(f"{provider.name} after {rival}", _returns(provider, daemon, app))

    # The service, which alone has a logger, needs .NET 8.
    providers = [*([LOGS] if runtime >= 8 else []), METERS, DIAGNOSTIC_SOURCE]
    cases = [(provider, rival) for provider in providers for rival in ("an attach", "dotnet-trace")]
    with ThreadPoolExecutor(len(cases)) as pool:
        yield from pool.map(after, cases)


def _on_each_runtime(measurement: Measurement, settings: Settings) -> Iterator[Row]:
    def rows_of(runtime: int) -> list[Row]:
        rows = measurement(settings, runtime)
        return [replace(row, work=f"{row.work}, .NET {runtime}") for row in rows]

    # These two time nothing and mostly wait, so their runtimes can overlap.
    if measurement in (_tools, _sharing):
        with ThreadPoolExecutor(len(settings.runtimes)) as pool:
            yield from chain.from_iterable(pool.map(rows_of, settings.runtimes))
    else:
        yield from chain.from_iterable(map(rows_of, settings.runtimes))


_MEASUREMENTS: dict[str, Measurement] = {
    "harm-unloading": _unloading,
    "harm-methods": _methods,
    "harm-limit": _limit,
    "harm-throwing": _throwing,
    "harm-threads": _threads,
    "harm-exit": _exit,
    "harm-tools": _tools,
    "harm-sharing": _sharing,
}
GROUPS = {name: partial(_on_each_runtime, each) for name, each in _MEASUREMENTS.items()}
