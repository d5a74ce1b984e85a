"""The nettrace command."""

import json
import re
import subprocess
from typing import Any

from .environment import built
from .process import run


def nettrace(*args: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Runs it to its end; `options` are those of process.run(), such as `status` and `env`."""
    return run(built("nettrace"), *args, **options)


def nettrace_json(*args: object, **options: Any) -> Any:
    """Runs it with --json, and returns what it printed."""
    return json.loads(nettrace(*args, "--json", **options).stdout)


def command_names() -> list[str]:
    return re.findall(r"^  ([a-z]+) ", nettrace("--help").stdout, re.MULTILINE)


def printed(*args: object, **options: Any) -> list[dict[str, Any]]:
    """The events that `nettrace print` shows."""
    output = nettrace("print", "--format", "json", *args, **options).stdout
    # splitlines() would also cut at U+2028 in an event's text.
    return [json.loads(line) for line in output.split("\n")[:-1]]
