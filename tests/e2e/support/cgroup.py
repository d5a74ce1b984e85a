"""A real limit on memory or CPU time: a child of the test's own cgroup, of version 1 or 2."""

from pathlib import Path
from typing import NoReturn

from .environment import missing
from .namespaces import after, quoted
from .sandbox import Sandbox
from .workload import Workload

MOUNTS = Path("/sys/fs/cgroup")


def _unavailable(controller: str) -> NoReturn:
    missing(
        f"the right to make a {controller} cgroup",
        cure="root has it with cgroup v1, and with v2 when it runs in the top cgroup",
    )


def _own_cgroup(controller: str) -> Path:
    """Its folder in the hierarchy that has this controller."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    paths = {name: path.lstrip("/") for _, names, path in lines for name in names.split(",")}
    if controller in paths:
        return MOUNTS / controller / paths[controller]
    return MOUNTS / paths[""] if "" in paths else _unavailable(controller)


def _make_child(sandbox: Sandbox, controller: str) -> Path:
    path = _own_cgroup(controller) / f"{sandbox.path.name}-{len(sandbox.processes)}"
    try:
        path.mkdir()
    except OSError:
        _unavailable(controller)
    sandbox.defer(path.rmdir)
    return path


class Subgroup:
    """A group without limits below one of the others, as a unit is below its slice."""

    def __init__(self, sandbox: Sandbox, parent: Path, name: str) -> None:
        if (control := parent / "cgroup.subtree_control").exists():
            offered = (parent / "cgroup.controllers").read_text().split()
            control.write_text(" ".join(f"+{each}" for each in offered))
        self.path = parent / name
        self.path.mkdir()
        sandbox.defer(self.remove)
        self.wrapper = after(f"echo $$ >{quoted(self.path / 'cgroup.procs')}")

    def remove(self) -> None:
        if self.path.exists():
            self.path.rmdir()


class CpuCgroup:
    """`wrapper` runs a command in it. It has no limit at first."""

    PERIOD_US = 100_000

    def __init__(self, sandbox: Sandbox) -> None:
        self.path = _make_child(sandbox, "cpu")
        files = [self.path / "cpu.max", self.path / "cpu.cfs_quota_us"]
        self._quota = next(filter(Path.exists, files), None) or _unavailable("cpu")
        self.wrapper = after(f"echo $$ >{quoted(self.path / 'cgroup.procs')}")

    def limit(self, cores: float) -> None:
        self._quota.write_text(str(round(cores * self.PERIOD_US)))


class MemoryCgroup:
    """`wrapper` runs a command in it. It cannot swap, so passing the limit kills."""

    def __init__(self, sandbox: Sandbox, limit: int) -> None:
        self.limit = limit
        self.path = _make_child(sandbox, "memory")
        if (self.path / "memory.max").exists():
            self._usage = self.path / "memory.current"
            settings = {"memory.max": limit, "memory.swap.max": 0}
        elif (self.path / "memory.limit_in_bytes").exists():
            self._usage = self.path / "memory.usage_in_bytes"
            settings = {"memory.limit_in_bytes": limit, "memory.swappiness": 0}
        else:
            _unavailable("memory")
        for name, value in settings.items():
            # A kernel without swap has no setting for it.
            if (self.path / name).exists():
                (self.path / name).write_text(str(value))
        self.wrapper = after(f"echo $$ >{quoted(self.path / 'cgroup.procs')}")

    def fill(self, app: Workload, percent: int) -> None:
        """Has a workload that runs in it take memory until this much of the limit is used."""
        used = app.run("fill", usage=self._usage, limit=self.limit, percent=percent)["used"]
        assert abs(100 * used / self.limit - percent) < 1, f"{used} of {self.limit} bytes are used"
