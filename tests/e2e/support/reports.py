"""nettrace report."""

from typing import Any

from .cli import nettrace_json
from .process import Process


def report_on(process: Process, view: str, *args: object) -> dict[str, Any]:
    """The one entry for `process` in the JSON of a view."""
    report = nettrace_json("report", view, *args)
    (entry,) = [each for each in report["processes"] if each["pid"] == process.pid]
    return dict(entry)


def calls(stack: list[str], method: str) -> bool:
    return any(frame.startswith(f"{method}(") for frame in stack)
