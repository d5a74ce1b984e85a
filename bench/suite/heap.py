"""`report heap` on a large heap, beside dotnet-gcdump."""

import json
from functools import partial
from typing import Callable, Iterator

from support import gcdump
from support.dotnet_trace import ENV, tool
from support.sandbox import Sandbox

from . import inputs
from .meter import Cost, cost_of, interleave, memory_of, nettrace_cost, seconds_of
from .table import Row, Settings, number

OBJECTS = 5_000_000
SECONDS_MAX, MB_MAX = 5, 400


def report(settings: Settings) -> Iterator[Row]:
    """A leak grows between two dumps. The peer only counts by type, and the counts must equal
    ours. Its time is that of its two commands together, and its memory the larger one's.
    """
    first, second = inputs.heap_snapshots(settings.size(OBJECTS))
    with Sandbox() as sandbox:
        dump = sandbox / "first.gcdump"

        def peer() -> Cost:
            made = cost_of(*tool("dotnet-gcdump"), "convert", first, "-o", dump, env=ENV)
            read = cost_of(*tool("dotnet-gcdump"), "report", dump, env=ENV)
            return Cost(made.cpu + read.cpu, max(made.memory, read.memory), read.output)

        ours = partial(nettrace_cost, "report", "heap", "--json", first)
        contenders: dict[str, Callable[[], Cost]] = {
            "one": ours,
            "peer": peer,
            "two": partial(ours, second),
        }
        one, theirs, two = interleave(settings.runs(3), contenders).values()

    (alone,), (both,) = (json.loads(costs[0].output)["processes"] for costs in (one, two))
    assert alone["complete"] and both["growth"], "a snapshot is incomplete"
    assert gcdump.counts_in(alone) == gcdump.parse(theirs[0].output), "the counts differ"
    seconds, memory = seconds_of(one), memory_of(one)
    yield Row(
        f"`report heap`, {alone['objects']:,} objects",
        f"{seconds}, {memory}",
        f"dotnet-gcdump `convert` and `report`: {seconds_of(theirs)}, {memory_of(theirs)}",
        f"{number(seconds_of(theirs).median / seconds.median)} times as fast, "
        f"{memory.median / memory_of(theirs).median:.2f} of the memory",
        f"{SECONDS_MAX} s, {MB_MAX} MB",
        seconds.median <= SECONDS_MAX and memory.median <= MB_MAX,
    )
    yield Row(
        "The same, and what grew until a second snapshot",
        f"{seconds_of(two)}, {memory_of(two)}",
        target=f"{2 * SECONDS_MAX} s, {MB_MAX} MB",
        met=seconds_of(two).median <= 2 * SECONDS_MAX and memory_of(two).median <= MB_MAX,
    )
