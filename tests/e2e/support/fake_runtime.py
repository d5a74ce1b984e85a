"""tests/fake-runtime, which is not .NET. `fake-runtime --help` lists its flags and faults."""

from typing import Any

from .environment import built
from .process import Args, Env
from .sandbox import Sandbox
from .workload import DotnetProcess

FAKE_PROVIDER = "Test-Fake"


class FakeRuntime(DotnetProcess):
    """`pids` has all its processes; `pid` and `hello` are of the first."""

    pids: list[int]
    _reports: list[dict[str, int]]

    def wait_sent(self) -> dict[int, int]:
        """Waits until a session of each process has had its series (or replay, counted in blocks),
        or was stopped. Returns how much each pid sent."""
        while len(self._reports) < len(self.pids):
            self._reports.append(self.read_json())
        reports, self._reports = self._reports, []
        return {each["pid"]: each.get("sent", each.get("blocks", 0)) for each in reports}

    def commands(self) -> list[str]:
        """The names of the IPC commands that it has served, in order."""
        return [line.rpartition(": ")[2] for line in self.log.splitlines()]


def start_fake_runtime(
    sandbox: Sandbox, *, processes: int = 1, env: Env = None, wrapper: Args = (), **flags: Any
) -> FakeRuntime:
    """Keywords become flags: count=9, fault="die", on_signal=True. Returns once all listen."""
    command = [*wrapper, built("fake-runtime"), f"--processes={processes}"]
    for key, value in flags.items():
        command.append(f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}"))
    fake = sandbox.start_as(FakeRuntime, command, env)
    fake.name = flags.get("name", "FakeRuntime")
    fake._reports = []
    hellos: list[dict[str, Any]] = []
    while len(hellos) < processes:
        line = fake.read_json()
        (hellos if "runtime" in line else fake._reports).append(line)
    fake.pids = sorted((hello["pid"] for hello in hellos), key=lambda pid: pid != fake.pid)
    fake.hello = hellos[0] | {"pid": fake.pids[0]}
    return fake
