"""CPU samples and native names in files: ours, and those of `dotnet-trace collect-linux`."""

import json
import struct
from collections import Counter

import pytest

from support.cli import nettrace, nettrace_json, printed
from support.consumers import babeltrace
from support.dotnet_trace import dotnet_trace
from support.providers import SAMPLER
from support.reader import NEWEST
from support.scripted import SECOND, CollectLinux, utc, utf16

START = utc("2020-06-01 03:00")
SHOP, JOB = 4242, 5000
KERNEL = 0xFFFFFFFF81000000
BUILD = '{"type": "ELF","build_id": "0123abcd"}'
ADD = (
    "instance int32 [Shop.Core] Shop.Cart::Add(class [System.Runtime]System.String)[OptimizedTier1]"
)

# `hot_loop` ends where `next_door` begins, and has samples on its first and its last byte.
HOT_LOOP, NEXT_DOOR, MAIN = (
    range(0x11000, 0x11100),
    range(0x11100, 0x11200),
    range(0x12000, 0x12100),
)
MANAGED, STUB, READ = range(0x70000, 0x70040), range(0x71000, 0x71010), range(KERNEL, KERNEL + 64)


def shop(start=START):
    trace = CollectLinux(start)
    trace.start(SHOP, "Shop")
    trace.system(SHOP, 5, "ProcessMappingMetadata", Id=1, SymbolMetadata=BUILD, VersionMetadata="")
    trace.mapping(SHOP, 0, range(0x10000, 0x20000), "/app/libshop.so", metadata=1)
    for code, name in ((HOT_LOOP, "hot_loop"), (NEXT_DOOR, "next_door"), (MAIN, "main")):
        trace.symbol(SHOP, 0, code, name)
    trace.symbol(SHOP, 0, range(0x13000, 0x13100), "never_runs")
    trace.mapping(SHOP, 1, range(0x70000, 0x80000), "/memfd:doublemapper (deleted)")
    trace.symbol(SHOP, 1, MANAGED, ADD)
    trace.symbol(SHOP, 1, STUB, "GenerateResolveStub")
    trace.mapping(SHOP, 2, range(0xFFFF800000000000, 2**64), "vmlinux")
    trace.symbol(SHOP, 2, READ, "vfs_read")

    for leaf in [HOT_LOOP[0]] * 9 + [HOT_LOOP[-1], NEXT_DOOR[0], 0x14000]:
        trace.sample(SHOP, [leaf, MAIN[16]])
    trace.sample(SHOP, [READ[8], STUB[1], MANAGED[5], MAIN[16]])
    thrown = utf16("MyError") + utf16("boom") + struct.pack("<QIHH", 0, 0x80131500, 0x10, 0)
    trace.runtime(SHOP, 80, thrown, stack=[READ[8], HOT_LOOP[4], MANAGED[9], MAIN[16]])

    # It has the same addresses, and shares the library's metadata.
    trace.start(JOB, "Job", existing=False)
    trace.mapping(JOB, 3, range(0x10000, 0x20000), "/job/libjob.so", metadata=1)
    trace.symbol(JOB, 3, HOT_LOOP, "crunch")
    trace.sample(JOB, [HOT_LOOP[0]])
    trace.system(JOB, 2, "ProcessExit")
    return trace


SAMPLES = {
    ("Shop", "libshop.so!hot_loop", "libshop.so!main"): 10,
    ("Shop", "libshop.so!next_door", "libshop.so!main"): 1,
    ("Shop", "libshop.so+0x4000", "libshop.so!main"): 1,
    (
        "Shop",
        "vmlinux!vfs_read",
        "GenerateResolveStub",
        "Shop.Cart.Add(class [System.Runtime]System.String)",
        "libshop.so!main",
    ): 1,
    ("Job", "libjob.so!crunch"): 1,
}


def save(sandbox, script, name="in.nettrace"):
    (sandbox / name).write_bytes(script.finished)
    return sandbox / name


def merge(sandbox, *args):
    nettrace("merge", *args, "-o", path := sandbox / "merged.nettrace")
    nettrace("verify", path)
    return path


def samples(*args):
    return Counter((e["process"], *e["stack"]) for e in printed(*args) if e["event"] == "cpu")


@pytest.fixture(params=["as written", "merged"])
def trace(request, sandbox):
    path = save(sandbox, shop())
    return merge(sandbox, path) if request.param == "merged" else path


def test_processes_and_all_kinds_of_frames_have_their_names(trace):
    assert samples(trace) == SAMPLES
    assert samples(trace, "--follow", "--until", "2020-06-02") == SAMPLES
    listed = nettrace_json("info", trace, "--json")["processes"]
    assert [each["name"] for each in listed] == ["Shop", "Job"]

    mappings = [e["fields"] for e in printed(trace, "--event", "ProcessMapping")]
    described = {each["FileName"] for each in mappings if each["SymbolMetadata"] == BUILD}
    assert described == {"/app/libshop.so", "/job/libjob.so"}

    text = nettrace("print", "--stacks", trace).stdout
    assert (
        "Universal.Events/cpu Value=1\n    at libshop.so!hot_loop\n    at libshop.so!main" in text
    )
    assert "ProcessSymbol" not in text and 'ProcessCreate NamespaceId=5000 Name="Job"' in text


def test_an_event_of_the_runtime_is_decoded_and_goes_to_its_managed_frame(trace):
    (thrown,) = printed(trace, "--event", "Exception/Start")
    assert thrown["fields"]["ExceptionMessage"] == "boom"
    text = nettrace("report", "exceptions", trace).stdout
    assert "MyError" in text and "Shop.Cart.Add" in text and "vfs_read" not in text


def test_exports_that_list_events_name_native_frames(sandbox):
    for name in ("heph", "ctf"):
        nettrace("convert", "--format", name, save(sandbox, shop()), "-o", sandbox / name)
    assert b"libshop.so!hot_loop" in (sandbox / "heph").read_bytes()
    lines, _ = babeltrace(sandbox / "ctf")
    assert sum("libshop.so!hot_loop" in line for line in lines) == 11
    assert any('EndAddress = 0x110FF, Name = "hot_loop"' in line for line in lines)


def test_a_torn_file_keeps_its_names(sandbox):
    whole = merge(sandbox, save(sandbox, shop())).read_bytes()
    (sandbox / "torn.nettrace").write_bytes(whole[:-6])
    nettrace("repair", sandbox / "torn.nettrace", "-o", sandbox / "repaired.nettrace")
    assert samples(sandbox / "repaired.nettrace") == SAMPLES


def test_traceevent_names_the_stacks_of_two_files_whose_ids_clash(sandbox, each_reader):
    other = CollectLinux(START + SECOND)
    other.start(6000, "Other")
    other.mapping(6000, 0, range(0x10000, 0x20000), "/lib/libother.so")
    other.symbol(6000, 0, range(0x11000, 0x15000), "everything")
    other.sample(6000, [HOT_LOOP[0]])
    merged = merge(sandbox, save(sandbox, shop()), save(sandbox, other, "other.nettrace"))

    frames = each_reader.frames(merged, event="cpu")["addresses"]
    names = {(each["pid"], each["address"]): (each["module"], each["name"]) for each in frames}
    # Version 3.1.23 takes a symbol's last byte for the one after it.
    last_byte = "hot_loop" if each_reader.version == NEWEST else None
    assert names == {
        (SHOP, HOT_LOOP[0]): ("libshop.so", "hot_loop"),
        (SHOP, HOT_LOOP[-1]): ("libshop.so", last_byte),
        (SHOP, NEXT_DOOR[0]): ("libshop.so", "next_door"),
        (SHOP, MAIN[16]): ("libshop.so", "main"),
        (SHOP, 0x14000): ("libshop.so", None),
        (SHOP, READ[8]): ("vmlinux", "vfs_read"),
        (SHOP, STUB[1]): ("[anonymous]", "GenerateResolveStub"),
        (SHOP, MANAGED[5]): ("Shop.Core", "Shop.Cart.Add(class [System.Runtime]System.String)"),
        (JOB, HOT_LOOP[0]): ("libjob.so", "crunch"),
        (6000, HOT_LOOP[0]): ("libother.so", "everything"),
    }
    processes = each_reader.summary(merged)["processes"]
    assert sorted(each["name"] for each in processes) == ["Job", "Other", "Shop"]


def both_kinds(with_cpu_samples):
    """The runtime's sampler finds a thread in Add for 12 ms, in which the kernel samples it too."""
    trace = CollectLinux(START)
    trace.start(SHOP, "Shop")
    trace.mapping(SHOP, 0, range(0x10000, 0x20000), "/app/libshop.so")
    trace.symbol(SHOP, 0, HOT_LOOP, "hot_loop")
    trace.symbol(SHOP, 1, MANAGED, ADD)
    for _ in range(12):
        if with_cpu_samples:
            trace.sample(SHOP, [HOT_LOOP[0], MANAGED[5]])
        else:
            trace.now += SECOND // 1000
        managed = struct.pack("<I", 2)
        trace.event(
            trace.now, SHOP + 1, "", managed, provider=SAMPLER, event_id=0, stack=[MANAGED[5]]
        )
    return trace


def test_without_cpu_samples_dotnet_trace_shows_what_it_would_have(sandbox):
    def shown(*args):
        merged = merge(sandbox, *args)
        dotnet_trace("convert", merged, "--format", "speedscope", "-o", sandbox / "out")
        profile = json.loads((sandbox / "out.speedscope.json").read_text())
        return dotnet_trace("report", merged, "topN").stdout, profile

    expected = shown(save(sandbox, both_kinds(False)))
    assert "Cart.Add" in expected[0]
    assert shown(save(sandbox, both_kinds(True)), "--no-cpu-samples") == expected


@pytest.mark.parametrize(
    "command", [("merge", "--no-cpu-samples"), ("convert", "--format", "nettrace-v5")]
)
def test_a_file_without_its_cpu_samples_does_not_say_that_they_were_recorded(sandbox, command):
    def recorder(event_id, name, **fields):
        trace.event(trace.now, SHOP, name, fields, provider="Nettraced", event_id=event_id)

    trace = both_kinds(True)
    recorder(3, "SessionOn", Session="cpu", Providers="Universal.Events:0x0:5")
    recorder(3, "SessionOn", Session="baseline", Providers="Shop")
    trace.sample(SHOP, [HOT_LOOP[0]], "cswitch")
    recorder(4, "SessionOff", Session="cpu")
    recorder(4, "SessionOff", Session="baseline")
    result = nettrace(*command, save(sandbox, trace), "-o", out := sandbox / "out.nettrace")

    events = printed(out)
    assert not [each for each in events if each["provider"].startswith("Universal")]
    assert [e["fields"]["Session"] for e in events if e["provider"] == "Nettraced"] == [
        "baseline"
    ] * 2
    assert len([each for each in events if each["provider"] == SAMPLER]) == 12
    assert ("13 events of Universal.Events" in result.stderr) == (command[0] == "convert")


def test_a_selection_of_only_cpu_samples_cannot_go_without_them(sandbox):
    arguments = ["--no-cpu-samples", "--event", "cpu", save(sandbox, shop())]
    result = nettrace("merge", *arguments, "-o", sandbox / "out", status=1)
    assert "no event in the selection but CPU samples" in result.stderr
