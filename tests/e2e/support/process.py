"""Child processes: each in a process group of its own, which ends with the test."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path
from signal import SIGTERM
from typing import Any, Mapping, Optional, Sequence

from .wait import DEADLINE, wait_for

Args = Sequence[object]
Env = Optional[Mapping[str, object]]

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+:\d+: runtime error: ")

# What the test runner's surroundings must not pass on to the programs under test.
INHERITED_NOISE = re.compile(
    r"NOTIFY_SOCKET|LISTEN_|WATCHDOG_|JOURNAL_STREAM|DOTNET_Diag|DOTNET_EnableDiag|COMPlus_"
)


def environment(extra: Env = None) -> dict[str, str]:
    base = {key: value for key, value in os.environ.items() if not INHERITED_NOISE.match(key)}
    return base | {key: str(value) for key, value in (extra or {}).items()}


def run(
    *args: object, status: Optional[int] = 0, env: Env = None, **options: Any
) -> "subprocess.CompletedProcess[Any]":
    """Runs a program to its end. Fails on a sanitizer report, or a status other than `status`.

    Output is captured as text; `options` go to subprocess.run. A `status` of None accepts any.
    """
    command = [str(arg) for arg in args]
    defaults: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    options = defaults | {"timeout": 2 * DEADLINE} | options
    result = subprocess.run(command, env=environment(env), check=False, **options)
    errors = os.fsdecode(result.stderr or "")
    assert not SANITIZER_REPORT.search(errors), f"{command}:\n{errors}"
    assert status in (None, result.returncode), f"{command} gave {result.returncode}:\n{errors}"
    return result


class Process:
    """A running program. Its stderr goes to a log; its stdin and stdout are pipes."""

    def __init__(self, args: Args, log_path: Path, env: Env = None, **options: Any) -> None:
        self.args = [str(arg) for arg in args]
        self.log_path = log_path
        self.env = environment(env)
        self._unread = b""
        with open(log_path, "ab") as log:
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
            options.setdefault("stderr", log)
            self.popen: "subprocess.Popen[bytes]" = subprocess.Popen(
                self.args,
                env=self.env,
                bufsize=0,
                start_new_session=True,
                **options,
            )
        self.pid = self.popen.pid

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    @property
    def running(self) -> bool:
        # Not reaping until close() keeps the pid, and so the group's id, from being reused.
        return self._status() is None

    def _status(self) -> Optional[int]:
        if self.popen.returncode is not None:
            return self.popen.returncode
        info = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if info is None:
            return None
        return info.si_status if info.si_code == os.CLD_EXITED else -info.si_status

    def wait(self) -> int:
        """Waits for the end. Returns the exit status, or minus the signal's number."""
        wait_for(lambda: not self.running, f"{self.args} to end")
        return self._status() or 0

    def signal(self, number: int) -> None:
        if self.running:
            os.kill(self.pid, number)

    def terminate(self, number: int = SIGTERM) -> None:
        """Stops it as an operator would. It must exit with 0."""
        self.signal(number)
        status = self.wait()
        assert status == 0, f"{self.args} ended with {status}:\n{self.log}"

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def freeze(self) -> None:
        """Sends SIGSTOP, and returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        flags = os.WSTOPPED | os.WNOHANG
        wait_for(lambda: os.waitid(os.P_PID, self.pid, flags), f"{self.args} to stop")

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def write_line(self, line: str) -> None:
        assert self.popen.stdin
        self.popen.stdin.write(line.encode() + b"\n")

    def close_stdin(self) -> None:
        assert self.popen.stdin
        self.popen.stdin.close()

    def read_line(self) -> str:
        assert self.popen.stdout
        poller = select.poll()
        poller.register(self.popen.stdout, select.POLLIN)
        while b"\n" not in self._unread:
            assert poller.poll(DEADLINE * 1000), f"{self.args} did not answer"
            more = self.popen.stdout.read(1 << 16)
            assert more, f"{self.args} closed its output:\n{self.log}"
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def read_json(self) -> Any:
        return json.loads(self.read_line())

    def wait_log(self, pattern: str, count: int = 1) -> "re.Match[str]":
        """Returns the `count`th match of a regular expression in the log, once it is there."""

        def find() -> "Optional[re.Match[str]]":
            running = self.running
            matches = list(re.finditer(pattern, self.log))
            assert running or len(matches) >= count, f"ended without {pattern!r}:\n{self.log}"
            return matches[count - 1] if len(matches) >= count else None

        return wait_for(find, f"{pattern!r} in the log of {self.args[0]}")

    def close(self) -> None:
        """Kills what is left of the group, and fails if a sanitizer has reported."""
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout)):
            pipe.close()
        assert not SANITIZER_REPORT.search(self.log), f"{self.args}:\n{self.log}"
