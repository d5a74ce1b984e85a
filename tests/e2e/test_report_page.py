"""The page of `report overview` and `explain`, in headless Chromium."""

import json
import re
import subprocess
from datetime import datetime, timezone

import pytest

from support.browser import open_browser, open_page, page_data
from support.cli import nettrace, nettrace_json
from support.load import run_load
from support.store import start_store
from support.wait import wait_for

MARKUP = '</script><!--<script><img src=x onerror="window.hacked=1"><b id=injected>@DATA@ & co'
CSS = "css selector"


@pytest.fixture
def page(sandbox, workload, daemon):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    store = start_store(sandbox)
    recorder = daemon("--profile", "default,allocations", config="[cpu]\nperiod = 11ms\n")
    recorder.wait_recording(orders, billing, store)
    run_load(store.port, {"/health": 12, "/throw": 3}, rate=50)
    orders.run("throw", count=30, message=MARKUP)
    orders.run("contend", ms=120)
    billing.run("allocate", mb=10)
    billing.spin(300)
    has_samples = recorder.ask("status")["cpu"]["available"]
    billing.run("gc", count=2)
    orders.run("throw", count=7, message="later")
    run_load(store.port, {"/slow?ms=20": 5}, rate=50)
    billing.run("exit", code=3)
    recorder.wait_log(rf"\(pid {billing.pid}\).* ended")
    recorder.stop()

    path = sandbox.folder("page") / "overview.html"
    assert nettrace("report", "overview", recorder.output, "--html", path).stdout == ""
    assert not re.search(r"\b(src|href)=\"(?!data:)|url\(|@import", path.read_text())
    with open_browser(sandbox) as browser:
        browser.spool, browser.path = recorder.output, path
        open_page(browser, path)
        assert (texts(browser, "#flame-kinds button")[0] == "CPU") == has_samples
        assert ("Burn" in " ".join(texts(browser, ".frame"))) == has_samples
        yield browser
        assert browser.get_log("browser") == []


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return page.execute_script(script, selector)


def click(page, selector):
    page.find_element(CSS, selector).click()


def test_the_page(page):
    """One test, because a browser takes seconds to start."""
    check_timeline(page)
    check_markup(page)
    check_flame_graph(page)
    check_whole_figures(page)
    check_zoomed_figures(page)
    check_choosing_a_service(page)


def table(page, title):
    """The rows of the first table under that heading, as dictionaries."""
    script = """
        const heading = [...document.querySelectorAll("#tables h3")]
          .find(each => each.textContent.startsWith(arguments[0]));
        return [...heading?.nextSibling.querySelectorAll("tr") ?? []]
          .map(row => [...row.children].map(cell => cell.textContent));"""
    head, *rows = page.execute_script(script, title) or [[]]
    return [dict(zip(head, row)) for row in rows]


def row_of(page, title, service):
    (row,) = [each for each in table(page, title) if each["Process"] == service]
    return row


def check_timeline(page):
    from selenium.webdriver import ActionChains

    # A busy machine makes incidents of its own, and their services come first.
    found = nettrace_json("explain", page.spool)["incidents"]
    none = ["No incident was found in what was recorded"]
    assert (texts(page, "#incident-count") == none) == (not found)
    names = ["Billing", "Orders", "Store"]
    assert sorted(texts(page, ".service b")) == names
    billing, orders, store = (f".lane:has(.service[title={name}])" for name in names)
    assert "37 in all" in texts(page, f"{orders} .row > span")
    assert len(texts(page, f"{billing} .mark.exit")) == 1
    assert not texts(page, f"{orders} .mark.exit")
    assert "Waited" in " ".join(texts(page, "#findings li"))
    for drawn in (
        *(f"{billing} {shape}" for shape in (".pauses .bars", ".heap .edge", ".rss .edge")),
        *(f"{orders} {shape}" for shape in (".locks .bars", ".threads .edge")),
        *(f"{store} {shape}" for shape in (".requests .soft", ".failed", ".latency .bars")),
    ):
        assert page.find_element(CSS, drawn).get_attribute("d").startswith("M")

    extent = "return timeline.until - timeline.from"
    whole = page.execute_script(extent)
    ActionChains(page).drag_and_drop_by_offset(
        page.find_element(CSS, ".plot.heap"), 200, 0
    ).perform()
    assert page.execute_script(extent) < whole / 2
    page.back()
    wait_for(lambda: page.execute_script(extent) == whole, "Back to undo the zoom")
    page.find_element(CSS, "#timeline").send_keys("+")
    assert page.execute_script(extent) == pytest.approx(whole / 2, abs=1)
    click(page, "#zoom-out")
    assert page.execute_script(extent) == whole


def check_markup(page):
    for view in texts(page, "#views button"):
        click(page, f"#views [value={view}]")
        # A slow machine can lose CPU samples, which the text then says too.
        (loss,) = re.findall(r"Lost events: .*?\.", nettrace("report", view, page.spool).stdout)
        assert loss.startswith("Lost events: 0") and loss in texts(page, "#tables")[0]
    click(page, "#views [value=exceptions]")
    assert MARKUP in texts(page, "#tables td")
    assert "Throw (from /src/Commands/Exceptions.cs:" in texts(page, "#tables summary")[0]
    assert not texts(page, "#injected, img")
    assert page.execute_script("return window.hacked") is None


def check_flame_graph(page):
    from selenium.webdriver import ActionChains

    click(page, "#flame-kinds [value=exceptions]")
    assert texts(page, ".frame")[:2] == ["All", "Orders"]
    assert "Workload.WorkloadException" in texts(page, ".frame")

    click(page, "#flame-kinds [value=allocations]")
    page.find_element(CSS, "#flame-search").send_keys("memory.allocate")
    assert "Workload.Memory.Allocate" in texts(page, ".frame.match")
    assert re.fullmatch(r"Found in \d\d+\.\d%", texts(page, "#flame-status")[0])

    ActionChains(page).move_to_element(page.find_element(CSS, ".frame.match")).perform()
    assert " (from /src/Commands/Memory.cs:" in texts(page, "#tooltip")[0]

    click(page, ".frame.match")
    assert texts(page, ".frame.outer")[:2] == ["All", "Billing"]
    assert texts(page, "#flame-status") == ["Found in 100.0%"]
    click(page, "#flame-reset")
    assert not texts(page, ".frame.outer")


def check_whole_figures(page):
    """The tables of the whole range, and the sums that a zoom would make of it, are the text's."""
    for view, title, service, columns in (
        ("requests", "Requests", "Store", ("Requests", "Failed", "Calls")),
        ("contention", "Lock contention", "Orders", ("Waits", "Waited")),
        ("cpu", "CPU time", "Billing", ("Samples", "CPU time")),
    ):
        click(page, f"#views [value={view}]")
        shown = row_of(page, title, service)
        text = nettrace("report", view, page.spool).stdout
        assert " ".join(shown.values()) in " ".join(text.split())

        page.execute_script(
            "choice.range = choice.covered = [0, Infinity]; "
            "fill(byId('tables'), zoomedTables(data.views.find(v => v.name === shownView), []))"
        )
        summed = row_of(page, title, service)
        assert [summed[each] for each in columns] == [shown[each] for each in columns]
        page.execute_script("drawPage()")


def check_zoomed_figures(page):
    """Each half has what `report` gives for its range. The cut is after the first exceptions."""
    data = page_data(page.path.read_text())
    (orders,) = [each for each in data["processes"] if each["name"] == "Orders"]
    wait = [each for each in orders["findings"] if each["kind"] == "lock_wait"][-1]
    cut = wait["until"] - (data["utc"] + wait["until"]) % orders["step"]
    moment = datetime.fromtimestamp((data["utc"] + cut) / 1000, timezone.utc).isoformat()
    for address, option, thrown, routes in (
        (f"#from=0&until={cut}", "--until", "30", {"GET /health": "12", "GET /throw": "3"}),
        (f"#from={cut}&until={data['length']}", "--since", "7", {"GET /slow": "5"}),
    ):
        open_page(page, page.path, address)
        assert row_of(page, "Services", "Orders")["Exceptions"] == thrown
        samples = nettrace_json("report", "cpu", option, moment, page.spool)["processes"]
        click(page, "#views [value=cpu]")
        for process in filter(lambda each: each["samples"], samples):
            assert row_of(page, "CPU time", process["name"])["Samples"] == str(process["samples"])
        click(page, "#views [value=requests]")
        assert {row["Route"]: row["Requests"] for row in table(page, "By route in")} == routes
        assert "do not follow the zoom" in texts(page, "#whole-tables summary")[0]

        click(page, "#service [value=Orders]")
        click(page, "#flame-kinds [value=exceptions]")
        assert texts(page, "#flame-status") == [thrown]
        assert f"{thrown} in all" in texts(page, ".row > span")
    click(page, "#zoom-out")


def check_choosing_a_service(page):
    click(page, "#service [value=Billing]")
    assert texts(page, ".service b") == ["Billing"]
    assert MARKUP not in texts(page, "#tables td")
    assert "Exceptions" not in texts(page, "#flame-kinds button")


def test_it_opens_on_an_incident_and_hatches_what_was_not_recorded(sandbox, workload, daemon):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--profile", "gc-collect")
    recorder.wait_recording(orders, billing)
    orders.send("crash", message=MARKUP)
    recorder.wait_log(rf"\(pid {orders.pid}\).* ended")
    (trace,) = recorder.stop()
    incident, *others = nettrace_json("explain", trace)["incidents"]
    assert MARKUP in incident["summary"]

    path = sandbox.folder("page") / "explain.html"
    assert nettrace("explain", "--html", path, trace).stdout == ""
    with open_browser(sandbox) as page:
        open_page(page, path)
        assert texts(page, "#incident-count")[0].startswith(f"{1 + len(others)} incident")
        assert texts(page, ".incident dd")[0] == incident["summary"]
        assert texts(page, ".service b") == ["Orders", "Billing"]
        assert not texts(page, "#injected, img")

        click(page, ".incident button")
        assert page.current_url.endswith("#incident=1")
        assert texts(page, ".service b") == ["Orders"]
        assert texts(page, "#views [aria-pressed=true]") == ["exceptions"]
        assert texts(page, ".row:has(.requests) > span") == ["Requests", "not recorded"]
        assert texts(page, ".requests .unrecorded")
        click(page, "#views [value=overview]")
        assert row_of(page, "Services", "Orders")["Requests"] == "-"
        assert page.get_log("browser") == []

    with subprocess.Popen(["cat", trace], stdout=subprocess.PIPE) as cat:
        piped = nettrace("explain", "--json", "--html", path, "-", stdin=cat.stdout).stdout
    assert json.loads(piped)["incidents"][0]["summary"] == incident["summary"]
    assert len(page_data(path.read_text())["incidents"]) == 1 + len(others)
    with subprocess.Popen(["cat", trace], stdout=subprocess.PIPE) as cat:
        piped = nettrace("explain", "--html", "-", "/dev/stdin", stdin=cat.stdout).stdout
    assert page_data(piped)["verdict"] is None
