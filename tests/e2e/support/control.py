"""Speaking the control protocol without nettrace, and reading the daemon's story from its files."""

import json
import os
import socket
from pathlib import Path
from typing import Any

from .cli import printed
from .environment import missing, program
from .wait import DEADLINE

NOBODY = 65534


class Connection:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.settimeout(DEADLINE)
        self._lines = self.socket.makefile("rb")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self._lines.close()
        self.socket.close()

    def send(self, **request: object) -> None:
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        """The next answer, or None once the daemon has hung up."""
        try:
            return json.loads(self._lines.readline() or "null")
        except ConnectionResetError:
            return None

    def ask(self, **request: object) -> Any:
        self.send(**request)
        return self.receive()


def as_user(uid: object = NOBODY, gid: object = NOBODY, groups: str = "") -> list[object]:
    """What to put before a command to run it as someone else."""
    if os.geteuid() != 0:
        missing("the right to become another user", cure="root has it")
    others = f"--groups={groups}" if groups else "--clear-groups"
    return [program("setpriv"), f"--reuid={uid}", f"--regid={gid}", others]


def story(files: list[Path], pid: int, *names: str) -> list[dict[str, Any]]:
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


def session_states(entry: dict[str, Any]) -> dict[str, str]:
    """From an entry of `nettrace ps`."""
    return {session["name"]: session["state"] for session in entry.get("sessions", [])}
