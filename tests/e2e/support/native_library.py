"""tests/native-library, a C++ library that spends CPU time."""

from pathlib import Path

from .environment import ROOT, program
from .process import run


def compile_library(path: Path, name: str, *flags: str) -> Path:
    """`name` is the namespace of the function that does the work."""
    source = ROOT / "tests/native-library/burn.cc"
    run(program("c++"), "-O2", "-fPIC", "-shared", f"-DNAME={name}", *flags, source, "-o", path)
    return path
