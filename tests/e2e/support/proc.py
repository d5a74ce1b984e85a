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


def open_paths(pid: int) -> list[str]:
    paths = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(path))
    return paths


def sockets(pid: int) -> int:
    return sum(path.startswith("socket:") for path in open_paths(pid))


def watches(pid: int, other: int) -> bool:
    """Whether it holds the other's folder in /proc open, as a connector does until the exit."""
    if not os.access(f"/proc/{pid}/fd", os.R_OK):
        missing("the right to look into the connector", cure="root has it")
    return any(path.split()[0] == f"/proc/{other}" for path in open_paths(pid))


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def only_child(pid: int) -> int:
    """Of a daemon that is ready, this is its connector, and of that its inspector."""
    (child,) = children(pid)
    return child


def innermost(pid: int) -> int:
    """The process that a chain of wrappers has started."""
    started = children(pid)
    return innermost(started[0]) if started else pid


def is_sandboxed_inspector(pid: int) -> bool:
    """Whether it is a live one that has added its filter to those that it inherited."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        own = status(pid)
        inherited = status(os.getpid())["Seccomp_filters"]
        alive = own["Name"] == "nettraced-insp" and not own["State"].startswith("Z")
        return alive and int(own["Seccomp_filters"]) > int(inherited)
    return False


def is_blocked_sending(pid: int) -> bool:
    """Whether one of its threads waits for room in a socket."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "wchan").read_text().startswith(("sock_alloc_send", "unix_stream_sendmsg")):
                return True
    return False


def _cpu_ms(stat: Path) -> int:
    user, system = stat.read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 // os.sysconf("SC_CLK_TCK")


def cpu_ms(pid: int) -> int:
    """The kernel's own count of a process's CPU time."""
    return _cpu_ms(Path(f"/proc/{pid}/stat"))


def main_thread_cpu_ms(pid: int) -> int:
    """The same without the runtime's threads, whose compiling and tracing can take a fifth."""
    return _cpu_ms(Path(f"/proc/{pid}/task/{pid}/stat"))
