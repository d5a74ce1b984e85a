"""A pseudo-terminal, for what programs show only to people."""

import contextlib
import fcntl
import os
import re
import struct
import termios

from .wait import wait_for


class Terminal:
    """Use it in a `with` block, and give `fd` to a process as its stdout or stderr."""

    def __init__(self, rows: int = 24, columns: int = 100) -> None:
        self._master, self.fd = os.openpty()
        os.set_blocking(self._master, False)
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._shown = b""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)
        os.close(self._master)

    @property
    def text(self) -> str:
        """All that was written so far, control codes included."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._shown += os.read(self._master, 1 << 16)
        return self._shown.decode(errors="replace")

    def wait_text(self, pattern: str) -> "re.Match[str]":
        return wait_for(lambda: re.search(pattern, self.text), f"{pattern!r} on the terminal")
