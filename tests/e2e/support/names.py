"""How well a file's frames are named, judged by the runtime's own full rundown."""

import bisect
import collections
import dataclasses
import socket
import struct
from pathlib import Path, PurePosixPath
from typing import Optional

from .providers import RUNDOWN
from .reader import Line, Reader
from .wait import DEADLINE
from .workload import DotnetProcess

METHOD_START, METHOD_END, MODULE_END = 143, 144, 154
METHOD_LOCATION = 60000

# Optimized after counting calls, and the two instrumented tiers on the way there.
LATER_TIERS = (4, 6, 7)

IPC_MAGIC, IPC_OK = b"DOTNET_IPC_V1\0", b"\xff\x00"
IPC_HEADER_SIZE, REPLY_SIZE = 20, 28
EVENTPIPE, STOP_TRACING, COLLECT_TRACING = 2, 1, 2
NETTRACE_FORMAT, BUFFER_MB = 1, 256


def _send(app: DotnetProcess, command: int, body: bytes) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(DEADLINE)
    connection.connect(str(app.socket))
    header = struct.pack("<HBBH", IPC_HEADER_SIZE + len(body), EVENTPIPE, command, 0)
    connection.sendall(IPC_MAGIC + header + body)
    return connection


def _session_id(connection: socket.socket) -> bytes:
    reply = b""
    while len(reply) < REPLY_SIZE and (more := connection.recv(REPLY_SIZE - len(reply))):
        reply += more
    assert len(reply) == REPLY_SIZE and reply[16:18] == IPC_OK, reply
    return reply[IPC_HEADER_SIZE:]


def take_rundown(app: DotnetProcess, path: Path) -> Path:
    """Starts and stops an empty session, and saves what the runtime sends."""
    name = "Test-Nothing\0"
    provider = struct.pack("<QII", 0, 0, len(name)) + name.encode("utf-16-le") + bytes(4)
    settings = struct.pack("<III", BUFFER_MB, NETTRACE_FORMAT, 1)
    with _send(app, COLLECT_TRACING, settings + provider) as session:
        with _send(app, STOP_TRACING, _session_id(session)), session.makefile("rb") as stream:
            path.write_bytes(stream.read())
    return path


def full_name(method: Line) -> str:
    """The name that TraceEvent makes of a method event's fields."""
    _, parenthesis, parameters = method["MethodSignature"].partition("(")
    return f"{method['MethodNamespace']}.{method['MethodName']}{parenthesis}{parameters}"


def locations(reader: Reader, file: Path, module: str) -> dict[int, Optional[tuple[str, int]]]:
    """By token, the source file and line of each method that `file` names in a module."""
    events = reader.events(file, provider=RUNDOWN)

    def fields(event_id: int) -> list[Line]:
        return [event["fields"] for event in events if event["id"] == event_id]

    signatures = {
        each["ModuleID"]: each["ManagedPdbSignature"]
        for each in fields(MODULE_END)
        if PurePosixPath(each["ModuleILPath"]).name == f"{module}.dll"
    }
    known = {
        (each["ManagedPdbSignature"], each["MethodToken"]): (each["File"], each["Line"])
        for each in fields(METHOD_LOCATION)
    }
    return {
        each["MethodToken"]: known.get((signatures[each["ModuleID"]], each["MethodToken"]))
        for each in fields(METHOD_START)
        if each["ModuleID"] in signatures and each["MethodNamespace"].startswith(f"{module}.")
    }


def assert_located(reader: Reader, file: Path, assembly: Path) -> None:
    """Each method of the assembly that the file names has the location that its PDB gives."""
    expected = {e["token"]: (e["file"], e["line"]) for e in reader.run("locations", assembly)}
    found = locations(reader, file, assembly.stem)
    assert found == {token: expected.get(token) for token in found}
    assert any(found.values())


@dataclasses.dataclass
class Score:
    """Counts the frames that the rundown names."""

    frames: int = 0
    same_module: int = 0
    misses: "collections.Counter[tuple[str, Optional[str]]]" = dataclasses.field(
        default_factory=collections.Counter
    )
    names: set[str] = dataclasses.field(default_factory=set, repr=False)
    beyond: set[str] = dataclasses.field(default_factory=set, repr=False)  # that only we name
    recompiled: set[str] = dataclasses.field(default_factory=set, repr=False)  # of `names`

    @property
    def share(self) -> float:
        """Of frames with the same name."""
        return 1 - sum(self.misses.values()) / self.frames

    @property
    def wrong(self) -> list[tuple[str, Optional[str]]]:
        """The misses that have another name, rather than none."""
        return [miss for miss in self.misses if miss[1]]

    @property
    def missed(self) -> set[str]:
        return {expected for expected, _ in self.misses}

    def reaches(self, namespace: str) -> bool:
        return any(name.startswith(namespace) for name in self.names)


class Rundown:
    """The methods in a file from take_rundown()."""

    def __init__(self, reader: Reader, capture: Path) -> None:
        events = reader.events(capture, provider=RUNDOWN)
        self._reader = reader
        self._modules = {
            event["fields"]["ModuleID"]: PurePosixPath(event["fields"]["ModuleILPath"]).stem
            for event in events
            if event["id"] == MODULE_END
        }
        self.methods = [event["fields"] for event in events if event["id"] == METHOD_END]
        self.methods.sort(key=lambda method: int(method["MethodStartAddress"]))
        self._starts = [method["MethodStartAddress"] for method in self.methods]

    def scores(self, *files: Path, **options: object) -> list[Score]:
        """Each file is opened alone. Options, such as provider=, choose the events."""
        return [self._score(each) for each in self._reader.run("frames", *files, **options)]

    def _score(self, frames: Line) -> Score:
        score = Score()
        for frame in frames["addresses"]:
            method = self.methods[bisect.bisect(self._starts, frame["address"]) - 1]
            if not 0 <= frame["address"] - method["MethodStartAddress"] < method["MethodSize"]:
                score.beyond |= {frame["name"]} - {None}
                continue
            score.frames += frame["count"]
            score.names.add(full_name(method))
            if method.get("OptimizationTier") in LATER_TIERS:
                score.recompiled.add(full_name(method))
            if frame["name"] != full_name(method):
                score.misses[full_name(method), frame["name"]] += frame["count"]
            elif frame["module"].lower() == self._modules.get(method["ModuleID"], "").lower():
                score.same_module += frame["count"]
        return score
