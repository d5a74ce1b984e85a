"""The programs that `nettrace convert` writes for. See also heph.py and trace_viewer.py."""

import subprocess
from pathlib import Path
from typing import Any

from .environment import missing, program
from .process import run
from .sandbox import Sandbox


def babeltrace(*args: object, **options: Any) -> tuple[list[str], str]:
    """babeltrace2's lines and warnings."""
    result = run(program("babeltrace2"), "--no-delta", *args, env={"TZ": "UTC"}, **options)
    return result.stdout.split("\n")[:-1], result.stderr


def ctf_events(path: Path) -> list[dict[str, Any]]:
    """The events as babeltrace2's library decodes them. Arrays lose their length fields."""
    try:
        import bt2
    except ImportError:
        missing("python3-bt2")

    def plain(field: Any) -> Any:
        if isinstance(field, bt2._StructureFieldConst):
            names = [name for name in field if not (name[0] == "_" and name.endswith("_length"))]
            return {name: plain(field[name]) for name in names}
        if isinstance(field, bt2._ArrayFieldConst):
            return [plain(element) for element in field]
        if isinstance(field, bt2._StringFieldConst):
            return str(field)
        return float(field) if isinstance(field, bt2._RealFieldConst) else int(field)

    return [
        plain(message.event.packet.context_field)
        | plain(message.event.common_context_field)
        | {
            "time": message.default_clock_snapshot.ns_from_origin,
            "name": message.event.name,
            "fields": plain(message.event.payload_field),
        }
        for message in bt2.TraceCollectionMessageIterator(str(path))
        if isinstance(message, bt2._EventMessageConst)
    ]


def pprof(sandbox: Sandbox, *args: object) -> str:
    result = run(program("go"), "tool", "pprof", *args, env={"HOME": sandbox.path}, timeout=540)
    return str(result.stdout)


def flamegraph(*args: object) -> "subprocess.CompletedProcess[str]":
    """flamegraph.pl, which Debian ships as a part of Devel::NYTProf."""
    find = "print grep(-e, map(qq($_/Devel/NYTProf/flamegraph.pl), @INC))"
    script = run(program("perl"), "-e", find).stdout or missing("libdevel-nytprof-perl")
    return run(program("perl"), script, *args)
