"""The inspector is killed, hangs, or is fed damaged files. That costs names, and nothing else."""

import os
import random
import shutil
import signal
import struct
import time

import pytest

from support import cpu, packaging
from support.cli import printed
from support.daemon import LOSSLESS
from support.faults import assert_unharmed, lost, sized, stop_and_verify
from support.names import Rundown, take_rundown
from support.native_library import compile_library
from support.packaging import FRESH, KINDS, assert_all_named, published, start_names, visit
from support.recorder_events import marks
from support.wait import wait_for

MARKS = ("--providers", packaging.EVENTS, "--set", "discovery.rundown=never")
FUNCTIONS = {"shop::spin<long>", "burn"}
PT_LOAD, PT_GNU_EH_FRAME = 1, 0x6474E550


def has_replaced(recorder, count):
    """Whether the main process has given up that many inspectors."""
    return f"inspector_restarts_total {count}\n" in recorder.tell("status", "--prometheus").stdout


def pardon(recorder, app):
    """A process that two inspectors were reading as they ended needs the cure that doctor names."""
    if recorder.listed(app)["names"]["cause"] == "inspector_failed":
        detaches = recorder.log.count("detached by")
        recorder.tell("detach", "--all", app.pid)
        recorder.wait_log("detached by", detaches + 1)
        recorder.tell("attach", app.pid)


# The pause before each new inspector doubles, so full size takes more daemons and not more turns.
@pytest.mark.parametrize(
    "fault, seed",
    [("killed", seed) for seed in range(sized(1, 10))]
    + [("hung", seed) for seed in range(sized(1, 3))],
)
def test_recording_goes_on_and_names_come_back(sandbox, workload, daemon, reader, fault, seed):
    chance = random.Random(seed)
    app, busy = start_names(sandbox), workload()
    busy.run("unload", pause_ms=10)  # Its code comes and goes, which keeps the inspector at work.
    recorder = daemon("--profile", "default", *MARKS, config=LOSSLESS)
    recorder.wait_recording(app, busy)

    turns = sized(3, 6) if fault == "killed" else sized(1, 4)
    inspector = recorder.inspector()
    for turn in range(1, turns + 1):
        app.run("visit")
        time.sleep(chance.random() ** 2 * 0.2)  # Not a wait: this picks the moment.
        os.kill(inspector, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        app.run("visit")
        inspector = recorder.inspector(other_than=inspector)
        wait_for(lambda: has_replaced(recorder, turn), "the inspector to be given up")
        for each in app, busy:
            pardon(recorder, each)
    assert ("the inspector has hung" in recorder.log) == (fault == "hung")

    wait_for(lambda: recorder.listed(app)["names"]["way"] == "memory", "names to be back")
    recorder.wait_written(f"visited {2 * turns}")
    recorder.rotate()
    visit(recorder, app)
    files = stop_and_verify(recorder)
    assert not lost(files)
    visits = [text for text in marks(files, app.pid) if text.startswith("visited")]
    assert visits == [f"visited {number}" for number in range(1, 2 * turns + 3)]

    rundown = Rundown(reader, take_rundown(app, sandbox / "rundown.nettrace"))
    meanwhile, afterwards = rundown.scores(*files, provider=packaging.PROVIDER)
    assert not meanwhile.wrong
    assert_all_named(afterwards)
    app.finish()
    assert_unharmed(busy)


def damage(path, how, chance, *parts):
    """In place, so that whoever has the file mapped sees it. `parts` are ranges of offsets to keep
    to, of which the last reaches the end."""
    parts = parts or [range(path.stat().st_size)]
    if how == "cut":
        os.truncate(path, chance.choice(parts[-1]))
        return
    with open(path, "r+b") as file:
        for part in chance.choices(parts, k=2 ** chance.randrange(10)):
            offset = file.seek(chance.choice(part))
            file.write(chance.randbytes(min(chance.randint(1, 64), part.stop - offset)))


def renew(path):
    """Gives it a file of its own, so that the next damage is not done to an earlier process's."""
    path.unlink()
    shutil.copy(published("self-contained") / path.name, path)


def without_parameters(frame):
    """The runtime may spell a parameter's type as its address, which differs from run to run."""
    return frame.partition("(")[0]


def frames_of_marks(files, app):
    events = printed(*files, "--pid", app.pid, "--provider", packaging.PROVIDER)
    return [without_parameters(frame) for event in events for frame in event["stack"]]


@pytest.mark.parametrize("how", ["cut", "noise"])
def test_a_damaged_assembly_and_pdb_cost_only_their_own_names(sandbox, daemon, how):
    chance = random.Random(how)
    folder = shutil.copytree(published("self-contained"), sandbox / "app")
    assembly, pdb = folder / "System.Private.Xml.Linq.dll", folder / "Names.pdb"
    recorder = daemon(*MARKS, "--no-auto-attach", config=LOSSLESS)

    def record(is_damaged):
        renew(assembly)
        renew(pdb)
        if is_damaged:
            damage(pdb, how, chance)
        # Without recompiling, and recorded only once it is ready, every run has the same stacks.
        wrapper = ["env", "DOTNET_TieredCompilation=0"]
        app = start_names(sandbox, packaging="self-contained", folder=folder, wrapper=wrapper)
        recorder.tell("attach", app.pid, "--providers", packaging.EVENTS)
        recorder.wait_named(app.pid)
        # The application is done with the assembly before the daemon hears of it.
        recorder.freeze()
        app.run("visit")
        app.run("fresh")
        if is_damaged:
            damage(assembly, how, chance)
        recorder.thaw()
        recorder.tell("detach", "--all", app.pid)
        recorder.wait_log(rf"\(pid {app.pid}\): detached")
        app.finish()
        return app

    apps = [record(is_damaged=True) for _ in range(sized(1, 50))]
    intact = record(is_damaged=False)
    assert has_replaced(recorder, 0)
    files = stop_and_verify(recorder)

    expected = frames_of_marks(files, intact)
    assert {without_parameters(kind) for kind in KINDS + FRESH} <= set(expected)
    for app in apps:
        for frame, right in zip(frames_of_marks(files, app), expected, strict=True):
            if right.startswith("System.Xml.Linq."):
                # Noise in a name is that name for the runtime too.
                assert frame == right or frame.startswith("0x") or how == "noise"
            elif not right.startswith("0x"):
                assert frame == right


def parts_for_tools(library):
    """The offsets of its call frame information, and of all that is not loaded: the symbols and
    the section headers. A process runs as well whatever these hold."""
    data = library.read_bytes()
    (table,), (size, count) = struct.unpack_from("Q", data, 32), struct.unpack_from("HH", data, 54)
    segments = [struct.unpack_from("I4xQ16xQ", data, table + i * size) for i in range(count)]
    loaded = [range(start, start + length) for kind, start, length in segments if kind == PT_LOAD]
    (frames,) = [start for kind, start, _ in segments if kind == PT_GNU_EH_FRAME]
    (around,) = [each for each in loaded if frames in each]
    return range(frames, around.stop), range(loaded[-1].stop, len(data))


@pytest.mark.parametrize("how", ["cut", "noise"])
def test_a_damaged_native_library_costs_only_its_own_names(sandbox, workload, daemon, how):
    chance = random.Random(how)
    intact = compile_library(sandbox / "libintact.so", "shop", "-Wl,--build-id=none")
    damaged = [sandbox / f"lib{number}.so" for number in range(sized(4, 200))]
    app = workload()
    for path in damaged:
        shutil.copy(intact, path)
        damage(path, how, chance, *parts_for_tools(intact))
    for path in *damaged, intact:
        app.run("load-library", path=path)
    recorder = daemon(config=f"{LOSSLESS}[cpu]\nperiod = 3ms\n")
    recorder.wait_recording(app)
    if cpu.goes_without_samples(recorder, app.pid):
        return

    libraries = {
        cpu.burn(recorder, app, what="Library", library=path, ms=100)["tid"]: path
        for path in (*damaged, intact)
    }
    assert has_replaced(recorder, 0)
    found = cpu.samples(stop_and_verify(recorder), "--stacks")
    assert_unharmed(app)

    names = {}
    for tid, path in libraries.items():
        frames = [frame for each in found if each["tid"] == tid for frame in each["stack"]]
        assert frames, f"the burn in {path.name} has no samples"
        names[path] = {each.partition("!")[2] for each in frames if each.startswith(path.name)}
    assert names.pop(intact) >= FUNCTIONS
    # Noise in a symbol is that symbol for every tool.
    assert how == "noise" or set().union(*names.values()) <= FUNCTIONS | {""}
