"""Where things are, and what to do when one is missing."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("NETTRACED_BUILD") or ROOT / "build").resolve()
CACHE = Path(os.environ.get("NETTRACED_CACHE") or Path.home() / ".cache/nettraced")

# Set by `scripts/test --all`: cover every runtime, and let nothing be skipped.
EVERYTHING = os.environ.get("NETTRACED_TEST_ALL") == "1"

# A scenario that names several runtimes then runs only on the last. This is for a second pass.
NO_REPEATS = os.environ.get("NETTRACED_TEST_NO_REPEATS") == "1"


def missing(what: str, cure: str = "scripts/install-deps installs it or says why not") -> NoReturn:
    """Skips the test for want of `what`. Under EVERYTHING, conftest.py fails every skip."""
    raise pytest.skip.Exception(f"{what} is missing; {cure}")


def built(name: str) -> Path:
    """A program of this project."""
    path = BUILD / name
    assert path.exists(), f"{path} has not been built; run scripts/test, or set NETTRACED_BUILD"
    return path


def sanitized(name: str) -> bool:
    """Whether the built program has AddressSanitizer, and so its allocator."""
    return b"__asan_init" in built(name).read_bytes()


def program(name: str) -> Path:
    """Someone else's program: from a conda-forge folder in the cache, or from the distribution."""
    folders = [
        str(path) for path in sorted(CACHE.glob("*/bin")) if "dotnet" not in path.parent.name
    ]
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", *folders]))
    return Path(found) if found else missing(name)
