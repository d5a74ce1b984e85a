"""A strict reader of Heph's trace format 0.1.0, written from its specification. Heph's own
converter fails on arrays and on packets over 128 bytes."""

import io
import struct
from typing import Any

METADATA_MAGIC = 0x75D11D4D
EVENT_MAGIC = 0xC1FC1FB7
ARRAY = 0x80
STRING = 4
NUMBERS = {1: "Q", 2: "q", 3: "d"}


def _read(packet: io.BytesIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(">" + layout, packet.read(struct.calcsize(">" + layout)))


def _value(packet: io.BytesIO, kind: int) -> Any:
    if kind & ARRAY:
        return [_value(packet, kind ^ ARRAY) for _ in range(*_read(packet, "H"))]
    if kind == STRING:
        (size,) = _read(packet, "H")
        return _read(packet, f"{size}s")[0].decode()
    return _read(packet, NUMBERS[kind])[0]


def _event(packet: io.BytesIO, size: int) -> dict[str, Any]:
    event = dict(zip(("stream", "counter", "substream", "start", "end"), _read(packet, "IIQQQ")))
    event |= {"description": _value(packet, STRING), "attributes": {}}
    while packet.tell() < size:
        name = _value(packet, STRING)
        assert name not in event["attributes"], event
        event["attributes"][name] = _value(packet, *_read(packet, "B"))
    return event


def read_heph(data: bytes) -> tuple[int, list[dict[str, Any]]]:
    """The epoch, which must come first, and the events."""
    stream = io.BytesIO(data)
    assert _read(stream, "II") == (METADATA_MAGIC, 23) and _value(stream, STRING) == "epoch"
    (epoch,) = _read(stream, "Q")
    events = []
    while stream.tell() < len(data):
        magic, size = _read(stream, "II")
        assert magic == EVENT_MAGIC
        events.append(_event(io.BytesIO(stream.read(size - 8)), size - 8))
    return epoch, events
