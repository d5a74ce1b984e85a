"""nettraced finds processes, rotates files, outlasts bad streams and stops cleanly."""

import signal
from pathlib import Path

import pytest

from support.cli import nettrace
from support.daemon import LOSSLESS
from support.environment import built
from support.fake_runtime import FAKE_PROVIDER
from support.proc import is_blocked_sending, only_child
from support.process import run
from support.providers import RUNTIME
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

KIB = 1024


def numbers(reader, files, provider):
    events = reader.each_event(*files, provider=provider)
    return [event["fields"]["number"] for event in events]


def test_it_finds_running_processes_and_late_starters(workload, daemon, reader):
    early = workload(name="Orders")
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(early)
    late = workload(name="Billing")
    recorder.wait_log(rf"recording Billing \(pid {late.pid}\)")
    early.run("mark", text="early")
    late.run("mark", text="late")

    assert sorted(reader.marks(*recorder.stop())) == sorted(
        [(early.pid, "early"), (late.pid, "late")]
    )


def test_it_passes_over_stale_sockets_and_leaves_them_there(sandbox, workload, daemon, reader):
    dead, live = workload(), workload()
    dead.kill()
    dead.close()
    strays = [dead.socket, sandbox.sockets / "dotnet-diagnostic-nonsense-socket"]
    strays[1].touch()
    # What an earlier owner of a live process's pid left behind.
    strays.append(sandbox.sockets / f"dotnet-diagnostic-{live.pid}-1-socket")
    strays[2].hardlink_to(dead.socket)

    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(live)
    live.run("mark", text="alive")

    assert reader.marks(*recorder.stop()) == [(live.pid, "alive")]
    assert f"(pid {dead.pid})" not in recorder.log
    assert all(path.exists() for path in strays)


@pytest.mark.parametrize(
    "flags, expected",
    [
        ((), {"GC/Start", "Exception/Start", "Contention/Start"}),
        (("--profile", "gc-verbose"), {"GC/Start", "Exception/Start", "GC/AllocationTick"}),
        (("--providers", EVENTS), {"Mark"}),
        (("--profile", "gc-collect", "--providers", EVENTS), {"GC/Start", "Mark"}),
    ],
    ids=["default", "profile", "providers", "both"],
)
def test_profiles_and_providers_choose_the_events(workload, daemon, reader, flags, expected):
    app = workload()
    recorder = daemon(*flags)
    recorder.wait_recording(app)
    for command in ("gc", "throw", "contend", "allocate", "mark"):
        app.run(command)

    telling = {"GC/Start", "Exception/Start", "Contention/Start", "GC/AllocationTick", "Mark"}
    events = reader.events(*recorder.stop(), provider=f"{RUNTIME},{PROVIDER}")
    assert {event["event"] for event in events} & telling == expected


def test_it_rotates_by_size_without_restarting_a_session(fake_runtime, daemon, reader):
    fake = fake_runtime(count=200_000, rate=0, threads=3)
    recorder = daemon("--providers", FAKE_PROVIDER, "--max-size", "300K", config=LOSSLESS)
    fake.wait_sent()
    files = recorder.stop()

    sizes = [path.stat().st_size for path in files]
    assert len(sizes) >= 4 and max(sizes) <= (300 + 256) * KIB and min(sizes[:-1]) >= 250 * KIB
    nettrace("verify", *files)
    # A new session would count from 0 again.
    assert numbers(reader, files, FAKE_PROVIDER) == list(range(200_000))


def test_it_rotates_by_age(workload, daemon, reader):
    app = workload()
    recorder = daemon("--providers", EVENTS, "--max-age", "1s")
    recorder.wait_recording(app)
    app.run("tick")
    recorder.wait_files(len(recorder.files()) + 3)
    sent = app.run("stop")["steps"]
    files = recorder.stop()

    nettrace("verify", *files)
    assert numbers(reader, files, PROVIDER) == list(range(sent))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_drains_the_sessions_and_finishes_the_file(workload, daemon, reader, number):
    app = workload()
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_recording(app)
    # The events are still in the application's buffer when the signal comes.
    recorder.freeze()
    app.run("series", count=20_000)
    recorder.signal(number)
    recorder.thaw()
    assert recorder.wait() == 0

    assert list(recorder.output.glob("*.part")) == []
    nettrace("verify", *recorder.files())
    assert numbers(reader, recorder.files(), PROVIDER) == list(range(20_000))
    app.run("wait-disabled")
    app.finish()


def test_it_notices_an_exit_and_keeps_the_last_events(workload, daemon, reader):
    app = workload()
    recorder = daemon("--providers", EVENTS)
    recorder.wait_recording(app)
    app.run("mark", text="last words")
    app.finish()
    recorder.wait_log(rf"\(pid {app.pid}\): ended")

    assert reader.marks(*recorder.stop()) == [(app.pid, "last words")]


def test_a_process_killed_in_a_flood_leaves_a_valid_file(workload, daemon, reader):
    app = workload()
    recorder = daemon("--providers", EVENTS, config=LOSSLESS)
    recorder.wait_recording(app)
    app.run("mark", text="before the flood")
    recorder.wait_written("before the flood")
    # A full socket leaves the runtime in the middle of writing a block.
    recorder.freeze()
    app.run("flood", count=100_000)
    wait_for(lambda: is_blocked_sending(app.pid), "the socket to be full")
    app.kill()
    recorder.thaw()
    files = recorder.stop()

    nettrace("verify", *files)
    kept = [event["fields"]["number"] for event in reader.events(*files, event="Flood")]
    assert 0 < len(kept) < 100_000
    assert kept == list(range(len(kept)))
    assert reader.marks(*files) == [(app.pid, "before the flood")]


@pytest.mark.parametrize(
    "fault, news", [("die", "ended"), ("hang-up", "retried"), ("garbage", "bad.*offset")]
)
def test_a_bad_stream_ends_only_its_own_session(
    workload, fake_runtime, daemon, reader, fault, news
):
    app = workload()
    fake = fake_runtime(count=1000, rate=0, fault=fault, on_signal=True)
    recorder = daemon("--providers", f"{EVENTS},{FAKE_PROVIDER}")
    recorder.wait_recording(app, fake)
    app.run("tick")
    fake.wait_sent()
    fake.signal(signal.SIGUSR1)
    recorder.wait_log(rf"\(pid {fake.pid}\): .*{news}")
    app.run("mark", text="afterwards")
    sent = app.run("stop")["steps"]
    files = recorder.stop()

    nettrace("verify", *files)
    ticks = reader.events(*files, event="Flood")
    assert [event["fields"]["number"] for event in ticks] == list(range(sent))
    assert reader.marks(*files) == [(app.pid, "afterwards")]
    # The daemon may try the process again, and get the series anew.
    assert numbers(reader, files, FAKE_PROVIDER)[:1000] == list(range(1000))


def test_the_connector_is_a_process_of_its_own_that_ends_with_it(fake_runtime, daemon):
    recorder = daemon()
    recorder.wait_recording(fake_runtime())
    connector = only_child(recorder.pid)
    recorder.stop()
    wait_for(lambda: not Path(f"/proc/{connector}/exe").exists(), "the connector to end")


@pytest.mark.parametrize(
    "flags, culprit",
    [
        (["--no-such-flag"], "--no-such-flag"),
        (["-xy"], "-x: unknown option"),
        (["--force", "-xy"], "-x: unknown option"),
        (["--force=yes"], "--force=yes: unknown option"),
        (["--max-size", "plenty"], "plenty"),
        (["--profile", "no-such-profile"], "no-such-profile"),
        (["--providers", "Acme:not-hex"], "not-hex"),
    ],
)
def test_wrong_usage_gives_2_and_names_the_cause(daemon, flags, culprit):
    recorder = daemon(*flags)
    assert recorder.wait() == 2
    assert culprit in recorder.log


def test_an_unusable_folder_gives_1_and_is_named(sandbox, daemon):
    (sandbox / "file").touch()
    recorder = daemon(output=sandbox / "file/traces")
    assert recorder.wait() == 1
    assert str(sandbox / "file") in recorder.log


def test_help_and_version_go_to_stdout():
    assert "--socket-dir" in run(built("nettraced"), "--help").stdout
    assert run(built("nettraced"), "--version").stdout.startswith("nettraced ")
