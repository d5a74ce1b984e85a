"""Waiting on conditions. The deadline only bounds a failure, so it is generous."""

import os
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

DEADLINE = float(os.environ.get("NETTRACED_TEST_DEADLINE", 120))


def wait_for(condition: Callable[[], Optional[T]], what: str, timeout: float = DEADLINE) -> T:
    """Returns the first true result of `condition`, or fails the test."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        expired = time.monotonic() > deadline
        result = condition()
        if result:
            return result
        assert not expired, f"waited {timeout:g} s in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
