"""A host of a test's own: a PID namespace in which a daemon sees only what the test starts.

It has the real machine's files. A test that changes those needs machine.py.
"""

import contextlib
import ctypes
import os
from pathlib import Path
from typing import Any, Iterator, Optional

from . import dotnet
from .daemon import Daemon, start_daemon
from .namespaces import after, container, start_init
from .proc import innermost
from .process import Args, Env, Process, run
from .sandbox import Sandbox
from .wait import wait_for
from .workload import Workload


def _ids(task: Path) -> list[int]:
    """A task's id in each namespace, from the test's own inwards."""
    (line,) = [each for each in (task / "status").read_text().splitlines() if "NSpid:" in each]
    return [int(word) for word in line.split()[1:]]


def _put_children_in(namespace: str) -> None:
    with open(namespace, "rb") as file:
        result = ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0)
    assert result == 0, os.strerror(ctypes.get_errno())


class Host:
    """Its processes are the test's own children, so their `pid` is not the one that pid() gives."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._init = start_init(sandbox, [*container(), *after("echo"), "cat"])
        self._wrapper = ["nsenter", "--target", self._init, "--mount"]

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        # `nsenter --pid` would fork, and pass no signal on.
        _put_children_in(f"/proc/{self._init}/ns/pid")
        try:
            yield
        finally:
            _put_children_in("/proc/self/ns/pid")

    def run(self, script: str) -> None:
        with self._entered():
            run(*self._wrapper, "sh", "-ec", script)

    def start(self, *command: object, env: Env = None) -> Process:
        with self._entered():
            return self.sandbox.start(*self._wrapper, *command, env=env)

    def daemon(self, *args: object, whole_host: bool = True, **options: Any) -> Daemon:
        """Returns once it has searched for the first time."""
        with self._entered():
            daemon = start_daemon(
                self.sandbox, *args, whole_host=whole_host, wrapper=self._wrapper, **options
            )
        daemon.wait_ready()
        return daemon

    def workload(self, *wrapper: object, command: Args = (), env: Env = None) -> Workload:
        """Does not wait for it: see wait_recording()."""
        command = [*self._wrapper, *wrapper, *(command or dotnet.command("Workload"))]
        with self._entered():
            return self.sandbox.start_as(Workload, command, env)

    def pid(self, process: Process) -> int:
        return _ids(Path(f"/proc/{innermost(process.pid)}"))[1]

    def tids(self, process: Process) -> set[int]:
        tids = set()
        for task in Path(f"/proc/{innermost(process.pid)}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                tids.add(_ids(task)[1])
        return tids

    def wait_recording(self, daemon: Daemon, app: Workload, count: int = 1) -> int:
        """Waits until the workload is ready and is being recorded, and returns its pid here."""
        app.wait_ready()
        pid = self.pid(app)
        daemon.wait_log(rf"recording .* \(pid {pid}\)", count)
        return pid

    def workload_with_pid(self, pid: int, command: Args) -> Workload:
        def attempt() -> Optional[Workload]:
            self.run(f"echo {pid - 1} >/proc/sys/kernel/ns_last_pid")
            app = self.workload(*after("read -r _"), command=command)
            if self.pid(app) == pid:
                return app
            app.close()
            return None

        app = wait_for(attempt, f"pid {pid} to be free")
        app.write_line("")
        return app
