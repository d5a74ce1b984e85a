"""What the programs offer to scripts and queries, as sets of lines that can be compared.

record_release.py stores a release's lines in tests/released/, and test_released.py looks for each
of them among today's.
"""

import collections
import json
import re
import socket
from pathlib import Path
from typing import Any, Iterator

from .cli import command_names, nettrace, nettrace_json, printed
from .control import Connection
from .daemon import start_daemon
from .environment import ROOT, built
from .process import run
from .sandbox import Sandbox
from .shipping import Shipper
from .wait import wait_for
from .workload import start_workload

RELEASED = ROOT / "tests/released"

# Receipts hold a digest of this, so it names no folder of its own.
COPY_COMMAND = "command = install -D {file} copy/{key}"

LIVE_CONFIG = """
[limits]
hold_back = 50ms
[labels]
region = eu-west
[profile bursts]
providers = Acme-Orders
duration = 1s
every = 1h
[discovery]
profile = default, bursts
[trigger thrown]
on = exception
after = 0s
[ship copy]
command = true {file}
"""


def listed_under(heading: str, *command: str) -> list[str]:
    """The names in a section of a command's help."""
    section = nettrace(*command, "--help").stdout.split(f"\n{heading}:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\S+)", section, re.MULTILINE)


def flags() -> set[str]:
    """Commands, views, formats and flags, from the help texts."""
    helps = {name: run(built(name), "--help").stdout for name in ("nettraced", "nettrace")}
    helps |= {f"nettrace {name}": nettrace(name, "--help").stdout for name in command_names()}
    lines = set(helps)
    for command, text in helps.items():
        offered = "\n".join(re.findall(r"^(?:Usage:|  -).*", text, re.MULTILINE))
        found = re.findall(r"(?<![\w-])(--[a-z-]+|-[a-z])\b", offered)
        lines |= {f"{command} {flag}" for flag in found}
    lines |= {f"nettrace report {view}" for view in listed_under("Views", "report")}
    formats = listed_under("Formats", "convert")
    return lines | {f"nettrace convert --format {name}" for name in formats}


def _paths(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, path + "[]")


def _fields(source: str, value: object) -> set[str]:
    """A line for each key at any depth, such as "ps .processes[].pid"."""
    return {f"{source} {path}" for path in _paths(value)}


def _event_fields(events: list[dict[str, Any]]) -> set[str]:
    lines = set()
    for event in events:
        lines |= _fields("print", event | {"fields": None})
        lines |= _fields(f"event {event['provider']}/{event['event']}", event["fields"])
    return lines


def stored_fields(spool: Path) -> set[str]:
    """The JSON of the commands that read a spool."""
    lines = _event_fields(printed("--all", spool))
    views = [("report", view) for view in listed_under("Views", "report")]
    for command in [("info",), ("verify",), *views]:
        lines |= _fields(" ".join(command), nettrace_json(*command, spool))
    return lines


def event_counts(*args: object) -> set[str]:
    """How often `print --all` shows each process's events, such as "12 Nettraced/Exit 1"."""
    events = printed("--all", *args)
    counts = collections.Counter(f"{e['pid']} {e['provider']}/{e['event']}" for e in events)
    return {f"{name} {count}" for name, count in counts.items()}


def _metrics(text: str) -> set[str]:
    """Each metric's type, and each sample's name and labels. Some labels' values are fixed."""
    lines = set(re.findall(r"^# TYPE (.*)", text, re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)(?:{(.*)})? ", text, re.MULTILINE):
        lines.add(name)
        for label, value in re.findall(r'(\w+)="(.*?)"', labels):
            fixed = label in ("state", "cause", "le")
            lines.add(f"{name} {label}={value}" if fixed else f"{name} {label}")
    return lines


def live_interface(sandbox: Sandbox) -> tuple[set[str], set[str]]:
    """Runs a daemon through every command. Returns the fields of its JSON, and its metrics."""
    app = start_workload(sandbox, name="Orders")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(sandbox.sockets / "dotnet-diagnostic-4194305-1-socket"))
    daemon = start_daemon(sandbox, config=LIVE_CONFIG)
    daemon.wait_recording(app)
    app.run("gc")
    app.run("throw")
    daemon.wait_event("Trigger")
    daemon.tell("rotate")
    Shipper(sandbox, daemon.output, copy="command = true {file}").once()
    wait_for(lambda: "starts_in_seconds" in str(daemon.listed(app)), "the burst to end")

    lines = set()
    for command in (
        ("attach", app.pid),
        ("attach", app.pid, "--duration", "1h"),
        ("attach", "Orders", "--profile", "jit"),
        ("ps",),
        ("doctor",),
        ("doctor", app.pid),
        ("status",),
        ("snapshot", "--reason", "a test"),
        ("rotate",),
        ("reload",),
        ("detach", app.pid, "--added"),
    ):
        lines |= _fields(str(command[0]), daemon.ask(*command))
    requests: list[dict[str, Any]] = [
        {"command": "attach", "pid": app.pid, "profile": "jit", "duration": 60},
        {"command": "attach", "name": "Orders", "providers": "Acme", "force": False},
        {"command": "ps", "version": 1, "id": "first"},
        {"command": "doctor", "pid": app.pid},
        {"command": "status"},
        {"command": "metrics"},
        {"command": "snapshot", "before": "1m", "after": 0, "reason": "a test"},
        {"command": "rotate"},
        {"command": "reload"},
        {"command": "detach", "name": "Orders", "scope": "added"},
    ]
    with Connection(daemon.control) as connection:
        for request in requests:
            answer = connection.ask(**request)
            assert answer["ok"], (request, answer)
            lines |= _fields(f"protocol {request['command']}", answer)
        lines |= _fields("protocol failure", connection.ask(command="attach", name="Nobody"))
    survey = ["--survey", "--config", "/dev/null", "--socket-dir", sandbox.sockets]
    lines |= _fields("survey", json.loads(run(built("nettraced"), *survey).stdout))
    metrics = _metrics(daemon.tell("status", "--prometheus").stdout)

    app.finish()
    daemon.wait_recorder_events("Exit", app.pid)
    daemon.stop()
    lines |= _event_fields(printed("--all", "--provider", "Nettraced", daemon.output))
    for path in daemon.output.glob("*.summary.jsonl"):
        for line in path.read_text().splitlines():
            lines |= _fields("summary", json.loads(line))
    return lines, metrics


def sql_columns(folder: Path) -> set[str]:
    """The tables and views of the files in `folder`, and their columns with their types."""
    lines = set()
    for path in folder.glob("*.sql"):
        text = re.sub(r"--.*", "", path.read_text())
        tables = re.findall(r"(?:TABLE|VIEW)(?: IF NOT EXISTS)? (\S+)", text)
        columns = re.findall(r"^ +(\w+):? ('?[A-Z].*?),?$", text, re.MULTILINE)
        lines |= {f"{path.name} {table}" for table in tables}
        lines |= {f"{path.name} {name} {kind}" for name, kind in columns}
    return lines
