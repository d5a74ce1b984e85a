"""A fake HTTP server that misbehaves on cue: alone as a store, or in front of a real one."""

import contextlib
import http.client
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable, Optional, Union

from .sandbox import Sandbox
from .servers import request

PASS = "pass"  # behave
STALL = "stall"  # never answer
CUT = "cut"  # pass on half of the body, and hang up
CORRUPT = "corrupt"  # pass on the body with one bit flipped
LOSE_ANSWER = "lose answer"  # pass on everything, and hang up

# One of the above, or an answer: a status, headers and a body.
Action = Union[str, tuple[int, dict[str, str], bytes]]


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    time: float
    action: Action = PASS


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Gate"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_PUT(self) -> None:
        size = int(self.headers["Content-Length"])
        seen = Request(self.path, dict(self.headers), self.rfile.read(size), time.monotonic())
        answer = None
        if len(seen.body) == size:
            with self.server.lock:
                seen.action = self.server.decide(seen)
                self.server.requests.append(seen)
            answer = self._act(seen)
        self.close_connection = answer is None
        if answer:
            status, headers, body = answer
            self.send_response(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT

    def _act(self, seen: Request) -> Optional[tuple[int, dict[str, str], bytes]]:
        if not isinstance(seen.action, str):
            return seen.action
        if seen.action == STALL:
            self.rfile.read(1)
        elif seen.action == CUT:
            self._send_half(seen)
        else:
            flip = seen.action == CORRUPT
            status, body = self._forward(seen, bytes([seen.body[0] ^ flip]) + seen.body[1:])
            return None if seen.action == LOSE_ANSWER else (status, {}, body)
        return None

    def _forward(self, seen: Request, body: bytes) -> tuple[int, bytes]:
        if not self.server.behind:
            return 200, b""
        try:
            return request(self.server.behind, self.command, self.path, body, seen.headers)
        except (OSError, http.client.HTTPException):
            return 502, b""

    def _send_half(self, seen: Request) -> None:
        head = "".join(f"{name}: {value}\r\n" for name, value in seen.headers.items())
        half = f"{self.requestline}\r\n{head}\r\n".encode() + seen.body[: len(seen.body) // 2]
        with contextlib.suppress(OSError):
            with socket.create_connection(("127.0.0.1", self.server.behind)) as connection:
                connection.sendall(half)


class Gate(ThreadingHTTPServer):
    """`decide` picks the action for each whole request. `behind` is the real server's port."""

    def __init__(
        self,
        sandbox: Sandbox,
        decide: Callable[[Request], Action] = lambda _: PASS,
        behind: int = 0,
    ) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        # HTTPServer's own server_bind() would look the address up in the DNS.
        self.socket.bind(self.server_address)
        self.server_activate()
        self.decide, self.behind = decide, behind
        self.lock = threading.Lock()
        self.requests: list[Request] = []
        self.port = self.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        sandbox.defer(self.server_close)
        sandbox.defer(self.shutdown)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed, and give up, on purpose."""

    def objects(self) -> dict[str, bytes]:
        """What it has taken, by key."""
        taken = [seen for seen in self.requests if seen.action == PASS]
        return {seen.path[1:].replace("%3D", "="): seen.body for seen in taken}


def at_first(*actions: Action) -> Callable[[Request], Action]:
    """Does these, one a request, and behaves from then on."""
    left = iter(actions)
    return lambda _: next(left, PASS)
