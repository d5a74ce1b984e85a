"""The stacks of CPU samples, and the names of their native and kernel frames."""

import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support import cpu, proc
from support.dotnet import runtimes
from support.environment import program
from support.namespaces import after, container, quoted
from support.native_library import compile_library
from support.packaging import start_names
from support.process import run
from support.recorder_events import recorder_events
from support.reports import calls, report_on

# The period must not divide the scheduler's tick, or it would keep step with the turns of threads.
PERIOD_MS = 3
FAST = f"[cpu]\nperiod = {PERIOD_MS}ms\n"
BURNS = "Workload.Burns."

# Each turn on a shared CPU adds to the error. The sandbox gives a process an autogroup of its own.
FAVOURED = [*after("echo -15 >/proc/self/autogroup || true"), "nice", "-n", "-15"]

# Each burn, and a frame that most of its samples have inside it.
TIMED = {
    "Regex": r"Regex\d+_TryMatchAtCurrentPosition",
    "Loop": "",
    "OpenSsl": r"^libcrypto\.so",
    "Zlib": r"!CompressionNative_Deflate",
    "Collections": r"^libcoreclr\.so\+0x",
    "SystemCall": r"^vmlinux!|\[kernel\]",
}


def below(found, method):
    return [each for each in found if calls(each["stack"], BURNS + method)]


def share(found, pattern):
    """Of these samples, those with frames that match, on a line each."""
    assert found
    stacks = ["\n".join(each["stack"]) for each in found]
    return sum(bool(re.search(pattern, stack, re.MULTILINE)) for stack in stacks) / len(stacks)


def cut_share(found):
    return sum(each.get("stack_cut", False) for each in found) / len(found)


def kernel_addresses():
    lines = Path("/proc/kallsyms").read_text().splitlines()
    return {int(line.split()[0], 16) for line in lines} - {0}


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_each_burn_lands_on_its_caller_with_the_time_that_the_kernel_counts(
    workload, daemon, reader, runtime
):
    app = workload(runtime, wrapper=FAVOURED)
    # If the inspector falls behind, only a burn's first samples are kept. Those must not all be
    # of the JIT, or in a library of which the inspector has not yet heard.
    for what in TIMED:
        app.run("burn", what=what, ms=1)
    recorder = daemon(config=FAST)
    recorder.wait_recording(app)
    if cpu.goes_without_samples(recorder, app.pid):
        return
    counted = {what: cpu.burn(recorder, app, what=what, ms=500)["cpu_ms"] for what in TIMED}
    for what in "Clock", "Depth", "Abyss":
        cpu.burn(recorder, app, what=what, ms=150)
    files = recorder.stop()

    found = cpu.samples(files, "--stacks")
    lost_ms = PERIOD_MS * sum(
        each["Count"] for each in recorder_events(files, app.pid, "SamplesLost")
    )
    theirs = reader.events(*files, provider=cpu.PROVIDER, stacks=True)
    inclusive = report_on(app, "cpu", *files)["inclusive"]
    for what, inner in TIMED.items():
        ours = below(found, f"In{what}")
        ms = cpu.sampled_ms(ours)
        assert 0.9 * counted[what] - lost_ms <= ms <= 1.1 * counted[what], what
        assert share(ours, inner) > 0.5, what
        assert share(ours, rf"^{BURNS}In{what}\(.*\n{BURNS}Measure\(") > 0.95, what
        assert cut_share(ours) < 0.05, what
        assert len(below(theirs, f"In{what}")) == len(ours), what
        assert [row["ms"] for row in inclusive if f"{BURNS}In{what}(" in row["method"]] == [ms]
    assert share(below(theirs, "InZlib"), "^CompressionNative_Deflate") > 0.5
    assert share(below(found, "InClock"), r"^\[vdso\]") > 0.2

    # These methods keep no frame pointer, so one alone would skip their callers.
    tiny = [each for each in found if share([each], r"Burns\.Add\(|ing\.Next\(")]
    assert share(tiny, rf"\A(.*\n)*?.*ing\.Next\(.*\n{BURNS}InTinyMethods\(") == 1

    # The copy of the stack ends within both recursions, and the kernel's walk within the second.
    deep = [
        each for each in below(found, "InDepth") if calls(each["stack"], BURNS + "InTinyMethods")
    ]
    whole, cut = below(deep, "Measure"), [each for each in deep if each.get("stack_cut")]
    assert {sum("InDepth(" in frame for frame in each["stack"]) for each in whole} == {80}
    assert cut_share(whole) < 0.05 and len(cut) > len(deep) / 4
    assert all(each in whole or each in cut for each in deep)

    written = {each["address"] for file in files for each in reader.frames(file)["addresses"]}
    true_addresses = kernel_addresses()
    assert not written & true_addresses
    assert not true_addresses or share(below(found, "InSystemCall"), "^vmlinux!.*read") > 0.5


def load(app, requests):
    """Sends them on one connection without waiting, which keeps the service busy."""
    url = urlsplit(app.url)
    paths = ["/work", "/allocate", "/mixed?every=100"] * (requests // 3)
    text = "\r\n".join(f"GET {path} HTTP/1.1\r\nHost: test\r\n" for path in paths)
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall(f"{text}Connection: close\r\n\r\n".encode())
        while connection.recv(1 << 16):
            continue


@pytest.mark.parametrize("runtime", runtimes(8, 10))
def test_a_service_under_load_has_named_stacks(service, daemon, runtime):
    app = service(runtime)
    load(app, 300)
    recorder = daemon(config=FAST)
    recorder.wait_recording(app)
    if cpu.goes_without_samples(recorder, app.pid):
        return
    until = proc.cpu_ms(app.pid) + 2000
    while proc.cpu_ms(app.pid) < until:
        load(app, 900)
    found = cpu.samples(recorder.stop(), "--stacks")

    # A frame is a method, a library's function, or else managed code without a name.
    named = share(found, r"\(.*\)$")
    assert named * len(found) > 100 and named >= 0.99 * share(found, r"\(.*\)$|^0x")
    assert share(found, "^0x") < 0.05
    assert cut_share(found) < 0.1


def strip(library, debug_file):
    run(program("objcopy"), "--only-keep-debug", library, debug_file)
    run(program("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug_file}", library)


def burnt_in(found, library):
    return [
        each for each in found if any(frame.startswith(library.name) for frame in each["stack"])
    ]


def test_libraries_are_named_as_they_come_and_go(sandbox, workload, daemon):
    folder = sandbox.folder("lib")
    names = "first", "second", "linked", "summed", "outdated", "removed", "replaced"
    paths = {name: folder / f"lib{name}.so" for name in names}
    for name, path in paths.items():
        compile_library(path, name, f"-Wl,--build-id={'none' if name == 'summed' else 'sha1'}")
    strip(paths["linked"], folder / "linked.dbg")
    strip(paths["summed"], sandbox.folder("lib/.debug") / "summed.debug")
    strip(paths["outdated"], folder / "outdated.dbg")
    shutil.copy(folder / "linked.dbg", folder / "outdated.dbg")

    app = workload()
    app.run("load-library", path=paths["removed"])
    app.run("load-library", path=paths["replaced"])
    paths["removed"].unlink()
    recorder = daemon(config=FAST)
    recorder.wait_recording(app)
    if cpu.goes_without_samples(recorder, app.pid):
        return
    Path(shutil.copy(paths["first"], folder / "new")).rename(paths["replaced"])
    for name in "linked", "summed", "outdated":
        app.run("load-library", path=paths[name])

    # Each is unloaded afterwards, so the second is likely to get the addresses of the first.
    threads = {}
    for name in "first", "second":
        threads[name] = cpu.burn(recorder, app, what="Library", library=paths[name], ms=1000)["tid"]

    # These come last, since a short burn in a library that was just loaded may go unnamed.
    for name in "linked", "summed", "outdated", "removed":
        cpu.burn(recorder, app, what="Library", library=paths[name], ms=300)
    cpu.burn(
        recorder, app, what="Library", library=paths["replaced"], function="burn_in_handler", ms=300
    )
    found = cpu.samples(recorder.stop(), "--stacks")

    caller = rf"\n(.*\n)*{BURNS}InLibrary\("
    for name in "first", "second", "linked", "summed":
        own = rf"^lib{name}\.so!{name}::spin<long>\nlib{name}\.so!burn"
        assert share(burnt_in(found, paths[name]), own + caller) > 0.9, name
    for name, tid in threads.items():
        assert {each["tid"] for each in burnt_in(found, paths[name])} == {tid}
    for name in "outdated", "removed":
        ours = burnt_in(found, paths[name])
        assert share(ours, rf"^lib{name}\.so\+0x\w+\nlib{name}\.so!burn" + caller) > 0.9, name
    handled = r"!replaced::spin<long>\n.*!burn\n(libc.*\n)+.*!burn_in_handler"
    assert share(burnt_in(found, paths["replaced"]), handled + caller) > 0.9


def test_a_debug_file_is_found_by_its_build_id_in_a_container(sandbox, workload, daemon):
    library = compile_library(sandbox / "libshop.so", "shop", "-Wl,--build-id=0x0123456789")
    debug = sandbox.folder("debug")
    (debug / ".build-id/01").mkdir(parents=True)
    strip(library, debug / ".build-id/01/23456789.debug")
    mount = after(f"mount --bind {quoted(debug)} /usr/lib/debug")
    app = workload(wrapper=[*container(), *mount])
    recorder = daemon(config=FAST)
    pid = proc.innermost(app.pid)
    recorder.wait_log(rf"recording .* \(pid {pid}\)")
    if cpu.goes_without_samples(recorder, pid):
        return
    app.run("load-library", path=library)
    cpu.burn(recorder, app, what="Library", library=library, ms=400)
    found = burnt_in(cpu.samples(recorder.stop(), "--stacks"), library)

    # The container hides the C library's debug file, which the host has.
    assert share(found, r"^libshop\.so!shop::spin<long>$") > 0.9
    assert share(found, r"^libc\.so\.6!start_thread$") > 0.9


def test_musl_is_unwound_though_it_has_no_call_frame_information(sandbox, daemon):
    app = start_names(sandbox, packaging="musl")
    recorder = daemon(config=FAST)
    recorder.wait_recording(app)
    if cpu.goes_without_samples(recorder, app.pid):
        return
    until = proc.cpu_ms(app.pid) + 400
    while proc.cpu_ms(app.pid) < until:
        for _ in range(500):
            app.send("state")
        for _ in range(500):
            app.receive()
    found = cpu.samples(recorder.stop(), "--stacks")

    writing = [each for each in found if each["tid"] == app.pid and share([each], "!write$")]
    assert share(writing, r"!write\nlibSystem\.Native\.so.*\n(.*\n)*Names\.Program\.Main\(") > 0.95
