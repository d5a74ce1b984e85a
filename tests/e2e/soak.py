"""Records real processes that come and go, and shows whether the daemon grows. See scripts/soak."""

import argparse
import itertools
import random
import statistics
import sys
import time

from support import proc
from support.cli import nettrace, nettrace_json
from support.daemon import Daemon, start_daemon
from support.load import run_load
from support.reports import report_on
from support.sandbox import Sandbox
from support.store import Store, start_shop
from support.workload import EVENTS, Workload, start_workload

REPLACE_EVERY = 3.0
CHORES = ["gc", "throw", "contend", "dynamic", "new-code", "series"]
REQUESTS = {"/orders/{n}": 20, "/checkout/{n}": 5, "/throw": 1}
COLUMNS = ["daemon KiB", "daemon fds", "connector KiB", "connector fds"]
COLUMNS += ["inspector heap", "inspector fds"]
PERIODS = 6

# How much the last period may exceed the second. The first is for warming up.
GROWTH_MAX = 1.1


def start_app(sandbox: Sandbox) -> Workload:
    app = start_workload(sandbox, name=random.choice(["Orders", "Billing", "Search"]))
    app.run("wait-enabled")
    app.run("tick", every_ms=200)
    return app


def end_app(app: Workload) -> int:
    """Returns how many ticks it has sent."""
    sent: int = app.run("stop")["steps"]
    app.finish()
    app.close()
    return sent


def measure(daemon: Daemon) -> list[int]:
    pids = (daemon.pid, proc.only_child(daemon.pid))
    figures = [figure(pid) for pid in pids for figure in (proc.rss_kib, proc.descriptors)]
    # The rest of the inspector's RSS is applications' files, whose pages come and go.
    inspector = daemon.inspector()
    return [*figures, proc.anonymous_kib(inspector), proc.descriptors(inspector)]


def is_flat(samples: list[list[int]], minutes: float) -> bool:
    """Prints the medians of each period."""
    size = len(samples) // PERIODS
    periods = [samples[start : start + size] for start in range(0, size * PERIODS, size)]
    medians = [[statistics.median_low(column) for column in zip(*each)] for each in periods]
    print(*(f"{name:>14}" for name in ["until minute", *COLUMNS]))
    for number, row in enumerate(medians, 1):
        print(*(f"{value:>14g}" for value in [minutes * number / PERIODS, *row]))
    return all(last <= GROWTH_MAX * warm for warm, last in zip(medians[1], medians[-1]))


def is_whole(daemon: Daemon, sent: int) -> bool:
    nettrace("verify", daemon.output)
    everything = nettrace_json("info", daemon.output)
    written = nettrace_json("info", "--event", "Flood", daemon.output)["events"]
    print(*(f"{everything[key]} {key}," for key in ("files", "events", "lost", "late")), end=" ")
    print(f"{written} of {sent} ticks")
    for process in everything["processes"]:
        if process["lost"]:
            print(nettrace("report", "overview", "--pid", process["pid"], daemon.output).stdout)
    return bool(written == sent and not everything["lost"])


def has_every_request(daemon: Daemon, store: Store, sent: int) -> bool:
    report = report_on(store, "requests", daemon.output)
    print(f"{report['requests']} of {sent} requests, with {report['calls']} calls")
    return bool(report["requests"] == sent and report["calls"])


def has_sampled(daemon: Daemon) -> bool:
    """A new inspector would hide the growth of the old one, so there must have been none."""
    cpu = daemon.ask("status")["cpu"]
    replaced = daemon.log.count("so it is replaced")
    if cpu["available"]:
        print(f"{cpu['samples']} CPU samples, {cpu['lost']} lost;", end=" ")
    else:
        print(f"no CPU samples, since {cpu['reason']};", end=" ")
    print(f"{replaced} inspectors replaced")
    return bool(cpu["samples"] or not cpu["available"]) and not replaced


def soak(sandbox: Sandbox, processes: int, minutes: float) -> bool:
    daemon = start_daemon(sandbox, "--profile", "default", "--providers", EVENTS, "--max-age", "3s")
    shop = start_shop(sandbox)
    daemon.wait_recording(shop.store, shop.stock)
    apps = [start_app(sandbox) for _ in range(processes)]
    samples = []
    sent = 0
    began = time.monotonic()
    for turn in itertools.count(1):
        time.sleep(max(began + turn * REPLACE_EVERY - time.monotonic(), 0))
        samples.append(measure(daemon))
        if time.monotonic() - began >= minutes * 60 and len(samples) >= PERIODS:
            break
        random.choice(apps).run(random.choice(CHORES))
        random.choice(apps).spin(100)
        run_load(shop.store.port, REQUESTS, connections=2)
        # A fifth of them live through it all.
        sent += end_app(apps.pop(random.randrange(processes // 5, processes)))
        apps.append(start_app(sandbox))
    sent += sum(map(end_app, apps))
    print(f"a shop and {processes} processes at a time, {processes + turn - 1} in all")
    sampled = has_sampled(daemon)
    daemon.stop()
    requests = has_every_request(daemon, shop.store, (turn - 1) * sum(REQUESTS.values()))
    return all([sampled, requests, is_whole(daemon, sent), is_flat(samples, minutes)])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--processes", type=int, default=50)
    args = parser.parse_args()
    random.seed(1)
    with Sandbox() as sandbox:
        return 0 if soak(sandbox, args.processes, args.minutes) else 1


if __name__ == "__main__":
    sys.exit(main())
