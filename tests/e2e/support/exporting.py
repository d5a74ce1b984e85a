"""The traces that the tests of `nettrace convert` share."""

import calendar
import struct
import time
from pathlib import Path
from typing import Any

from . import cli
from .dotnet_trace import capture
from .providers import RUNTIME, SAMPLER
from .sandbox import Sandbox
from .scripted import ARRAY, BOOL8, BYTE, CHAR8, FIXED_ARRAY, INT32, OBJECT, STRING, VARINT
from .scripted import Script, declare, utc, utf16
from .workload import ACTIVITY_IDS, EVENTS, start_workload

PROVIDERS = f"{EVENTS},{ACTIVITY_IDS},{RUNTIME}:0xC001:5,{SAMPLER}:0:4"
MESSAGE = 'a "quoted"; <b>\\\n\x1b[31m é'
THROWN, REQUESTS, WAITS = 4, 3, 2

# In the scripted traces, the clock reads TICKS at UTC.
UTC, TICKS, MS = utc("2020-02-29 03:12"), 5 * 10**9, 10**6

HOSTILE_SERVICE = '../-a "b"\n\x1b'
ODD_NAMES = ("struct", "Bool", "a.b", "a_b", "a_b", "é", "", "9", "uint8_t", "_x")


def record(sandbox: Sandbox, name: str) -> Path:
    """A real process that does a little of everything, as dotnet-trace records it."""
    app = start_workload(sandbox, name=name)
    with capture(sandbox, app, "--providers", PROVIDERS) as path:
        app.run("wait-enabled")
        app.run("shapes")
        app.run("series", count=10, threads=2)
        app.run("activities", count=REQUESTS, ms=5)
        app.run("gc", count=2)
        app.run("throw", count=THROWN, message=MESSAGE)
        app.run("contend", count=WAITS, ms=20)
        app.run("allocate", mb=5)
        app.spin(200)
    app.finish()
    return path


def lossy(path: Path) -> Path:
    """Pid 10 loses 5 events before its first, 7 between two and 11 after its last. Pid 20 is used
    by two processes in turn, which lose none."""
    script = Script(UTC, ticks=TICKS)
    first, second, earlier, later = 1, 2, 3, 4
    script.thread(first, 10, 11, "Orders")
    script.thread(second, 10, 12, "Orders")
    script.thread(earlier, 20, 21, HOSTILE_SERVICE)
    script.thread(later, 20 + (1 << 22), 21, "Billing", pid="20", start_time="2")
    script.lose(TICKS, first, 5)
    for ms, thread in enumerate((first, second, earlier), 1):
        script.event(TICKS + ms * MS, thread, "Tick", {"n": ms})
    script.lose(TICKS + 4 * MS, first, 7)
    script.event(TICKS + 5 * MS, first, "Tick", {"n": 5})
    script.lose(TICKS + 6 * MS, second, 11)
    script.event(TICKS + 7 * MS, later, "Tick", {"n": 7})
    path.write_bytes(script.finished)
    return path


def odd(path: Path) -> Path:
    """Names and types that formats have trouble with, and payloads that do not fit."""
    names = declare(*((name, bytes([BYTE])) for name in ODD_NAMES))
    point = bytes([OBJECT]) + declare(("x", bytes([INT32])), ("tags", bytes([ARRAY, STRING])))
    nested = declare(
        ("grid", bytes([ARRAY, ARRAY, BYTE])),
        ("points", bytes([ARRAY]) + point),
        ("nothing", bytes([OBJECT]) + declare()),
        ("flags", bytes([ARRAY, BOOL8])),
    )
    points = b"\1\0" + struct.pack("<i", -1) + b"\1\0" + utf16("t")
    newer = declare(("small", bytes([VARINT])), ("code", bytes([FIXED_ARRAY, CHAR8, 3, 0])))
    number = declare(("n", bytes([INT32])))
    events = [
        ("Nested", nested, b"\2\0\1\0\1\2\0\2\3" + points + b"\2\0\1\0"),
        ("Newer", newer, b"\5a\0b"),
        ("Number", number, b"\7\0\0\0"),
        ("Number", number, b"\7\0\0\0\xca\xfe"),
        ("Number", number, b"\7\0"),
    ]
    script = Script(UTC, ticks=TICKS)
    script.process(30, "Odd")
    script.event(
        TICKS, 30, "Names", bytes(range(len(ODD_NAMES))), provider='P"\\\x1b', layout=names
    )
    for ms, (name, layout, payload) in enumerate(events, 1):
        script.event(TICKS + ms * MS, 30, name, payload, layout=layout)
    path.write_bytes(script.finished)
    return path


def convert(sandbox: Sandbox, format_name: str, *args: object) -> Path:
    output = sandbox / f"{len(list(sandbox.path.iterdir()))}.{format_name}"
    cli.nettrace("convert", "--format", format_name, *args, "-o", output)
    return output


def nanoseconds(rfc3339: str) -> int:
    whole = calendar.timegm(time.strptime(rfc3339[:19], "%Y-%m-%dT%H:%M:%S"))
    return whole * 10**9 + int(rfc3339[20:29])


def printed(*args: object) -> list[dict[str, Any]]:
    """The events as `nettrace print` has them, with times in nanoseconds."""
    return [event | {"time": nanoseconds(event["time"])} for event in cli.printed(*args)]
