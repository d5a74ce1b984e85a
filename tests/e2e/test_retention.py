"""What the daemon does to its folder: retention, the lock, and compression at rest."""

import os
import time

from support.cli import nettrace, nettrace_json, printed
from support.shipping import Shipper
from support.wait import wait_for
from support.workload import EVENTS, PROVIDER

HOST = ("--set", "output.host_name=web")
KIB = 1024


def plant(folder, sequence, size=100 * KIB, age=0, host="web", suffix=".nettrace"):
    """Retention goes by names, sizes and times, so the contents do not matter."""
    path = folder / f"{host}-20260101T000000Z-{sequence:06}{suffix}"
    path.write_bytes(b"x" * size)
    os.utime(path, (time.time() - age, time.time() - age))
    return path


def after_a_round(daemon, *flags, host="web"):
    """A daemon looks after its folder once more before it exits."""
    recorder = daemon("--set", f"output.host_name={host}", "--set", "output.min_free=off", *flags)
    recorder.wait_log("ready")
    recorder.stop()
    return recorder


def test_the_oldest_go_first_and_nothing_else_is_touched(sandbox, daemon):
    out = sandbox.folder("out")
    ours = [plant(out, n) for n in range(1, 21)]
    summary = plant(out, 1, size=10, suffix=".summary.jsonl")
    others = [plant(out, 1, host="other"), out / "notes.txt", out / "manual-1.nettrace"]
    for path in others[1:]:
        path.write_bytes(b"x" * 2000 * KIB)
    recorder = after_a_round(daemon, "--keep-size", "1M", "--max-size", "256K")
    assert [path.exists() for path in ours] == [False] * 10 + [True] * 10
    assert not summary.exists()
    assert all(path.exists() for path in others)
    assert recorder.log.count("holds 1 trace of other hosts") == 1


def test_traces_of_earlier_host_names_go_too_and_then_the_names(sandbox, daemon):
    out = sandbox.folder("out")
    files = []
    for sequence, host in enumerate(["first", "second", "third"], 1):
        files.append(plant(out, sequence, age=7200, host=host))
        after_a_round(daemon, host=host)
    assert (out / ".hosts").read_text() == "first\nsecond\nthird\n"
    files += [plant(out, 4, host="second"), plant(out, 5, age=7200, host="copied")]

    after_a_round(daemon, "--set", "output.keep_time=1h")
    assert [path.exists() for path in files] == [False, False, False, True, True]
    after_a_round(daemon, host="last")
    assert (out / ".hosts").read_text() == "second\nweb\nlast\n"


def test_the_traces_of_another_host_can_be_handed_over(sandbox, daemon):
    out = sandbox.folder("out")
    copied = plant(out, 1, age=7200, host="other")
    (out / ".hosts").write_text("web\n\nother")
    after_a_round(daemon, "--set", "output.keep_time=1h")
    assert not copied.exists()


def test_the_longest_host_name_is_cut_only_in_names_of_files(sandbox, fake_runtime, daemon):
    host = "node." * 50 + "end"
    old = plant(sandbox.folder("out"), 1, age=7200, host=host[:64])
    recorder = daemon("--set", f"output.host_name={host}", "--set", "output.keep_time=1h")
    recorder.wait_recording(fake_runtime())
    (file,) = recorder.stop()
    assert not old.exists() and file.name.startswith(f"{host[:64]}-2")
    assert host in nettrace("info", file).stdout


def test_host_names_that_cannot_be_read_do_not_stop_retention(sandbox, daemon):
    out = sandbox.folder("out")
    files = [plant(out, 1, age=7200, host="other"), plant(out, 2, age=7200)]
    (out / ".hosts").mkdir()
    recorder = after_a_round(daemon, "--set", "output.keep_time=1h")
    assert [path.exists() for path in files] == [True, False]
    assert f"cannot read {out}/.hosts" in recorder.log


def test_old_files_go_unless_pinned_and_numbering_goes_on(sandbox, daemon, workload):
    out = sandbox.folder("out")
    pinned, old = plant(out, 6, age=7200), plant(out, 7, age=7200)
    plant(out, 6, size=1, suffix=".pin")
    after_a_round(daemon, "--set", "output.keep_time=1h")
    assert pinned.exists() and not old.exists()

    app = workload()
    recorder = daemon(*HOST)
    recorder.wait_recording(app)
    assert recorder.stop()[-1].name.endswith("-000008.nettrace")


def test_lack_of_free_space_leaves_only_the_newest(sandbox, daemon):
    out = sandbox.folder("out")
    files = [plant(out, n) for n in range(1, 4)]
    after_a_round(daemon, "--set", "output.min_free=1000T")
    assert [path.exists() for path in files] == [False, False, True]


def test_pins_past_their_budget_are_released_oldest_first(sandbox, daemon):
    out = sandbox.folder("out")
    pins = []
    for sequence, age in ((1, 10), (2, 30), (3, 20)):
        plant(out, sequence, size=400 * KIB)
        pins.append(plant(out, sequence, size=1, age=age, suffix=".pin"))
    after_a_round(daemon, "--set", "output.snapshot_size=1M")
    assert [path.exists() for path in pins] == [True, False, True]


def test_shipped_files_go_first_and_unshipped_ones_are_counted(sandbox, daemon):
    out = sandbox.folder("out")
    shipped = [plant(out, n, size=400 * KIB) for n in (3, 4)]
    shipper = Shipper(
        sandbox, out, copy=f"command = install -D {{file}} {sandbox / 'copy'}/{{key}}"
    )
    shipper.once()
    waiting = [plant(out, n, size=400 * KIB) for n in (1, 2, 5)]

    flags = ("--config", shipper.config, "--max-size", "256K")
    recorder = after_a_round(daemon, *flags, "--keep-size", "1200K")
    assert [path.exists() for path in shipped + waiting] == [False, False, True, True, True]
    assert "had not been shipped" not in recorder.log

    recorder = after_a_round(daemon, *flags, "--keep-size", "1M")
    assert [path.exists() for path in waiting] == [False, True, True]
    assert "deleted 1 file that had not been shipped" in recorder.log


def test_a_second_daemon_is_kept_out_of_the_folder(sandbox, daemon):
    daemon().wait_log("ready")
    second = daemon(control=sandbox / "ctl2")
    assert second.wait() == 1
    assert "another nettraced is writing to" in second.log


def test_a_running_daemon_keeps_its_folder_within_bounds(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, "--max-size", "256K", "--keep-size", "1M")
    recorder.wait_recording(app)
    app.run("series", count=200_000)
    app.finish()
    files = recorder.stop()
    assert sum(path.stat().st_size for path in files) <= 1024 * KIB
    numbers = [int(path.stem.split("-")[-1]) for path in files]
    assert numbers[0] > 1 and numbers == list(range(numbers[0], numbers[-1] + 1))


def test_files_are_compressed_at_rest_and_read_the_same(workload, daemon):
    app = workload()
    recorder = daemon("--providers", EVENTS, "--max-size", "256K", "--set", "output.compress=zstd")
    recorder.wait_recording(app)
    app.run("series", count=50_000)
    app.finish()
    wait_for(lambda: list(recorder.output.glob("*.zst")), "a compressed file")
    assert {path.suffix for path in recorder.stop()} == {".zst"}
    nettrace("verify", recorder.output)
    assert nettrace_json("info", recorder.output)["lost"] == 0
    assert len(printed(recorder.output, "--provider", PROVIDER)) == 50_000
