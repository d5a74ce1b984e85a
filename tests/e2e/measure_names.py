"""Prints the table of docs/names.md. Usage: /usr/bin/python3 tests/e2e/measure_names.py [MAJOR...]

It needs a build, and the runtimes from `scripts/install-deps runtimes`.
"""

import signal
import sys
import time

from support.daemon import Daemon, start_daemon
from support.dotnet import ALL_RUNTIMES
from support.dotnet_trace import capture
from support.names import RUNDOWN_ONLY, Rundown, Score
from support.providers import RUNTIME
from support.reader import open_reader
from support.sandbox import Sandbox
from support.workload import EVENTS, PROVIDER, start_service, start_workload

SERVICE_MAJOR_MIN = 8
LAST_EVENTS = 0.3  # seconds for the runtime to send them; too few for the daemon to take a rundown
LOAD = ["/mixed?every=2", "/allocate", "/lock"]


def rotate_after(recorder: Daemon, seconds: float) -> None:
    time.sleep(seconds)
    recorder.rotate()


def measure_service(sandbox: Sandbox, runtime: int) -> list[Score]:
    app = start_service(sandbox, runtime, args=LOAD)
    recorder = start_daemon(sandbox)
    recorder.wait_recording(app)
    rotate_after(recorder, 2)
    rotate_after(recorder, 3)
    app.get("/new-code?libraries=xml,zip,numerics")
    rotate_after(recorder, 0)
    with capture(sandbox, app, *RUNDOWN_ONLY) as reference:
        app.get("/new-code?libraries=xpath,data,tar")
    time.sleep(LAST_EVENTS)
    app.kill()
    return Rundown(open_reader(), reference).scores(*recorder.stop()[1:], provider=RUNTIME)


def measure_workload(sandbox: Sandbox, runtime: int) -> list[Score]:
    app = start_workload(sandbox, runtime)
    recorder = start_daemon(
        sandbox, "--old-runtimes", "--profile", "default", "--providers", EVENTS
    )
    recorder.wait_recording(app)
    rotate_after(recorder, 2)
    app.run("series", count=100, pause_ms=10)
    app.run("throw", count=20)
    rotate_after(recorder, 1)
    app.run("new-code", libraries="regex,xml")
    rotate_after(recorder, 0)
    with capture(sandbox, app, *RUNDOWN_ONLY) as reference:
        app.run("new-code", libraries="json,immutable")
    time.sleep(LAST_EVENTS)
    app.kill()
    files = recorder.stop()[1:]
    return Rundown(open_reader(), reference).scores(*files, provider=f"{RUNTIME},{PROVIDER}")


def cell(score: Score) -> str:
    if not score.frames:
        return "no frames"
    return f"{score.share:.1%} ({score.same_module / score.frames:.0%}) of {score.frames:,}"


def main() -> None:
    # A shell's background job ignores SIGINT, and dotnet-trace would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runtimes = [int(major) for major in sys.argv[1:]] or ALL_RUNTIMES
    print("| Program | .NET | Middle file | New library code | Killed |\n|---|---|---|---|---|")
    for name, measure in ("Service", measure_service), ("Workload", measure_workload):
        for runtime in runtimes:
            if name == "Service" and runtime < SERVICE_MAJOR_MIN:
                continue
            with Sandbox() as sandbox:
                scores = measure(sandbox, runtime)
            cells = [name, "3.1" if runtime == 3 else str(runtime), *map(cell, scores)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
