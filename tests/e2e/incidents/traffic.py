"""Open-loop load: requests leave at a fixed rate, whether or not earlier ones were answered."""

import collections
import http.client
import itertools
import random
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Optional

from support.wait import DEADLINE

MOST_OPEN_REQUESTS = 1000


@dataclass
class Stream:
    """Requests of one sort. Any field may be changed while they are being sent.

    `path` may begin with a method and a space, and "{n}" in it becomes a number from 1 to 100.
    """

    url: str
    path: str
    rate: float


@dataclass
class Request:
    sent: float
    seconds: Optional[float] = None  # None while it is open.
    failed: bool = False


class Traffic:
    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self._requests: list[Request] = []
        self._idle: dict[str, collections.deque[http.client.HTTPConnection]] = {}
        self._senders = ThreadPoolExecutor(MOST_OPEN_REQUESTS)
        self._pacers: list[threading.Thread] = []
        self._stopping = threading.Event()

    def add(self, url: str, path: str, rate: float) -> Stream:
        """Begins to send this many requests a second."""
        stream = Stream(url, path, rate)
        self.streams.append(stream)
        self._pacers.append(threading.Thread(target=self._pace, args=[stream]))
        self._pacers[-1].start()
        return stream

    def send(self, url: str, path: str) -> None:
        """Sends one request, and does not wait for the answer."""
        request = Request(time.time())
        self._requests.append(request)
        self._senders.submit(self._exchange, url, path, request)

    def stop(self) -> None:
        """Sends no more. Open requests stay open."""
        self._stopping.set()
        for pacer in self._pacers:
            pacer.join()

    def close(self) -> None:
        """Also waits for open requests, so services that hang must have ended."""
        self.stop()
        self._senders.shutdown()
        for connection in itertools.chain(*self._idle.values()):
            connection.close()

    def felt(self, since: float, until: float) -> dict[str, float]:
        """The clients' own account of the requests that they sent in a range of time."""
        requests = [each for each in self._requests if since <= each.sent < until]
        times = sorted(each.seconds for each in requests if each.seconds is not None)
        account: dict[str, float] = {
            "requests": len(requests),
            "failed": sum(each.failed for each in requests),
            "unanswered": len(requests) - len(times),
        }
        for percent in (50, 95) if times else ():
            account[f"p{percent}_ms"] = round(times[len(times) * percent // 100] * 1000, 1)
        return account

    def _pace(self, stream: Stream) -> None:
        # Streams of the same rate must not all send at the same moment.
        due = time.monotonic() + random.Random(stream.path).random() / stream.rate
        for n in itertools.cycle(range(1, 101)):
            if self._stopping.wait(due - time.monotonic()):
                return
            self.send(stream.url, stream.path.replace("{n}", str(n)))
            due += 1 / stream.rate

    def _exchange(self, url: str, path: str, request: Request) -> None:
        idle = self._idle.setdefault(url, collections.deque())
        try:
            # Taking them in turn keeps each from being idle until the server closes it.
            connection = idle.popleft()
        except IndexError:
            address = urllib.parse.urlsplit(url).netloc
            connection = http.client.HTTPConnection(address, timeout=DEADLINE)
        method, _, target = path.rpartition(" ")
        try:
            connection.request(method or "GET", target)
            response = connection.getresponse()
            response.read()
            request.failed = response.status >= 500
            idle.append(connection)
        except (OSError, http.client.HTTPException):
            request.failed = True
            connection.close()
        request.seconds = time.time() - request.sent
