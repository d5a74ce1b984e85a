"""Real .NET processes to trace: tests/dotnet/Workload and tests/dotnet/Service."""

import json
import socket
import struct
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Optional

from . import dotnet, proc
from .process import Args, Env, Process
from .sandbox import Sandbox
from .wait import DEADLINE

PROVIDER = "Test-Workload"
SHAPES_PROVIDER = "Test-Shapes"

# For --providers. On .NET Core 3.1 an EventSource that is enabled with no keywords stays silent.
EVENTS = f"{PROVIDER}:0xFFFFFFFFFFFFFFFF:4,{SHAPES_PROVIDER}:0xFFFFFFFFFFFFFFFF:4"

# A session needs this for Start and Stop events to carry activity ids.
ACTIVITY_IDS = "System.Threading.Tasks.TplEventSource:0x80:4"

PROCESS_INFO = b"DOTNET_IPC_V1\0" + struct.pack("<HBBH", 20, 4, 0, 0)


class DotnetProcess(Process):
    """`hello` is its first line: "pid" as it sees itself, and "runtime"."""

    name: str
    hello: dict[str, Any]

    def wait_ready(self) -> None:
        # A runtime that has waited at a diagnostic port for five seconds says so on stdout.
        while not (line := self.read_line()).startswith("{"):
            continue
        self.hello = json.loads(line)

    @property
    def tmpdir(self) -> Path:
        return Path(self.env["TMPDIR"])

    @property
    def socket(self) -> Path:
        (path,) = self.tmpdir.glob(f"dotnet-diagnostic-{self.hello['pid']}-*-socket")
        return path

    def ask_runtime(self) -> None:
        """Gets an answer from its diagnostics server, which has then done all earlier commands. A
        provider is enabled before its session streams, and an exit in between delivers nothing."""
        with socket.socket(socket.AF_UNIX) as tool:
            tool.settimeout(DEADLINE)
            tool.connect(str(self.socket))
            tool.sendall(PROCESS_INFO)
            assert tool.makefile("rb").read().startswith(b"DOTNET_IPC_V1")

    def finish(self) -> None:
        """Has it exit normally, which also makes the runtime flush and end its sessions."""
        self.close_stdin()
        assert self.wait() == 0, self.log


class Workload(DotnetProcess):
    def send(self, command: str, **keys: object) -> None:
        words = [f"{key}={urllib.parse.quote(str(value))}" for key, value in keys.items()]
        self.write_line(" ".join([command, *words]))

    def receive(self) -> dict[str, Any]:
        answer: dict[str, Any] = self.read_json()
        assert "error" not in answer, answer["error"]
        return answer

    def run(self, command: str, **keys: object) -> dict[str, Any]:
        """Runs a command of tests/dotnet/Workload/Commands/ to its end, and returns the answer."""
        self.send(command, **keys)
        return self.receive()

    def spend(self, cpu_ms: int, command: str, **keys: object) -> int:
        """Repeats a command until its thread has used this much CPU time, and returns how much."""
        pid = proc.innermost(self.pid)
        before = proc.main_thread_cpu_ms(pid)
        while (spent := proc.main_thread_cpu_ms(pid) - before) < cpu_ms:
            self.run(command, **keys)
        return spent

    def spin(self, cpu_ms: int) -> int:
        """The command alone goes by the wall clock, and does little on a busy machine."""
        return self.spend(cpu_ms, "spin", ms=min(cpu_ms, 100))


class Service(DotnetProcess):
    @property
    def url(self) -> str:
        return str(self.hello["url"])

    def get(self, path: str, times: int = 1) -> bytes:
        """Requests a path, and returns the last body."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        body = b""
        for _ in range(times):
            with opener.open(self.url + path, timeout=DEADLINE) as response:
                body = response.read()
        return body


def _start(
    kind: type[DotnetProcess],
    sandbox: Sandbox,
    runtime: Optional[int] = None,
    *,
    name: str = "",
    args: Args = (),
    env: Env = None,
    wrapper: Args = (),
    wait: bool = True,
    **options: Any,
) -> DotnetProcess:
    command = [*wrapper, *dotnet.command(kind.__name__, runtime, name), *args]
    process = sandbox.start_as(kind, command, env, **options)
    process.name = name or kind.__name__
    if wait:
        process.wait_ready()
        major = int(process.hello["runtime"].split(".")[0])
        assert major == (runtime or dotnet.installed()), process.hello
    return process


def start_workload(sandbox: Sandbox, runtime: Optional[int] = None, **options: Any) -> Workload:
    """Options: `name` (Billing, Orders or Search), `args`, `env`, `wrapper` (a command to run it
    under), and `wait=False` for a process that starts suspended: call wait_ready() later."""
    process = _start(Workload, sandbox, runtime, **options)
    assert isinstance(process, Workload)
    return process


def start_service(sandbox: Sandbox, runtime: Optional[int] = None, **options: Any) -> Service:
    """As start_workload(). Its names are Catalog, Checkout and Shipping; `args` are paths that it
    keeps requesting from itself."""
    process = _start(Service, sandbox, runtime, **options)
    assert isinstance(process, Service)
    return process
