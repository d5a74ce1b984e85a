"""nettrace print and the options that select, on scripted files."""

import os
import re
import signal
import struct
import subprocess
import time

import pytest

from support.cli import nettrace, nettrace_json, printed
from support.environment import built
from support.providers import RUNTIME
from support.scripted import SECOND, Script, utc, utf16
from support.terminal import Terminal
from support.workload import EVENTS

MINUTE = 60 * SECOND
START = utc("2020-06-01 03:00")
BERLIN = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
UTC = {"TZ": "UTC"}


def one_process(name="Orders", start=START):
    script = Script(start)
    script.process(10, name)
    return script


def save(sandbox, script):
    (sandbox.folder("spool") / script.name).write_bytes(script.finished)
    return sandbox.folder("spool") / script.name


def marks(*args, env=UTC):
    return [e["fields"]["text"] for e in printed(*args, env=env) if e["event"] == "Mark"]


@pytest.fixture
def spool(sandbox):
    """Six files of five minutes from 03:00. Orders marks each minute; Billing stays silent."""
    for number in range(6):
        script = Script(opened := START + number * 5 * MINUTE, number + 1)
        for pid, name, unit in ((10, "Orders", "checkout.service"), (20, "Billing", "pay.service")):
            script.process(pid, name)
            script.attach(opened, pid, unit)
        for minute in range(number * 5, number * 5 + 5):
            script.mark(START + minute * MINUTE, 10, f"03:{minute:02}")
        if number == 3:
            script.mark(opened + 4 * MINUTE, 20, "late", true_time=START + 8 * MINUTE + SECOND)
        save(sandbox, script)
    return sandbox / "spool"


def test_a_line_of_text_and_a_line_of_json(sandbox):
    script = one_process()
    script.event(START + 1234567, 10, "Sale", {"item": "tea", "cents": -5}, stack=[0xABC])
    triggered = struct.pack("<IH", 1, 0)
    script.event(START + SECOND, 10, "", triggered, provider=RUNTIME, event_id=35)
    script.event(START + SECOND, 10, "", b"\xfe", provider=RUNTIME, event_id=999)
    path = save(sandbox, script)

    assert nettrace("print", "--stacks", path, env=BERLIN).stdout.splitlines() == [
        '2020-06-01T05:00:00.001234+02:00 Orders[10/11] Shop/Sale item="tea" cents=-5',
        "    at 0xabc",
        "2020-06-01T05:00:01.000000+02:00 Orders[10/11] GC/Triggered Reason=Induced",
        f"2020-06-01T05:00:01.000000+02:00 Orders[10/11] {RUNTIME}/EventID(999) _payload=fe",
    ]
    assert printed(path, env=BERLIN)[0] == {
        **{"time": "2020-06-01T03:00:00.001234567Z", "host": "web", "pid": 10, "tid": 11},
        **{"process": "Orders", "provider": "Shop", "event": "Sale", "id": 1, "level": 0},
        **{"fields": {"item": "tea", "cents": -5}, "stack": ["0xabc"]},
    }


def test_inferred_names_are_marked_and_rundown_is_hidden_from_people(sandbox):
    def names(method):
        return utf16("Shop.Cart") + utf16(method) + utf16("void  (int32)")

    script = one_process()
    exact = struct.pack("<QQQIII", 1, 1, 0x100000, 0x100, 0, 8) + names("Add")
    script.event(START, 10, "", exact, provider=RUNTIME + "Rundown", event_id=143)
    inferred = struct.pack("<QQQIII", 2, 1, 0x200000, 0x11, 0, 0x100008) + names("Pay")
    script.event(START, 10, "", inferred, provider=RUNTIME + "Rundown", event_id=143)
    script.event(START + 1, 10, "Sale", stack=[0x100010, 0x200010, 0x900000])
    path = save(sandbox, script)

    (sale,) = printed(path, "--event", "Sale")
    assert sale["stack"] == ["Shop.Cart.Add(int32)", "Shop.Cart.Pay(int32)", "0x900000"]
    assert sale["inferred"] == [1]
    text = nettrace("print", "-s", path).stdout
    assert "Add(int32)\n    at Shop.Cart.Pay(int32) (inferred)\n" in text
    assert "DCStartVerbose" not in text
    assert "DCStartVerbose" in nettrace("print", "--all", path).stdout


def test_loss_is_always_told(sandbox):
    script = one_process()
    script.mark(START, 10, "before")
    script.mark(START + SECOND, 10, "after", lost=7)
    path = save(sandbox, script)

    assert [e["fields"] for e in printed(path) if e["event"] == "Lost"] == [{"count": 7}]
    assert "Nettraced/Lost count=7" in nettrace("print", path, "--event", "Mark").stdout
    selected = nettrace("print", path, "--json", "--event", "Mark")
    assert len(selected.stdout.splitlines()) == 2 and "7 events were lost" in selected.stderr


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_control_character_reaches_a_terminal(sandbox, form):
    evil = "a\x1b[2J\x07\r\n\x9b\u202eb"
    script = one_process(evil)
    method = struct.pack("<QQQIII", 1, 1, 0x1000, 0x100, 0, 8) + 3 * utf16(evil)
    script.event(START, 10, "", method, provider=RUNTIME + "Rundown", event_id=143)
    script.event(START + 1, 10, evil, {evil: evil, "last": "END"}, provider=evil, stack=[0x1001])
    script.mark(START + 2, 10, "DONE")
    path = save(sandbox, script)

    with Terminal() as terminal:
        nettrace("print", "-sa", "--format", form, path, stdout=terminal.fd)
        terminal.wait_text(r"DONE.*\r\n")
        lines = terminal.text.split("\r\n")[:-1]
    assert len(lines) == (4 if form == "text" else 3)
    assert all(line.isprintable() and "\\u001b[2J" in line for line in lines), lines


@pytest.mark.parametrize("follow", [[], ["--follow"]])
def test_a_closed_pipe_ends_it_quietly(spool, follow):
    reading, writing = os.pipe()
    os.close(reading)
    result = nettrace("print", *follow, spool, stdout=writing)
    os.close(writing)
    assert result.stderr == ""


def test_a_full_disk_is_an_error(spool):
    with open("/dev/full", "w") as full:
        assert "No space" in nettrace("print", spool, stdout=full, status=1).stderr


def test_a_torn_file_is_printed_as_far_as_it_goes(sandbox):
    script = one_process()
    script.mark(START, 10, "whole")
    script.mark(START + 1, 10, "torn")
    (sandbox / "torn.nettrace").write_bytes(script.data[:-3])

    result = nettrace("print", sandbox / "torn.nettrace", status=1)
    assert re.findall(r'text="(\w+)"', result.stdout) == ["whole"]
    assert "torn.nettrace" in result.stderr


@pytest.mark.parametrize(
    "since, until, env",
    [
        ("2020-06-01 03:04", "2020-06-01 03:07", UTC),
        ("2020-06-01 05:04", "05:07", BERLIN),
        ("2020-06-01T03:04:00Z", "2020-06-01t03:06:00.000000001z", BERLIN),
        ("2020-05-31T22:04:00-05:00", "2020-06-01 08:37 +0530", BERLIN),
        (" 2020-06-01 3:03:00,5 UTC ", "03:07Z", BERLIN),
        (f"@{START // SECOND + 240}", f"@{START // SECOND + 420}", BERLIN),
    ],
)
def test_a_range_includes_its_start_and_not_its_end(spool, since, until, env):
    assert marks(spool, "--since", since, "--until", until, env=env) == ["03:04", "03:05", "03:06"]


def test_times_that_count_from_now(sandbox):
    # A zone in which it is about noon keeps the test away from midnight.
    now = time.time_ns()
    behind = time.gmtime(now // SECOND).tm_hour - 12
    script = one_process(start=now - 3000 * MINUTE)
    for minutes in (2880, 1440, 600, 30):
        script.mark(now - minutes * MINUTE, 10, str(minutes))
    path = save(sandbox, script)

    def ages(*args):
        return [int(text) for text in marks(path, *args, env={"TZ": f"XXX{behind}"})]

    assert ages("--since", "-1h") == ages("--since", "1 hour ago") == [30]
    assert ages("--since", "today") == ages("--since", "01:00") == [600, 30]
    assert ages("--since", "yesterday", "--until", "today") == [1440]
    assert ages("--until", "yesterday 06:00") == [2880]
    assert ages("--since", "23:00", "--until", "04:00") == [600]
    assert ages("--since", "now") == []
    # A night that is not over yet is a range like any other, however long.
    assert ages("--since", "20:00", "--until", "15:00") == [600, 30]


@pytest.mark.parametrize("command", [["print"], ["info"], ["report", "gc"], ["merge", "-o", "-"]])
def test_a_misspelt_name_is_answered_with_those_that_exist(spool, command):
    def hints(*selection):
        result = nettrace(*command, *selection, spool, text=False)
        return result.stderr.decode().replace("nettrace: ", "").splitlines()

    assert hints("--service", "orders,checkout,pay.service,Bill*", "--provider", "sho?") == []
    assert hints("--service", "Orders,Biling") == [
        "no service or unit is called 'Biling' here; did you mean 'Billing'? "
        "There are Orders, checkout.service, Billing, pay.service"
    ]
    (hint,) = hints("--provider", "Shop,Acme")
    assert hint == "the provider 'Acme' has sent nothing here; there are Nettraced, Shop"
    assert hints("--event", "Mark,Marc,GC/Start,Lost") == [
        "no event is called 'Marc'; did you mean 'Mark'?"
    ]


def test_local_times_on_the_nights_that_clocks_change(sandbox):
    script = one_process(start=utc("2020-03-29 00:00"))
    for moment in ("03-29 00:45", "03-29 01:15", "10-25 00:15", "10-25 00:45", "10-25 01:45"):
        script.mark(utc("2020-" + moment), 10, moment)
    path = save(sandbox, script)

    assert marks(path, "--since", "2020-03-29 03:00", env=BERLIN)[0] == "03-29 01:15"
    assert marks(path, "--until", "2020-03-29 03:00", env=BERLIN) == ["03-29 00:45"]

    def in_october(since, until):
        found = marks(path, "--since", f"2020-10-25 {since}", "--until", until, env=BERLIN)
        return [text.removeprefix("10-25 ") for text in found]

    assert in_october("02:30", "03:00") == ["00:45", "01:45"]
    assert in_october("02:30", "02:50") == ["00:45", "01:45"]
    assert in_october("02:30", "2020-10-25 02:50") == ["00:45", "01:45"]
    assert in_october("02:30", "02:10") == ["00:45"]
    assert in_october("02:30", "02:50+02:00") == ["00:45"]
    assert in_october("02:30+01:00", "02:50") == ["01:45"]
    assert in_october("01:00", "02:00") == []


def test_a_report_over_the_repeated_hour_gives_each_time_its_offset(sandbox):
    script = one_process(start=utc("2020-10-25 00:30"))
    script.attach(utc("2020-10-25 00:30"), 10, "shop.service")
    script.process(20, "Billing")
    script.attach(utc("2020-10-25 01:30"), 20, "pay.service")
    path = save(sandbox, script)

    text = nettrace("report", "processes", path, env=BERLIN).stdout
    assert text.startswith("2020-10-25 02:30:00 +02:00 to 02:30:00 +01:00 (1 h)")
    assert "02:30:00.000 +02:00" in text and "02:30:00.000 +01:00" in text


@pytest.mark.parametrize(
    "args, message",
    [
        (["--since", "teatime"], "is not a time"),
        (["--since", "15m"], "-15m"),
        (["--until", "2021-02-29"], "no such time"),
        (["--until", "25:00"], "no such time"),
        (["--since", "9" * 500], "--since"),
        (["--since", "2020-06-02", "--until", "2020-06-01"], "is not after"),
        (["--pid", "12,x"], "needs numbers"),
        (["--service", ""], "needs names"),
        (["--format", "xml"], "text or json"),
        (["--follow", "second"], "one PATH"),
    ],
)
def test_wrong_usage_is_explained(spool, args, message):
    assert message in nettrace("print", spool, *args, status=2).stderr


def test_a_late_event_is_selected_by_its_true_time(spool):
    assert marks(spool, "--since", "2020-06-01 03:08", "--until", "03:09") == ["03:08", "late"]
    assert "late" not in marks(spool, "--since", "2020-06-01 03:15")


def test_files_outside_the_range_are_not_opened(spool):
    paths = sorted(spool.iterdir())
    for path in (paths[0], *paths[4:]):
        path.unlink()
        os.mkfifo(path)  # opening it would block for ever
    assert marks(*paths, "--since", "2020-06-01 03:06", "--until", "03:08") == ["03:06", "03:07"]


def test_an_empty_selection_is_no_error_except_for_merge(sandbox, spool):
    result = nettrace("print", spool, "--until", "2019-01-01")
    assert (result.stdout, "no event" in result.stderr) == ("", True)
    assert nettrace_json("info", spool, "--since", "2021-01-01")["events"] == 0
    nettrace("merge", spool, "--since", "2021-01-01", "-o", sandbox / "none", status=1)
    assert not (sandbox / "none").exists()


@pytest.mark.parametrize(
    "args, pids",
    [
        (["--pid", "20"], {20}),
        (["--pid", "20, 10"], {10, 20}),
        (["--service", "orders"], {10}),
        (["--service", "B*", "--service", "Nobody"], {20}),
        (["--service", "checkout"], {10}),
        (["--service", "pay.service"], {20}),
        (["--service", "Orders", "--pid", "20"], set()),
    ],
)
def test_processes_are_selected(spool, args, pids):
    assert {event["pid"] for event in printed(spool, "--event", "Mark", *args)} == pids
    info = nettrace_json("info", spool, *args)
    assert {process["pid"] for process in info["processes"]} == pids


@pytest.mark.parametrize(
    "args, names",
    [
        (["--provider", "shop"], ["SaleStart"]),
        (["--provider", "Microsoft-*", "--event", "*Start"], ["GC/Start", "Exception/Start"]),
        (["--event", "GC"], ["GC/Start", "GC/Stop"]),
        (["--event", "gcstart,GCEnd"], ["GC/Start", "GC/Stop"]),
        (["--event", "ExceptionThrown"], ["Exception/Start"]),
        (["--event", "80"], ["Exception/Start"]),
        (["--event", "Sale/Start"], ["SaleStart"]),
        (["--event", "Shop/SaleStart"], ["SaleStart"]),
        (["--event", "Sale"], []),
    ],
)
def test_events_are_selected(sandbox, args, names):
    script = one_process()
    for event_id in (1, 2, 80):
        script.event(START, 10, "", provider=RUNTIME, event_id=event_id)
    script.event(START, 10, "SaleStart")
    assert [event["event"] for event in printed(save(sandbox, script), *args)] == names


def test_an_incident_file_says_who_was_being_recorded(sandbox, spool, reader):
    cut = sandbox / "incident.nettrace"
    nettrace("merge", spool, "--since", "2020-06-01 03:11Z", "--until", "03:13Z", "-o", cut)
    nettrace("verify", cut)

    assert marks(cut) == ["03:11", "03:12"]
    attaches = printed(cut, "--event", "Attach")
    assert [(e["process"], e["time"][11:19]) for e in attaches] == [
        ("Orders", "03:11:00"),
        ("Billing", "03:11:00"),
    ]
    assert {process["name"] for process in reader.summary(cut)["processes"]} == {
        "Orders",
        "Billing",
    }


def test_a_file_cut_by_event_says_so(sandbox, spool):
    cut = sandbox / "incident.nettrace"
    nettrace("merge", spool, "--service", "pay", "--event", "Mark", "-o", cut)

    assert marks(cut) == ["late"]
    assert nettrace_json("info", cut)["header"]["Selection"] == "--event Mark"
    assert "cut with --event Mark" in nettrace("merge", cut, "-o", sandbox / "again").stderr


def test_standard_input_is_printed_as_it_comes(sandbox):
    script = one_process()
    script.mark(START, 10, "first")
    follower = sandbox.start(built("nettrace"), "print", "-f", "--json", "-", stdin=subprocess.PIPE)

    follower.popen.stdin.write(script.data)
    assert follower.read_json()["fields"] == {"text": "first"}
    follower.popen.stdin.write(script.mark(START + 1, 10, "second") + bytes(4))
    assert follower.read_json()["fields"] == {"text": "second"}
    assert follower.wait() == 0


def test_an_incident_is_cut_from_the_middle_of_a_real_spool(sandbox, workload, daemon, reader):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(orders, billing)
    for part in range(3):
        for app in (billing, orders):
            app.run("series", first=part * 10, count=10, text=f"{app.name} {part}")
        recorder.signal(signal.SIGUSR1)
        recorder.wait_files(part + 1)
    recorder.stop()
    everything = printed(recorder.output, "--event", "Numbered", "--pid", orders.pid)
    window = ["--since", everything[15]["time"], "--until", everything[25]["time"]]

    cut = sandbox / "incident.nettrace"
    nettrace("merge", recorder.output, *window, "--service", "Orders", "-o", cut)
    nettrace("verify", cut)
    assert printed(cut, "--event", "Numbered") == everything[15:25]
    assert [event["process"] for event in printed(cut, "--event", "Attach")] == ["Orders"]
    theirs = reader.events(cut, event="Numbered", stacks=True)
    assert [event["fields"]["number"] for event in theirs] == list(range(15, 25))
    assert "Workload.Series.Odd" in " ".join(theirs[0]["stack"])
