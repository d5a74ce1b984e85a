"""The inspector as a process: its sandbox, and what it may read."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import packaging, proc
from support.cli import printed
from support.environment import missing, program
from support.namespaces import after, container, quoted, unshare
from support.packaging import published, start_names, visit
from support.wait import wait_for

MARKS = ("--providers", packaging.EVENTS, "--set", "discovery.rundown=never")
COMPILED = "Names.Program.Main("
PRECOMPILED = "System.Xml.Linq.XContainer.Add("


def has_frame(files, start):
    events = printed("--provider", packaging.PROVIDER, "--stacks", *files)
    return any(frame.startswith(start) for event in events for frame in event["stack"])


def open_paths(pid):
    if os.geteuid() != 0:
        missing("the right to look into the inspector", cure="root has it")
    return proc.open_paths(pid)


def test_it_has_no_capability_no_environment_and_a_filter(daemon):
    inspector = daemon(env={"SECRET": "of the daemon"}).inspector()
    status = proc.status(inspector)
    assert [int(status[kind], 16) for kind in ("CapInh", "CapPrm", "CapEff", "CapAmb")] == [0] * 4
    assert (status["NoNewPrivs"], status["Seccomp"], status["Threads"]) == ("1", "2", "1")
    assert sum(path.startswith("socket:") for path in open_paths(inspector)) == 2
    assert b"SECRET" not in Path(f"/proc/{inspector}/environ").read_bytes()


def test_only_it_holds_memory_and_it_shares_files_without_descriptors(sandbox, daemon):
    apps = [start_names(sandbox) for _ in range(2)]
    recorder = daemon(*MARKS)
    inspector = recorder.inspector()
    assert [recorder.wait_named(app.pid)["way"] for app in apps] == ["memory"] * 2

    def held(pid):
        return sorted(path for path in open_paths(pid) if path.endswith(("/mem", ".dll")))

    memories = sorted(f"/proc/{app.pid}/mem" for app in apps)
    wait_for(lambda: held(inspector) == memories, "it to hold only memory")
    wait_for(lambda: not held(proc.only_child(recorder.pid)), "the connector to hold none")
    assert held(recorder.pid) == []
    maps = Path(f"/proc/{inspector}/maps")
    wait_for(lambda: maps.read_text().count("System.Private.CoreLib.dll") == 1, "one mapping")
    assert ".dll" not in Path(f"/proc/{recorder.pid}/maps").read_text()

    for app in apps:
        app.finish()
    wait_for(lambda: ".dll" not in maps.read_text(), "it to let go of the files")
    # It keeps the kernel's symbols, which belong to no process.
    assert {path for path in open_paths(inspector) if "/proc/" in path} <= {"/proc/kallsyms"}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_it_ends_with_the_daemon_even_if_it_is_stopped(daemon, ending):
    recorder = daemon()
    inspector = recorder.inspector()
    os.kill(inspector, signal.SIGSTOP)
    getattr(recorder, ending)()
    wait_for(lambda: not proc.is_sandboxed_inspector(inspector), "the inspector to end")


def test_it_outlives_an_assembly_that_is_cut_short(sandbox, daemon):
    folder = shutil.copytree(published("self-contained"), sandbox / "app")
    app = start_names(sandbox, packaging="self-contained", folder=folder)
    recorder = daemon(*MARKS)
    inspector = recorder.inspector()
    recorder.wait_named(app.pid)
    visit(recorder, app, "fresh")

    # The stacks of what has just run are looked up only once the file is empty.
    os.kill(inspector, signal.SIGSTOP)
    recorder.wait_written(f"visited {app.run('visit')['visits']}")
    app.kill()
    os.truncate(folder / "System.Private.CoreLib.dll", 0)
    with contextlib.suppress(ProcessLookupError):  # A slow machine may have had it replaced.
        os.kill(inspector, signal.SIGCONT)
    wait_for(lambda: not recorder.listed(app), "the process to be done with")
    assert "has died" not in recorder.log
    assert has_frame(recorder.stop(), PRECOMPILED)


def test_without_the_right_to_memory_files_name_precompiled_code(sandbox, daemon):
    """Yama refuses the memory and allows the maps. A file that nobody may open stands in for it."""
    app = start_names(sandbox)
    locked = sandbox / "locked"
    locked.touch(mode=0)
    dropped = "-dac_override,-dac_read_search"
    wrapper = [
        *unshare("--mount"),
        *after(f"mount --bind {quoted(locked)} /proc/{app.pid}/mem"),
        *[program("setpriv"), f"--bounding-set={dropped}", f"--inh-caps={dropped}"],
    ]
    recorder = daemon(*MARKS, wrapper=wrapper)
    names = recorder.wait_named(app.pid)
    assert (names["way"], names["cause"]) == ("files", "denied") and names["advice"]
    visit(recorder, app, "fresh")
    files = recorder.stop()
    assert has_frame(files, PRECOMPILED) and not has_frame(files, COMPILED)


def test_files_on_a_containers_overlay_are_recognised(sandbox, daemon):
    """With layers on two file systems, the maps and stat() give a file different numbers."""
    top, folder = sandbox.folder("top"), sandbox.folder("app")
    layers = f"lowerdir={top}:{published('self-contained')},xino=off"
    mounts = f"mount -t tmpfs none {quoted(top)}; mount -t overlay -o {quoted(layers, 'x', folder)}"
    if "overlay" not in Path("/proc/filesystems").read_text():
        missing("overlayfs")
    wrapper = [*container(), *after(mounts)]
    app = start_names(sandbox, packaging="self-contained", folder=folder, wrapper=wrapper)
    recorder = daemon(*MARKS)
    assert recorder.wait_named(proc.innermost(app.pid))["way"] == "memory"
    visit(recorder, app, "fresh")
    assert "System.Private.Xml.Linq.dll" in Path(f"/proc/{recorder.inspector()}/maps").read_text()
    assert has_frame(recorder.stop(), PRECOMPILED)
