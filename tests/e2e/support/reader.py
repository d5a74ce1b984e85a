"""Microsoft's TraceEvent, through tests/dotnet/Reader, whose Verbs/ say what each line holds."""

import functools
import json
import tempfile
from pathlib import Path
from typing import Any, Iterator

from . import dotnet
from .dotnet_trace import tool
from .process import run

PINNED = "3.1.23"  # what dotnet-trace uses
NEWEST = "4.0.0"
VERSIONS = (PINNED, NEWEST)

Line = dict[str, Any]


class Reader:
    """Each file is opened alone. Options such as provider= and event= go to the verb."""

    def __init__(self, version: str) -> None:
        self.version = version
        if version == PINNED:
            tool()
        properties: dict[str, list[str]] = {PINNED: ["TraceEvent=dotnet-trace"], NEWEST: []}
        folder = dotnet.project("Reader", *properties.get(version, [f"TraceEvent={version}"]))
        self._command = [dotnet.host(), folder / "Reader.dll"]
        assert self.run("version", Path("-")) == [{"version": version}]

    def lines(self, verb: str, *files: Path, **options: object) -> Iterator[Line]:
        assert files, "there are no files to read"
        flags = [f"--{key}={value}" for key, value in options.items() if value is not False]
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
            env = {"DOTNET_EnableDiagnostics": 0, "TMPDIR": scratch}
            run(*self._command, verb, *flags, *files, env=env, stdout=output)
            output.seek(0)
            yield from map(json.loads, output)

    def run(self, verb: str, *files: Path, **options: object) -> list[Line]:
        return list(self.lines(verb, *files, **options))

    def summaries(self, *files: Path) -> list[Line]:
        """Per file: {events, lost, processes: [{pid, name, events, counts}]}."""
        return self.run("summary", *files)

    def summary(self, file: Path) -> Line:
        return self.summaries(file)[0]

    def each_event(self, *files: Path, **options: object) -> Iterator[Line]:
        """{time, pid, tid, provider, event, id, version, fields}, with activity ids where there
        are any. stacks=True adds `stack`: names or addresses, innermost first."""
        stacks: dict[int, list[str]] = {}
        for event in self.lines("events", *files, **options):
            if "stack_id" in event:
                stack_id = event.pop("stack_id")
                event["stack"] = stacks[stack_id] = event.get("stack", stacks.get(stack_id))
            yield event

    def events(self, *files: Path, **options: object) -> list[Line]:
        return list(self.each_event(*files, **options))

    def marks(self, *files: Path) -> list[tuple[int, str]]:
        """The pid and the text of each of the workloads' `mark` events."""
        return [(each["pid"], each["fields"]["text"]) for each in self.events(*files, event="Mark")]

    def frames(self, file: Path, **options: object) -> Line:
        """{frames, named, addresses: [{pid, address, name, module, count}]}."""
        return self.run("frames", file, **options)[0]

    def stats(self, file: Path) -> dict[int, Line]:
        """By pid: {gc: {collections, pause_ms, max_pause_ms, each}, jit: {methods, names, ...}}."""
        return {process["pid"]: process for process in self.run("stats", file)[0]["processes"]}


def named(events: list[Line], name: str) -> list[Line]:
    return [event for event in events if event["event"] == name]


@functools.cache
def open_reader(version: str = NEWEST) -> Reader:
    return Reader(version)
