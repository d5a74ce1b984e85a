"""Speaking the control protocol without nettrace, and reading its answers."""

import json
import socket
from pathlib import Path
from typing import Any

from .wait import DEADLINE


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


# What session_states() gives for the default profile.
DEFAULT_SESSIONS = {"baseline": "running", "exceptions": "running", "requests": "running"}


def session_states(entry: dict[str, Any], cpu: bool = False) -> dict[str, str]:
    """From an entry of `nettrace ps`: the runtime's sessions, or else those of CPU samples."""
    return {
        session["name"]: session["state"]
        for session in entry.get("sessions", [])
        if session["providers"].startswith("Universal.Events") == cpu
    }
