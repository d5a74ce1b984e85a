"""The command line on files: parsing, merging, reports and conversion."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from support.cli import nettrace_json
from support.environment import built, program
from support.process import run
from support.sandbox import Sandbox

from . import inputs, peers
from .meter import MB, Cost, cost_of, interleave
from .table import Row, Sample, Settings, number

FLOOD_EVENTS = 8_000_000
STREAM_EVENTS = 8_000_000
SERVICE_MB = 200
SPOOL_MB = 2000


def _nettrace(*args: object) -> Cost:
    return cost_of(built("nettrace"), *args)


def _size(files: Sequence[Path]) -> float:
    return sum(file.stat().st_size for file in files) / MB


def _seconds(costs: Sequence[Cost]) -> Sample:
    return Sample((cost.cpu for cost in costs), "s")


def _memory(costs: Sequence[Cost]) -> Sample:
    return Sample((cost.memory for cost in costs), "MB")


def _beside_trace_event(
    runs: int, files: Sequence[Path], *command: object
) -> tuple[Sample, Sample]:
    """The CPU time per event of a command of ours, and of TraceEvent only reading."""
    events = nettrace_json("info", *files)["events"]

    def peer() -> float:
        counted, seconds = peers.trace_event(files)
        assert counted == events, f"TraceEvent counts {counted} events, and nettrace {events}"
        return seconds

    times = interleave(runs, {"ours": lambda: _nettrace(*command, *files).cpu, "peer": peer})
    ours, theirs = (Sample((t * 1e9 / events for t in times[who]), "ns/event") for who in times)
    return ours, theirs


def _speed_row(work: str, ours: Sample, peer: str, theirs: Sample, target: int) -> Row:
    times = theirs.median / ours.median
    result = f"{number(times)} times as fast"
    return Row(work, str(ours), f"{peer}: {theirs}", result, f"{target} times", times >= target)


def parse(settings: Settings) -> Iterator[Row]:
    traces = {
        "a flood": inputs.flood(settings.size(FLOOD_EVENTS)),
        "a service's trace": inputs.service(settings.size(SERVICE_MB)),
    }
    for name, trace in traces.items():
        ours, theirs = _beside_trace_event(settings.runs(3), [trace], "info")
        yield _speed_row(f"Parse {name}, {_size([trace]):.0f} MB", ours, "TraceEvent", theirs, 15)


def _merged_size_row(files: Sequence[Path], merged: Path) -> Row:
    packed = merged.with_suffix(".zst")
    run(program("zstd"), "--force", merged, "-o", packed)
    raw, plain, small = _size(files), _size([merged]), _size([packed])
    return Row(
        f"Size of those {len(files)} streams, merged",
        f"{number(plain)} MB; {number(small)} MB with zstd",
        f"raw: {number(raw)} MB",
        f"{plain / raw:.2f} times; {small / raw:.2f}",
        "1.1 times; 0.2",
        plain <= 1.1 * raw and small <= raw / 5,
    )


def merge(settings: Settings) -> Iterator[Row]:
    costs = {}
    with Sandbox() as sandbox:
        merged = sandbox / "merged.nettrace"
        for count in (8, 256):
            files = inputs.streams(count, settings.size(STREAM_EVENTS))
            ours, theirs = _beside_trace_event(settings.runs(3), files, "merge", "-o", merged)
            costs[count] = ours.median
            yield _speed_row(f"Merge {count} streams", ours, "TraceEvent reading", theirs, 5)
            yield _merged_size_row(files, merged)
    times = costs[256] / costs[8]
    yield Row("Merge 256 against 8", "", "", f"{times:.2f} times the cost", "2 times", times <= 2)


def analyse(settings: Settings) -> Iterator[Row]:
    trace = inputs.service(settings.size(SERVICE_MB))
    with Sandbox() as sandbox:
        # dotnet-trace writes its scratch file beside the trace.
        link = sandbox / trace.name
        link.symlink_to(trace)
        speedscope = ["convert", link, "--format", "speedscope", "-o", sandbox / "converted"]
        jobs: dict[str, tuple[Sequence[object], Sequence[object]]] = {
            "report top": (["report", "top", link], ["report", link, "topN"]),
            "convert --format speedscope": (speedscope, speedscope),
        }
        for name, (our_args, their_args) in jobs.items():
            contenders = {
                "ours": partial(_nettrace, *our_args),
                "peer": partial(peers.dotnet_trace_cost, sandbox.path, *their_args),
            }
            ours, theirs = interleave(settings.runs(1), contenders).values()
            times = _seconds(theirs).median / _seconds(ours).median
            share = _memory(ours).median / _memory(theirs).median
            finished = all(cost.finished for cost in theirs)
            yield Row(
                f"`{name}`, {_size([trace]):.0f} MB",
                f"{_seconds(ours)}, {_memory(ours)}",
                f"dotnet-trace{'' if finished else ', stopped unfinished'}: "
                f"{_seconds(theirs)}, {_memory(theirs)}",
                f"{'' if finished else 'over '}{number(times)} times as fast, "
                f"{share:.3f} of the memory",
                "10 times, 0.2",
                times >= 10 and share <= 0.2,
            )


def time_range(settings: Settings) -> Iterator[Row]:
    trace = inputs.service(settings.size(SERVICE_MB))
    files = inputs.spool(settings.size(SPOOL_MB), trace)
    since = inputs.SPOOL_START + inputs.SPOOL_FILE_AGE + timedelta(minutes=5)
    until = since + timedelta(minutes=5)
    report = ["report", "gc", "--json", "--since", since.isoformat(), "--until", until.isoformat()]
    few = files[: max(3, len(files) // 10)]
    contenders = {
        "all": partial(_nettrace, *report, files[0].parent),
        "few": partial(_nettrace, *report, *few),
    }
    large, small = interleave(settings.runs(5), contenders).values()
    found = [json.loads(costs[0].output)["processes"][0]["collections"] for costs in (large, small)]
    assert found[0] == found[1] > 0, f"the two spools gave {found} collections"
    times = _seconds(large).median / _seconds(small).median
    yield Row(
        f"`report gc`, 5 minutes of a {_size(files):,.0f} MB spool",
        str(_seconds(large)),
        f"itself, on {_size(few):.0f} MB: {_seconds(small)}",
        f"{times:.2f} times the cost",
        "the same, within a quarter",
        times <= 1.25,
    )


def _growth_row(runs: int, name: str, command: Sequence[object], *sets: Sequence[Path]) -> Row:
    contenders = {size: partial(_nettrace, *command, *files) for size, files in enumerate(sets)}
    small, large = interleave(runs, contenders).values()
    size = _size(sets[1]) / _size(sets[0])
    time = _seconds(large).median / _seconds(small).median
    memory = _memory(large).median / _memory(small).median
    return Row(
        f"{name}, {_size(sets[1]):,.0f} MB",
        f"{_seconds(large)}, {_memory(large)}",
        f"itself, on {_size(sets[0]):.0f} MB: {_seconds(small)}, {_memory(small)}",
        f"{time:.1f} times the time, {memory:.1f} times the memory",
        f"{size:.1f} times, within a quarter",
        max(time, memory) <= 1.25 * size,
    )


def growth(settings: Settings) -> Iterator[Row]:
    runs, factors = settings.runs(3), (1, 10)
    with Sandbox() as sandbox:
        output = ["-o", sandbox / "output"]
        floods = [[inputs.flood(settings.size(FLOOD_EVENTS * n))] for n in factors]
        yield _growth_row(runs, "Parse a flood", ["info"], *floods)
        for count in (8, 256):
            sets = [inputs.streams(count, settings.size(STREAM_EVENTS * n)) for n in factors]
            yield _growth_row(runs, f"Merge {count} streams", ["merge", *output], *sets)
        traces = [[inputs.service(settings.size(SERVICE_MB * n))] for n in factors]
        yield _growth_row(runs, "Parse a service's trace", ["info"], *traces)
        yield _growth_row(runs, "`report top`", ["report", "top"], *traces)
        speedscope = ["convert", "--format", "speedscope", *output]
        yield _growth_row(runs, "`convert --format speedscope`", speedscope, *traces)
