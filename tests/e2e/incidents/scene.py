"""What a case is, and how one is recorded. Nothing here knows an application.

    def play(scene: Scene) -> None:
        with scene.starting():
            service = ...  # Started in scene.sandbox, on scene.runtime.
        search = scene.traffic.add(service.url, "/search?q=a", rate=5)
        with scene.fault(alone=[service]):
            search.path = "/search?q=aaaaaaaaaaaaaaaaaaaaaaaa"

    CASES = [Case("search", "cpu_burn", "Library", ["Index.Match"], play)]
"""

import contextlib
import json
import shutil
import threading
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

from support.daemon import start_daemon
from support.process import Process
from support.sandbox import Sandbox

from .cores import Cores, move
from .traffic import Traffic

# The range that is asked about begins and ends this many seconds outside the fault.
MARGIN = 3

# Once set, it ends every case at its next sleep, so that each cleans up after itself.
interrupted = threading.Event()


@dataclass(frozen=True)
class Case:
    """`kind` is None for a healthy case. The answer must name one of `culprits`, if any."""

    name: str
    kind: Optional[str]
    service: str
    culprits: Sequence[str]
    play: Callable[["Scene"], None]


@dataclass(frozen=True)
class Lengths:
    """In seconds."""

    warm_up: float = 8
    normal: float = 15
    fault: float = 15
    healthy: float = 600


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Scene:
    """What a case plays on. It may add to `culprits` a name that is only known then."""

    def __init__(
        self, sandbox: Sandbox, runtime: int, lengths: Lengths, cores: Optional[Cores]
    ) -> None:
        self.sandbox = sandbox
        self.runtime = runtime
        self.lengths = lengths
        self.culprits: list[str] = []
        self.fault_began = self.fault_ended = 0.0
        self.clients: dict[str, dict[str, float]] = {}
        self.traffic = Traffic()
        sandbox.defer(self.traffic.close)
        self._cores = cores
        self.daemon = start_daemon(sandbox)
        self.daemon.wait_ready()

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Start services and make their first requests in this block, and add traffic after it.

        It has a core to itself, so they see one processor.
        """
        before = len(self.sandbox.processes)
        with self._own_core([]):
            yield
            if self._cores:
                move(self.sandbox.processes[before:], self._cores.shared)

    @contextlib.contextmanager
    def fault(self, alone: Sequence[Process] = ()) -> Iterator[None]:
        """Waits through the warm-up and the normal time. The block then sets off the fault, and
        is left when the fault's time is up.

        With `alone`, those processes and any that the block starts have one core to themselves,
        and the recording ends with the block.
        """
        self.sleep(self.lengths.warm_up + self.lengths.normal)
        with self._own_core(alone) if alone else contextlib.nullcontext():
            started = len(self.sandbox.processes)
            self.fault_began = time.time()
            yield
            self.sleep(self.fault_left)
            self.fault_ended = time.time()
            if alone:
                # What is still busy must not be left on the core, nor join the shared ones.
                self.finish()
                for process in [*alone, *self.sandbox.processes[started:]]:
                    process.kill()

    def sleep(self, seconds: float) -> None:
        if interrupted.wait(seconds):
            raise InterruptedError

    @property
    def fault_left(self) -> float:
        return self.fault_began + self.lengths.fault - time.time()

    @contextlib.contextmanager
    def _own_core(self, processes: Sequence[Process]) -> Iterator[None]:
        with self._cores.borrow() if self._cores else contextlib.nullcontext() as cpus:
            if cpus:
                move(processes, cpus)
            yield

    def finish(self) -> None:
        """Ends the recording while the services are still under load. A case need not call it."""
        if self.daemon.running:
            self.sleep(MARGIN)
            normal = self.fault_began - self.lengths.normal
            self.clients = {
                "normal": self.traffic.felt(normal, self.fault_began),
                "fault": self.traffic.felt(self.fault_began, self.fault_ended),
            }
            self.daemon.stop()
        self.traffic.stop()


def record(
    case: Case, runtime: int, folder: Path, lengths: Lengths, cores: Optional[Cores] = None
) -> None:
    """Plays a case, and leaves `spool`, `expected.json` and `logs.txt` in a new folder."""
    with Sandbox() as sandbox:
        scene = Scene(sandbox, runtime, lengths, cores)
        try:
            case.play(scene)
            scene.finish()
        finally:
            scene.traffic.stop()
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / "logs.txt").write_text(sandbox.logs())
        shutil.copytree(scene.daemon.output, folder / "spool")

    expected: dict[str, Any] = {"case": case.name, "runtime": runtime, "kind": case.kind}
    if case.kind:
        assert scene.fault_ended, f"{case.name} had no fault"
        expected |= {
            "service": case.service,
            "culprits": [*case.culprits, *scene.culprits],
            "since": timestamp(scene.fault_began - MARGIN),
            "until": timestamp(scene.fault_ended + MARGIN),
            "fault_since": timestamp(scene.fault_began),
            "fault_until": timestamp(scene.fault_ended),
            "clients": scene.clients,
        }
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
