"""A FUSE file system of the test's own, whose one file opens but never answers a read or an fsync.

Run as a program, this is its server. The mount is in the server's own namespace, and ends with it.
A number on its stdin makes it a slow disk instead: from then on, each takes that many seconds.
"""

import ctypes
import errno
import os
import struct
import sys
import threading

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FSYNC, FLUSH = 1, 2, 3, 14, 15, 18, 20, 25
INIT, INTERRUPT, BATCH_FORGET = 26, 36, 42
ROOT, FILE = 1, 2
WRITTEN = 1 << 32  # It lies in the future, so the file always looks fresh.


def attributes(node: int) -> bytes:
    mode = 0o40755 if node == ROOT else 0o100644
    return struct.pack("6Q10I", node, 4096, 8, 0, WRITTEN, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(device: int, unique: int, body: bytes, error: int = 0) -> None:
    os.write(device, struct.pack("IiQ", 16 + len(body), error, unique) + body)


def serve(folder: str) -> None:
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"hung", folder.encode(), b"fuse", 0, options) == 0
    delays: list[float] = []
    threading.Thread(target=lambda: delays.extend(map(float, sys.stdin)), daemon=True).start()
    print(flush=True)
    while request := os.read(device, 1 << 20):
        _, operation, unique, node = struct.unpack_from("IIQQ", request)
        if operation in (READ, FSYNC) and delays:
            content = bytes(4096 if operation == READ else 0)
            threading.Timer(delays[-1], answer, [device, unique, content]).start()
        if operation in (READ, FSYNC, INTERRUPT, FORGET, BATCH_FORGET):
            continue
        body = {
            INIT: struct.pack("4I2HI", 7, 22, 0, 0, 1, 1, 4096),
            LOOKUP: struct.pack("4Q2I", FILE, 0, 3600, 3600, 0, 0) + attributes(FILE),
            GETATTR: struct.pack("Q2I", 3600, 0, 0) + attributes(node),
            OPEN: bytes(16),
            FLUSH: b"",
            RELEASE: b"",
        }.get(operation)
        answer(device, unique, body or b"", -errno.ENOSYS if body is None else 0)


if __name__ == "__main__":
    serve(sys.argv[1])
