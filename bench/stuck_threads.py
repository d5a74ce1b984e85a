"""What stack snapshots cost an application, and what reading usage costs the daemon.

    NETTRACED_TEST_ALL=1 PYTHONPATH=tests/e2e /usr/bin/python3 bench/stuck_threads.py [PART...]

The parts are snapshots, leak and idle. Run it on an idle machine.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from support.cli import printed
from support.daemon import Daemon, start_daemon
from support.proc import children
from support.sandbox import Sandbox
from support.workload import Workload, start_workload

PROMPT = "[limits]\nhold_back = 10ms\n[cpu]\nsamples = no\n"
ROUNDS = 20


def cpu_ms(pid: int) -> float:
    """From the process's CPU clock, whose id the kernel derives from the pid like this."""
    return time.clock_gettime(~pid << 3 | 2) * 1000


def take(recorder: Daemon, app: Workload, count: int) -> None:
    for _ in range(count):
        recorder.ask("stacks", app.pid)


def snapshots() -> None:
    for runtime, threads in (8, 25), (8, 500), (10, 25), (10, 500):
        with Sandbox() as sandbox:
            app = start_workload(sandbox, runtime)
            app.run("park", count=threads, depth=20)
            recorder = start_daemon(sandbox, config=PROMPT)
            recorder.wait_recording(app)
            take(recorder, app, 3)
            before = cpu_ms(app.pid)
            take(recorder, app, ROUNDS)
            cpu = (cpu_ms(app.pid) - before) / ROUNDS
            app.run("probe", only_sleep=True)
            taken, control = [], []
            for _ in range(ROUNDS):
                app.run("stalls")
                began = time.monotonic()
                take(recorder, app, 1)
                taken.append(app.run("stalls")["sleeping"])
                time.sleep(time.monotonic() - began)
                control.append(app.run("stalls")["sleeping"])
            print(
                f".NET {runtime}, {threads} threads: {cpu:.1f} ms of CPU; the longest Sleep(1) took"
                f" {statistics.median(taken):.1f} ms (worst {max(taken):.1f}) with a snapshot, and"
                f" {statistics.median(control):.1f} ms (worst {max(control):.1f}) without"
            )


def anonymous_bytes(pid: int) -> int:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * int(rollup.split("Anonymous:")[1].split()[0])


def leak(count: int = 300) -> None:
    for runtime in 8, 10:
        with Sandbox() as sandbox:
            app = start_workload(sandbox, runtime)
            app.run("park", count=25)
            recorder = start_daemon(sandbox, config=PROMPT)
            recorder.wait_recording(app)
            take(recorder, app, 50)
            before = anonymous_bytes(app.pid)
            take(recorder, app, count)
            print(f".NET {runtime}: {(anonymous_bytes(app.pid) - before) // count} bytes each")


def idle(seconds: int = 40) -> None:
    """100 processes that each wake ten times a second. Every tenth has 300 more threads."""
    with Sandbox() as sandbox:
        apps = [start_workload(sandbox) for _ in range(100)]
        for number, app in enumerate(apps):
            app.run("park", count=300 if number % 10 == 0 else 10)
            app.run("tick", every_ms=100)
        recorder = start_daemon(sandbox)
        recorder.wait_recording(*apps)
        time.sleep(15)
        pids = [recorder.pid]
        for pid in pids:
            pids += children(pid)
        recorder.rotate()
        before = [cpu_ms(pid) for pid in pids]
        time.sleep(seconds)
        shares = [(cpu_ms(pid) - old) / seconds / 10 for pid, old in zip(pids, before)]
        print("% of a core in the main process, the connector and the inspector:", end=" ")
        print(", ".join(f"{share:.2f}" for share in shares), f"(load {os.getloadavg()[0]:.1f})")
        recorder.rotate()
        events = printed(recorder.files()[-1], "--provider", "Nettraced")
        for name in "Usage", "Resources":
            print(name, "events:", sum(event["event"] == name for event in events))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["snapshots", "leak", "idle"]:
        {"snapshots": snapshots, "leak": leak, "idle": idle}[name]()  # type: ignore[operator]
