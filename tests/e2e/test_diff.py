"""nettrace diff, across a real deploy of a slower build."""

import re
import shutil
import time
from datetime import datetime

import pytest

from incidents.applications.shop import NO_RECOMPILING
from support import dotnet
from support.browser import open_browser
from support.cli import nettrace, nettrace_json
from support.dotnet_trace import capture
from support.load import run_load
from support.store import Store
from support.wait import wait_for

RATE = 30
QUOTES = "GET /quotes/{n}"


def deploy(sandbox, *properties):
    """Puts a build in the place of the last one, and starts it."""
    folder = sandbox / "app"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(dotnet.project("Deploy", *properties), folder)
    # Recompiling would be real work that one half of a short load has, and the other has not.
    settings = {"DOTNET_hostBuilder__reloadConfigOnChange": "false", **NO_RECOMPILING}
    app = sandbox.start_as(Store, [dotnet.host(), folder / "Deploy.dll"], settings)
    app.name = "Deploy"
    app.wait_ready()
    app.get("/quotes/1", times=3)
    app.request("/health")
    return app


def load(app, seconds):
    """Returns when it began and ended."""
    since = time.time()
    mix = {"/quotes/{n}": seconds * RATE * 2 // 3, "/health": seconds * RATE // 3}
    run_load(app.port, mix, rate=RATE, connections=16)
    return since, time.time()


def ranges(base, after):
    flags = "--base-since", "--base-until", "--since", "--until"
    return ["--start-up=0", *(f"{flag}=@{at:.3f}" for flag, at in zip(flags, base + after))]


def changes(service):
    return {(change["kind"], change["subject"]): change for change in service["changes"]}


def check_page(sandbox, path):
    def hues():
        script = """return [...document.querySelectorAll(".frame")].map(
            (frame) => [frame.textContent, frame.style.getPropertyValue("--hue")])"""
        return [hue for name, hue in browser.execute_script(script) if name.endswith("Discount")]

    with open_browser(sandbox) as browser:
        browser.get(path.as_uri())
        assert set(wait_for(hues, "the flame graph")) == {"5"}
        assert "2.1-rc+<b>@" in browser.find_element("id", "tables").text
        browser.find_element("css selector", "#flame-kinds [value=base]").click()
        assert hues() == []
        assert browser.get_log("browser") == []


def test_a_slower_build_is_named_with_its_route_its_method_and_its_deploy(sandbox, daemon):
    dotnet.project("Deploy", "Slower=true")
    old = deploy(sandbox)
    recorder = daemon("--profile", "default,cpu")
    recorder.wait_recording(old)
    base = load(old, 10)
    old.finish()
    new = deploy(sandbox, "Slower=true")
    recorder.wait_recording(new)
    after = load(new, 10)
    new.request("/last")
    recorder.wait_written("/last")
    files = recorder.stop()

    (service,) = nettrace_json("diff", *files, *ranges(base, after))["services"]
    found = changes(service)
    assert service["changes"][0]["subject"] == QUOTES
    assert found["latency", QUOTES]["after"] > max(150, found["latency", QUOTES]["base"])
    assert found["exceptions", "System.FormatException"]["after"] == pytest.approx(2 / 3, rel=0.1)
    cpu = found["method_cpu", "Deploy.Prices.Discount"]
    assert (cpu["base"], cpu["per"]) == (0, "request")

    (change,) = service["deploys"]
    assert change["from"] == service["base"]["version"] != service["after"]["version"]
    assert re.fullmatch(r"2\.1-rc\+<b>@[0-9a-f]{8}", change["to"])
    started = datetime.fromisoformat(change["time"][:23] + "+00:00").timestamp()
    assert base[1] - 1 < started < after[0]

    text = nettrace("diff", *files, *ranges(base, after)).stdout
    assert re.search(r"new +0 .* CPU per request +Deploy.Prices.Discount", text), text
    folded = nettrace("diff", *files, *ranges(base, after), "--folded", "-").stdout
    assert re.search(r"^Deploy;.*Prices.Quote;Deploy.Prices.Discount 0 [1-9]\d+$", folded, re.M)

    nettrace("diff", *files, *ranges(base, after), "--html", sandbox / "diff.html")
    check_page(sandbox, sandbox / "diff.html")

    # A busy machine really changes latency, but neither the work nor the version.
    middle = sum(after) / 2
    halves = ranges((after[0], middle), (middle, after[1]))
    (same,) = nettrace_json("diff", *files, *halves)["services"]
    assert [key for key in changes(same) if "latency" not in key[0]] == same["deploys"] == []


def test_two_files_of_dotnet_trace_are_compared_by_what_they_hold(sandbox):
    paths = []
    for properties in (), ("Slower=true",):
        app = deploy(sandbox, *properties)
        with capture(sandbox, app, "--providers", "Microsoft-Windows-DotNETRuntime:0x1:4") as path:
            app.get("/quotes/1")
        paths.append(path)
        app.finish()
    (service,) = nettrace_json("diff", "--base", *paths)["services"]
    assert (service["service"], service["changes"], service["deploys"]) == ("Deploy", [], [])
    assert any("CPU samples" in note and "neither side" in note for note in service["notes"])


@pytest.mark.parametrize(
    "flags, complaint",
    [
        ([], "say what to compare with"),
        (["--base-since=-1h", "--base-until=-2h"], "does not end after"),
        (["--base-since=-2h", "--base-until=-1h", "--since=-90m"], "overlap"),
        (["--base-until=soon"], "--base-until: "),
    ],
)
def test_ranges_that_make_no_sense_are_refused(flags, complaint):
    assert complaint in nettrace("diff", *flags, status=2).stderr
