"""Measures the names for docs/budget.md.

Usage: /usr/bin/python3 tests/e2e/measure_names.py [MAJOR...]

Each cell is the share of frames that TraceEvent names as a real rundown does, with that file opened
alone. In brackets is the share whose module agrees too. The first file begins at the attach, the
second has libraries that had not run before, and the last ends in SIGKILL.

It needs a build, and the runtimes from `scripts/install-deps runtimes`.
"""

import sys
import time

from support.daemon import Daemon, start_daemon
from support.dotnet import ALL_RUNTIMES
from support.names import Rundown, Score, take_rundown
from support.providers import RUNTIME, SAMPLER
from support.reader import open_reader
from support.sandbox import Sandbox
from support.workload import EVENTS, PROVIDER, DotnetProcess, start_service, start_workload

SERVICE_MAJOR_MIN = 8
READABLE_MAJOR_MIN = 6
HEAD_START = 15  # seconds that a program runs before the daemon, past any allowance for a rundown
LAST_EVENTS = 0.3  # seconds for the runtime to send them
LOAD = ["/mixed?every=2", "/allocate", "/lock"]

Measured = tuple[str, list[Score]]


def rotate_after(recorder: Daemon, seconds: float) -> None:
    time.sleep(seconds)
    recorder.rotate()


def kill_and_score(
    sandbox: Sandbox, recorder: Daemon, app: DotnetProcess, providers: str
) -> Measured:
    names = recorder.listed(app)["names"]
    reference = take_rundown(app, sandbox / "rundown.nettrace")
    time.sleep(LAST_EVENTS)
    app.kill()
    scores = Rundown(open_reader(), reference).scores(*recorder.stop(), provider=providers)
    assert not any(score.wrong for score in scores), scores
    return f"{names['way']}, {names['rundowns']}", scores


def measure_service(sandbox: Sandbox, runtime: int, _: bool) -> Measured:
    app = start_service(sandbox, runtime, args=LOAD)
    time.sleep(HEAD_START)
    recorder = start_daemon(sandbox, "--profile", "default,sampling")
    recorder.wait_recording(app)
    rotate_after(recorder, 3)
    app.get("/new-code?libraries=xml,zip,numerics")
    rotate_after(recorder, 0)
    app.get("/new-code?libraries=xpath,data,tar")
    return kill_and_score(sandbox, recorder, app, f"{RUNTIME},{SAMPLER}")


def measure_workload(sandbox: Sandbox, runtime: int, young: bool) -> Measured:
    app = start_workload(sandbox, runtime)
    app.run("series", count=100, pause_ms=10)
    app.run("throw", count=20)
    time.sleep(0 if young else HEAD_START)
    flags = ["--old-runtimes", "--profile", "default", "--providers", EVENTS]
    recorder = start_daemon(sandbox, *flags)
    recorder.wait_recording(app)
    app.run("series", count=100, pause_ms=10)
    app.run("throw", count=20)
    rotate_after(recorder, 1)
    app.run("new-code", libraries="regex,xml")
    rotate_after(recorder, 0)
    app.run("new-code", libraries="json,immutable")
    return kill_and_score(sandbox, recorder, app, f"{RUNTIME},{PROVIDER}")


def cell(score: Score) -> str:
    if not score.frames:
        return "no frames"
    return f"{score.share:.1%} ({score.same_module / score.frames:.0%}) of {score.frames:,}"


def main() -> None:
    runtimes = [int(major) for major in sys.argv[1:]] or ALL_RUNTIMES
    rows = [
        *(("Service", measure_service, n, False) for n in runtimes if n >= SERVICE_MAJOR_MIN),
        *(("Workload", measure_workload, n, False) for n in runtimes),
        *(("Workload", measure_workload, n, True) for n in runtimes if n < READABLE_MAJOR_MIN),
    ]
    print("| Program | .NET | Way, rundowns | First file | New library code | Killed |")
    print("|---|---|---|---|---|---|")
    for name, measure, runtime, young in rows:
        with Sandbox() as sandbox:
            way, scores = measure(sandbox, runtime, young)
        program = f"{name}, just started" if young else name
        cells = [program, "3.1" if runtime == 3 else str(runtime), way, *map(cell, scores)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
