"""tests/dotnet/Store, a service with a real database and a second service behind it."""

import collections
import http.client
import json
import urllib.parse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from . import dotnet
from .cli import printed
from .exporting import nanoseconds
from .process import Args, Env
from .sandbox import Sandbox
from .servers import Postgres, request
from .wait import DEADLINE, wait_for
from .workload import Service


class Store(Service):
    @property
    def port(self) -> int:
        return urllib.parse.urlsplit(self.url).port or 0

    def request(self, path: str, method: str = "GET", **headers: str) -> tuple[int, bytes]:
        """Returns the status, whatever it is, and the body."""
        return request(self.port, method, path, headers=headers)

    def hang(self) -> http.client.HTTPConnection:
        """Returns once a request for /hang is open. It ends at a request for /release."""

        def hanging() -> int:
            return int(json.loads(self.get("/health"))["hanging"])

        before = hanging()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        connection.request("GET", "/hang")
        wait_for(lambda: hanging() > before, "a request to hang")
        return connection


def start_store(
    sandbox: Sandbox,
    runtime: Optional[int] = None,
    *,
    name: str = "Store",
    postgres: Optional[Postgres] = None,
    stock: Optional[Store] = None,
    env: Env = None,
    wrapper: Args = (),
    **options: Any,
) -> Store:
    """Without `postgres` or `stock`, the paths that need them fail. Its other name is Stock."""
    libraries = "new" if (runtime or dotnet.installed()) >= 10 else "old"
    assembly = dotnet.project("Store", f"Libraries={libraries}") / f"{name}.dll"
    settings: dict[str, object] = {"DOTNET_hostBuilder__reloadConfigOnChange": "false"}
    if postgres:
        settings["STORE_POSTGRES"] = postgres.connection
    if stock:
        # A name, so that there is something to resolve.
        settings["STORE_STOCK"] = f"http://localhost:{stock.port}"
    command = [*wrapper, dotnet.host(runtime), assembly]
    store = sandbox.start_as(Store, command, {**settings, **(env or {})}, **options)
    store.name = name
    store.wait_ready()
    return store


@dataclass(frozen=True)
class Shop:
    store: Store
    stock: Store
    postgres: Postgres


def start_shop(sandbox: Sandbox, runtime: Optional[int] = None, **options: Any) -> Shop:
    """A Store with all that it depends on. `options` are those of start_store()."""
    postgres = Postgres(sandbox)
    stock = start_store(sandbox, runtime, name="Stock")
    store = start_store(sandbox, runtime, postgres=postgres, stock=stock, **options)
    return Shop(store, stock, postgres)


def served_ms(store: Store, files: list[Path]) -> dict[str, list[float]]:
    """By route, the times from each request's start event to its stop event, shortest first.

    A client's own times are no bound for these: a request ends after its client has the answer.
    """
    begun = {}
    durations = collections.defaultdict(list)
    for event in printed(*files, "--pid", store.pid, "--provider", "Microsoft.AspNetCore.Hosting"):
        if event["event"] == "RequestStart":
            begun[event["activity"]] = event
        elif event["event"] == "RequestStop" and (start := begun.pop(event["activity"], None)):
            duration = (nanoseconds(event["time"]) - nanoseconds(start["time"])) / 1e6
            durations["{method} {path}".format(**start["fields"])].append(duration)
    return {route: sorted(each) for route, each in durations.items()}
