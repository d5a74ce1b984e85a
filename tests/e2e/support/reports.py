"""nettrace report."""

import json
from pathlib import Path
from typing import Any

from .cli import nettrace, nettrace_json
from .process import Process


def report_on(process: Process, view: str, *args: object) -> dict[str, Any]:
    """The one entry for `process` in the JSON of a view."""
    report = nettrace_json("report", view, *args)
    (entry,) = [each for each in report["processes"] if each["pid"] == process.pid]
    return dict(entry)


def so_far(process: Process, view: str, folder: Path) -> dict[str, Any]:
    """The same while a daemon still writes to the folder. It is empty until there is an entry."""
    report = nettrace("report", view, folder, "--pid", process.pid, "--json", status=None)
    return next(iter(json.loads(report.stdout or "{}").get("processes", [])), {})


def calls(stack: list[str], method: str) -> bool:
    return any(frame.startswith(f"{method}(") for frame in stack)
