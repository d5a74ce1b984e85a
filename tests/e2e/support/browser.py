"""Headless Chromium, through Selenium and ChromeDriver."""

import base64
import contextlib
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, Iterator

import pytest

from .environment import program
from .sandbox import Sandbox
from .wait import DEADLINE, wait_for

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1400",
]


@contextlib.contextmanager
def open_browser(sandbox: Sandbox) -> Iterator[Any]:
    """A WebDriver that can reach no host, and keeps the page's console in its "browser" log."""
    webdriver = pytest.importorskip("selenium.webdriver")
    driver = sandbox.start("sh", "-c", 'exec "$0" --port=0 >&2', program("chromedriver"))
    port = driver.wait_log(r"successfully on port (\d+)")[1]

    options = webdriver.ChromeOptions()
    options.binary_location = str(program("chromium"))
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium will not start as root with its sandbox on.
    flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
    for flag in [*flags, f"--user-data-dir={sandbox.folder('chromium')}"]:
        options.add_argument(flag)

    browser = webdriver.Remote(f"http://127.0.0.1:{port}", options=options)
    try:
        browser.set_page_load_timeout(DEADLINE)
        browser.set_script_timeout(2 * DEADLINE)
        yield browser
    finally:
        browser.quit()


def open_page(browser: Any, path: Path, address: str = "") -> None:
    """Returns once a page of nettrace has unpacked and drawn its data."""
    browser.get("about:blank")
    browser.get(path.as_uri() + address)
    script = "return document.body.dataset.ready"
    wait_for(lambda: bool(browser.execute_script(script)), "the page to be drawn")


def page_data(html: str) -> Any:
    (packed,) = re.findall(r'<script id="data"[^>]*>([^<]*)<', html)
    return json.loads(zlib.decompress(base64.b64decode(packed, validate=True)))
