"""A test's private folder, and the processes that it started."""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any, Callable, TypeVar

from .process import Args, Env, Process

P = TypeVar("P", bound=Process)


class Sandbox:
    """`sockets` is the TMPDIR of the test's .NET processes, and all that its daemons look at."""

    def __init__(self) -> None:
        # A socket's path is limited to 107 bytes, which pytest's own folders can pass.
        self.path = Path(tempfile.mkdtemp(prefix="nt", dir="/tmp"))
        self.sockets = self.folder("s")
        self.processes: list[Process] = []
        self._logs = self.folder("logs")
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(shutil.rmtree, self.path, ignore_errors=True)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def defer(self, cleanup: Callable[[], object]) -> None:
        """Runs `cleanup` at the end, once the processes started after this call have ended."""
        self._cleanup.callback(cleanup)

    def start_as(self, kind: type[P], args: Args, env: Env = None, **options: Any) -> P:
        log_path = self._logs / f"{len(self.processes)}.log"
        process = kind(args, log_path, {"TMPDIR": self.sockets, **(env or {})}, **options)
        self.processes.append(process)
        self._cleanup.callback(process.close)
        return process

    def start(self, *args: object, env: Env = None, **options: Any) -> Process:
        """Starts any program; `options` go to subprocess.Popen. They end in reverse order."""
        return self.start_as(Process, args, env, **options)

    def logs(self) -> str:
        return "".join(f"$ {' '.join(each.args)}\n{each.log[-8000:]}" for each in self.processes)
