"""The distribution's PostgreSQL, with the tables of tests/dotnet/Store."""

import hashlib
import os
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any

from ..environment import CACHE, missing
from ..process import run
from ..sandbox import Sandbox
from .common import reserve_port

NOBODY = 65534

SCHEMA = """\
CREATE TABLE orders (id serial PRIMARY KEY, customer text NOT NULL)
CREATE TABLE items (id serial PRIMARY KEY, order_id int REFERENCES orders, product text NOT NULL)
INSERT INTO orders (customer) SELECT n % 10 || '@example.org' FROM generate_series(1, 100) n
INSERT INTO items (order_id, product) SELECT n % 100 + 1, 'part' FROM generate_series(1, 300) n
"""

SETTINGS = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "dynamic_shared_memory_type=mmap",
    "shared_buffers=8MB",
    "fsync=off",
    "autovacuum=off",
    "jit=off",
]


class Postgres:
    """`connection` is for Npgsql. The server asks for no password, but the string has one."""

    PASSWORD = "password-of-the-store"

    def __init__(self, sandbox: Sandbox) -> None:
        self.port = reserve_port(sandbox)
        self.connection = (
            f"Host=127.0.0.1;Port={self.port};Database=postgres;Username=store;"
            f"Password={self.PASSWORD};SSL Mode=Disable"
        )
        # It refuses to run as root, and another user can enter neither the sandbox nor the cache.
        self._folder = Path(tempfile.mkdtemp(prefix="nt-postgres", dir="/tmp"))
        sandbox.defer(lambda: shutil.rmtree(self._folder, ignore_errors=True))
        self._as_user: dict[str, Any] = {"cwd": self._folder}
        if os.geteuid() == 0:
            self._as_user |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self._programs = self._copy_programs()
        self._data = self._folder / "data"
        self._make_data()

        settings = [word for each in [*SETTINGS, f"port={self.port}"] for word in ("-c", each)]
        command = [self._programs / "postgres", "-D", self._data, *settings]
        self._process = sandbox.start(*command, env={"LC_ALL": "C"}, **self._as_user)
        sandbox.defer(self.stop)
        self._process.wait_log("ready to accept connections")

    def stop(self) -> None:
        """SIGKILL would leave its children and a segment of shared memory behind."""
        self._process.signal(signal.SIGQUIT)
        self._process.wait()

    def _copy_programs(self) -> Path:
        unpacked = CACHE / "postgres"
        if not (unpacked / "bin/postgres").exists():
            missing("PostgreSQL")
        needless = shutil.ignore_patterns("bitcode", "doc", "locale", "man", "pg_*", "*_and_*.so")
        shutil.copytree(unpacked / "usr/lib", self._folder / "usr/lib", ignore=needless)
        needless = shutil.ignore_patterns("doc", "locale", "man")
        shutil.copytree(unpacked / "usr/share", self._folder / "usr/share", ignore=needless)
        return self._folder / (unpacked / "bin").readlink()

    def _hand_over(self) -> None:
        if "user" in self._as_user:
            run("chown", "-R", f"{NOBODY}:{NOBODY}", self._folder)

    def _make_data(self) -> None:
        key = hashlib.sha256(SCHEMA.encode()).hexdigest()[:12]
        cached = CACHE / f"postgres/data-{key}"
        if cached.exists():
            shutil.copytree(cached, self._data)
            self._hand_over()
            return

        self._hand_over()
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--wal-segsize=1", "--auth=trust"]
        run(self._programs / "initdb", *options, "--username=store", self._data, **self._as_user)
        alone = ["--single", "-F", "-c", "exit_on_error=on", "-D", self._data, "postgres"]
        run(self._programs / "postgres", *alone, input=SCHEMA, **self._as_user)
        with tempfile.TemporaryDirectory(dir=cached.parent) as work:
            shutil.copytree(self._data, f"{work}/data")
            try:
                os.rename(f"{work}/data", cached)
            except OSError:
                assert cached.exists()  # Another test was faster.
