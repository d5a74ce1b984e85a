"""What the fault scenarios share: their sizes, disks that fail, and the checks afterwards."""

import os
import re
import signal
import time
from pathlib import Path
from typing import Any, Sequence

from .cli import nettrace, nettrace_json, printed
from .daemon import LOSSLESS, Daemon, start_daemon
from .environment import built
from .namespaces import unshare
from .process import Process, run
from .sandbox import Sandbox
from .wait import wait_for
from .workload import PROVIDER, Workload

# Set by scripts/faults and scripts/test-platforms.
FULL_SIZE = os.environ.get("NETTRACED_FULL_SIZE") == "1"

# For `config`, which may go on with more of [limits].
PROMPT = f"{LOSSLESS}hold_back = 200ms\n"


def sized(usual: int, full: int) -> int:
    return full if FULL_SIZE else usual


def let_the_fault_last() -> None:
    time.sleep(sized(0, 60))


def assert_unharmed(app: Workload) -> None:
    """It still runs, answers another diagnostic tool, and exits when told to."""
    app.run("gc")
    app.ask_runtime()
    app.finish()


def stop_and_verify(daemon: Daemon) -> list[Path]:
    files = daemon.stop()
    assert list(daemon.output.glob("*.part")) == []
    nettrace("verify", *files)
    return files


def numbers(files: Sequence[Path], pid: int, event: str = "Flood") -> list[int]:
    return [each["fields"]["number"] for each in printed(*files, "--pid", pid, "--event", event)]


def written(files: Sequence[Path], provider: str = PROVIDER) -> dict[int, int]:
    """How many events of this provider the files have, by pid."""
    info = nettrace_json("info", *files, "--provider", provider)
    return {each["pid"]: each["events"] for each in info["processes"]}


def lost(files: Sequence[Path]) -> dict[int, int]:
    """By pid, for those that lost any."""
    info = nettrace_json("info", *files)
    return {each["pid"]: each["lost"] for each in info["processes"] if each["lost"]}


def mark_until_written(daemon: Daemon, app: Workload, text: str) -> int:
    """Returns how many marks that took."""
    sent = []

    def attempt() -> bool:
        sent.append(app.run("mark", text=text))
        return daemon.has_written(text)

    wait_for(attempt, f"{text!r} to be written")
    return len(sent)


def set_timeouts(daemon: Daemon, duration: str) -> None:
    """Keep them short only while a fault lasts, or a busy machine runs them out by itself."""
    reloads = daemon.log.count("reloaded")
    others = re.sub(r"(?m)^(stop|stall)_timeout.*", "", daemon.config.read_text())
    timeouts = f"[limits]\nstop_timeout = {duration}\nstall_timeout = {duration}\n"
    daemon.config.write_text(f"{others}\n{timeouts}")
    daemon.signal(signal.SIGHUP)
    daemon.wait_log("reloaded", reloads + 1)


class ShimmedDisk:
    """A daemon's folder behind tests/disk-shim, whose cues are the faults."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._cue = sandbox / "out.fault"

    def daemon(self, *args: object, **options: Any) -> Daemon:
        env = {
            "LD_PRELOAD": built("disk-shim.so"),
            "DISK_SHIM": self.sandbox / "out",
            "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }
        daemon = start_daemon(self.sandbox, *args, env=env, **options)
        self.sandbox.defer(self.mend)
        return daemon

    def fail(self, fault: str) -> None:
        self._cue.symlink_to(fault)

    def mend(self) -> None:
        self._cue.unlink(missing_ok=True)

    def calls(self) -> list[str]:
        return (self.sandbox / "out.log").read_text().splitlines()


class SmallDisk:
    """A real file system of 16 MB in a mount namespace of its own, whose fault is to be full."""

    def __init__(self, sandbox: Sandbox) -> None:
        script = 'mount -t tmpfs -o size=16M small "$0" && echo && exec cat'
        self.sandbox = sandbox
        self._holder: Process = sandbox.start(
            *unshare("--mount"), "sh", "-c", script, sandbox.folder("out")
        )
        self._holder.read_line()
        self._folder = Path(f"/proc/{self._holder.pid}/root{sandbox / 'out'}")

    def daemon(self, *args: object, **options: Any) -> Daemon:
        wrapper = ["nsenter", "--target", self._holder.pid, "--mount"]
        daemon = start_daemon(self.sandbox, *args, wrapper=wrapper, **options)
        daemon.output = self._folder
        return daemon

    def fail(self, _: str) -> None:
        run("dd", "if=/dev/zero", f"of={self._folder}/filler", "bs=64K", status=1)

    def mend(self) -> None:
        (self._folder / "filler").unlink()
