"""Takes the README's picture of the page, without the host's name. See scripts/page-picture."""

import sys

from support.browser import open_browser, open_page
from support.cli import nettrace
from support.sandbox import Sandbox

WIDTH, HEIGHT = 1280, 2000

TRIM = """
byId("host").textContent = "";
byId("flame-window").style = "max-height:198px;overflow:hidden";
for (const section of [...document.querySelectorAll("section")].slice(3)) section.hidden = true;
"""


def main(spool: str, picture: str) -> None:
    with Sandbox() as sandbox, open_browser(sandbox) as browser:
        page = sandbox / "page.html"
        nettrace("explain", "--html", page, spool)
        browser.set_window_size(WIDTH, HEIGHT)
        open_page(browser, page, "#incident=1")
        if not browser.execute_script("return data.incidents.length"):
            sys.exit(f"{spool} has no incident")
        browser.execute_script(TRIM)
        browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 200))")
        browser.find_element("tag name", "body").screenshot(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
