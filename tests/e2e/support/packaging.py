"""tests/dotnet/Names, on a shared runtime or published with a runtime of its own."""

import platform
from pathlib import Path
from typing import Optional, Sequence

from . import dotnet
from .daemon import Daemon
from .environment import ROOT, missing, program
from .names import Score
from .process import Args, run
from .sandbox import Sandbox
from .wait import wait_for
from .workload import Workload

PROVIDER = "Test-Names"
EVENTS = f"{PROVIDER}:*:4"

MAIN = "Names.Program.Main(class System.String[])"
PRECOMPILED_GENERIC = "System.Collections.Generic.List`1[System.__Canon].FindAll("

# The start of a name from each kind of code that tests/dotnet/Names runs before it is ready.
KINDS = [
    MAIN,
    "Names.Kinds+Box`1[System.Int64].Open(",
    "Names.Kinds+Box`1[System.__Canon].Open(",
    PRECOMPILED_GENERIC,
    "System.Collections.Generic.List`1[System.__Canon]..ctor(",
    "Names.Kinds.Funclets(",
    "dynamicClass.Early(",
    "dynamicClass.Compiled(",
    "Names.Kinds.InMemory(",
    "Names.Kinds.Collectible(",
    "Built.Lasting.Run(",
    "Built.Passing.Run(",
]
FRESH = ["System.Xml.Linq.XContainer.Add(", "dynamicClass.Fresh("]

NATIVE = f"RuntimeIdentifier=linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
MUSL, ARM64 = "RuntimeIdentifier=linux-musl-x64", "RuntimeIdentifier=linux-arm64"

# The properties to publish with.
PACKAGINGS = {
    "self-contained": (NATIVE,),
    "single-file": (NATIVE, "PublishSingleFile=true"),
    "compressed": (
        NATIVE,
        "PublishSingleFile=true",
        "EnableCompressionInSingleFile=true",
        "DebugType=embedded",
    ),
    "musl": (MUSL,),
}

# These take minutes to build, or need an emulator.
SLOW_PACKAGINGS = {
    "composite": (NATIVE, "PublishReadyToRun=true", "PublishReadyToRunComposite=true"),
    "musl-8": (MUSL, "Major=8", "RuntimeFrameworkVersion=8.0.34"),
    "arm64": (ARM64,),
    "arm64-8": (ARM64, "Major=8"),
}

MUSL_LOADER = Path("/lib/ld-musl-x86_64.so.1")
ARM64_LIBRARIES = Path("/usr/aarch64-linux-gnu")


def published(packaging: str) -> Path:
    return dotnet.project("Names", *(PACKAGINGS | SLOW_PACKAGINGS)[packaging])


def _musl_wrapper(sandbox: Sandbox) -> list[object]:
    if not MUSL_LOADER.exists():
        missing("musl for x86-64")
    folder, compiler = sandbox.folder("musl"), program("cc")
    for name in "libstdc++.so.6", "libgcc_s.so.1":
        (folder / name).symlink_to(run(compiler, f"-print-file-name={name}").stdout.strip())
    flags = ["-shared", "-fPIC", "-nostdlib", "-D_GNU_SOURCE"]
    source = ROOT / "tests/musl-shim/musl-shim.c"
    run(compiler, *flags, source, "-o", folder / "ld-linux-x86-64.so.2")
    return [program("env"), f"LD_LIBRARY_PATH={folder}"]


def start_names(
    sandbox: Sandbox,
    runtime: Optional[int] = None,
    *,
    packaging: str = "",
    folder: Optional[Path] = None,
    wrapper: Args = (),
) -> Workload:
    """Returns it once it is ready. `folder` is a copy of its files, to run instead."""
    plugin = dotnet.project("Names") / "Names.dll"
    command: list[object] = [dotnet.host(runtime), (folder or plugin.parent) / plugin.name]
    if packaging:
        command = [(folder or published(packaging)) / "Names"]
    if packaging.startswith("musl"):
        command[:0] = _musl_wrapper(sandbox)
    if packaging.startswith("arm64"):
        command[:0] = [program("qemu-aarch64"), "-L", ARM64_LIBRARIES]
    app = sandbox.start_as(Workload, [*wrapper, *command, plugin])
    app.wait_ready()
    return app


def visit(recorder: Daemon, app: Workload, *commands: str) -> None:
    """Returns once a mark from each kind of code, or from these commands, is on disk."""
    wait_for(lambda: bool(app.run("state")["enabled"]), "its EventSource to be enabled")
    answers = [app.run(command) for command in commands or ("visit", "fresh")]
    recorder.wait_written(f"visited {answers[-1]['visits']}")


def assert_all_named(score: Score, kinds: Sequence[str] = (*KINDS, *FRESH)) -> None:
    assert not score.misses and score.same_module == score.frames, score
    assert [kind for kind in kinds if not score.reaches(kind)] == []
