"""The command line on files: parsing, merging, reports and conversion."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from support.cli import nettrace_json
from support.sandbox import Sandbox

from . import inputs, peers
from .meter import interleave, memory_of, nettrace_cost, packed_size_of, seconds_of, size_of
from .table import Row, Sample, Settings, number, size_row

FLOOD_EVENTS = 8_000_000
STREAM_EVENTS = 8_000_000
SERVICE_MB = 200
SPOOL_MB = 2000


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
    traces = {
        "a flood": inputs.flood(settings.size(FLOOD_EVENTS)),
        "a service's trace": inputs.service(settings.size(SERVICE_MB)),
    }
    for name, trace in traces.items():
        ours, theirs = _beside_trace_event(settings.runs(5), [trace], "info")
        yield _speed_row(f"Parse {name}, {size_of([trace]):.0f} MB", ours, "TraceEvent", theirs, 15)


def merge(settings: Settings) -> Iterator[Row]:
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
