"""A fake SQL Server on loopback: just enough of the TDS protocol for SqlClient to log in, without
encryption, and to run commands. It runs no SQL. Each command affects one row, or fails if it names
"missing"."""

import socketserver
import struct
import threading

from .sandbox import Sandbox

PRELOGIN, LOGIN, RESPONSE = 0x12, 0x10, 0x04
LAST_PACKET = 0x01
DONE_ERROR, DONE_COUNT = 0x02, 0x10
NO_SUCH_PROCEDURE = 2812

# Two options, each with its offset and size: the version 16.0, and "encryption is not supported".
PRELOGIN_ANSWER = struct.pack(">BHHBHHB6sB", 0, 11, 6, 1, 17, 1, 0xFF, b"\x10\0\x03\xe8\0\0", 2)


def _text(text: str, length: str = "B") -> bytes:
    return struct.pack(f"<{length}", len(text)) + text.encode("utf-16-le")


def _token(kind: int, body: bytes) -> bytes:
    return struct.pack("<BH", kind, len(body)) + body


def _done(status: int, rows: int = 0) -> bytes:
    return struct.pack("<BHHQ", 0xFD, status, 0xC5, rows)


def _answer(kind: int, request: bytes) -> bytes:
    if kind == PRELOGIN:
        return PRELOGIN_ANSWER
    if kind == LOGIN:
        database = _token(0xE3, b"\x01" + _text("shop") + _text(""))
        collation = _token(0xE3, b"\x07\x05\x09\x04\xd0\x00\x34\x00")
        accepted = _token(0xAD, b"\x01\x74\0\0\x04" + _text("A fake") + b"\x10\0\x03\xe8")
        return database + collation + accepted + _done(0)
    if "missing".encode("utf-16-le") in request:
        error = struct.pack("<IBB", NO_SUCH_PROCEDURE, 1, 16) + _text("It is missing.", "H")
        return _token(0xAA, error + _text("fake") + _text("") + bytes(4)) + _done(DONE_ERROR)
    return _done(DONE_COUNT, 1)


class _Connection(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        request = b""
        while len(header := self.rfile.read(8)) == 8:
            kind, status, size = struct.unpack(">BBH4x", header)
            request += self.rfile.read(size - 8)
            if status & LAST_PACKET:
                answer, request = _answer(kind, request), b""
                header = struct.pack(">BBHHBx", RESPONSE, LAST_PACKET, len(answer) + 8, 0, 1)
                self.wfile.write(header + answer)


def start_fake_sql_server(sandbox: Sandbox) -> str:
    """Returns its connection string."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    sandbox.defer(server.server_close)
    sandbox.defer(server.shutdown)
    port = server.server_address[1]
    return f"Server=127.0.0.1,{port};Database=shop;User ID=store;Password=secret;Encrypt=False"
