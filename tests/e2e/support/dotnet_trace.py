"""Microsoft's dotnet-trace: an independent collector, and a consumer of our files."""

import contextlib
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterator

from . import dotnet
from .environment import CACHE, missing
from .process import run
from .sandbox import Sandbox
from .wait import wait_for
from .workload import DotnetProcess

# The tool is a .NET process too, and must not show up among those being recorded.
ENV: dict[str, object] = {"DOTNET_EnableDiagnostics": 0, "DOTNET_ROLL_FORWARD": "Major"}


def tool(name: str = "dotnet-trace") -> list[Path]:
    found = sorted(CACHE.glob(f"tools/.store/{name}/*/*/*/tools/*/any/{name}.dll"))
    return [dotnet.host(), found[-1]] if found else missing(name)


def dotnet_trace(*args: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Runs a command such as `convert` or `report` to its end."""
    return run(*tool(), *args, env=ENV, **options)


@contextlib.contextmanager
def capture(sandbox: Sandbox, target: DotnetProcess, *args: object) -> Iterator[Path]:
    """Runs `dotnet-trace collect ARGS` on the target for the length of a `with` block. The file is
    complete, rundown included, once the block has ended."""
    path = sandbox / f"capture-{len(sandbox.processes)}.nettrace"
    command = [*tool(), "collect", "--process-id", target.pid, "--output", path, *args]
    env = ENV | {"TMPDIR": target.tmpdir}
    collector = sandbox.start(*command, env=env, stdout=subprocess.DEVNULL)

    # It creates the file once the runtime has accepted the session.
    wait_for(lambda: path.exists() or not collector.running, "dotnet-trace to attach")
    assert path.exists(), collector.log
    yield path
    collector.signal(signal.SIGINT)
    assert collector.wait() == 0, collector.log
