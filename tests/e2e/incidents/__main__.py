"""Plants incidents in real services, records them under the default configuration, and prints how
many of them `nettrace explain` gets right. The status is 1 unless all are right."""

import argparse
import fnmatch
import importlib
import pkgutil
import resource
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterable, Optional

import pytest

from . import applications
from .cores import Cores
from .scene import Case, Lengths, interrupted, record
from .scoring import score

APPLICATIONS = [module.name for module in pkgutil.iter_modules(applications.__path__)]

Run = tuple[str, int, Case]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/incidents", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names, which may hold * and ? (all)")
    add("--skip", action="append", default=[], metavar="CASE", help="leave these out")
    add("--application", action="append", choices=APPLICATIONS, help="may be repeated (all)")
    add("--runtime", action="append", type=int, metavar="N", help="may be repeated (10 and 8)")
    add("--alternate", action="store_true", help="run each case once, on the runtimes in turn")
    add("--healthy", type=float, default=Lengths.healthy, metavar="SECONDS", help="(%(default)s)")
    add("--jobs", type=int, metavar="N", help="faults at a time (6 for every two cores)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--keep", type=Path, metavar="FOLDER", help="keep the recordings here")
    mode("--record", type=Path, metavar="FOLDER", help="the same, and score nothing")
    mode("--score", type=Path, metavar="FOLDER", help="score kept recordings, and record nothing")
    mode("--list", action="store_true", help="print the cases and their right answers")
    return parser.parse_args()


def choose(options: argparse.Namespace) -> list[Run]:
    """Each run has the name of its folder."""
    known = [
        (application, index, case)
        for application in options.application or APPLICATIONS
        for index, case in enumerate(
            importlib.import_module(f"{applications.__name__}.{application}").CASES
        )
    ]
    names = [case.name for _, _, case in known]
    for pattern in options.cases + options.skip:
        if not fnmatch.filter(names, pattern):
            sys.exit(f"scripts/incidents: there is no case {pattern}; see --list")
    wanted = {name for each in options.cases or ["*"] for name in fnmatch.filter(names, each)}
    wanted -= {name for each in options.skip for name in fnmatch.filter(names, each)}
    runtimes = options.runtime or [10, 8]
    return [
        (f"{application}-{runtime}-{case.name}", runtime, case)
        for runtime in runtimes
        for application, index, case in known
        if case.name in wanted
        if not options.alternate or runtime == runtimes[index % len(runtimes)]
    ]


def report(runs: list[Run], mistakes: Iterable[Optional[str]]) -> int:
    right = []
    for (name, _, case), mistake in zip(runs, mistakes):
        print(f"{'WRONG' if mistake else 'right'}  {name:36} {mistake or ''}".rstrip(), flush=True)
        if not mistake:
            right.append(case)
    faults = sum(case.kind is not None for _, _, case in runs)
    explained = sum(case.kind is not None for case in right)
    print(f"{explained} of {faults} incidents explained", end="; ")
    print(f"{len(right) - explained} of {len(runs) - faults} healthy runs without an incident")
    return 0 if len(right) == len(runs) else 1


def report_recorded(runs: list[Run], failures: Iterable[Optional[str]]) -> int:
    status = 0
    for (name, _, _), failure in zip(runs, failures):
        print(f"{name:36} {failure or 'recorded'}", flush=True)
        status |= failure is not None
    return status


def record_and_report(runs: list[Run], folder: Path, options: argparse.Namespace) -> int:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    cores = Cores()

    def play(name: str, runtime: int, case: Case) -> Optional[str]:
        try:
            record(case, runtime, folder / name, Lengths(healthy=options.healthy), cores)
        except (Exception, pytest.skip.Exception) as error:
            return f"it was not recorded: {error!r}"
        return None if options.record else score(folder / name)

    # Healthy runs are long and quiet, so they all run beside the others from the start.
    runs = sorted(runs, key=lambda run: run[2].kind is None)
    faults = ThreadPoolExecutor(options.jobs or 6 * len(cores.shared))
    healthy = ThreadPoolExecutor(len(runs))
    try:
        results = [(faults if run[2].kind else healthy).submit(play, *run) for run in runs]
        outcomes = (each.result() for each in results)
        return report_recorded(runs, outcomes) if options.record else report(runs, outcomes)
    finally:
        interrupted.set()
        faults.shutdown(cancel_futures=True)
        healthy.shutdown()


def main() -> int:
    options = parse_arguments()
    runs = choose(options)
    if options.score:
        runs = [run for run in runs if (options.score / run[0]).exists()]
    if not runs:
        sys.exit("scripts/incidents: no case is left to run")
    if options.list:
        for name, _, case in runs:
            answer = f"{case.kind or 'nothing':20}{case.service:10}{' or '.join(case.culprits)}"
            print(f"{name:36}{answer}".rstrip())
        return 0
    if options.score:
        return report(runs, (score(options.score / name) for name, _, _ in runs))
    with tempfile.TemporaryDirectory(prefix="nt-incidents") as scratch:
        return record_and_report(runs, options.keep or options.record or Path(scratch), options)


if __name__ == "__main__":
    sys.exit(main())
