"""Microsoft's tools, used on a process that the daemon records, and the providers they share."""

import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, Callable

from .cli import nettrace, printed
from .daemon import Daemon
from .dotnet_trace import ENV, capture, tool
from .process import run
from .sandbox import Sandbox
from .recorder_events import recorder_events
from .wait import DEADLINE, wait_for
from .workload import EVENTS, DotnetProcess, Workload, start_service, start_workload


def _report(name: str, app: Workload, *args: object) -> str:
    env = ENV | {"TMPDIR": app.tmpdir}
    return str(run(*tool(name), "report", "--process-id", app.pid, *args, env=env).stdout)


def gcdump_names_types(app: Workload) -> bool:
    report = _report("dotnet-gcdump", app)
    named = "Workload.Events" in report and "System.String" in report and "UNKNOWN" not in report
    if not named:
        print(report, file=sys.stderr)
    return named


def stack_names_methods(app: Workload) -> bool:
    return "Workload.Program.Main" in _report("dotnet-stack", app, "--duration", "00:00:01")


def trace_has_events(sandbox: Sandbox, app: Workload) -> bool:
    with capture(sandbox, app, "--providers", EVENTS) as path:
        app.run("mark", text="for dotnet-trace")
    return [each["fields"]["text"] for each in printed(path, "--event", "Mark")] == [
        "for dotnet-trace"
    ]


def counters_is_served(sandbox: Sandbox, app: Workload) -> bool:
    """Runs dotnet-counters until it has readings of the workload's Meter, or has been refused."""
    path = sandbox / f"counters-{len(sandbox.processes)}.csv"
    # It writes in pieces of 10 KB, which the runtime's own counters fill within seconds.
    command = [*tool("dotnet-counters"), "collect", "--process-id", app.pid, "--output", path]
    command += ["--format", "csv", "--counters", "System.Runtime,Test-Meter"]
    collector = sandbox.start(*command, env=ENV | {"TMPDIR": app.tmpdir}, stdout=subprocess.DEVNULL)

    def has_readings() -> bool:
        app.run("meter", counter="theirs")
        return path.exists() and bool(re.search(r",Test-Meter,theirs.*,[1-9]", path.read_text()))

    wait_for(lambda: not collector.running or has_readings(), "dotnet-counters' readings")
    collector.signal(signal.SIGINT)
    collector.wait()
    return has_readings()


@dataclass(frozen=True)
class SharedProvider:
    """A provider with one state for the whole process: any session's end silences the others."""

    name: str
    flags: tuple[str, ...]  # for the daemon, and for `nettrace attach`
    rival: str  # what dotnet-trace asks of it
    event: str
    start: Callable[..., DotnetProcess]
    emit: Callable[[Any, str], object]

    def wait_recorded(
        self, daemon: Daemon, app: DotnetProcess, text: str, timeout: float = DEADLINE
    ) -> None:
        """Has the application keep sending `text` through it, until that is on disk."""

        def attempt() -> bool:
            self.emit(app, text)
            args = ["--provider", self.name, "--event", self.event, daemon.output]
            return text in nettrace("print", *args, status=None).stdout

        wait_for(attempt, f"{text!r} of {self.name} to be recorded", timeout)

    def wait_recorded_again(
        self, daemon: Daemon, app: DotnetProcess, timeout: float = DEADLINE
    ) -> None:
        """Twice, since the first text may slip in before the other session has quite ended."""
        self.wait_recorded(daemon, app, "afterwards", timeout)
        self.wait_recorded(daemon, app, "later", timeout)

    def attach_briefly(self, daemon: Daemon, app: DotnetProcess) -> None:
        daemon.tell("attach", app.pid, *self.flags, "--duration", "1s")
        wait_for(
            lambda: not any("ends_in_seconds" in each for each in daemon.listed(app)["sessions"]),
            "the attach to end",
        )

    def trace_briefly(self, sandbox: Sandbox, app: DotnetProcess) -> None:
        with capture(sandbox, app, "--providers", self.rival):
            self.emit(app, "meanwhile")

    def has_stated_gap(self, daemon: Daemon, app: DotnetProcess) -> bool:
        """Whether the files say that its first session went off, and then on again."""
        events = recorder_events([daemon.output], app.pid, "SessionOn", "SessionOff")
        session = next(each["Session"] for each in events if self.name in each.get("Providers", ""))
        changes = [each["event"] for each in events if each["Session"] == session]
        return ("SessionOff", "SessionOn") in zip(changes, changes[1:])


_LISTENER = "Microsoft-Diagnostics-DiagnosticSource:0x2:4:FilterAndPayloadSpecs=Test-Listener"
_METER = "System.Diagnostics.Metrics:0x2:4:RefreshInterval=1;Metrics=Test-Meter"

LOGS = SharedProvider(
    "Microsoft-Extensions-Logging",
    flags=("--profile", "logs"),
    rival="Microsoft-Extensions-Logging:0x4:4",
    event="FormattedMessage",
    start=start_service,
    emit=lambda service, text: service.get(f"/log?text={text}"),
)
DIAGNOSTIC_SOURCE = SharedProvider(
    "Microsoft-Diagnostics-DiagnosticSource",
    flags=("--providers", _LISTENER),
    rival=_LISTENER,
    event="Event",
    start=start_workload,
    emit=lambda app, text: app.run("diagnostic", city=text),
)
# The profile reads once a minute, and none of the workload's Meters; --providers overrides both.
METERS = SharedProvider(
    "System.Diagnostics.Metrics",
    flags=("--profile", "counters", "--providers", _METER),
    rival=f"{_METER};SessionId=rival",
    event="CounterRateValuePublished",
    start=start_workload,
    emit=lambda app, text: app.run("meter", counter=text),
)
