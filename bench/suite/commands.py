"""What being recorded costs a program that soon ends, from its start to its exit.

One daemon runs throughout. An untraced run has its socket in a folder that the daemon does not
search.
"""

import os
import statistics
import time
from functools import partial
from pathlib import Path
from typing import Iterator

from support import dotnet
from support.daemon import start_daemon
from support.environment import ROOT
from support.process import Args, run
from support.sandbox import Sandbox

from .meter import interleave
from .table import Row, Sample, Settings, interval

ALLOWED_MS = 120
ALLOWED_SHARE = 0.02


def _milliseconds(command: Args, sockets: Path) -> float:
    began = time.monotonic()
    run(*command, env={"TMPDIR": sockets}, timeout=None)  # With a timeout, Python would poll.
    return 1000 * (time.monotonic() - began)


def _compiler(sandbox: Sandbox) -> Args:
    """The SDK's C# compiler on the sources of tests/dotnet/Workload."""
    sdk, sources = dotnet.host().parent, ROOT / "tests/dotnet/Workload"
    compiler = max(sdk.glob("sdk/*/Roslyn/bincore/csc.dll"), key=os.path.getmtime)
    libraries = max(sdk.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*"), key=os.path.getmtime)
    options = ["-target:library", "-unsafe", "-optimize", f"-out:{sandbox / 'Workload.dll'}"]
    options += [f"-reference:{each}" for each in libraries.glob("*.dll")]
    options += [str(each) for each in sources.rglob("*.cs") if each.name != "Alias.cs"]
    (sandbox / "options.rsp").write_text("\n".join(f'"{each}"' for each in options))
    return [dotnet.host(), compiler, f"@{sandbox / 'options.rsp'}"]


def start_to_exit(settings: Settings) -> Iterator[Row]:
    with Sandbox() as sandbox:
        daemon = start_daemon(sandbox)
        daemon.wait_ready()
        folders = {"ours": sandbox.sockets, "untraced": sandbox.folder("untraced")}
        jobs = {"A short command": dotnet.command("Workload"), "A compiler run": _compiler(sandbox)}
        for work, command in jobs.items():
            runs, before = settings.runs(20, 2), daemon.log.count("nettraced: recording ")
            turns = {who: partial(_milliseconds, command, each) for who, each in folders.items()}
            times = interleave(runs, turns)
            recorded = daemon.log.count("nettraced: recording ") - before
            low, mean, high = interval([a - b for a, b in zip(times["ours"], times["untraced"])])
            allowed = ALLOWED_MS + ALLOWED_SHARE * statistics.median(times["untraced"])
            yield Row(
                f"{work}, start to exit",
                str(Sample(times["ours"], "ms")),
                f"untraced: {Sample(times['untraced'], 'ms')}",
                f"{mean:+.0f} ms ({low:+.0f} to {high:+.0f}); recorded in {recorded} of {runs}",
                f"{ALLOWED_MS} ms and {ALLOWED_SHARE:.0%} more",
                None if not recorded or low <= allowed < high else high <= allowed,
            )
