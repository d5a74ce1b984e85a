"""The fixtures that all end-to-end tests share. See tests/README.md."""

import collections
import functools
import os
import resource
import signal

import pytest

pytest.register_assert_rewrite("support")

from support.daemon import start_daemon  # noqa: E402
from support.environment import EVERYTHING  # noqa: E402
from support.fake_runtime import start_fake_runtime  # noqa: E402
from support.reader import VERSIONS, open_reader  # noqa: E402
from support.sandbox import Sandbox  # noqa: E402
from support.store import start_store  # noqa: E402
from support.workload import start_service, start_workload  # noqa: E402


def pytest_configure():
    # A sanitizer's default status is 1, which a test of bad input would take for success.
    os.environ.setdefault("ASAN_OPTIONS", "exitcode=99")
    os.environ.setdefault("UBSAN_OPTIONS", "exitcode=99:print_stacktrace=1")
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # A shell's background job ignores SIGINT, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and EVERYTHING:
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when everything is tested: {report.longrepr}"
    if report.failed and report.when == "call":
        for value in item.funcargs.values():
            if isinstance(value, Sandbox):
                report.sections.append(("Logs of the test's processes", value.logs()))


def pytest_terminal_summary(terminalreporter):
    """A line for each reason to skip, where pytest's own summary has one for each test."""
    skips = terminalreporter.stats.get("skipped", [])
    reasons = collections.Counter(each.longrepr[2].removeprefix("Skipped: ") for each in skips)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason}", yellow=True)


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


@pytest.fixture
def workload(sandbox):
    """workload(runtime=None, name=...) starts a Workload and returns it once it is ready."""
    return functools.partial(start_workload, sandbox)


@pytest.fixture
def service(sandbox):
    """service(runtime=None, name=...) starts a Service and returns it once it listens."""
    return functools.partial(start_service, sandbox)


@pytest.fixture
def store(sandbox):
    """store(runtime=None, postgres=..., stock=...) starts a Store, and waits until it listens."""
    return functools.partial(start_store, sandbox)


@pytest.fixture
def fake_runtime(sandbox):
    """fake_runtime(count=..., fault=...) starts a fake runtime and returns it once it listens."""
    return functools.partial(start_fake_runtime, sandbox)


@pytest.fixture
def daemon(sandbox):
    """daemon(*flags) starts a nettraced that sees only this test's processes."""

    def start(*args, config="", **options):
        # A slow machine must not truncate a session in a test that is about something else.
        if "stop_timeout" not in config:
            config += "\n[limits]\nstop_timeout = 30s\n"
        return start_daemon(sandbox, *args, config=config, **options)

    return start


@pytest.fixture(scope="session")
def reader():
    """The newest TraceEvent."""
    return open_reader()


@pytest.fixture(scope="session", params=VERSIONS)
def each_reader(request):
    """Runs the test once for each version of TraceEvent."""
    return open_reader(request.param)
