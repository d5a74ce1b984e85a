"""The command line on files: parsing, merging, reports and conversion."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from support.cli import nettrace_json
from support.environment import program
from support.process import run
from support.sandbox import Sandbox

from . import inputs, peers
from .meter import (
    interleave,
    memory_of,
    nettrace_cost,
    packed_size_of,
    quiet_cost,
    seconds_of,
    size_of,
)
from .table import Row, Sample, Settings, number, size_row

FLOOD_EVENTS = 8_000_000
STREAM_EVENTS = 8_000_000
SERVICE_MB = 200
SPOOL_MB = 2000
FILE_MB = 64

# They lie in the middle of a full file.
SINCE, UNTIL = (inputs.SPOOL_START + timedelta(seconds=second) for second in (470, 480))
TEN_SECONDS = ["--since", SINCE.isoformat(), "--until", UNTIL.isoformat()]


def _beside_trace_event(
    runs: int, files: Sequence[Path], *command: object
) -> tuple[Sample, Sample]:
    """The CPU time per event of a command of ours, and of TraceEvent only reading."""
    events = nettrace_json("info", *files)["events"]

    def peer() -> float:
        counted, seconds = peers.trace_event(files)
        assert counted == events, f"TraceEvent counts {counted} events, and nettrace {events}"
        return seconds

    times = interleave(runs, {"ours": lambda: nettrace_cost(*command, *files).cpu, "peer": peer})
    ours, theirs = (Sample((t * 1e9 / events for t in times[who]), "ns/event") for who in times)
    return ours, theirs


def _speed_row(work: str, ours: Sample, peer: str, theirs: Sample, target: int) -> Row:
    times = theirs.median / ours.median
    result = f"{number(times)} times as fast"
    return Row(work, str(ours), f"{peer}: {theirs}", result, f"{target} times", times >= target)


def parse(settings: Settings) -> Iterator[Row]:
    """`nettrace info` as a whole process, beside TraceEvent counting events without decoding
    them, less its runtime's start.
    """
    traces = {
        "a flood": inputs.flood(settings.size(FLOOD_EVENTS)),
        "a service's trace": inputs.service(settings.size(SERVICE_MB)),
    }
    for name, trace in traces.items():
        ours, theirs = _beside_trace_event(settings.runs(5), [trace], "info")
        yield _speed_row(f"Parse {name}, {size_of([trace]):.0f} MB", ours, "TraceEvent", theirs, 15)


def merge(settings: Settings) -> Iterator[Row]:
    """The streams are fake and interleave event by event, which is the worst case for time."""
    costs = {}
    with Sandbox() as sandbox:
        merged = sandbox / "merged.nettrace"
        for count in (8, 256):
            files = inputs.streams(count, settings.size(STREAM_EVENTS))
            ours, theirs = _beside_trace_event(settings.runs(3), files, "merge", "-o", merged)
            costs[count] = ours.median
            yield _speed_row(f"Merge {count} streams", ours, "TraceEvent reading", theirs, 5)
            sizes = (size(each) for each in ([merged], files) for size in (size_of, packed_size_of))
            yield size_row(f"those {count} streams, merged", *sizes)
    times = costs[256] / costs[8]
    yield Row("Merge 256 against 8", "", "", f"{times:.2f} times the cost", "2 times", times <= 2)


def analyse(settings: Settings) -> Iterator[Row]:
    trace = inputs.service(settings.size(SERVICE_MB))
    with Sandbox() as sandbox:
        # dotnet-trace writes its scratch file beside the trace.
        link = sandbox / trace.name
        link.symlink_to(trace)
        speedscope = ["convert", link, "--format", "speedscope", "-o", sandbox / "converted"]
        jobs: dict[str, tuple[int, Sequence[object], Sequence[object]]] = {
            "report top": (1, ["report", "top", link], ["report", link, "topN"]),
            "convert --format speedscope": (3, speedscope, speedscope),
        }
        for name, (runs, our_args, their_args) in jobs.items():
            contenders = {
                "ours": partial(nettrace_cost, *our_args),
                "peer": partial(peers.dotnet_trace_cost, sandbox.path, *their_args),
            }
            ours, theirs = interleave(settings.runs(runs), contenders).values()
            times = seconds_of(theirs).median / seconds_of(ours).median
            share = memory_of(ours).median / memory_of(theirs).median
            finished = all(cost.finished for cost in theirs)
            yield Row(
                f"`{name}`, {size_of([trace]):.0f} MB",
                f"{seconds_of(ours)}, {memory_of(ours)}",
                f"dotnet-trace{'' if finished else ', stopped unfinished'}: "
                f"{seconds_of(theirs)}, {memory_of(theirs)}",
                f"{'' if finished else 'over '}{number(times)} times as fast, "
                f"{share:.3f} of the memory",
                "10 times, 0.2",
                times >= 10 and share <= 0.2,
            )


def time_range(settings: Settings) -> Iterator[Row]:
    """The spool is made of copies of the service's trace, each stretched to 15 minutes."""
    trace = inputs.service(settings.size(SERVICE_MB))
    files = inputs.spool(settings.size(SPOOL_MB), trace)
    since = inputs.SPOOL_START + inputs.SPOOL_FILE_AGE + timedelta(minutes=5)
    until = since + timedelta(minutes=5)
    report = ["report", "gc", "--json", "--since", since.isoformat(), "--until", until.isoformat()]
    few = files[: max(3, len(files) // 10)]
    contenders = {
        "all": partial(nettrace_cost, *report, files[0].parent),
        "few": partial(nettrace_cost, *report, *few),
    }
    large, small = interleave(settings.runs(5), contenders).values()
    found = [json.loads(costs[0].output)["processes"][0]["collections"] for costs in (large, small)]
    assert found[0] == found[1] > 0, f"the two spools gave {found} collections"
    times = seconds_of(large).median / seconds_of(small).median
    yield Row(
        f"`report gc`, 5 minutes of a {size_of(files):,.0f} MB spool",
        str(seconds_of(large)),
        f"itself, on {size_of(few):.0f} MB: {seconds_of(small)}",
        f"{times:.2f} times the cost",
        "the same, within a quarter",
        times <= 1.25,
    )


def ten_seconds(settings: Settings) -> Iterator[Row]:
    trace = inputs.full_file(settings.size(FILE_MB))
    with Sandbox() as sandbox:
        packed = sandbox / "full.nettrace.zst"
        run(program("zstd"), "--quiet", trace, "-o", packed)
        commands = ten_second_commands(sandbox)
        jobs = [(name, trace) for name in commands] + [("report overview", packed)]
        for name, file in jobs:
            contenders = {
                "part": partial(quiet_cost, *commands[name], *TEN_SECONDS, file),
                "whole": partial(quiet_cost, *commands[name], file),
            }
            part, whole = map(seconds_of, interleave(settings.runs(3), contenders).values())
            share = part.median / whole.median
            yield Row(
                f"`{name}`, 10 s of {size_of([trace]):.0f} MB{' in zstd' * (file == packed)}",
                str(part),
                f"the whole file: {whole}",
                f"{share:.2f} of the time",
                "0.1",
                share <= 0.1,
            )


def ten_second_commands(sandbox: Sandbox) -> dict[str, Sequence[object]]:
    return {
        "print": ["print"],
        "report gc": ["report", "gc"],
        "report overview": ["report", "overview"],
        "merge": ["merge", "-o", sandbox / "merged.nettrace"],
    }
