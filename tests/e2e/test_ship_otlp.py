"""[ship NAME] otlp: real services into the Aspire dashboard, and faults with a fake receiver."""

import email.utils
import signal
import time

import pytest
from support import dotnet, otlp
from support.gate import LOSE_ANSWER, PASS, STALL, Gate, at_first
from support.providers import RUNTIME
from support.scripted import END, SECOND, Script, utc, utf16
from support.servers import Dashboard, Nginx
from support.shipping import IMPATIENT, Shipper, zstd
from support.wait import wait_for
from support.workload import DotnetProcess

START = utc("2020-06-01 03:00")
PID = 100


def test_the_dashboard_takes_what_real_services_do(sandbox, daemon, service):
    recorder = daemon()
    app = service(name="Catalog")
    doomed = sandbox.start_as(DotnetProcess, dotnet.command("Crashes", None))
    dashboard = Dashboard(sandbox)
    doomed.wait_ready()
    recorder.wait_recording(app, doomed)
    (sandbox / "headers").write_bytes(f"\ufeffx-otlp-api-key={Dashboard.KEY}\r\n".encode())
    shipper = Shipper(
        sandbox,
        recorder.output,
        dashboard=f"otlp = {dashboard.url}\nheaders_file = {sandbox / 'headers'}\n"
        "[labels]\nzone = west\n[forward deaths]\non = exit\npriority = crit",
    )
    running = shipper.start()

    def first(event, text=""):
        def find():
            assert shipper.figure("dashboard", "failures") <= 0, running.log
            rows = (row for row in dashboard.logs() if row["event_name"] == event)
            return next((row for row in rows if text in row["message"]), None)

        return wait_for(find, f"a record of {event}")

    # All of this is in the file that is still open.
    app.get("/work", times=5)
    app.get("/allocate?kb=50000", times=6)
    app.get("/throw?message=gr%C3%B6%C3%9Fe")
    doomed.write_line("throw planted")
    thrown = first("exception", "größe")
    assert (thrown["resource_name"], thrown["severity_number"]) == ("Catalog", 13)
    assert thrown["resource"]["process.pid"] == str(app.pid)
    assert thrown["resource"]["zone"] == "west"
    assert thrown["attributes"]["exception.message"] == "größe"
    assert "\n   at " in thrown["attributes"]["exception.stacktrace"]
    assert "takes no gzip" in running.log
    crash = first("nettraced.crash")
    assert "at Shop.Orders.Place" in crash["attributes"]["exception.stacktrace"]
    assert first("nettraced.forward")["severity_number"] == 18

    # A second daemon ends the first one's series, and then records more.
    recorder.stop()
    again = daemon()
    again.wait_recording(app)
    app.get("/throw?message=later")
    first("exception", "later")
    running.terminate()
    again.stop()
    shipper.once()

    incident = first("nettraced.incident", "Shop.Orders.Place")
    assert incident["attributes"]["nettraced.incident.kind"] == "crash"
    assert shipper.figure("dashboard", "failures") == 0
    assert shipper.figure("dashboard", "backlog_files") == 0

    def series(name, **attributes):
        return [
            point
            for point in dashboard.points()
            if (point["resource_name"], point["instrument_name"]) == ("Catalog", name)
            and attributes.items() <= point["attributes"].items()
        ]

    (work,) = series("http.server.request.duration", **{"http.route": "/work"})
    assert (work["histogram_count"], work["unit"]) == (5, "s")
    assert work["attributes"]["http.request.method"] == "GET"
    assert series("process.memory.usage")[0]["integer_value"] > 20 << 20
    assert series("process.cpu.time")[0]["unit"] == "s"
    assert sum(p["integer_value"] for p in series("dotnet.gc.last_collection.heap.size")) > 0
    assert series("dotnet.gc.pause.time") and series("dotnet.exceptions")


class Recording:
    """Plays the daemon's part for one process, whose exceptions have numbers as their messages."""

    def __init__(self, sandbox):
        self.folder = sandbox.folder("spool")
        self.time, self.thrown, self.sequence = START, 0, 0
        self.begin_file()

    def begin_file(self):
        self.sequence += 1
        self.script = Script(self.time, self.sequence)
        self.path = self.folder / f"{self.script.name}.part"
        self.path.write_bytes(self.script.data + self.script.process(PID, "Orders"))
        self.own_event(1, "Attach", Service="Orders", SinceUnixNs=START)
        self.own_event(3, "SessionOn", Session="exceptions", Providers=f"{RUNTIME}:0x8000:4")

    def append(self, blocks):
        with self.path.open("ab") as file:
            file.write(blocks)

    def own_event(self, number, name, **fields):
        event = self.script.event
        self.append(event(self.time, PID, name, fields, provider="Nettraced", event_id=number))

    def run(self, seconds, each=1):
        """It throws `each` a second, and its usage is read every ten."""
        for _ in range(seconds):
            for _ in range(each):
                self.time += SECOND // each
                payload = utf16("Shop.Error") + utf16(str(self.thrown)) + bytes(16)
                self.append(
                    self.script.event(
                        self.time, PID, "", payload, provider=RUNTIME, event_id=80, version=1
                    )
                )
                self.thrown += 1
            if self.time % (10 * SECOND) == 0:
                self.own_event(11, "Usage", CpuNs=(self.time - START) // 100, RssBytes=1 << 20)

    def rotate(self):
        """Returns the finished file, which is compressed."""
        self.append(END)
        finished = self.path.with_suffix(".zst")
        (self.folder / "new.tmp").write_bytes(zstd(self.path.read_bytes()))
        (self.folder / "new.tmp").rename(finished)
        self.path.unlink()
        self.begin_file()
        return finished


@pytest.fixture
def recording(sandbox):
    return Recording(sandbox)


def ship_to(sandbox, recording, gate, keys=IMPATIENT):
    return Shipper(sandbox, recording.folder, otel=f"otlp = {gate.url}/base/\n{keys}")


def taken(gate):
    return [request for request in gate.requests if request.action == PASS]


def numbers(requests):
    return [int(r["exception.message"]) for r in otlp.logs(requests) if r["event"] == "exception"]


def test_a_busy_receiver_is_asked_again_when_it_says(sandbox, recording):
    recording.run(3)
    answers = iter(
        [
            lambda: (429, {"Retry-After": "1"}, b""),
            lambda: (
                503,
                {"Retry-After": email.utils.formatdate(time.time() + 3, usegmt=True)},
                b"",
            ),
            lambda: (502, {}, b"<html>"),
            lambda: (504, {}, b""),
            lambda: LOSE_ANSWER,
        ]
    )
    gate = Gate(sandbox, lambda _: next(answers, lambda: PASS)())
    shipper = ship_to(sandbox, recording, gate)
    running = shipper.start()
    running.wait_log("delivering again")
    first, second, third = gate.requests[:3]
    assert second.time - first.time >= 1 and third.time - second.time >= 1
    assert len({request.body for request in gate.requests}) == 1
    assert numbers(taken(gate)) == [0, 1, 2]
    assert first.path == "/base/v1/logs"
    assert first.headers["Content-Type"] == "application/x-protobuf"
    assert first.headers["Content-Encoding"] == "gzip"


@pytest.mark.parametrize(
    "answer, reason, dropped, says",
    [
        ((200, {}, otlp.partial_success(2, "too old")), "rejected", 2, "2 of 5 log records: too"),
        ((400, {}, otlp.status("bad\x1b[2J")), "refused", 5, "HTTP 400: bad\\u001b[2J; 5 log"),
        ((401, {}, otlp.status("what is hunter-two?")), "refused", 5, "what is **********?"),
        (
            (400, {}, b"hunter-two has no tenant\n"),
            "refused",
            5,
            "400: ********** has no tenant; 5",
        ),
        ((404, {}, b"<html>"), "refused", 5, "HTTP 404; 5 log records are dropped"),
        ((500, {}, b""), "refused", 5, "HTTP 500; 5 log records are dropped"),
        ((307, {"Location": "/else"}, b""), "refused", 5, "redirects are not followed"),
        ((200, {}, b"<html>"), "unconfirmed", 5, "not OTLP's; 5 log records may be lost"),
        ((503, {}, bytes(5 << 20)), "refused", 5, "HTTP 503; 5 log records are dropped"),
    ],
    ids=["partial", "400", "401", "text", "page", "500", "redirect", "html", "huge"],
)
def test_what_is_refused_is_counted_and_not_sent_again(
    sandbox, recording, answer, reason, dropped, says
):
    (sandbox / "headers").write_text("Authorization: Key hunter-two\n")
    gate = Gate(sandbox, at_first(answer))
    keys = f"{IMPATIENT}headers_file = {sandbox / 'headers'}"
    shipper = ship_to(sandbox, recording, gate, keys)
    recording.run(5)
    log = shipper.once(status=1).stderr
    assert says in log and "hunter" not in log + str(shipper.receipts("otel"))
    recording.run(5)
    shipper.once()
    assert numbers(gate.requests) == list(range(10))
    assert {request.headers["Authorization"] for request in gate.requests} == {"Key hunter-two"}
    assert all(request.path.startswith("/base/v1/") for request in gate.requests)
    (point,) = otlp.sums(gate.requests, "nettraced.otlp.dropped")
    assert (point["nettraced.reason"], point["value"]) == (reason, dropped)


def test_a_receiver_of_logs_alone_gets_them_all(sandbox, recording):
    gate = Gate(sandbox, lambda request: PASS if request.path.endswith("logs") else (404, {}, b""))
    running = ship_to(sandbox, recording, gate).start()
    recording.run(10)
    running.wait_log("metrics: HTTP 404; .* check the address, and send")
    recording.run(2)
    wait_for(lambda: numbers(gate.requests) == list(range(12)), "the later exceptions")


def test_tls_checks_the_receiver_and_shows_a_certificate(sandbox, recording):
    nginx = Nginx(sandbox)
    folder = nginx.folder
    keys = f"otlp = {nginx.url}/certificate\ncert_file = {folder}/client.crt\n"
    keys += f"key_file = {folder}/client.key\n{IMPATIENT}"
    shipper = Shipper(sandbox, recording.folder, otel=keys)
    recording.run(10)
    assert "check the address, and ca_file" in shipper.once(status=1).stderr
    shipper.configure(otel=f"{keys}ca_file = {folder}/ca.crt")
    shipper.once()
    assert shipper.figure("otel", "shipped_files") == 2


def test_a_kill_loses_nothing_and_changes_no_total(sandbox, recording):
    gate = Gate(sandbox)
    shipper = ship_to(sandbox, recording, gate)
    recording.run(15)
    shipper.once()

    # The receiver has this batch, but the shipper never learns so.
    gate.decide = lambda request: STALL if request.path.endswith("metrics") else PASS
    running = shipper.start()
    recording.run(10)
    recording.rotate()
    wait_for(lambda: gate.requests[-1].action == STALL, "a request to stall")
    running.kill()
    recording.run(10)
    gate.decide = lambda _: PASS
    shipper.once()

    sent = numbers(taken(gate))
    assert set(sent) == set(range(35)) and [sent.count(n) for n in range(15)] == [1] * 15
    assert len({record["log.record.uid"] for record in otlp.logs(gate.requests)}) == 35
    points = {
        ((p["start"] - START) // SECOND, (p["time"] - START) // SECOND, p["value"])
        for p in otlp.sums(gate.requests, "dotnet.exceptions")
    }
    assert points == {(0, 10, 10), (0, 20, 20), (0, 30, 30)}
    cpu = [p["value"] for p in otlp.sums(taken(gate), "process.cpu.time")]
    assert cpu == [0.1, 0.2]


def test_it_begins_with_the_newest_file_and_says_which_it_missed(sandbox, recording):
    gate = Gate(sandbox, lambda _: (503, {}, b""))
    shipper = ship_to(sandbox, recording, gate)
    recording.run(2)
    recording.rotate()
    recording.run(2)
    assert "HTTP 503" in shipper.once(status=1).stderr
    recording.rotate()
    recording.run(2)
    recording.rotate().unlink()
    recording.run(2)
    shipper.once(status=1)
    assert shipper.figure("otel", "backlog_files") == 1

    gate.decide = lambda _: PASS
    assert "numbered 3 to 3 were deleted" in shipper.once().stderr
    assert numbers(taken(gate)) == [2, 3, 6, 7]
    assert [r["service.name"] for r in otlp.logs(taken(gate)) if "gap" in r["event"]] == [
        "nettraced"
    ]
    assert shipper.figure("otel", "backlog_files") == 0

    (shipper.state / "otel.otlp").write_bytes(b"nettrace-otlp 1\n" + bytes(40))
    assert "otel.otlp is damaged" in shipper.once().stderr
    assert numbers(taken(gate))[4:] == [6, 7]


def test_a_storm_is_thinned_and_is_one_incident_to_its_end(sandbox, recording):
    gate = Gate(sandbox)
    shipper = ship_to(sandbox, recording, gate, "exceptions = 2")
    recording.run(20)
    for _ in range(2):
        recording.run(10, each=100)
        shipper.once()
    recording.run(30)
    shipper.once()

    incidents = [r for r in otlp.logs(gate.requests) if "incident" in r["event"]]
    assert {r["nettraced.incident.kind"] for r in incidents} == {"exception_storm"}
    assert len({r["nettraced.incident.id"] for r in incidents}) == 1
    assert "Shop.Error" in incidents[0]["body"]

    # Each run finds a recording that has long stopped, so it cannot know how the storm goes on.
    states = [r["nettraced.incident.state"] for r in incidents]
    assert states == ["open", "unfollowed", "resumed", "unfollowed", "ended"]
    assert abs(incidents[-1]["time"] - (START + 40 * SECOND)) <= SECOND
    dropped = otlp.sums(gate.requests, "nettraced.otlp.dropped")[-1]["value"]
    assert len(numbers(gate.requests)) + dropped == recording.thrown and dropped > 1900
    assert otlp.sums(gate.requests, "dotnet.exceptions")[-1]["value"] == recording.thrown


def test_a_leak_too_slow_for_one_look_is_sent(sandbox, recording):
    gate = Gate(sandbox)
    recording.own_event(3, "SessionOn", Session="baseline", Providers=f"{RUNTIME}:0x1:4")
    for reading in range(1, 721):
        recording.time += 10 * SECOND
        recording.own_event(11, "Usage", CpuNs=0, RssBytes=(100 << 20) + reading * (200 << 10))
    ship_to(sandbox, recording, gate, "send = logs").once()

    records = otlp.logs(gate.requests)
    assert [r["nettraced.incident.state"] for r in records] == ["open", "unfollowed"]
    assert {r["nettraced.incident.kind"] for r in records} == {"memory_growth"}


def test_a_reload_goes_on_from_the_same_place_with_the_new_settings(sandbox, recording):
    old, new = Gate(sandbox), Gate(sandbox)
    shipper = ship_to(sandbox, recording, old)
    recording.run(2)
    running = shipper.start()
    wait_for(lambda: shipper.figure("otel", "shipped_files") > 0, "a delivery")
    shipper.configure(otel=f"otlp = {new.url}\nsend = logs\n[forward all]\non = exception")
    running.signal(signal.SIGHUP)
    running.wait_log("shipping", count=2)
    recording.run(10)
    wait_for(lambda: 11 in numbers(new.requests), "the last exception")
    running.terminate()
    assert numbers(old.requests + new.requests) == list(range(12))
    assert {request.path for request in new.requests} == {"/v1/logs"}
    assert {record["nettraced.forward.name"] for record in otlp.logs(new.requests)} == {"all"}
