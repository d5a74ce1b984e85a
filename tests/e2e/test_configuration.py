"""The configuration at work: reloads, targets, duty cycles, and --check-config."""

import signal

import pytest
from support.cli import nettrace_json, printed
from support.control import session_states
from support.environment import ROOT, built
from support.process import run
from support.recorder_events import marks, recorder_events
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

OWN = f"[profile own]\nproviders = {EVENTS}\n"


class Config:
    def __init__(self, sandbox):
        self.path = sandbox.folder("etc") / "nettraced.conf"

    def write(self, text):
        self.path.write_text(f"{text}\n[output]\nmin_free = off\n")
        return self.path


@pytest.fixture
def config(sandbox):
    return Config(sandbox)


def switches(files, process):
    """When each of the runtime's sessions went on, and why off. Files repeat what is on."""
    found, seen = {}, set()
    for event in recorder_events(files, process.pid, "SessionOn", "SessionOff"):
        if event["Session"] == "cpu":
            continue
        if "Reason" in event or (event["Session"], event["SinceUnixNs"]) not in seen:
            found.setdefault(event["Session"], []).append(event.get("Reason", "on"))
        seen.add((event["Session"], event.get("SinceUnixNs")))
    return found


def test_a_reload_changes_only_the_sessions_that_it_must(workload, daemon, config):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    recorder = daemon("--config", config.write(OWN))
    recorder.wait_recording(orders, billing)
    orders.run("mark", text="before")

    more = OWN + "[target o]\nname = Ord*\nprofile = default, own\n"
    config.write(more)
    recorder.tell("reload")
    orders.run("wait-enabled")
    orders.run("mark", text="after")

    config.write(more + "[limits]\nrate = 20M\nhold_back = 500ms\n[labels]\nrack = 7\n")
    recorder.signal(signal.SIGHUP)
    recorder.wait_log("was reloaded", 2)
    billing.run("mark", text="unseen")
    files = recorder.stop()

    whole = ["on", "the daemon stopped"]
    assert switches(files, billing) == {"baseline": whole, "exceptions": whole, "requests": whole}
    assert switches(files, orders) == {
        "baseline": ["on", "its providers changed", *whole],
        "exceptions": whole,
        "requests": whole,
    }
    assert (marks(files, orders.pid), marks(files, billing.pid)) == (["after"], [])


def test_a_bad_file_leaves_the_old_configuration_running(workload, daemon, config):
    app = workload()
    recorder = daemon("--config", config.write(OWN + "[discovery]\nprofile = own\n"))
    recorder.wait_recording(app)
    config.write("[discovery]\nauto_attach = no\n[limits]\nbufer_size = 1M\n")
    complaint = recorder.tell("reload", status=1).stderr
    assert "the old configuration stays" in complaint
    assert f"{config.path}:4" in complaint and "buffer_size" in complaint
    config.path.unlink()
    recorder.signal(signal.SIGHUP)
    recorder.wait_log("the old configuration stays", 2)

    late = workload()
    recorder.wait_recording(late)
    for each in app, late:
        each.run("wait-enabled")
        each.run("mark", text="still")
    files = recorder.stop()
    assert marks(files, app.pid) == marks(files, late.pid) == ["still"]
    assert switches(files, app) == {"baseline": ["on", "the daemon stopped"]}


def test_what_a_reload_cannot_change_needs_a_restart(sandbox, daemon, config):
    recorder = daemon("--config", config.write(""))
    recorder.wait_ready()
    config.write(f"[discovery]\ndiagnostic_port = {sandbox / 'port'}\n")
    for _ in range(2):
        said = recorder.tell("reload").stderr
        assert "the change to [discovery] diagnostic_port needs a restart" in said
    assert "needs a restart" in recorder.log and "needs a restart" in recorder.tell("status").stdout
    assert recorder.ask("doctor")["problems"][0]["cause"] == "needs_restart"
    config.write("")
    assert recorder.ask("reload")["needs_restart"] == []


def test_targets_and_the_variable_choose_what_is_recorded(workload, daemon, config):
    targets = """
        [target quiet]
        name = Search
        record = no
        [target orders]
        name = Orders
        service = shop
        profile = own
        buffer_size = 16M
        [target never-reached]
        name = Orders
        record = no
    """
    orders, search = workload(name="Orders"), workload(name="Search")
    wishing = workload(name="Billing", env={"NETTRACED_PROFILE": "own"})
    greedy = workload(name="Billing", env={"NETTRACED_PROFILE": "sampling"})
    shy = workload(name="Orders", env={"NETTRACED_PROFILE": "off"})
    recorder = daemon("--config", config.write(OWN + targets))
    recorder.wait_recording(orders, wishing, greedy)
    recorder.wait_log("not recorded", 2)

    assert recorder.listed(orders)["name"] == "shop"
    assert recorder.listed(search)["reason"] == "opted out by [target quiet]"
    assert recorder.listed(shy)["reason"] == "opted out by NETTRACED_PROFILE=off"
    assert "is ignored" in recorder.listed(greedy)["warning"]
    assert "SampleProfiler" not in str(recorder.listed(greedy)["sessions"])
    for app in orders, search, wishing, greedy, shy:
        app.run("mark", text="here")

    config.write(OWN + "[target none]\nname = Orders\nrecord = no\n")
    recorder.tell("reload")
    recorder.wait_recording(search)
    orders.run("wait-disabled")
    files = recorder.stop()
    assert {event["pid"] for event in printed(*files, "--event", "Mark")} == {
        orders.pid,
        wishing.pid,
    }
    names = {each["pid"]: each["name"] for each in nettrace_json("info", *files)["processes"]}
    assert names[orders.pid] == "shop" and shy.pid not in names


def test_a_duty_cycled_profile_comes_and_goes(workload, daemon, config):
    app = workload()
    text = OWN + "duration = 1s\nevery = 2s\n[discovery]\nprofile = default, own\n"
    recorder = daemon("--config", config.write(text))
    recorder.wait_recording(app)
    app.run("tick", every_ms=20)

    def turns():
        recorder.tell("rotate")
        return recorder_events(recorder.files(), app.pid, "SessionOff")

    wait_for(lambda: len(turns()) >= 2, "two turns")
    files = recorder.stop()
    found = switches(files, app)
    assert found["profile own"][:4] == ["on", "its turn was over"] * 2
    assert found["baseline"] == ["on", "the daemon stopped"]
    assert printed(*files, "--provider", PROVIDER)


def test_a_cycle_that_is_shed_waits_for_its_next_turn(fake_runtime, daemon, config):
    fake = fake_runtime(rate=0)
    text = "[profile f]\nproviders = Test-Fake\nduration = 3599s\nevery = 1h\n"
    recorder = daemon("--config", config.write(text + "[limits]\nrate = 1K\n"), "--profile", "f")

    def pause():
        (session,) = recorder.listed(fake).get("sessions") or [{}]
        return session.get("shed") and session.get("starts_in_seconds")

    assert wait_for(pause, "the session to be shed") > 1800


def test_a_process_over_the_limit_gets_the_next_free_place(fake_runtime, daemon):
    first = fake_runtime()
    recorder = daemon(config="[limits]\nprocesses = 1\n")
    recorder.wait_recording(first)
    second = fake_runtime()
    recorder.wait_log(r"raise \[limits\] processes")
    assert recorder.listed(second)["cause"] == "limit"
    first.kill()
    recorder.wait_recording(second)


def test_dropping_exception_messages_reaches_running_sessions(workload, daemon, config):
    app = workload()
    recorder = daemon("--config", config.write(""), "--no-auto-attach")
    recorder.tell("attach", app.pid)
    sessions = {"attach 1", "attach 1 exceptions", "attach 1 requests"}
    assert set(session_states(recorder.listed(app))) == sessions
    app.run("throw", message="harmless")
    recorder.wait_written("harmless")
    config.write("[output]\nexception_messages = drop\n")
    recorder.tell("reload")
    app.run("throw", message="card 4111")
    files = recorder.stop()
    thrown = [event["fields"] for event in printed(*files) if "ExceptionType" in event["fields"]]
    assert len(thrown) == 2 and thrown[0]["ExceptionType"] == thrown[1]["ExceptionType"]
    assert not recorder.has_written("card 4111")


def check(path, *args, status):
    return run(built("nettraced"), "--check-config", "--config", path, *args, status=status)


def test_check_config_reads_files_as_people_save_them(config):
    assert "ok" in check(ROOT / "conf/nettraced.conf", status=0).stdout
    providers = ",".join(f"Acme-Provider-{i}:0xFF:5" for i in range(100))
    config.path.write_bytes(
        b'\xef\xbb\xbf[Output]\r\n  Max_Size = 64 MB\r\n  keep_size = "1GiB"\r\n'
        + f"[profile long]\r\nproviders = {providers}\r\n".encode()
    )
    (config.path.parent / "conf.d").mkdir()
    extra = config.path.parent / "conf.d/10-web.conf"
    extra.write_text("[target web]\nname = Web*\nprofile = long\n")
    assert check(config.path, status=0).stdout == f"{config.path}: ok\n{extra}: ok\n"


def test_a_list_in_another_syntax_loads_with_a_warning(workload, daemon, config):
    text = "[target quiet]\nrecord = no\nname = {}\n"
    warning = f"{config.path}:3: name = [Orders, Billing] may match nothing, because brackets"
    assert warning in check(config.write(text.format("[Orders, Billing]")), status=0).stderr
    recorder = daemon("--config", config.path)
    recorder.wait_log("brackets do not make a list")
    config.write(text.format("Search;Billing, Orders.dll"))
    recorder.tell("reload")
    recorder.wait_log("';' does not separate patterns")
    app = workload(name="Orders")
    wait_for(lambda: "[target quiet]" in recorder.listed(app).get("reason", ""), "the opt-out")


@pytest.mark.parametrize(
    "text, line, cure",
    [
        ("[output]\nmax_sise = 1M\n", 2, "max_size"),
        ("\n[outptu]\n", 2, "output"),
        ("[output]\n\nmax_age = soon\n", 3, "soon"),
        ("[target a]\nname = A\nprofile = samplign\n", 3, "sampling"),
        ("[profile p]\nproviders = Microsoft-Windows-DotNETRuntime:0x800001:4\n", 2, "force"),
    ],
)
def test_check_config_names_file_line_and_cure(config, text, line, cure):
    complaint = check(config.write(text), status=1).stderr
    assert f"{config.path}:{line}" in complaint and cure in complaint
