"""The fixtures of the scenarios that scripts/test-vm runs. See tests/README.md."""

import pytest

pytest.register_assert_rewrite("support", "guest")

from guest import RELEASES, Guest, prepare  # noqa: E402


@pytest.fixture(scope="session", params=RELEASES, ids="debian{}".format)
def booted(request):
    """The guest that was left running, or else a new one with the working tree's package."""
    guest = Guest(request.param)
    if guest.pid:
        yield guest
        return
    package = prepare(guest.release, "package")
    guest.boot()
    try:
        guest.install(package)
        yield guest
    finally:
        guest.shut_down()


@pytest.fixture
def guest(booted):
    """Scenarios share it, so each leaves the package installed and its configuration as it was."""
    yield booted
    booted.close_workloads()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when == "call" and "guest" in item.funcargs:
        journal = item.funcargs["guest"].run("journalctl", "--lines=60", status=None)
        report.sections.append(("The guest's journal", journal.stdout))
