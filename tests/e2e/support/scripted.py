"""NetTrace v6 files written event by event, for times, losses and damage that no real process can
be made to produce. Each method returns the whole blocks that it adds."""

import struct
from datetime import datetime, timezone
from typing import Any, Sequence, Union

from .providers import RUNTIME

SECOND = 10**9
END = bytes(4)
BOOT_ID = "0123abcd-0000-0000-0000-000000000000"

TRACE, EVENT, METADATA, SEQUENCE_POINT, STACK, THREAD, LABELS = 1, 2, 3, 4, 5, 6, 8
OBJECT, BYTE, INT32, INT64, STRING, ARRAY = 1, 6, 9, 11, 18, 19
VARINT, VARUINT, FIXED_ARRAY, CHAR8, BOOL8 = 20, 21, 22, 23, 26
SORTED = 1 << 31

Fields = dict[str, Union[int, str]]


def utc(text: str) -> int:
    """Nanoseconds for a time such as "2020-06-01 03:10"."""
    return int(datetime.fromisoformat(text).replace(tzinfo=timezone.utc).timestamp()) * SECOND


def utf16(text: str) -> bytes:
    return text.encode("utf-16-le") + bytes(2)


def _varuint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varuint(number >> 7)


def _string(text: str) -> bytes:
    return _varuint(len(text.encode())) + text.encode()


def _sized(data: bytes) -> bytes:
    return struct.pack("<H", len(data)) + data


def _block(kind: int, body: bytes) -> bytes:
    return struct.pack("<I", len(body) | kind << 24) + body


def declare(*pairs: tuple[str, bytes]) -> bytes:
    """A list of fields. Each is a name and an encoded type, such as bytes([ARRAY, INT32])."""
    return struct.pack("<H", len(pairs)) + b"".join(_sized(_string(n) + t) for n, t in pairs)


class Script:
    """One file. Its ticks are UTC nanoseconds, unless `ticks` says what they were when it was
    opened, and `keys` go into its Trace block. Each process has one thread, unless thread() adds
    more."""

    def __init__(
        self, opened: int, sequence: int = 1, pointer_size: int = 8, ticks: int = 0, **keys: str
    ) -> None:
        date = datetime.fromtimestamp(opened // SECOND, timezone.utc)
        self.name = f"web-{date:%Y%m%dT%H%M%SZ}-{sequence:06}.nettrace"
        parts = (date.year, date.month, 0, date.day, date.hour, date.minute, date.second, 0)
        pairs = ["HostName", "web", *(["BootId", BOOT_ID] if ticks else [])]
        pairs += [text for pair in keys.items() for text in pair]
        ticks = ticks or opened // SECOND * SECOND
        clock = struct.pack("<8HQQII", *parts, ticks, SECOND, pointer_size, len(pairs) // 2)
        self.data = b"Nettrace" + struct.pack("<3I", 0, 6, 0)
        self.data += _block(TRACE, clock + b"".join(map(_string, pairs)))
        self._sequences: dict[int, int] = {}
        self._events = 0

    @property
    def finished(self) -> bytes:
        return self.data + END

    def _add(self, blocks: bytes) -> bytes:
        self.data += blocks
        return blocks

    def process(self, pid: int, service: str) -> bytes:
        return self.thread(pid, pid, pid + 1, service)

    def thread(self, index: int, pid: int, tid: int, service: str, /, **keys: str) -> bytes:
        """Events name it by `index`, in place of a pid. `keys` go into its row."""
        pairs = {"boot_id": BOOT_ID, "start_time": "1", "service": service} | keys
        row = _varuint(index) + b"\2" + _varuint(pid) + b"\3" + _varuint(tid)
        row += b"".join(b"\4" + _string(key) + _string(value) for key, value in pairs.items())
        self._sequences[index] = 0
        return self._add(_block(THREAD, _sized(row)))

    def foreign_thread(self, index: int, pid: int, tid: int) -> bytes:
        """A row of another tool's, which has only the ids."""
        self._sequences[index] = 0
        row = _varuint(index) + b"\2" + _varuint(pid) + b"\3" + _varuint(tid)
        return self._add(_block(THREAD, _sized(row)))

    def lose(self, time: int, pid: int, count: int) -> bytes:
        """A loss that only a sequence point shows."""
        self._sequences[pid] += count
        point = struct.pack("<QII", time, 0, 1) + _varuint(pid) + _varuint(self._sequences[pid])
        return self._add(_block(SEQUENCE_POINT, point))

    def event(
        self,
        time: int,
        pid: int,
        name: str = "Mark",
        fields: Union[Fields, bytes] = b"",
        *,
        provider: str = "Shop",
        event_id: int = 1,
        version: int = 0,
        stack: Sequence[int] = (),
        true_time: int = 0,
        lost: int = 0,
        layout: bytes = b"",
        capture: int = 0,
    ) -> bytes:
        """`fields` may be a bare payload, with a `layout` from declare() or none. `true_time` makes
        it late; `lost` went before it; `capture` is the thread that wrote it, if another did."""
        number = self._events = self._events + 1
        described = fields if isinstance(fields, dict) else {}
        row = _varuint(number) + _string(provider) + _varuint(event_id) + _string(name)
        row += layout or struct.pack("<H", len(described))
        payload = b"" if isinstance(fields, dict) else fields
        for key, value in described.items():
            row += _sized(_string(key) + bytes([STRING if isinstance(value, str) else INT64]))
            payload += utf16(value) if isinstance(value, str) else struct.pack("<q", value)
        frames = struct.pack(f"<I{len(stack)}Q", 8 * len(stack), *stack)
        label = b"\x86" + _string("original_timestamp") + _varuint(2 * (true_time or time))

        by = capture or pid
        self._sequences[by] += 1 + lost
        head = (number | SORTED, self._sequences[by], pid, by, 0, number if stack else 0, time)
        event = struct.pack("<IIQQIIQII", *head, number if true_time else 0, len(payload)) + payload
        return self._add(
            _block(METADATA, bytes(2) + _sized(row + _sized(bytes([9, version]))))
            + _block(STACK, struct.pack("<II", number, 1) + frames)
            + (_block(LABELS, struct.pack("<II", number, 1) + label) if true_time else b"")
            + _block(EVENT, struct.pack("<HHQQI", 20, 0, time, time, len(event)) + event)
        )

    def mark(self, time: int, pid: int, text: str, true_time: int = 0, lost: int = 0) -> bytes:
        return self.event(time, pid, "Mark", {"text": text}, true_time=true_time, lost=lost)

    def attach(self, time: int, pid: int, unit: str) -> bytes:
        fields: Fields = {"Unit": unit, "Providers": "Shop"}
        return self.event(time, pid, "Attach", fields, provider="Nettraced", event_id=1)


class CollectLinux(Script):
    """A file in the layout of `dotnet-trace collect-linux`: a thread of no process writes every
    event, each string is declared as one character, and the runtime's events have no names or
    versions. A process's own row has its pid as its index, and its thread has the next number."""

    WRITER = 1

    def __init__(self, opened: int, interval: int = SECOND // 1000) -> None:
        super().__init__(opened, ExpectedCPUSamplingRate=str(interval))
        self.now = opened
        self.foreign_thread(self.WRITER, 0, 0)

    def _universal(
        self, row: int, source: tuple[str, int, str], stack: Sequence[int] = (), **fields: Any
    ) -> None:
        provider, event_id, name = source
        types = [(k, bytes([CHAR8 if isinstance(v, str) else VARUINT])) for k, v in fields.items()]
        values = (
            _sized(v.encode()) if isinstance(v, str) else _varuint(v) for v in fields.values()
        )
        self.event(
            self.now,
            row,
            name,
            b"".join(values),
            provider=provider,
            event_id=event_id,
            stack=stack,
            layout=declare(*types),
            capture=self.WRITER,
        )

    def system(self, pid: int, event_id: int, name: str, **fields: Union[int, str]) -> None:
        self._universal(pid, ("Universal.System", event_id, name), (), **fields)

    def start(self, pid: int, name: str, existing: bool = True) -> None:
        self.foreign_thread(pid, pid, 0)
        self.foreign_thread(pid + 1, pid, pid + 1)
        kind = (0, "ExistingProcess") if existing else (1, "ProcessCreate")
        self.system(pid, *kind, NamespaceId=pid, Name=name, NamespaceName="Unknown")

    def mapping(self, pid: int, number: int, code: range, path: str, metadata: int = 0) -> None:
        ends = {"StartAddress": code[0], "EndAddress": code[-1], "FileOffset": 0}
        self.system(pid, 3, "ProcessMapping", Id=number, **ends, FileName=path, MetadataId=metadata)

    def symbol(self, pid: int, mapping: int, code: range, name: str) -> None:
        ends = {"StartAddress": code[0], "EndAddress": code[-1]}
        self.system(pid, 4, "ProcessSymbol", Id=self._events, MappingId=mapping, **ends, Name=name)

    def sample(self, pid: int, stack: Sequence[int], name: str = "cpu") -> None:
        self.now += SECOND // 1000
        self._universal(pid + 1, ("Universal.Events", len(name), name), stack, Value=1)

    def runtime(self, pid: int, event_id: int, payload: bytes, stack: Sequence[int] = ()) -> None:
        self.now += SECOND // 1000
        self.event(
            self.now,
            pid + 1,
            f"Unknown({event_id})",
            payload,
            provider=RUNTIME,
            event_id=event_id,
            stack=stack,
            capture=self.WRITER,
        )
