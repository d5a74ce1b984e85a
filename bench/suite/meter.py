"""CPU time and memory, of commands that end and of processes that go on."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterable, Mapping, TypeVar

from support.environment import built, program
from support.process import Env, Process, environment, run

from .table import Sample

K = TypeVar("K")
V = TypeVar("V")

MB = 1_000_000
CPUCLOCK_SCHED = 2
TIMED_OUT = 124


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system, in seconds
    memory: float  # peak RSS, in MB
    output: str = ""
    finished: bool = True  # or else stopped at its time limit, so that the figures are lower bounds


def cost_of(*command: object, env: Env = None, limit: int = 0) -> Cost:
    """GNU time gives the memory, since a child of ours would start from our own peak."""
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as output:
        wrappers = [program("time"), "--quiet", "-f%M", "-o", peak.name]
        wrappers += ["timeout", str(limit)] if limit else []
        args = [str(arg) for arg in (*wrappers, *command)]
        child = subprocess.Popen(args, env=environment(env), stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert child.returncode in (0, TIMED_OUT), f"{command[:4]} failed:\n{output.read()}"
        cpu, memory = usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024 / MB
        return Cost(cpu, memory, output.read(), child.returncode == 0)


def nettrace_cost(*args: object) -> Cost:
    return cost_of(built("nettrace"), *args)


def quiet_cost(*args: object) -> Cost:
    """For a command of nettrace whose output is too large to keep."""
    return cost_of("sh", "-c", 'exec "$@" >/dev/null', "sh", built("nettrace"), *args)


def interleave(runs: int, contenders: Mapping[K, Callable[[], V]]) -> dict[K, list[V]]:
    """Runs each in turn, so that a change in the machine's speed reaches them all."""
    results: dict[K, list[V]] = {name: [] for name in contenders}
    for turn in range(runs):
        for name in list(contenders)[:: -1 if turn % 2 else 1]:
            results[name].append(contenders[name]())
    return results


def family(process: Process) -> list[int]:
    """Its pid and its descendants': the daemon counts with its connector and its inspector."""
    pids = [process.pid]
    for parent in pids:
        pids += map(int, run("pgrep", "--parent", parent, status=None).stdout.split())
    return pids


def cpu_seconds(pids: Iterable[int]) -> float:
    """By the clock of clock_getcpuclockid(3), because /proc counts in steps of 10 ms."""
    return sum(time.clock_gettime(~pid << 3 | CPUCLOCK_SCHED) for pid in pids)


def pss(pids: Iterable[int]) -> float:
    """In MB."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.partition("\nPss:")[2].split()[0]) for text in texts) * 1024 / MB


def peak_rss(pids: Iterable[int]) -> float:
    """In MB."""
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(text.partition("\nVmHWM:")[2].split()[0]) for text in texts) * 1024 / MB


def seconds_of(costs: Iterable[Cost]) -> Sample:
    return Sample((cost.cpu for cost in costs), "s")


def memory_of(costs: Iterable[Cost]) -> Sample:
    return Sample((cost.memory for cost in costs), "MB")


def size_of(files: Iterable[Path]) -> float:
    """In MB."""
    return sum(file.stat().st_size for file in files) / MB


def packed_size_of(files: Iterable[Path]) -> float:
    """In MB, at zstd's default level, which is the daemon's."""
    with tempfile.NamedTemporaryFile() as packed:
        subprocess.run([program("zstd"), "--stdout", *files], stdout=packed, check=True)
        return size_of([Path(packed.name)])


class CoreShare:
    """The percentage of one core that some processes have used since this was made."""

    def __init__(self, pids: Iterable[int]) -> None:
        self.pids = list(pids)
        self.began, self.before = time.monotonic(), cpu_seconds(self.pids)

    def read(self) -> float:
        return 100 * (cpu_seconds(self.pids) - self.before) / (time.monotonic() - self.began)
