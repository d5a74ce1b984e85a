"""What happened to a process, read from the daemon's files."""

from pathlib import Path
from typing import Any

from .cli import printed


def recorder_events(files: list[Path], pid: int, *names: str) -> list[dict[str, Any]]:
    """The fields of these events of the provider Nettraced, with their "event" and "time"."""
    events = printed(*files, "--provider", "Nettraced", "--pid", pid)
    return [
        {"event": event["event"], "time": event["time"], **event["fields"]}
        for event in events
        if event["event"] in names
    ]


def marks(files: list[Path], pid: int) -> list[str]:
    """The texts of a workload's `mark` events."""
    events = printed(*files, "--pid", pid, "--event", "Mark")
    return [event["fields"]["text"] for event in events]
