"""What the daemon stores, beside the raw streams of the same events."""

from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator, Sequence

from support.daemon import start_daemon
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import DotnetProcess, start_service, start_workload

from . import peers
from .inputs import FLOOD_PROVIDER
from .meter import MB, packed_size_of, size_of
from .recording import FLOOD_EVENTS, FLOOD_FLAGS, UNLIMITED
from .table import Row, Settings, size_row


def _sizes(
    sandbox: Sandbox,
    apps: Sequence[DotnetProcess],
    provider: str,
    flags: Sequence[str],
    work: Callable[[], object],
) -> tuple[float, ...]:
    """Plain and compressed: of the daemon's files, and of copies made at the same time."""
    folder = sandbox.folder("raw")
    daemon = start_daemon(sandbox, "--set=output.compress=zstd", *flags)
    daemon.wait_recording(*apps)
    copies = [peers.start_copy(sandbox, app.pid, provider, folder / str(app.pid)) for app in apps]
    work()
    for app, copy in zip(apps, copies):
        app.finish()
        copy.wait()
    daemon.tell("rotate")
    wait_for(lambda: all(file.suffix == ".zst" for file in daemon.files()), "compression")
    status = daemon.ask("status")
    assert not any(status["lost"].values()), status
    raw = list(folder.iterdir())
    return status["bytes"] / MB, size_of(daemon.files()), size_of(raw), packed_size_of(raw)


def disk(settings: Settings) -> Iterator[Row]:
    """The daemon's files also hold method names. On .NET 10 they hold next to none of the
    events of `catch` and `finally`, which the copies get.
    """
    with Sandbox() as sandbox:
        services = [start_service(sandbox) for _ in range(3)]

        def load() -> None:
            peers.load(sandbox, services, "/mixed", settings.size(8))

        sizes = _sizes(sandbox, services, peers.DEFAULT_PROVIDERS, UNLIMITED, load)
    yield size_row("3 services, default profile", *sizes)
    with Sandbox() as sandbox, ThreadPoolExecutor(3) as threads:
        apps = [start_workload(sandbox) for _ in range(3)]

        def flood() -> None:
            count = settings.size(FLOOD_EVENTS)
            for flooding in [threads.submit(app.run, "flood", count=count) for app in apps]:
                flooding.result()

        sizes = _sizes(sandbox, apps, FLOOD_PROVIDER, FLOOD_FLAGS, flood)
    yield size_row("3 real floods at once", *sizes)
