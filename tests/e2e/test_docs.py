"""What a reader would copy from the docs or from --help is accepted, and every link leads
somewhere."""

import re
import shlex

from support.cli import command_names, nettrace
from support.environment import ROOT, built
from support.process import run

PAGES = [ROOT / "README.md", ROOT / "tests/README.md", *sorted(ROOT.glob("docs/*.md"))]
READERS = "info|print|report|verify|convert|merge|explain|diff"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 50
    for page, target, anchor in links:
        assert target.exists(), page
        assert not anchor or anchor in anchors(target), (page, target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert {ROOT / name for name in listed} == set(PAGES[1:])


def test_no_example_of_reading_traces_is_wrong_usage(sandbox):
    texts = [page.read_text().replace("\\\n", "") for page in PAGES]
    texts += [nettrace(name, "--help").stdout for name in command_names()]
    pattern = rf"^(?: +|\$ )?(?:.* && )?nettrace ((?:{READERS}) [^|#$\n]*)"
    examples = {line for text in texts for line in re.findall(pattern, text, re.MULTILINE)}
    assert len(examples) > 30
    for line in (line for line in examples if "[OPTION...]" not in line):
        # No example may reach the machine's own folders, or wait for more.
        line = re.sub(r" --follow| /var/lib/nettraced", "", line).replace("/var/lib/vector/", "")
        result = nettrace(*shlex.split(line), "absent", status=None, cwd=sandbox.path)
        assert result.returncode == 1, f"{line}\n{result.stderr}"


def test_every_example_of_a_configuration_is_accepted(sandbox):
    blocks = [
        block
        for page in PAGES
        for block in re.findall(r"```ini\n(.*?)```", page.read_text(), re.DOTALL)
        if "[Service]" not in block
    ]
    assert len(blocks) > 5
    for block in blocks:
        (sandbox / "example.conf").write_text(block)
        run(built("nettraced"), "--check-config", "--config", sandbox / "example.conf")


def test_the_reference_has_every_key_with_its_default():
    """A unit test holds the shipped file to the daemon's own tables."""

    def defaults(path, heading, row):
        _, *parts = re.split(heading, (ROOT / path).read_text(), flags=re.MULTILINE)
        return {
            (section, key): default
            for section, body in zip(parts[::2], parts[1::2])
            for key, default in re.findall(row, body, re.MULTILINE)
        }

    shipped = defaults("conf/nettraced.conf", r"^#?\[(\w+).*", r"^#(\w+) = ?(.*)")
    listed = defaults("docs/configuration.md", r"^## \[(\w+).*", r"^\| `(\w+)` \| `?(.*?)`? ?\|")
    as_for_a_trigger = ("on", "service", "threshold", "for", "type", "route", "provider", "event")
    listed |= {("forward", key): listed["trigger", key] for key in as_for_a_trigger}
    manual = (ROOT / "docs/configuration.md").read_text()
    (overrides,) = re.findall(r"can also override (.*?)\soverrides", manual, re.DOTALL)
    listed |= {("target", key): "" for key in re.findall(r"`(\w+)`", overrides)}
    listed["target", "force"] = listed["discovery", "force"]
    assert listed == shipped
