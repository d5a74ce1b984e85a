"""The other programs in a benchmark: dotnet-trace, TraceEvent, a plain copy and wrk."""

import contextlib
import json
import os
import re
import socket
import struct
import subprocess
from pathlib import Path
from typing import Iterator, Sequence

from support import dotnet, dotnet_trace
from support.environment import program
from support.process import Args, Process
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import DotnetProcess, Service

from .meter import Cost, cost_of

# The daemon's default profile, for collectors that do not know it by name.
DEFAULT_PROVIDERS = "Microsoft-Windows-DotNETRuntime:0x1C001:4"

IPC_HEADER = struct.Struct("<14sHBBH")
IPC_COLLECT_TRACING_2 = (0x02, 0x03)
IPC_OK = (0xFF, 0x00)
FORMAT_NETTRACE = 1
BUFFER_MB = 256

# `dotnet-trace report` took 1.5 GB for a trace of 24 MB, so it is not left to grow.
PATIENCE_SECONDS = 45


def trace_event(files: Sequence[Path]) -> tuple[int, float]:
    """The events that TraceEvent counts in the files, and the CPU seconds that took."""
    count = dotnet.project("bench/Count") / "Count.dll"
    answer = json.loads(cost_of(dotnet.host(), count, *files, env=dotnet_trace.ENV).output)
    return answer["events"], answer["cpu"]


def dotnet_trace_cost(scratch: Path, *args: object) -> Cost:
    env = dotnet_trace.ENV | {"TMPDIR": scratch}
    return cost_of(*dotnet_trace.tool(), *args, env=env, limit=PATIENCE_SECONDS)


def start_dotnet_trace(
    sandbox: Sandbox, target: DotnetProcess, path: Path, *args: object, wrapper: Args = ()
) -> Process:
    """Returns once it is recording. SIGINT has it finish the file."""
    command = [*wrapper, *dotnet_trace.tool(), "collect", "-p", target.pid, "-o", path, *args]
    collector = sandbox.start(*command, env=dotnet_trace.ENV, stdout=subprocess.DEVNULL)
    wait_for(lambda: path.exists() or not collector.running, "dotnet-trace to attach")
    assert path.exists(), collector.log
    return collector


def _collect_request(provider: str) -> bytes:
    name, keywords, level = provider.split(":")
    body = struct.pack("<II?I", BUFFER_MB, FORMAT_NETTRACE, False, 1)  # no rundown; one provider
    body += struct.pack("<QII", int(keywords, 16), int(level), len(name) + 1)
    body += f"{name}\0".encode("utf-16-le") + struct.pack("<I", 0)  # no arguments
    size = IPC_HEADER.size + len(body)
    return IPC_HEADER.pack(b"DOTNET_IPC_V1", size, *IPC_COLLECT_TRACING_2, 0) + body


def start_copy(sandbox: Sandbox, pid: int, provider: str, path: Path) -> Process:
    """The least a collector can do: cat(1) from a session's socket to a file, until its end."""
    (address,) = sandbox.sockets.glob(f"dotnet-diagnostic-{pid}-*-socket")
    with socket.socket(socket.AF_UNIX) as session, open(path, "wb") as file:
        session.connect(str(address))
        session.sendall(_collect_request(provider))
        _, size, *command, _ = IPC_HEADER.unpack(session.recv(IPC_HEADER.size, socket.MSG_WAITALL))
        assert tuple(command) == IPC_OK, f"process {pid} refused a session"
        session.recv(size - IPC_HEADER.size, socket.MSG_WAITALL)
        return sandbox.start("cat", stdin=session, stdout=file)


def on_core(index: int) -> Args:
    """A wrapper that keeps a program on the first (0) or the last (-1) core."""
    return ["taskset", "--cpu-list", sorted(os.sched_getaffinity(0))[index]]


@contextlib.contextmanager
def starting_on_core(index: int) -> Iterator[None]:
    """The same for the programs that this thread starts meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def load(sandbox: Sandbox, services: Sequence[Service], path: str, seconds: int) -> list[int]:
    """Runs wrk against all the services at once. Returns how many requests each answered."""
    wrk = [*on_core(-1), program("wrk"), "--threads=1", "--connections=16", f"-d{seconds}s"]
    counts = []
    for client in [sandbox.start(*wrk, service.url + path) for service in services]:
        assert client.popen.stdout
        report = client.popen.stdout.read().decode()
        found = re.search(r"(\d+) requests in", report)
        assert found and "Non-2xx" not in report, report + client.log
        counts.append(int(found[1]))
    return counts
