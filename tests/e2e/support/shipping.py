"""nettrace-ship, and made-up spools for it to ship."""

import json
import os
import random
import subprocess
from pathlib import Path
from typing import Any, Optional

from .environment import built, program
from .process import Env, Process, run
from .sandbox import Sandbox

MACHINE_ID = "0123456789abcdef0123456789abcdef"

# Keys for a [ship] section that fails on purpose.
IMPATIENT = "retry_min = 5ms\nretry_max = 50ms\n"

MEASURES = (
    "events lost_events discarded_events late_events gc_count gc_gen2_count gc_pause_ms "
    "gc_pause_max_ms heap_bytes exceptions lock_waits lock_wait_ms lock_wait_max_ms starvations "
    "cpu_ms rss_bytes throttled_ms"
).split()


def zstd(data: bytes, *options: str) -> bytes:
    return bytes(run(program("zstd"), "-c", *options, input=data, text=False).stdout)


def unpacked(objects: dict[str, bytes]) -> dict[str, bytes]:
    """Fails if any of them is cut short or damaged."""
    return {key: zstd(data, "-d") for key, data in objects.items()}


class Spool:
    """Plays the daemon's part. Its traces are random bytes, which is all one to the shipper."""

    def __init__(self, path: Path, host: str = "web-1", machine_id: str = MACHINE_ID) -> None:
        self.path, self.host, self.machine_id = path, host, machine_id
        self.contents: dict[str, bytes] = {}  # by key, as a store should have them once unpacked
        self._count = 0

    def key(self, stem: str, kind: str = "traces") -> str:
        name = stem + (".nettrace.zst" if kind == "traces" else ".summary.jsonl.zst")
        return f"{kind}/date=2026-12-25/host={self.host}/machine={self.machine_id}/{name}"

    def write(self, name: str, data: bytes) -> None:
        self.path.mkdir(exist_ok=True)
        (self.path / "new.tmp").write_bytes(data)
        (self.path / "new.tmp").rename(self.path / name)

    def add(self, size: int = 2000, rows: Optional[list[dict[str, Any]]] = None) -> str:
        """Finishes a trace, and returns its stem. Each of `rows` overrides a quiet summary line."""
        self._count += 1
        stem = f"{self.host}-20261225T031200Z-{self._count:06}"
        summary = "".join(json.dumps(self._line(stem) | row) + "\n" for row in rows or [{}])
        self.contents[self.key(stem, "summaries")] = summary.encode()
        self.contents[self.key(stem)] = random.Random(stem + self.machine_id).randbytes(size)
        self.write(stem + ".summary.jsonl", summary.encode())
        self.write(stem + ".nettrace", self.contents[self.key(stem)])
        return stem

    def _line(self, stem: str) -> dict[str, Any]:
        return {
            "version": 1,
            "time": "2026-12-25T03:12:00Z",
            "host": self.host,
            "machine_id": self.machine_id,
            "sequence": self._count,
            "trace_key": self.key(stem),
            "labels": {},
            "service": "Orders",
            "processes": 1,
            **dict.fromkeys(MEASURES, 0),
            "partly_recorded": [],
        }

    def compress(self, stem: str) -> None:
        self.write(stem + ".nettrace.zst", zstd(self.contents[self.key(stem)]))
        (self.path / (stem + ".nettrace")).unlink()

    def pin(self, stem: str) -> None:
        (self.path / (stem + ".pin")).touch()

    def delete(self, stem: str) -> None:
        for path in sorted(self.path.glob(stem + ".*")):
            path.unlink()
        del self.contents[self.key(stem)], self.contents[self.key(stem, "summaries")]


class Shipper:
    """A configuration for one spool folder, and ways to run `nettrace ship` with it."""

    def __init__(self, sandbox: Sandbox, spool: Path, **destinations: str) -> None:
        self._sandbox, self._spool = sandbox, spool
        self.state = spool.with_name(spool.name + "-ship")
        self.config = sandbox.folder(spool.name + "-etc") / "nettraced.conf"
        self._command = (built("nettrace"), "ship", "--config", self.config)
        self.configure(**destinations)

    def configure(self, **destinations: str) -> None:
        sections = "".join(f"[ship {name}]\n{keys}\n" for name, keys in destinations.items())
        self.config.write_text(f"[output]\ndirectory = {self._spool}\n{sections}")

    def _environment(self, env: Env) -> Env:
        """Keeps it from the credentials, endpoints and proxies of whoever runs the tests."""
        foreign = [name for name in os.environ if name.startswith(("AWS_", "CREDENTIALS_"))]
        ours = {"HOME": self._sandbox.path, "no_proxy": "*", "NO_PROXY": "*"}
        return {**dict.fromkeys(foreign, ""), **ours, **(env or {})}

    def once(self, status: int = 0, env: Env = None) -> "subprocess.CompletedProcess[str]":
        return run(*self._command, "--once", status=status, env=self._environment(env))

    def start(self, env: Env = None) -> Process:
        return self._sandbox.start(*self._command, env=self._environment(env))

    def receipts(self, destination: str) -> dict[str, str]:
        """The figures by name, and "summary", "trace" or "both" by stem."""
        path = self.state / f"{destination}.receipts"
        lines = path.read_text().splitlines() if path.exists() else []
        pairs = [line.split(" ", 1) for line in lines]
        return dict((b, a) if a in ("summary", "trace", "both") else (a, b) for a, b in pairs)

    def figure(self, destination: str, name: str) -> int:
        return int(self.receipts(destination).get(name, -1))
