"""Requests at a fixed rate, with the client's own account of them.

    load = run_load(store.port, {"/orders/{n}": 80, "/report?ms=200": 5}, rate=100)
    load["/orders/{n}"].count, load["/report?ms=200"].percentile(50)
"""

import collections
import http.client
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .wait import DEADLINE


@dataclass
class Route:
    latencies: list[float] = field(default_factory=list)  # in milliseconds
    statuses: collections.Counter[int] = field(default_factory=collections.Counter)

    @property
    def count(self) -> int:
        return len(self.latencies)

    @property
    def failures(self) -> int:
        return sum(count for status, count in self.statuses.items() if status >= 500)

    def percentile(self, percent: float) -> float:
        return sorted(self.latencies)[max(math.ceil(self.count * percent / 100) - 1, 0)]


def run_load(
    port: int, counts: dict[str, int], rate: float = 100, connections: int = 8
) -> dict[str, Route]:
    """Sends each path that many times, evenly mixed, and returns when all are answered.

    A path may begin with a method and a space, and "{n}" in it becomes a number that counts up.
    Connections are kept alive. While all of them are busy, the rate falls.
    """
    turns = sorted(((n + 0.5) / all, path, n) for path, all in counts.items() for n in range(all))
    routes = {path: Route() for path in counts}
    opened: dict[int, http.client.HTTPConnection] = {}
    lock = threading.Lock()
    start = time.monotonic()

    def send(index: int) -> None:
        _, path, n = turns[index]
        method, _, target = path.replace("{n}", str(n + 1)).rpartition(" ")
        if not (connection := opened.get(threading.get_ident())):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
            opened[threading.get_ident()] = connection
            connection.connect()
        time.sleep(max(start + index / rate - time.monotonic(), 0))
        began = time.monotonic()
        connection.request(method or "GET", target)
        response = connection.getresponse()
        response.read()
        latency = (time.monotonic() - began) * 1000
        with lock:
            routes[path].latencies.append(latency)
            routes[path].statuses[response.status] += 1

    try:
        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(send, range(len(turns))))
    finally:
        for connection in opened.values():
            connection.close()
    return routes
