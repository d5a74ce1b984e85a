"""Keeps cases that run side by side from disturbing each other.

Half of the cores are shared by all that is quiet. Each of the others is lent to one case at a
time, for its start-up or for a fault that takes much CPU time.
"""

import contextlib
import os
import queue
from pathlib import Path
from typing import Iterable, Iterator

from support.process import Process


def move(processes: Iterable[Process], cpus: set[int]) -> None:
    for process in processes:
        # A thread that starts during the first pass may inherit the old cores.
        for _ in range(2):
            for task in Path(f"/proc/{process.pid}/task").glob("*"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(task.name), cpus)


class Cores:
    """Confines the calling thread, and so all that it starts, to the shared cores."""

    def __init__(self) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        self.shared = set(cpus[: max(len(cpus) // 2, 1)])
        self._spare: queue.Queue[int] = queue.Queue()
        for cpu in cpus[len(cpus) // 2 :]:
            self._spare.put(cpu)
        os.sched_setaffinity(0, self.shared)

    @contextlib.contextmanager
    def borrow(self) -> Iterator[set[int]]:
        """Waits for a core. Processes that the calling thread starts meanwhile run on it."""
        cpu = self._spare.get()
        try:
            os.sched_setaffinity(0, {cpu})
            yield {cpu}
        finally:
            os.sched_setaffinity(0, self.shared)
            self._spare.put(cpu)
