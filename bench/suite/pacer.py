"""A fixed load on two services, which get small batches of requests strictly in turn.

Two load generators would drift against each other, and a request is much cheaper when many come
together. One pacer gives both services the same batches, a few milliseconds apart.
"""

import array
import math
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Sequence
from urllib.parse import urlsplit

from support.wait import DEADLINE, wait_for
from support.workload import Service

from . import peers
from .meter import cpu_seconds

BATCH_MAX = 16
BATCHES_A_SECOND_MIN = 100
LAG_SECONDS_MAX = 0.1  # Requests that are later than this are not made up for.
LENGTH = re.compile(rb"Content-Length: (\d+)")


@dataclass(frozen=True)
class Mark:
    """A moment at which both services have answered as many requests."""

    time: float
    requests: int
    cpu: tuple[float, ...]  # in seconds, of each service


def _is_whole(answer: bytes) -> bool:
    head, _, body = answer.partition(b"\r\n\r\n")
    length = LENGTH.search(head)
    return len(body) == int(length[1]) if length else answer.endswith(b"\r\n0\r\n\r\n")


class Client:
    """The connections to one service."""

    def __init__(self, service: Service, path: str, batch: int) -> None:
        parts = urlsplit(service.url)
        self.latencies = array.array("f")  # in milliseconds
        self._request = f"GET {path} HTTP/1.1\r\nHost: {parts.netloc}\r\n\r\n".encode()
        address = (parts.hostname, parts.port or 0)
        self._connections = [socket.create_connection(address, DEADLINE) for _ in range(batch)]

    def ask(self, due: float) -> None:
        """Latencies count from when the batch was due, so a stall also shows in later batches."""
        for connection in self._connections:
            connection.sendall(self._request)
        for connection in self._connections:
            answer = b""
            while not _is_whole(answer):
                more = connection.recv(1 << 16)
                assert more, "the service closed a connection"
                answer += more
            assert answer.startswith(b"HTTP/1.1 200"), answer
            self.latencies.append(1000 * (time.monotonic() - due))

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


class Pacer:
    """Sends each service `rate` requests a second, from a thread on the last core."""

    def __init__(self, services: Sequence[Service], path: str, rate: int) -> None:
        batch = min(math.ceil(rate / BATCHES_A_SECOND_MIN), BATCH_MAX)
        self.clients = [Client(each, path, batch) for each in services]
        self._pids = [each.pid for each in services]
        self._gap = batch / rate / len(services)
        self._marks: list[Mark] = []
        self._wants_mark = self._stopping = False
        with peers.starting_on_core(-1):
            self._sending = ThreadPoolExecutor(1).submit(self._send)

    def _send(self) -> None:
        due = time.monotonic()
        while not self._stopping:
            for client in self.clients:
                client.ask(due)
                due = max(due + self._gap, time.monotonic() - LAG_SECONDS_MAX)
                time.sleep(max(due - time.monotonic(), 0))
            if self._wants_mark:
                self._wants_mark = False
                cpu = tuple(cpu_seconds([pid]) for pid in self._pids)
                self._marks.append(Mark(time.monotonic(), len(self.clients[0].latencies), cpu))

    def mark(self) -> Mark:
        self._wants_mark = True
        wait_for(lambda: self._marks or self._sending.done(), "the pacer to finish a batch")
        if self._sending.done():
            self._sending.result()
        return self._marks.pop()

    def stop(self) -> None:
        self._stopping = True
        self._sending.result()
        for client in self.clients:
            client.close()
