"""Reads the OTLP requests that a Gate has seen. It shares nothing with the shipper's writer."""

import gzip
import struct
from collections import defaultdict
from typing import Any, Iterable, Iterator

from .gate import Request


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(data: bytes) -> dict[int, list[Any]]:
    """A message's values by their field: numbers for varints, and bytes for the rest."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, at = (8, at) if tag & 7 == 1 else _varint(data, at)
        size = number if tag & 7 else 0
        assert tag & 7 <= 2 and at + size <= len(data)
        fields[tag >> 3].append(data[at : at + size] if tag & 7 else number)
        at += size
    return fields


def _value(data: bytes) -> Any:
    ((kind, (value,)),) = _fields(data).items()
    return value.decode() if kind == 1 else value


def _attributes(pairs: list[bytes]) -> dict[str, Any]:
    found = {pair[1][0].decode(): _value(pair[2][0]) for pair in map(_fields, pairs)}
    assert len(found) == len(pairs)
    return found


def _items(requests: Iterable[Request], signal: str) -> Iterator[tuple[dict[str, Any], Any]]:
    for request in requests:
        if request.path.endswith(f"/v1/{signal}"):
            for group in map(_fields, _fields(gzip.decompress(request.body))[1]):
                resource = _attributes(_fields(group[1][0])[1])
                yield from ((resource, _fields(item)) for item in _fields(group[2][0])[2])


def logs(requests: Iterable[Request]) -> list[dict[str, Any]]:
    """Each has its attributes, its resource's, and "event", "body", "severity" and "time"."""
    return [
        {
            "event": record[12][0].decode(),
            "body": _value(record[5][0]),
            "severity": record[2][0],
            "time": struct.unpack("<Q", record[1][0])[0],
            **resource,
            **_attributes(record[6]),
        }
        for resource, record in _items(requests, "logs")
    ]


def sums(requests: Iterable[Request], name: str) -> list[dict[str, Any]]:
    """The points of a sum. Each has its attributes, its resource's, "start", "time" and "value"."""
    return [
        {
            "start": struct.unpack("<Q", point[2][0])[0],
            "time": struct.unpack("<Q", point[3][0])[0],
            "value": struct.unpack("<d" if point[4] else "<q", (point[4] or point[6])[0])[0],
            **resource,
            **_attributes(point[7]),
        }
        for resource, metric in _items(requests, "metrics")
        if metric[1] == [name.encode()]
        for point in map(_fields, _fields(metric[7][0])[1])
    ]


def counts(requests: Iterable[Request], name: str) -> list[dict[str, Any]]:
    """The last point of each series of a histogram, with attributes, "count" and "sum"."""
    last = {}
    for resource, metric in _items(requests, "metrics"):
        for point in map(_fields, _fields(metric[9][0])[1] if metric[1] == [name.encode()] else []):
            last[resource["service.instance.id"], point[2][0], *point[9]] = {
                "count": struct.unpack("<Q", point[4][0])[0],
                "sum": struct.unpack("<d", point[5][0])[0],
                **resource,
                **_attributes(point[9]),
            }
    return list(last.values())


def partial_success(rejected: int, message: str) -> bytes:
    """The body of such an answer. The count and the message must be small."""
    inner = bytes([8, rejected, 18, len(message)]) + message.encode()
    return bytes([10, len(inner)]) + inner


def status(message: str) -> bytes:
    """The body of a refusal."""
    return bytes([18, len(message)]) + message.encode()
