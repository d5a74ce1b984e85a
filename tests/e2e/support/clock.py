"""A wall clock that a test can step, through tests/clock-shim."""

import os
from pathlib import Path

from .environment import built


def shifted_clock(link: Path) -> dict[str, object]:
    """The environment of a program whose wall clock is ahead by the seconds that `link` names."""
    return {
        "LD_PRELOAD": built("clock-shim.so"),
        "CLOCK_SHIM": link,
        "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
