"""Each job at two sizes, one ten times the other: neither time nor memory may grow faster."""

from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from support.sandbox import Sandbox

from . import explaining, inputs, reading, recording
from .meter import Cost, interleave, memory_of, nettrace_cost, seconds_of, size_of
from .table import Row, Sample, Settings

FACTORS = (1, 10)

Figures = tuple[Sample, Sample]  # memory and CPU


def _row(work: str, large: Figures, smaller: str, small: Figures, growth: float = 10) -> Row:
    memory, time = (more.median / less.median for more, less in zip(large, small))
    return Row(
        work,
        f"{large[1]}, {large[0]}",
        f"itself, with {smaller}: {small[1]}, {small[0]}",
        f"{time:.1f} times the CPU, {memory:.1f} times the memory",
        f"{growth:.1f} times, within a quarter",
        max(time, memory) <= 1.25 * growth,
    )


def _figures(costs: Sequence[Cost]) -> Figures:
    return memory_of(costs), seconds_of(costs)


def _command_row(runs: int, name: str, command: Sequence[object], *sets: Sequence[Path]) -> Row:
    contenders = {i: partial(nettrace_cost, *command, *files) for i, files in enumerate(sets)}
    small, large = map(_figures, interleave(runs, contenders).values())
    less, more = map(size_of, sets)
    return _row(f"{name}, {more:,.0f} MB", large, f"{less:.0f} MB", small, more / less)


def of_files(settings: Settings) -> Iterator[Row]:
    runs = settings.runs(3)
    with Sandbox() as sandbox:
        output = ["-o", sandbox / "output"]
        floods = [[inputs.flood(settings.size(reading.FLOOD_EVENTS * n))] for n in FACTORS]
        yield _command_row(runs, "Parse a flood", ["info"], *floods)
        for count in (8, 256):
            sizes = [settings.size(reading.STREAM_EVENTS * n) for n in FACTORS]
            sets = [inputs.streams(count, size) for size in sizes]
            yield _command_row(runs, f"Merge {count} streams", ["merge", *output], *sets)
        traces = [[inputs.service(settings.size(reading.SERVICE_MB * n))] for n in FACTORS]
        yield _command_row(runs, "Parse a service's trace", ["info"], *traces)
        yield _command_row(runs, "`report top`", ["report", "top"], *traces)
        speedscope = ["convert", "--format", "speedscope", *output]
        yield _command_row(runs, "`convert --format speedscope`", speedscope, *traces)
        files = [[inputs.full_file(settings.size(reading.FILE_MB * n))] for n in FACTORS]
        yield _command_row(runs, "`merge`, 10 s", ["merge", *reading.TEN_SECONDS, *output], *files)
    pieces, count = settings.size(explaining.FILE_PIECES), settings.size(explaining.MANY_FILES)
    one = [explaining.busy_files(1, pieces * n) for n in FACTORS]
    many = [explaining.busy_files(count * n, explaining.MANY_FILES_PIECES) for n in FACTORS]
    for command in explaining.COMMANDS:
        yield _command_row(runs, f"`{' '.join(command)}`, one file", command, *one)
        yield _command_row(runs, f"`{' '.join(command)}`, many files", command, *many)

    # Ten weeks of digests would take the daemon too long to make, so one is the larger size.
    weeks = [explaining.week_files(settings.size(explaining.WEEK_FILES * n / 10)) for n in FACTORS]
    yield _command_row(runs, "`explain`, a week", ["explain"], *weeks)


def of_daemon(settings: Settings) -> Iterator[Row]:
    less, more = (settings.size(recording.FLOOD_EVENTS * n) for n in FACTORS)
    floods = {n: partial(recording.flood_cost, recording.flood_daemon, n) for n in (less, more)}
    small, large = map(_figures, interleave(settings.runs(3), floods).values())
    yield _row(f"Record a flood of {more:,} events", large, f"{less:,}", small)

    # Two cores cannot run ten times the usual number of processes, so that is the larger size.
    less, more = (settings.size(100 * n) for n in FACTORS)
    crowds = {n: partial(recording.record_crowd, n) for n in (less, more)}
    small, large = map(recording.figures_of, interleave(settings.runs(1), crowds).values())
    yield _row(f"Record {more:,} fake processes", large, f"{less:,}", small)

    less, more = (settings.size(10 * n) for n in FACTORS)
    small, large = (recording.watch(n, settings.runs(2), with_peer=False)[0] for n in (less, more))
    yield _row(f"Record {more:,} real processes", large, f"{less:,}", small)
