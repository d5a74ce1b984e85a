"""Whether `nettrace explain` gives the right answer for a recorded case."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator, Optional

from support.cli import nettrace


def _time(text: str) -> datetime:
    # Python reads no nanoseconds.
    return datetime.fromisoformat(re.sub(r"(\.\d{6})\d+", r"\1", text).replace("Z", "+00:00"))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def judge(expected: dict[str, Any], incidents: list[dict[str, Any]]) -> Optional[str]:
    """What is wrong with an answer, or None. Only the first incident counts."""
    if not incidents:
        return "no incident" if expected["kind"] else None
    first = incidents[0]
    said = f"{first['kind']} in {first['service']}: {first['summary']}"
    if not expected["kind"]:
        return f"{len(incidents)} found in a healthy run, first {said}"
    if (first["kind"], first["service"]) != (expected["kind"], expected["service"]):
        return f"not {expected['kind']} in {expected['service']} but {said}"
    began, ended = _time(expected["fault_since"]), _time(expected["fault_until"])
    if _time(first["until"]) < began or _time(first["since"]) > ended:
        return f"{first['since']} to {first['until']} is not the time of the fault"
    text = "\n".join(_texts([first["summary"], first["evidence"], first["stack"]]))
    names = expected["culprits"]
    # "Shipping.QuoteRate" is not named by "Shipping.QuoteRateAsync".
    if names and not any(re.search(rf"{re.escape(name)}(?!\w)", text) for name in names):
        return f"{' or '.join(names)} is not named by {said}"
    return None


def score(folder: Path) -> Optional[str]:
    """The same for a folder that scene.record() has filled."""
    if not (folder / "expected.json").exists():
        return "it was not recorded"
    expected = json.loads((folder / "expected.json").read_text())
    limits = [f"--{key}={expected[key]}" for key in ("since", "until") if key in expected]
    result = nettrace("explain", "--json", *limits, folder / "spool", status=None)
    if result.returncode != 0:
        return f"explain ended with {result.returncode}: {' '.join(result.stderr.split())}"
    return judge(expected, json.loads(result.stdout)["incidents"])
