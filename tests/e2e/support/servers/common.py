"""What every server needs: a port, a way to ask it, and a wait until it answers."""

import http.client
import socket
from pathlib import Path
from typing import Callable, Optional

from ..process import Process
from ..sandbox import Sandbox
from ..wait import DEADLINE, wait_for


def reserve_port(sandbox: Sandbox) -> int:
    """A port that refuses connections until a server with SO_REUSEADDR takes it.

    It stays bound, so no other test can be given it, not even while that server restarts.
    """
    holder = socket.socket()
    sandbox.defer(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return int(holder.getsockname()[1])


def request(
    port: int, method: str, path: str, body: bytes = b"", headers: Optional[dict[str, str]] = None
) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def wait_serving(process: Process, answers: Callable[[], bool]) -> None:
    def ready() -> bool:
        assert process.running, f"{process.args} ended:\n{process.log}"
        try:
            return answers()
        except (OSError, http.client.HTTPException):
            return False

    wait_for(ready, f"{process.args[0]} to answer")


def files_under(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
