"""What /proc says about a test's own processes."""

import contextlib
import os
from pathlib import Path

from .environment import missing


def status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def rss_kib(pid: int) -> int:
    return int(status(pid)["VmRSS"].split()[0])


def anonymous_kib(pid: int) -> int:
    """The part of the RSS that no file backs: heap and stacks."""
    return int(status(pid)["RssAnon"].split()[0])


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def sockets(pid: int) -> int:
    count = 0
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(path).startswith("socket:")
    return count


def watches(pid: int, other: int) -> bool:
    """Whether it holds the other's folder in /proc open, as a connector does until the exit."""
    if not os.access(f"/proc/{pid}/fd", os.R_OK):
        missing("the right to look into the connector", cure="root has it")
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(path).split()[0] == f"/proc/{other}":
                return True
    return False


def only_child(pid: int) -> int:
    """Of a daemon that is ready, this is its connector."""
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def innermost(pid: int) -> int:
    """The process that a chain of wrappers has started."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return innermost(int(children[0])) if children else pid


def is_blocked_sending(pid: int) -> bool:
    """Whether one of its threads waits for room in a socket."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "wchan").read_text().startswith(("sock_alloc_send", "unix_stream_sendmsg")):
                return True
    return False
