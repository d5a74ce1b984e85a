"""nettraced, confined to a test's sandbox."""

import contextlib
import signal
import subprocess
from pathlib import Path
from typing import Any, Optional

from . import proc
from .cli import nettrace, nettrace_json, printed
from .environment import built
from .process import Args, Env, Process
from .sandbox import Sandbox
from .wait import wait_for

# For `config`: nothing is lost or shed, however far behind a loaded machine falls.
LOSSLESS = "[limits]\nbuffer_size = 512M\nrate = off\nstop_timeout = 100s\n"


FILE_HEADER_SIZE = 20
BLOCK_HEADER_SIZE = 4


def _whole_blocks(data: bytes) -> bytes:
    """A reader of the open file can see the first pages of a write that is still under way."""
    end = FILE_HEADER_SIZE
    while True:
        following = end + BLOCK_HEADER_SIZE + int.from_bytes(data[end : end + 3], "little")
        if following > len(data):
            return data[:end]
        end = following


class Daemon(Process):
    """A daemon that the test has not ended is stopped afterwards, and must then exit with 0."""

    output: Path
    control: Path
    _end_seen = False

    @property
    def config(self) -> Path:
        return Path(self.args[self.args.index("--config") + 1])

    def wait(self) -> int:
        status = super().wait()
        self._end_seen = True
        return status

    def wait_recording(self, *processes: Process, count: int = 1) -> None:
        """Returns once each process's sessions are running, for the `count`th time.

        .NET Core 3.1 says so a moment before its EventSources know: also run `wait-enabled`.
        """
        for process in processes:
            self.wait_log(rf"recording .* \(pid {process.pid}\)", count)

    def wait_named(self, pid: int) -> dict[str, Any]:
        """Returns what `ps` says of a process's names, once the inspector has looked at it."""

        def known() -> Optional[dict[str, Any]]:
            (entry,) = [each for each in self.ask("ps")["processes"] if each["pid"] == pid]
            return None if entry["names"]["way"] == "pending" else dict(entry["names"])

        self.wait_log(rf"recording .* \(pid {pid}\)")
        return wait_for(known, f"a way to the names of pid {pid}")

    def wait_status(self, group: str, **figures: object) -> None:
        """For figures of the spool, for whose new listing `status` waits only two seconds."""

        def has_them() -> bool:
            return bool(self.ask("status")[group].items() >= figures.items())

        wait_for(has_them, f"{group} to be {figures}")

    def wait_ready(self) -> None:
        self.wait_log("ready, and writing to")

    def ask(self, *args: object, **options: Any) -> Any:
        """Runs a command of nettrace against it, such as "ps", and returns the JSON."""
        self.wait_ready()
        return nettrace_json("--control", self.control, *args, **options)

    def tell(self, *args: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """The same for people: returns the finished command."""
        self.wait_ready()
        return nettrace("--control", self.control, *args, **options)

    def listed(self, process: Process) -> dict[str, Any]:
        """Its entry in `nettrace ps`, or an empty one."""
        entries = self.ask("ps")["processes"]
        return next((entry for entry in entries if entry["pid"] == process.pid), {})

    def inspector(self, other_than: int = 0) -> int:
        """The pid of its inspector, once that has entered its sandbox."""

        def find() -> Optional[int]:
            pids = set(proc.children(proc.only_child(self.pid))) - {other_than}
            return next((pid for pid in pids if proc.is_sandboxed_inspector(pid)), None)

        self.wait_ready()
        return wait_for(find, "an inspector")

    def files(self) -> list[Path]:
        """The finished files, oldest first, without heap snapshots."""
        found = [*self.output.glob("*.nettrace"), *self.output.glob("*.nettrace.zst")]
        found = [path for path in found if ".heap." not in path.name]
        return sorted(found, key=lambda path: int(path.name.split("-")[-1].split(".")[0]))

    def wait_files(self, count: int) -> list[Path]:
        wait_for(lambda: len(self.files()) >= count, f"{count} finished files in {self.output}")
        return self.files()

    def rotate(self) -> Path:
        """Has it finish the open file, of which there must be one, and returns that."""
        count = len(self.files())
        self.signal(signal.SIGUSR1)
        return self.wait_files(count + 1)[count]

    def has_written(self, text: str) -> bool:
        """Whether an event with this text is on disk, the open file included."""
        for path in self.output.glob("*.nettrace*"):
            # A file may be renamed or deleted at any moment.
            with contextlib.suppress(FileNotFoundError):
                data = path.read_bytes()
                if path.suffix == ".part":
                    data = _whole_blocks(data)
                if text.encode("utf-16-le") in data:
                    return True
        return False

    def wait_written(self, text: str) -> None:
        wait_for(lambda: self.has_written(text), f"{text!r} to be written")

    def wait_event(self, event: str, *selection: object) -> None:
        """Returns once an event of this name is on disk."""
        # Text would also show a loss, whatever is selected.
        args = ["--event", event, *selection, self.output]
        wait_for(lambda: printed(*args, status=None), f"{event} to be written")

    def wait_recorder_events(self, event: str, pid: int) -> None:
        """Returns once a process's event of the provider Nettraced is on disk."""
        self.wait_event(event, "--provider", "Nettraced", "--pid", pid)

    def stop(self, number: int = signal.SIGTERM) -> list[Path]:
        """Terminates it, and returns its files."""
        self.terminate(number)
        return self.files()

    def close(self) -> None:
        try:
            if not self._end_seen:
                self.thaw()
                self.stop()
        finally:
            super().close()


def _write_config(sandbox: Sandbox, text: str) -> Path:
    """Neither the machine's own configuration nor its free space may decide a test."""
    path = sandbox.folder(f"config-{len(sandbox.processes)}") / "nettraced.conf"
    path.write_text(text if "min_free" in text else f"{text}\n[output]\nmin_free = off\n")
    return path


def start_daemon(
    sandbox: Sandbox,
    *args: object,
    config: str = "",
    output: Optional[Path] = None,
    control: Optional[Path] = None,
    socket_dir: Optional[Path] = None,
    whole_host: bool = False,
    env: Env = None,
    wrapper: Args = (),
    **options: Any,
) -> Daemon:
    """Starts nettraced with `args`, and does not wait for anything. `config` is the text of its
    configuration. Daemons that run side by side each need their own `output` and `control`."""
    output = output or sandbox / "out"
    control = control or sandbox / "ctl"
    command = [*wrapper, built("nettraced"), "--output", output, "--control", control]
    assert wrapper or not whole_host, "only a support.host.Host may be searched as a whole"
    command += args if whole_host else ["--socket-dir", socket_dir or sandbox.sockets, *args]
    if "--config" not in args:
        command += ["--config", _write_config(sandbox, config)]
    daemon = sandbox.start_as(Daemon, command, env, **options)
    daemon.output, daemon.control = output, control
    return daemon
