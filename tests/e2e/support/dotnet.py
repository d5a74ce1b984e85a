"""The .NET runtimes on this machine, and the C# projects. A runtime is its major version."""

import functools
from pathlib import Path
from typing import Optional

from .environment import CACHE, EVERYTHING, NO_REPEATS, ROOT, missing
from .process import run

ALL_RUNTIMES = (3, 5, 6, 7, 8, 9, 10)


@functools.cache
def _sdk_host() -> Optional[Path]:
    found = run("bash", "-c", "source scripts/common.sh; find_dotnet", status=None, cwd=ROOT)
    return Path(found.stdout.strip()) if found.returncode == 0 else None


def _newest_runtime(dotnet: Path) -> int:
    versions = (dotnet.parent / "shared/Microsoft.NETCore.App").iterdir()
    return max(int(version.name.split(".")[0]) for version in versions)


def installed() -> int:
    """The runtime that comes with the SDK, which tests use unless they name another."""
    dotnet = _sdk_host()
    return _newest_runtime(dotnet) if dotnet else ALL_RUNTIMES[-1]


def runtimes(*wanted: int) -> list[int]:
    """For parametrize: these runtimes when everything is tested, else only the installed one."""
    if not EVERYTHING:
        return [installed()]
    # A test that names none is about what each one sends, so it keeps them all.
    return list((wanted[-1:] if NO_REPEATS else wanted) or ALL_RUNTIMES)


def host(runtime: Optional[int] = None) -> Path:
    """The `dotnet` program that runs assemblies on this runtime."""
    if runtime is None or runtime == installed():
        return _sdk_host() or missing("a .NET SDK")
    path = CACHE / f"dotnet-{runtime}/lib/dotnet/dotnet"
    return path if path.exists() else missing(f".NET {runtime}")


@functools.cache
def project(name: str, *properties: str) -> Path:
    """The folder with a built project from tests/dotnet/, which is built first if need be."""
    host()
    return Path(run(ROOT / "scripts/build-dotnet", name, *properties, timeout=540).stdout.strip())


def command(project_name: str, runtime: Optional[int] = None, alias: str = "") -> list[str]:
    assembly = project(project_name) / f"{alias or project_name}.dll"
    assert assembly.exists(), f"{project_name}.csproj has no alias {alias}"
    return [str(host(runtime)), str(assembly)]
