"""What an exception storm costs an application that the daemon records with its defaults.

    PYTHONPATH=tests/e2e /usr/bin/python3 bench/shedding.py [SECONDS [RUNTIME [EXCEPTION_RATE]]]

Two real processes throw as fast as they can, side by side, and only one is recorded. Its throughput
is printed as a share of the other's: by the clock, and for each second of CPU, which depends less
on what else the machine does. The default time takes in three retries. An EXCEPTION_RATE of "off"
shows the cost without shedding.
"""

import os
import sys
import time
from pathlib import Path
from typing import NamedTuple, Optional

from support.daemon import start_daemon
from support.sandbox import Sandbox
from support.workload import Workload, start_workload

WARM_UP_THROWS = 200_000
MARKS = (1, 3, 10)  # seconds into the storm


class Reading(NamedTuple):
    throws: float
    seconds: float
    cpu_ticks: float


def read(app: Workload) -> Reading:
    progress = app.run("progress")
    fields = Path(f"/proc/{app.pid}/stat").read_text().rpartition(")")[2].split()
    return Reading(progress["steps"], progress["seconds"], int(fields[11]) + int(fields[12]))


def report(title: str, before: list[Reading], after: list[Reading]) -> None:
    traced, free = (Reading(*(b - a for a, b in zip(*pair))) for pair in zip(before, after))
    by_clock = (traced.throws / traced.seconds) / (free.throws / free.seconds)
    by_cpu = (traced.throws / traced.cpu_ticks) / (free.throws / free.cpu_ticks)
    print(f"{title:>12}: {by_clock:6.1%} by the clock, {by_cpu:6.1%} by CPU")


def main(seconds: int, runtime: Optional[int], rate: str) -> None:
    with Sandbox() as sandbox:
        apps = [
            start_workload(sandbox, runtime),
            start_workload(sandbox, runtime, env={"NETTRACED_PROFILE": "off"}),
        ]
        for app in apps:
            app.run("storm", count=WARM_UP_THROWS)
        daemon = start_daemon(sandbox, config=f"[limits]\nexception_rate = {rate}" if rate else "")
        daemon.wait_recording(apps[0])
        for app in apps:
            app.run("storm")

        start = time.monotonic()
        first = last = [read(app) for app in apps]
        marks = [0, *(mark for mark in MARKS if mark < seconds), seconds]
        for since, until in zip(marks, marks[1:]):
            time.sleep(max(0.0, start + until - time.monotonic()))
            readings = [read(app) for app in apps]
            report(f"{since} to {until} s", last, readings)
            last = readings
        report("in all", first, last)
        print(
            f".NET {apps[0].hello['runtime']}: {last[1].throws / last[1].seconds:.0f} throws/s "
            f"untraced; shed {daemon.log.count('over its budget')} times; "
            f"load {os.getloadavg()[0]:.1f} on {len(os.sched_getaffinity(0))} cores"
        )


if __name__ == "__main__":
    given = [*sys.argv[1:], "", "", ""]
    main(int(given[0] or 80), int(given[1]) if given[1] else None, given[2])
