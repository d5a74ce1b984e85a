"""Writes tests/released/ with the programs in NETTRACED_BUILD. See the README there.

Usage, as root: record_release.py SQL_FOLDER
"""

import os
import shutil
import sys
from pathlib import Path

from support import dotnet, interface
from support.cli import nettrace
from support.daemon import Daemon, start_daemon
from support.environment import built
from support.faults import mark_until_written
from support.namespaces import after, as_user, container, quoted
from support.process import run
from support.sandbox import Sandbox
from support.wait import wait_for
from support.workload import ACTIVITY_IDS, EVENTS, Workload

SRV = Path("/srv")
SPOOL = SRV / "spool"

# The files must say nothing about the machine on which they were made.
DISGUISE = """
hostname web-1
mount -t tmpfs -o mode=755 none /srv
mkdir -m 1777 /srv/tmp /srv/app /srv/dotnet
cp -r {app}/. /srv/app
chmod -R a+rX /srv/app
mount --bind {dotnet} /srv/dotnet
replace() {{ echo "$2" >"/srv/${{1##*/}}"; mount --bind "/srv/${{1##*/}}" "$1"; }}
replace /etc/machine-id 0123456789abcdef0123456789abcdef
replace /proc/sys/kernel/random/boot_id 01234567-89ab-cdef-0123-456789abcdef
replace /etc/passwd app:x:1000:1000::/srv/app:/bin/false
"""

CONFIG = f"""
[labels]
region = eu-west
[discovery]
profile = default, waits
providers = {EVENTS},{ACTIVITY_IDS},System.Runtime:0:4:EventCounterIntervalSec=1
[trigger thrown]
on = exception
snapshot = no
profile = jit
duration = 1s
[ship copy]
{interface.COPY_COMMAND}
"""


TIGHT_LIMITS = f"""
[discovery]
profile = default
providers = {EVENTS}
[output]
compress = zstd
[limits]
buffer_size = 1M
exception_rate = 16K
stop_timeout = 500ms
"""


def start(sandbox: Sandbox, name: str) -> Workload:
    command = [*as_user(1000, 1000), SRV / "dotnet/dotnet", SRV / f"app/{name}.dll"]
    app = sandbox.start_as(Workload, command, {"TMPDIR": SRV / "tmp"}, cwd=SRV)
    app.wait_ready()
    return app


def start_recorder(sandbox: Sandbox, output: Path, config: str, *args: str) -> Daemon:
    return start_daemon(
        sandbox, *args, config=config, output=output, socket_dir=SRV / "tmp", control=SRV / "ctl"
    )


def record(sandbox: Sandbox) -> None:
    def daemon(setting: str) -> Daemon:
        return start_recorder(sandbox, SPOOL, CONFIG, "--set", setting)

    # The first trace expires, which leaves .sequence.
    orders = start(sandbox, "Orders")
    recorder = daemon("output.compress=none")
    recorder.wait_recording(orders)
    recorder.tell("detach", "Orders")
    recorder.stop()
    os.utime(recorder.files()[0], (0, 0))
    recorder = daemon("discovery.auto_attach=no")
    wait_for((SPOOL / ".sequence").exists, "the trace to expire")
    recorder.stop()

    # Compressed traces, of which the first is pinned. All are shipped.
    billing = start(sandbox, "Billing")
    recorder = daemon("output.compress=zstd")
    recorder.wait_recording(orders, billing)
    orders.run("throw", count=12, message="no such order")
    recorder.wait_event("Trigger")
    orders.run("activities", count=3, ms=5)
    orders.run("contend", count=2, ms=120)
    billing.run("allocate", mb=2)
    billing.run("gc", count=2)
    recorder.tell("snapshot", "--reason", "orders failed")
    billing.run("starve")
    billing.run("shapes")
    billing.send("exit", code=3)
    recorder.wait_recorder_events("Exit", billing.pid)
    recorder.tell("rotate")
    wait_for(lambda: len(list(SPOOL.glob("*.zst"))) == 2, "compression")
    recorder.stop()
    config = SRV / "ship.conf"
    config.write_text(CONFIG)
    nettrace("ship", "--once", "--config", config, "--output", SPOOL, cwd=SRV)

    # A plain trace that is not shipped, with the cursor in its middle.
    recorder = daemon("output.compress=none")
    recorder.wait_recording(orders)
    orders.run("mark", text="before the cursor")
    recorder.wait_written("before the cursor")
    nettrace("print", "--cursor-file", SRV / "cursor", SPOOL)
    orders.run("mark", text="after the cursor")
    recorder.tell("attach", "Orders", "--profile", "sampling")
    orders.run("spin", ms=30)
    recorder.tell("detach", "Orders", "--added")
    orders.run("gc")
    orders.finish()
    recorder.wait_recorder_events("Exit", orders.pid)
    recorder.stop()


def record_losses(sandbox: Sandbox) -> list[Path]:
    """Returns traces with every way in which events can be late, lost or not asked for."""
    disk = SRV / "small"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=16M", "none", disk)
    recorder = start_recorder(sandbox, disk / "spool", TIGHT_LIMITS)
    orders, billing = start(sandbox, "Orders"), start(sandbox, "Billing")
    recorder.wait_recording(orders, billing)
    long_text = "x" * 4000

    # Discarded, by the daemon.
    run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=64K", status=1)
    orders.run("series", count=80, text=long_text)
    wait_for(lambda: bool(recorder.ask("status")["lost"]["discarded"]), "a discard")
    (disk / "filler").unlink()
    mark_until_written(recorder, billing, "the disk has room again")

    # Lost in the runtime's buffer, and late because the process is stopped with the rest.
    recorder.freeze()
    orders.run("series", count=400, text=long_text)
    orders.freeze()
    recorder.thaw()
    mark_until_written(recorder, billing, "while the other is stopped")
    orders.thaw()
    mark_until_written(recorder, orders, "running again")

    # Shed, and then truncated.
    billing.run("throw", count=40, message=long_text)
    wait_for(lambda: "Shed" in nettrace("print", recorder.output, status=None).stdout, "shedding")
    billing.freeze()
    files = recorder.stop()
    orders.kill()
    billing.kill()
    return files


def main() -> None:
    if os.getpid() != 1:
        script = DISGUISE.format(
            app=quoted(dotnet.project("Workload")), dotnet=quoted(dotnet.host().resolve().parent)
        )
        wrapper = [*container("--uts", "--cgroup"), *after(script)]
        print(run(*wrapper, sys.executable, *sys.argv, timeout=600).stdout, end="")
        return

    with Sandbox() as sandbox:
        record(sandbox)
        (SRV / "losses").mkdir()
        for path in record_losses(sandbox):
            shutil.copy(path, SRV / "losses")
    for name in ("spool", "spool-ship", "losses"):
        shutil.rmtree(interface.RELEASED / name, ignore_errors=True)
        shutil.copytree(SRV / name, interface.RELEASED / name)
    shutil.copy(SRV / "cursor", interface.RELEASED)
    with Sandbox() as sandbox:
        live_fields, metrics = interface.live_interface(sandbox)
    lists = {
        "events": interface.event_counts(SPOOL),
        "events-after-cursor": interface.event_counts("--cursor-file", SRV / "cursor", SPOOL),
        "flags": interface.flags(),
        "stored-fields": interface.stored_fields(SPOOL),
        "losses-events": interface.event_counts(SRV / "losses"),
        "losses-fields": interface.stored_fields(SRV / "losses") - interface.stored_fields(SPOOL),
        "live-fields": live_fields,
        "metrics": metrics,
        "sql-columns": interface.sql_columns(Path(sys.argv[1])),
    }
    for name, lines in lists.items():
        (interface.RELEASED / f"{name}.txt").write_text("\n".join(sorted(lines)) + "\n")
    print(run(built("nettraced"), "--version").stdout, end="")


if __name__ == "__main__":
    main()
