"""What it costs a service to have every request recorded, in microseconds of its CPU for each.

    PYTHONPATH=tests/e2e /usr/bin/python3 bench/request_cost.py [RUNTIME [ROUNDS]]

Two copies of a real service get the same requests in turn, and only one is ever recorded. Each
figure is the median difference of their CPU clocks, less the difference before the first session.
Runtimes before .NET 9 walk stacks in either kind of session.
"""

import socket
import statistics
import sys
import time
from typing import Optional

from support.daemon import LOSSLESS, start_daemon
from support.sandbox import Sandbox
from support.servers import Postgres
from support.store import Store, start_store
from support.wait import wait_for

PATHS = {"alone": "/health", "with a command": "/orders/7", "with a call": "/checkout/7"}
REQUESTS = 100

# Neither a method that is compiled again nor a thread that spins may blur the difference.
STEADY = {"DOTNET_TieredCompilation": 0, "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit": 0}

CONFIG = f"""{LOSSLESS}
[discovery]
auto_attach = no
[profile stacks]
providers = Microsoft.AspNetCore.Hosting:0xF00000000000:4, System.Net.Http:0xF00000000000:4
providers = Npgsql.Sql:0xF00000000000:4
"""


def cost(store: Store, path: str) -> float:
    """The requests are pipelined, so that waking up for each does not blur the difference."""
    clock = (~store.pid << 3) | 2  # This is what clock_getcpuclockid() returns.
    request = f"GET {path} HTTP/1.1\r\nHost: store\r\n"
    with socket.create_connection(("127.0.0.1", store.port)) as connection:
        began = time.clock_gettime_ns(clock)
        last = f"{request}Connection: close\r\n\r\n"
        connection.sendall((f"{request}\r\n" * (REQUESTS - 1) + last).encode())
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200") == REQUESTS
    return (time.clock_gettime_ns(clock) - began) / REQUESTS / 1000


def gap(stores: list[Store], path: str, rounds: int) -> float:
    return statistics.median(cost(stores[0], path) - cost(stores[1], path) for _ in range(rounds))


def main(runtime: Optional[int], rounds: int) -> None:
    with Sandbox() as sandbox:
        postgres, stock = Postgres(sandbox), start_store(sandbox, name="Stock")
        stores = [
            start_store(sandbox, runtime, postgres=postgres, stock=stock, env=STEADY)
            for _ in range(2)
        ]
        daemon = start_daemon(sandbox, config=CONFIG)
        before = [gap(stores, path, rounds) for path in PATHS.values()]

        def report(title: str) -> None:
            gaps = [gap(stores, path, rounds) - base for path, base in zip(PATHS.values(), before)]
            print(f"{title:>12}:", ", ".join(f"{us:+5.1f} {n}" for us, n in zip(gaps, PATHS)))

        def states() -> set[str]:
            return {each["state"] for each in daemon.listed(stores[0])["sessions"]}

        for profile, title in (("requests", "recorded"), ("stacks", "with stacks")):
            daemon.tell("attach", stores[0].pid, "--profile", profile)
            wait_for(lambda: states() == {"running"}, "the session to start")
            report(title)
            daemon.tell("detach", stores[0].pid)
            wait_for(lambda: not daemon.listed(stores[0])["attached"], "the session to end")
        report("left behind")


if __name__ == "__main__":
    arguments = [int(each) for each in sys.argv[1:]]
    main(arguments[0] if arguments else None, arguments[1] if len(arguments) > 1 else 15)
