"""How large the page of many services is, and how long Chromium takes to open it.

    PYTHONPATH=tests/e2e /usr/bin/python3 bench/page.py [--services N] [--peer NETTRACE]

One real ASP.NET Core service is recorded under load, with the default profile. The services are
copies of that trace, each with its own name, boot id and names of types, so that they share only
the framework's frames. The peer is another build of nettrace, such as the last release.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

from suite.inputs import copy_of, recording
from support.browser import open_browser
from support.environment import built
from support.process import run
from support.sandbox import Sandbox

ROUNDS = 5

# Returns once the data has been read, which the first release does while it loads, and drawn.
OPENED = """
const done = arguments[0];
const check = () => document.querySelector(".plot")
  ? requestAnimationFrame(() => setTimeout(() => done(performance.now())))
  : setTimeout(check, 5);
check();
"""


def tab_cpu(browser: Any) -> float:
    """The CPU seconds that the tab's process has used, which a busy machine hardly changes."""
    browser.command_executor._commands["cdp"] = ("POST", "/session/$sessionId/goog/cdp/execute")
    browser.execute("cdp", {"cmd": "Performance.enable", "params": {}})
    answer = browser.execute("cdp", {"cmd": "Performance.getMetrics", "params": {}})
    metrics = {each["name"]: each["value"] for each in answer["value"]["metrics"]}
    return float(metrics["ProcessTime"])


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f}-{max(seconds):.2f})"


def main(services: int, seconds: int, peer: Path | None) -> None:
    trace = recording(seconds)
    programs = {"nettrace": built("nettrace")} | ({"peer": peer} if peer else {})
    with Sandbox() as sandbox:
        folder = sandbox.folder("fleet")
        for number in range(services):
            (folder / f"{number}.nettrace").write_bytes(copy_of(trace, number))
        pages = {name: sandbox / f"{name}.html" for name in programs}
        for name, program in programs.items():
            start = time.monotonic()
            run(program, "report", "overview", "--html", pages[name], folder, timeout=600)
            size = pages[name].stat().st_size
            print(f"{name}: {size / 1e6:.2f} MB, made in {time.monotonic() - start:.1f} s")

        blank = sandbox / "blank.html"  # A file, so that the same process goes on to the page.
        blank.write_text("")
        times: dict[str, list[float]] = {name: [] for name in pages}
        costs: dict[str, list[float]] = {name: [] for name in pages}
        with open_browser(sandbox) as browser:
            for name, page in [*pages.items()] * ROUNDS:
                browser.get(blank.as_uri())
                before = tab_cpu(browser)
                browser.get(page.as_uri())
                times[name].append(browser.execute_async_script(OPENED) / 1000)
                costs[name].append(tab_cpu(browser) - before)
                lanes = browser.execute_script("return document.querySelectorAll('.lane').length")
                assert lanes == services, f"{name} shows {lanes} services"
        for name in pages:
            print(f"{name}: opens in {spread(times[name])}, with {spread(costs[name])} of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60, help="how long to record")
    parser.add_argument("--peer", type=Path)
    main(**vars(parser.parse_args()))
