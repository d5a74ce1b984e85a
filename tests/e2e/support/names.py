"""How well a file's frames are named, judged by the runtime's own full rundown."""

import bisect
import collections
import dataclasses
from pathlib import Path, PurePosixPath

from .providers import RUNDOWN
from .reader import Line, Reader

# For dotnet-trace, when only its rundown is wanted.
RUNDOWN_ONLY = ("--providers", "Test-Nothing")

METHOD_START, METHOD_END, MODULE_END = 143, 144, 154
INFERRED = 0x100000


def full_name(method: Line) -> str:
    """The name that TraceEvent makes of a method event's fields."""
    _, parenthesis, parameters = method["MethodSignature"].partition("(")
    return f"{method['MethodNamespace']}.{method['MethodName']}{parenthesis}{parameters}"


@dataclasses.dataclass
class Score:
    """Counts the frames that the rundown names."""

    frames: int = 0
    same_module: int = 0
    misses: "collections.Counter[tuple[str, str]]" = dataclasses.field(
        default_factory=collections.Counter
    )
    names: set[str] = dataclasses.field(default_factory=set, repr=False)

    @property
    def share(self) -> float:
        """Of frames with the same name."""
        return 1 - sum(self.misses.values()) / self.frames

    def reaches(self, namespace: str) -> bool:
        return any(name.startswith(namespace) for name in self.names)


class Rundown:
    """The methods in a capture by dotnet-trace."""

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
                continue
            score.frames += frame["count"]
            score.names.add(full_name(method))
            if frame["name"] != full_name(method):
                score.misses[full_name(method), frame["name"]] += frame["count"]
            elif frame["module"].lower() == self._modules.get(method["ModuleID"], "").lower():
                score.same_module += frame["count"]
        return score
