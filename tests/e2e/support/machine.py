"""A throwaway machine, for tests that install things, add users or look at "the whole host".

It has its own processes, mounts, network and IPC, and a copy-on-write view of /usr, /etc and /var
whose changes are kept in memory. It sees little of /sys, and none of the real machine's cgroups.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from . import dotnet
from .environment import program
from .namespaces import after, as_user, container, start_init
from .process import Process, run
from .sandbox import Sandbox
from .workload import Workload, start_workload

NAMESPACES = ["--mount", "--pid", "--net", "--ipc", "--uts"]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# An ordinary user, who owns the applications.
APP_UID = 61234


class Machine:
    def __init__(self, sandbox: Sandbox, *shared: Path) -> None:
        """`shared` are folders to show there too, read-only and at the same paths."""
        wrapper = container(*NAMESPACES)
        self.sandbox = sandbox
        script = Path(__file__).with_suffix(".sh")
        folders = [dotnet.host().parent, dotnet.project("Workload"), *shared]
        command = [*wrapper, "bash", script, sandbox.folder("machine"), *folders]
        self._pid = start_init(sandbox, command, {"PATH": PATH})
        # Leak checks need ptrace, which neither the unit nor a change of user allows.
        sanitizer = "ASAN_OPTIONS=exitcode=99:detect_leaks=0"
        self.env = [f"PATH={PATH}", "LANG=C.UTF-8", "HOME=/tmp", sanitizer]

    def __truediv__(self, path: str) -> Path:
        """One of its files, as the test reaches it. Absolute links would lead out of it."""
        return Path(f"/proc/{self._pid}/root") / path.lstrip("/")

    def write(self, path: str, text: str) -> None:
        self.run("install", "-D", "-m", "644", "/dev/null", path)
        self.run("tee", path, input=text)

    def enter(self, user: object = None, group: object = None) -> list[object]:
        """What to put before a command to run it there, by default as root."""
        command: list[object] = [program("nsenter"), f"--target={self._pid}", *NAMESPACES]
        command += ["env", "-i", *self.env]
        if user is not None:
            command += as_user(user, group or user)
        return command

    def run(
        self, *args: object, user: object = None, group: object = None, **options: Any
    ) -> "subprocess.CompletedProcess[Any]":
        return run(*self.enter(user, group), *args, **options)

    def json(self, *args: object, **options: Any) -> Any:
        return json.loads(self.run(*args, "--json", **options).stdout)

    def start(self, *args: object, user: object = None) -> Process:
        return self.sandbox.start(*self.enter(user), *args)

    def workload(self, name: str = "Orders") -> Workload:
        """An ordinary user's application, with a private TMPDIR that only that user can enter."""
        hide = after(f"mount -t tmpfs -o mode=700,uid={APP_UID} tmpfs /var/tmp")
        private = ["env", "TMPDIR=/var/tmp", "unshare", "--mount", *hide]
        wrapper = [*self.enter(), *private, *as_user(APP_UID, APP_UID)]
        return start_workload(self.sandbox, name=name, wrapper=wrapper)

    def marks(self, **options: Any) -> list[str]:
        """The texts of the `mark` events in the daemon's folder."""
        lines = self.run("nettrace", "print", "--format=json", "--event=Mark", **options).stdout
        return [json.loads(line)["fields"]["text"] for line in lines.splitlines()]
