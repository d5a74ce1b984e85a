"""dotnet-gcdump on a trace with a heap dump, as a check of `report heap`."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from .dotnet_trace import ENV, tool
from .process import run
from .providers import RUNTIME

HEAP_DUMP = f"{RUNTIME}:0x1980001:4"

# It gives a type's large objects rows of their own, and ends a row with the type's module.
_ROW = re.compile(r" *[\d,]+ +([\d,]+) +(.+?)(?: \(Bytes > \w+\))? +\[[^][]+\]")


def convert(trace: Path, dump: Path) -> Path:
    run(*tool("dotnet-gcdump"), "convert", trace, "--output", dump, env=ENV)
    return dump


def parse(report: str) -> Counter[str]:
    """Objects by type, from the output of `dotnet-gcdump report`."""
    found: Counter[str] = Counter()
    for row in filter(None, map(_ROW.fullmatch, report.splitlines())):
        found[row[2]] += int(row[1].replace(",", ""))
    return found


def counts(dump: Path) -> Counter[str]:
    return parse(run(*tool("dotnet-gcdump"), "report", dump, env=ENV).stdout)


def counts_in(process: dict[str, Any]) -> Counter[str]:
    """The same for a process in the JSON of `report heap`, in dotnet-gcdump's spelling."""
    found: Counter[str] = Counter()
    for row in process["types"]:
        name = re.sub(r"`\d+", "", row["type"]).replace("[", "<").replace("]", ">")
        found[name.replace("<>", "[]")] += row["count"]
    return found
