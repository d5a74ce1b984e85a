"""The commands of scripts/test-vm that keep a guest running and work with it."""

import os
import sys
from pathlib import Path

from guest import Guest, latest_package, prepare


def start(guest: Guest) -> None:
    package = latest_package(guest.release)
    guest.boot()
    guest.install(package)


def run(guest: Guest, *args: str) -> None:
    command = guest.command(*args) if args else guest.ssh("-t")
    os.execv(command[0], command)


def put(guest: Guest, *args: str) -> None:
    guest.put(args[-1], *(Path(each).resolve() for each in args[:-1]))


def install(guest: Guest) -> None:
    guest.install(prepare(guest.release, "package"))


def main(name: str, *args: str) -> None:
    guest = Guest(int(os.environ["NETTRACED_DEBIAN"]))
    if name not in ("start", "stop") and not guest.pid:
        sys.exit(f"test-vm: no guest with Debian {guest.release} runs; start one first")
    commands = {"start": start, "run": run, "put": put, "install": install}
    commands |= {"update": Guest.update, "stop": Guest.shut_down}
    commands[name](guest, *args)  # type: ignore[operator]


if __name__ == "__main__":
    main(*sys.argv[1:])
