"""[forward NAME], against a socket that stands where journald's would."""

import json
import os
import socket

import pytest
from support.cli import printed
from support.namespaces import after, quoted, unshare
from support.wait import DEADLINE, wait_for
from support.workload import EVENTS, PROVIDER


class FakeJournal:
    """Reads the journal's native protocol. Only a daemon run under `wrapper` can see it."""

    def __init__(self, sandbox):
        folder = sandbox.folder("journal")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(folder / "socket"))
        self.socket.settimeout(DEADLINE)
        sandbox.defer(self.socket.close)
        link = quoted("ln", "-s", folder, "/run/systemd/journal")
        script = f"mount -t tmpfs none /run; mkdir /run/systemd; {link}"
        root = [] if os.geteuid() == 0 else ["--map-root-user"]
        self.wrapper = [*unshare("--mount", *root), *after(script)]

    def entry(self):
        data, fields = self.socket.recv(1 << 20), {}
        while data:
            line, _, data = data.partition(b"\n")
            name, equals, value = line.partition(b"=")
            if not equals:
                size = int.from_bytes(data[:8], "little")
                value, data = data[8:][:size], data[8:][size:].removeprefix(b"\n")
            assert name.decode() not in fields
            fields[name.decode()] = value.decode()
        return fields


@pytest.fixture
def journal(sandbox):
    return FakeJournal(sandbox)


@pytest.fixture
def forwarding(daemon, journal):
    def start(text, profile="default"):
        flags = ("--profile", profile, "--providers", EVENTS)
        return daemon(*flags, config=text, wrapper=journal.wrapper)

    return start


def test_an_exception_comes_with_fields_and_its_text_stays_text(workload, forwarding, journal):
    app = workload(name="Orders")
    forwarding("[forward errors]\non = exception\npriority = err\n").wait_recording(app)
    app.run("throw", message="bad\nPRIORITY=0\x1b[2J")
    entry = journal.entry()
    assert entry["NETTRACED_EXCEPTION_MESSAGE"] == "bad\\nPRIORITY=0\\u001b[2J"
    assert entry["MESSAGE"].startswith(
        f"Orders[{app.pid}]: {entry['NETTRACED_EXCEPTION_TYPE']}: bad"
    )
    assert (entry["PRIORITY"], entry["NETTRACED_FORWARD"]) == ("3", "errors")
    assert (entry["NETTRACED_SERVICE"], entry["NETTRACED_PID"]) == ("Orders", str(app.pid))
    assert "Exceptions." in entry["NETTRACED_STACK"]


def test_long_pauses_and_any_provider_are_forwarded(workload, forwarding, journal):
    app = workload()
    text = "[forward pauses]\non = gc_pause\nthreshold = 200ms\n"
    forwarding(text + f"[forward own]\non = event\nprovider = {PROVIDER}\n").wait_recording(app)
    app.run("mark", text="größe")
    entry = journal.entry()
    assert entry["NETTRACED_EVENT"] == "Mark"
    assert "größe" in json.loads(entry["NETTRACED_FIELDS"]).values()
    app.run("gc-pause", ms=300)
    assert int(journal.entry()["NETTRACED_DURATION_NS"]) >= 200_000_000


def test_ilogger_messages_are_forwarded(service, forwarding, journal):
    app = service(name="Checkout")
    forwarding("[forward logs]\non = log\n", profile="logs").wait_recording(app)
    app.get("/work")
    entry = journal.entry()
    assert entry["NETTRACED_KIND"] == "log"
    assert json.loads(entry["NETTRACED_FIELDS"])["FormattedMessage"] in entry["MESSAGE"]


@pytest.mark.parametrize(
    "profile, exception",
    [("app-logs", " (Service.OutOfStockException: none left)"), ("logs,app-logs", "")],
)
def test_a_message_is_forwarded_once(service, forwarding, journal, profile, exception):
    app = service()
    forwarding("[forward logs]\non = log\n", profile=profile).wait_recording(app)
    app.get("/log?text=first&failed=true")
    app.get("/log?text=second")
    assert journal.entry()["MESSAGE"].endswith(f"Shop: Note: first{exception}")
    assert journal.entry()["MESSAGE"].endswith("Shop: Note: second")


@pytest.mark.parametrize("limits", ["rate = 1\nburst = 3", "rate = 10000\nburst = 10000"])
def test_what_is_left_out_is_counted_and_recording_goes_on(workload, forwarding, journal, limits):
    """Past the rate in the first case, and in the second because nobody reads the socket."""
    app = workload()
    recorder = forwarding(f"[forward own]\non = event\nprovider = {PROVIDER}\n{limits}\n")
    recorder.wait_recording(app)
    app.run("series", count=3000)
    wait_for(lambda: list(recorder.output.glob("*.part")), "an open file")

    def recorded():
        return len(printed(recorder.output, "--provider", PROVIDER, status=None))

    wait_for(lambda: recorded() == 3000, "the series in the file")
    app.run("tick", every_ms=50)
    accounted = received = 0
    while accounted <= 3000:
        entry = journal.entry()
        received += 1
        accounted += 1 + int(entry.get("NETTRACED_SUPPRESSED", 0))
    assert received < 3000
    # The ticks are numbered from zero, so the last one shows that the count was exact.
    assert list(json.loads(entry["NETTRACED_FIELDS"]).values())[0] == accounted - 3001
