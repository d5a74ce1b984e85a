"""report overview --html, in headless Chromium."""

import re

import pytest

from support.browser import open_browser
from support.cli import nettrace

MARKUP = '</script><!--<script><img src=x onerror="window.hacked=1"><b id=injected>@DATA@ & co'
CSS = "css selector"


@pytest.fixture
def page(sandbox, workload, daemon):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--profile", "default,allocations")
    recorder.wait_recording(orders, billing)
    orders.run("throw", count=30, message=MARKUP)
    orders.run("contend", ms=120)
    billing.run("allocate", mb=10)
    billing.run("gc", count=2)
    billing.run("exit", code=3)
    recorder.wait_log(rf"\(pid {billing.pid}\).* ended")
    recorder.stop()

    path = sandbox.folder("page") / "overview.html"
    assert nettrace("report", "overview", recorder.output, "--html", path).stdout == ""
    assert not re.search(r"\b(src|href)=\"(?!data:)|url\(|@import", path.read_text())
    with open_browser(sandbox) as browser:
        browser.get(path.as_uri())
        yield browser
        assert browser.get_log("browser") == []


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return page.execute_script(script, selector)


def click(page, selector):
    page.find_element(CSS, selector).click()


def test_the_page(page):
    """One test, because a browser takes seconds to start."""
    for check in (check_timeline, check_markup, check_flame_graph, check_choosing_a_service):
        check(page)


def check_timeline(page):
    from selenium.webdriver import ActionChains

    assert texts(page, ".service b") == ["Billing", "Orders"]
    billing, orders = ".lane:first-child", ".lane:last-child"
    assert "30 in all" in texts(page, f"{orders} .row > span")
    assert len(texts(page, f"{billing} .mark.exit")) == 1
    assert not texts(page, f"{orders} .mark.exit")
    assert "Waited" in " ".join(texts(page, "#findings li"))
    for drawn in (f"{billing} .pauses .bars", f"{billing} .heap .edge", f"{orders} .locks .bars"):
        assert page.find_element(CSS, drawn).get_attribute("d").startswith("M")

    extent = "return timeline.until - timeline.from"
    whole = page.execute_script(extent)
    ActionChains(page).drag_and_drop_by_offset(
        page.find_element(CSS, ".plot.heap"), 200, 0
    ).perform()
    assert page.execute_script(extent) < whole / 2
    click(page, "#zoom-out")
    assert page.execute_script(extent) == whole


def check_markup(page):
    for view in texts(page, "#views button"):
        click(page, f"#views [value={view}]")
        assert "Lost events: 0." in texts(page, "#tables")[0]
    click(page, "#views [value=exceptions]")
    assert MARKUP in texts(page, "#tables td")
    assert not texts(page, "#injected, img")
    assert page.execute_script("return window.hacked") is None


def check_flame_graph(page):
    click(page, "#flame-kinds [value=exceptions]")
    assert texts(page, ".frame")[:2] == ["All", "Orders"]
    assert texts(page, ".frame")[-1] == "Workload.WorkloadException"

    click(page, "#flame-kinds [value=allocations]")
    page.find_element(CSS, "#flame-search").send_keys("memory.allocate")
    assert "Workload.Memory.Allocate" in texts(page, ".frame.match")
    assert re.fullmatch(r"Found in \d\d+\.\d%", texts(page, "#flame-status")[0])

    click(page, ".frame.match")
    assert texts(page, ".frame.outer")[:2] == ["All", "Billing"]
    assert texts(page, "#flame-status") == ["Found in 100.0%"]
    click(page, "#flame-reset")
    assert not texts(page, ".frame.outer")


def check_choosing_a_service(page):
    click(page, "#service [value=Billing]")
    assert texts(page, ".service b") == ["Billing"]
    assert MARKUP not in texts(page, "#tables td")
    assert "Exceptions" not in texts(page, "#flame-kinds button")
