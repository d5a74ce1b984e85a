"""Measures nettraced beside Microsoft's tools, and prints the table in Markdown."""

import argparse
import os
import resource
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Callable, Iterator

import pytest
from support import dotnet

from . import (
    application,
    commands,
    explaining,
    growth,
    harm,
    heap,
    reading,
    recording,
    sampling,
    storing,
)
from .table import HEADING, Row, Settings

GROUPS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "parse": reading.parse,
    "merge": reading.merge,
    "analyse": reading.analyse,
    "range": reading.time_range,
    "ten-seconds": reading.ten_seconds,
    "explain": explaining.one_file,
    "two-cores": explaining.two_cores,
    "week": explaining.week,
    "heap": heap.report,
    "flood": recording.flood,
    "one": recording.one_process,
    "hundred": recording.hundred_processes,
    "thousand": recording.thousand_processes,
    "idle": recording.idle,
    "disk": storing.disk,
    "requests": application.requests,
    "latency": application.latency,
    "quiet": application.quiet,
    "exceptions": application.exceptions,
    "storm": application.storm,
    "start-to-exit": commands.start_to_exit,
    "profiles": application.profiles,
    "cpu": sampling.cpu,
    **harm.GROUPS,
    "file-growth": growth.of_files,
    "daemon-growth": growth.of_daemon,
}
ON_REQUEST = {"file-growth", "daemon-growth"}
HARM_RUNTIMES = (6, 8, 10)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=f"Groups: {', '.join(GROUPS)}. The default is all but the last two, which compare "
        "each size with ten times that. 'harm' stands for all that begin so. Inputs are kept in "
        "$NETTRACED_CACHE/bench (~/.cache/nettraced/bench), which may be deleted at any time.",
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="the rows to measure")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--effort", type=float, default=1, help="and every count of runs by this")
    parser.add_argument(
        "--runtime",
        type=int,
        action="append",
        choices=[each for each in dotnet.ALL_RUNTIMES if each >= min(HARM_RUNTIMES)],
        help="measure harm and services on this .NET, not on 6, 8 and 10; may be repeated",
    )
    parser.add_argument("--no-build", action="store_true", help="install and build nothing")
    arguments = parser.parse_args()
    arguments.groups = [
        name for word in arguments.groups for name in (harm.GROUPS if word == "harm" else [word])
    ]
    for name in arguments.groups:
        if name not in GROUPS:
            parser.error(f"there is no group '{name}'; choose from {', '.join(GROUPS)}")
    if not (arguments.scale > 0 and arguments.effort > 0):
        parser.error("--scale and --effort must be above zero")
    return arguments


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if "model name" in line), "unknown")
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores ({model}), Linux {os.uname().release}, .NET {dotnet.installed()}"


def measure(name: str, settings: Settings) -> bool:
    """A group that fails does not cost the others their turn."""
    began, load = time.monotonic(), os.getloadavg()[0]
    try:
        for row in GROUPS[name](settings):
            print(row, flush=True)
    except pytest.skip.Exception as missing:
        print(Row(name, f"not measured: {missing}"), flush=True)
    except (AssertionError, OSError):
        traceback.print_exc()
        print(Row(name, "failed"), flush=True)
        return False
    print(f"{name}: {time.monotonic() - began:.0f} s, from load {load:.1f}", file=sys.stderr)
    return True


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.scale, arguments.effort, arguments.runtime or HARM_RUNTIMES)
    names = arguments.groups or [name for name in GROUPS if name not in ON_REQUEST]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A shell's background job ignores SIGINT, and so would the dotnet-traces that we stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    print(f"{describe_machine()}; load {os.getloadavg()[0]:.1f}; scale {settings.scale:g}\n")
    print(HEADING, flush=True)
    succeeded = [measure(name, settings) for name in names]
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
