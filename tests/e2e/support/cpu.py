"""The kernel's CPU samples, where the machine gives them and where it does not."""

import ctypes
import mmap
import os
import struct
import warnings
from pathlib import Path
from typing import Any, Iterator

from . import proc
from .cli import printed
from .daemon import Daemon
from .recorder_events import recorder_events
from .wait import wait_for
from .workload import Workload

PROVIDER = "Universal.Events"

# For `config`, in tests that count a process's sessions or events.
NO_SAMPLES = "[cpu]\nsamples = no\n"

SYS_PIDFD_GETFD = 438
PERF_RECORD_SAMPLE = 9
DATA_HEAD_OFFSET = 1024


def goes_without_samples(recorder: Daemon, pid: int) -> bool:
    """False once the daemon can sample this recorded process and unwind its stacks. If it cannot,
    this stops it, checks that the file says so, and warns that the test has covered only that."""
    status = recorder.ask("status")["cpu"]
    if status["available"]:
        recorder.wait_named(pid)
        return False
    recorder.wait_recorder_events("Unsupported", pid)
    files = recorder.stop()
    assert "cpu" in [each["Feature"] for each in recorder_events(files, pid, "Unsupported")]
    assert not samples(files)
    warnings.warn(f"only the lack of CPU samples was tested, since {status['reason']}")
    return True


def samples(files: list[Path], *args: object) -> list[dict[str, Any]]:
    events = printed(*files, "--provider", PROVIDER, *args)
    return [each for each in events if each.get("provider") == PROVIDER]


def sampled_ms(found: list[dict[str, Any]]) -> int:
    return sum(each["fields"]["Value"] for each in found)


def _borrow_events(recorder: Daemon) -> list[int]:
    connector = proc.only_child(recorder.pid)
    paths = Path(f"/proc/{connector}/fd").iterdir()
    numbers = [int(path.name) for path in paths if "perf_event" in os.path.realpath(path)]
    pidfd = os.pidfd_open(connector)
    libc = ctypes.CDLL(None, use_errno=True)
    borrowed = [libc.syscall(SYS_PIDFD_GETFD, pidfd, number, 0) for number in numbers]
    os.close(pidfd)
    assert borrowed and min(borrowed) >= 0, os.strerror(ctypes.get_errno())
    return borrowed


def timers_ns(recorder: Daemon) -> int:
    """For how long the daemon's timers have run in all."""
    total = 0
    for fd in _borrow_events(recorder):
        total += struct.unpack("Q", os.read(fd, 8))[0]
        os.close(fd)
    return total


def _rings(recorder: Daemon) -> Iterator[mmap.mmap]:
    maps = Path(f"/proc/{proc.only_child(recorder.pid)}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if "perf_event" in line]
    fds = _borrow_events(recorder)
    try:
        # The owners of the rings were opened first.
        for fd, (start, end) in zip(sorted(fds), spans):
            with mmap.mmap(fd, int(end, 16) - int(start, 16)) as ring:
                yield ring
    finally:
        for fd in fds:
            os.close(fd)


def pids_in_rings(recorder: Daemon) -> list[int]:
    """The pid of each sample that the kernel has ever written to the daemon's rings."""
    pids = []
    for ring in _rings(recorder):
        at = mmap.PAGESIZE
        head = at + struct.unpack_from("Q", ring, DATA_HEAD_OFFSET)[0]
        assert head <= len(ring), "the ring has wrapped"
        while at < head:
            kind, _, length, pid = struct.unpack_from("IHHI", ring, at)
            pids += [pid] if kind == PERF_RECORD_SAMPLE else []
            at += length
    return pids


def burn(recorder: Daemon, app: Workload, **keys: object) -> dict[str, Any]:
    """Runs that command once the rings are empty, so that a slow inspector cannot lose it all."""

    def unread() -> int:
        ends = [struct.unpack_from("QQ", ring, DATA_HEAD_OFFSET) for ring in _rings(recorder)]
        return sum(head - tail for head, tail in ends)

    wait_for(lambda: not unread(), "the inspector to empty the rings")
    return app.run("burn", **keys)
