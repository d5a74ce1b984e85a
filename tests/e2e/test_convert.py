"""nettrace convert: each format in the hands of the program that it is for."""

import json
import re
import signal
import socket
from collections import Counter, defaultdict
from xml.etree import ElementTree

import pytest

from support import exporting
from support.cli import nettrace, nettrace_json
from support.consumers import babeltrace, ctf_events, flamegraph, pprof
from support.environment import CACHE, missing
from support.exporting import MESSAGE, MS, REQUESTS, THROWN, TICKS, UTC, WAITS
from support.exporting import convert, printed
from support.heph import read_heph
from support.providers import RUNTIME, SAMPLER
from support.reader import named, open_reader
from support.sandbox import Sandbox
from support.scripted import BOOT_ID, CollectLinux, Script
from support.trace_viewer import import_traces
from support.wait import DEADLINE
from support.workload import ACTIVITY_IDS, EVENTS, PROVIDER, SHAPES_PROVIDER

FORMATS = ("ctf", "heph", "chromium", "pprof", "folded", "speedscope", "nettrace-v5")
BURN = "Workload.Threading.Burn(int64)"
THROW = "Workload.Exceptions.Throw(class System.Exception)"
WAIT_FOR_LOCK = "Workload.Threading.WaitForLock(class System.Object)"
EXCEPTION = "Workload.WorkloadException"


@pytest.fixture(scope="module")
def traces():
    """Of two real processes."""
    with Sandbox() as sandbox:
        yield [exporting.record(sandbox, name) for name in ("Orders", "Billing")]


@pytest.fixture(scope="module")
def events(traces):
    return printed(*traces)


@pytest.fixture(scope="module")
def own(events):
    """Those of the first trace."""
    return [event for event in events if event["process"] == "Orders"]


@pytest.fixture(scope="module")
def pids(events):
    return {event["process"]: event["pid"] for event in events}


@pytest.fixture
def lossy(sandbox):
    return exporting.lossy(sandbox / "lossy.nettrace")


@pytest.fixture
def odd(sandbox):
    return exporting.odd(sandbox / "odd.nettrace")


def pairs(events, first, last):
    """Each `last` event with the `first` before it on its thread."""
    begun = {}
    for event in events:
        if event["event"] == first:
            begun[event["tid"]] = event
        elif event["event"] == last and event["tid"] in begun:
            yield begun.pop(event["tid"]), event


def gc_pauses(events):
    """Their lengths. Reasons 1 and 6 are the collector's, and the others the sampler's."""
    suspensions = pairs(events, "GC/SuspendEEStart", "GC/RestartEEStop")
    found = [b["time"] - a["time"] for a, b in suspensions if a["fields"]["Reason"] in (1, 6)]
    assert len(found) >= 2
    return found


def planted_waits(events):
    """Their lengths, as the runtime states them."""
    waits = pairs(events, "Contention/Start", "Contention/Stop")
    found = [int(b["fields"]["DurationNs"]) for a, b in waits if WAIT_FOR_LOCK in a["stack"]]
    assert len(found) >= WAITS
    return found


def folded(path):
    """Weights by the tuple of frames."""
    stacks = Counter()
    for line in path.read_text().split("\n")[:-1]:
        frames, weight = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(weight)
    return stacks


def under(stacks, frame):
    return sum(weight for frames, weight in stacks.items() if frame in frames)


def test_babeltrace_reads_the_same_events_as_print(sandbox, traces, events, pids):
    def as_ctf(fields):
        return {k: list(bytes.fromhex(v)) if k[0] == "_" else v for k, v in fields.items()}

    # Decoding through Python is slow, so the rundown and the samples are only counted.
    few = ("--provider", f"Test-*,{RUNTIME}", "--event", "[!G]*,GC/[!SR]*,GC/St*")
    expected = printed(*few, *traces)
    found = ctf_events(convert(sandbox, "ctf", *few, *traces))

    assert len(found) == len(expected) > 100
    for ours, theirs in zip(expected, found):
        assert theirs == {key: ours[key] for key in ("time", "pid", "tid", "process", "stack")} | {
            "name": f"{ours['provider']}:{ours['event']}",
            "activity": ours.get("activity", ""),
            "stack_length": len(ours["stack"]),
            "fields": as_ctf(ours["fields"]),
        }

    whole = convert(sandbox, "ctf", *traces)
    lines, warnings = babeltrace(whole)
    assert {path.name for path in whole.iterdir()} == {"metadata"} | {
        f"{name}-{pid}" for name, pid in pids.items()
    }
    assert Counter(line.split(" ")[1] for line in lines) == Counter(
        f"{event['provider']}:{event['event']}:" for event in events
    )
    assert not warnings
    assert any('Reason = ( "Induced" : container = 1 )' in line for line in lines)


def test_babeltrace_counts_and_places_the_loss(sandbox, lossy):
    folder = convert(sandbox, "ctf", lossy)
    lines, warnings = babeltrace(folder)
    pattern = r"discarded (\d+) events between \[03:12:00.00(\d)0*\] and \[03:12:00.00(\d)0*\]"

    assert re.findall(pattern, warnings) == [("5", "0", "0"), ("7", "2", "4"), ("11", "5", "6")]
    assert len(warnings.splitlines()) == 3
    assert [re.search(r"pid = (\d+), tid = (\d+).* n = (\d)", line).groups() for line in lines] == [
        ("10", "11", "1"),
        ("10", "12", "2"),
        ("20", "21", "3"),
        ("10", "11", "5"),
        ("20", "21", "7"),
    ]
    assert len(list(folder.iterdir())) == 4
    assert all(re.fullmatch(r"\w[\w-]*", path.name) for path in folder.iterdir())


def test_babeltrace_reads_a_selection_that_holds_only_loss(sandbox, lossy):
    lines, warnings = babeltrace(convert(sandbox, "ctf", "--event", "Absent", lossy))

    assert not lines and re.findall(r"discarded (\d+) events", warnings) == ["5", "7", "11"]


def test_babeltrace_notices_a_missing_packet(sandbox, lossy):
    folder = convert(sandbox, "ctf", lossy)
    magic = bytes.fromhex("c11ffcc1")
    packets = (folder / "Orders-10").read_bytes().split(magic)
    (folder / "Orders-10").write_bytes(magic.join(packets[:3] + packets[4:]))

    assert "discarded 1 packet between" in babeltrace(folder)[1]


def test_ctf_lines_up_with_a_kernel_trace(sandbox, lossy):
    """The kernel's trace is a stand-in with LTTng's clock: a real one needs its kernel modules."""
    kernel = sandbox.folder("kernel")
    # The packet's beginning and end, and its one event.
    (kernel / "channel0_0").write_bytes(3 * (TICKS + 5 * MS // 2).to_bytes(8, "little"))
    (kernel / "metadata").write_text(
        f"""/* CTF 1.8 */
        trace {{ major = 1; minor = 8; byte_order = le; }};
        env {{ domain = "kernel"; tracer_name = "lttng-modules"; tracer_major = 2; }};
        clock {{ name = "monotonic"; uuid = "{BOOT_ID}"; freq = 1000000000;
            offset = {UTC - TICKS}; }};
        typealias integer {{ size = 64; align = 8; map = clock.monotonic.value; }} := ticks;
        stream {{
            packet.context := struct {{ ticks timestamp_begin; ticks timestamp_end; }};
            event.header := struct {{ ticks timestamp; }}; }};
        event {{ name = "sched_switch"; }};"""
    )
    folder = convert(sandbox, "ctf", lossy)
    lines, _ = babeltrace("--clock-cycles", folder, kernel)

    ticks = [int(line[1 : line.index("]")]) - TICKS for line in lines]
    assert ticks == [ms * MS for ms in (1, 2, 2.5, 3, 5, 7)] and "sched_switch" in lines[2]
    assert f'uuid = "{BOOT_ID}"' in (folder / "metadata").read_text()
    assert babeltrace("--clock-date", folder)[0][0].startswith("[2020-02-29 03:12:00.001000000]")


def test_ctf_takes_any_name_and_type(sandbox, odd):
    found = ctf_events(convert(sandbox, "ctf", odd))
    names = ("struct", "Bool_", "a_b", "a_b_2", "a_b_3", "__", "value", "9", "uint8_t", "_x")

    assert found[0]["name"] == 'P"\\\\u001b:Names'
    assert [event["fields"] for event in found] == [
        {name: number for number, name in enumerate(names)},
        {
            "grid": [{"value": [1]}, {"value": [2, 3]}],
            "points": [{"x": -1, "tags": ["t"]}],
            "nothing": {},
            "flags": [1, 0],
        },
        {"small": -3, "code": "a\ufffdb"},
        {"n": 7},
        {"n": 7, "_rest": [0xCA, 0xFE]},
        {"_payload": [7, 0]},
    ]


def test_babeltrace_shows_an_empty_string_as_empty(sandbox):
    script = Script(UTC)
    script.process(10, "Orders")
    texts = ["full"] * 100 + [""] * 100
    for ms, text in enumerate(texts):
        script.mark(UTC + ms * MS, 10, text)
    (sandbox / script.name).write_bytes(script.finished)
    lines, _ = babeltrace(convert(sandbox, "ctf", sandbox / script.name))

    assert [re.search('text = "(.*)"', line)[1] for line in lines] == texts


def test_heph_has_every_event_on_its_threads_stream(sandbox, traces, events):
    epoch, packets = read_heph(convert(sandbox, "heph", *traces).read_bytes())
    spans = ("GC pause", "Lock wait", f"{PROVIDER}:Request", f"{PROVIDER}:Query")
    instants = [packet for packet in packets if packet["description"] not in spans]
    counters = defaultdict(list)

    assert len(instants) == len(events)
    for packet, event in zip(instants, events):
        attributes = packet["attributes"]
        assert packet["description"] == f"{event['provider']}:{event['event']}"
        assert epoch + packet["start"] == epoch + packet["end"] == event["time"]
        assert packet["stream"] == attributes["_tid"] == event["tid"]
        assert (attributes["_pid"], attributes["_process"]) == (event["pid"], event["process"])
        assert attributes.get("_stack", []) == event["stack"]
        assert attributes.get("_activity") == event.get("activity")
        assert (packet["substream"] != 0) == ("activity" in event)
        if event["provider"] == PROVIDER or event["event"] in ("Basket", "Lists", "GC/Start"):
            assert {k: v for k, v in attributes.items() if k[0] != "_"} == event["fields"]
    for packet in packets:
        counters[packet["stream"]].append(packet["counter"])
    assert all(numbers == list(range(len(numbers))) for numbers in counters.values())


def test_heph_has_activities_and_pauses_as_spans(sandbox, traces, own):
    _, packets = read_heph(convert(sandbox, "heph", traces[0]).read_bytes())
    by_name = defaultdict(list)
    for packet in packets:
        by_name[packet["description"].removeprefix(f"{PROVIDER}:")].append(packet)

    assert (
        len({span["substream"] for span in by_name["Request"] + by_name["Query"]}) == 2 * REQUESTS
    )
    for number, span in enumerate(by_name["Request"]):
        start, stop = by_name["RequestStart"][number], by_name["RequestStop"][number]
        assert (span["start"], span["end"]) == (start["start"], stop["end"])
        assert span["substream"] == start["substream"] == stop["substream"]
        assert span["attributes"]["url"] == f"/orders/{number}"
        assert span["attributes"]["stop.status"] == 200
    assert [span["end"] - span["start"] for span in by_name["GC pause"]] == gc_pauses(own)
    waits = [s for s in by_name["Lock wait"] if WAIT_FOR_LOCK in s["attributes"].get("_stack", [])]
    assert [span["end"] - span["start"] for span in waits] == planted_waits(own)


def test_heph_flattens_what_it_has_no_type_for(sandbox, odd):
    _, packets = read_heph(convert(sandbox, "heph", "--provider", "Shop", odd).read_bytes())

    assert [dict(list(packet["attributes"].items())[3:]) for packet in packets] == [
        {
            "grid.0": [1],
            "grid.1": [2, 3],
            "points.0.x": -1,
            "points.0.tags": ["t"],
            "flags": [1, 0],
        },
        {"small": -3, "code": "a\ufffdb"},
        {"n": 7},
        {"n": 7, "_rest": "cafe"},
        {"_payload": "0700"},
    ]


def test_heph_goes_to_a_socket_and_its_counters_show_the_loss(sandbox, lossy):
    near, far = socket.socketpair()
    with near, far:
        command = ("convert", "--format", "heph", lossy, "-o", "-")
        assert "at least 23 events were lost" in nettrace(*command, stdout=far).stderr
        far.close()
        near.settimeout(DEADLINE)
        epoch, packets = read_heph(near.makefile("rb").read())

    assert epoch == UTC
    assert [(p["stream"], p["counter"], p["attributes"].get("Count")) for p in packets[:-1]] == [
        (11, 5, 5),
        (11, 6, None),
        (12, 0, None),
        (21, 0, None),
        (11, 14, 7),
        (11, 15, None),
        (12, 12, 11),
    ]
    assert packets[-1]["stream"] > 1 << 22 and packets[-1]["attributes"]["_tid"] == 21


def with_cpu_samples(sandbox):
    script = CollectLinux(UTC)
    script.start(10, "Shop")
    script.mapping(10, 1, range(0x1000, 0x4000), "/srv/shop")
    for start, name in ((0x1000, "main"), (0x2000, "price"), (0x3000, "sign")):
        script.symbol(10, 1, range(start, start + 0x100), name)
    for inner in [0x2010] * 3 + [0x3010] * 2:
        script.sample(10, [inner, 0x1010])
    (sandbox / "cpu.nettrace").write_bytes(script.finished)
    return sandbox / "cpu.nettrace"


def test_devtools_shows_a_track_for_each_process(sandbox, traces, events, own, pids, lossy):
    path = convert(sandbox, "chromium", *traces)
    others = [convert(sandbox, "chromium", each) for each in (lossy, with_cpu_samples(sandbox))]
    model, reused, sampled = import_traces(sandbox, path, *others)
    document = json.loads(path.read_text())
    origin = exporting.nanoseconds(document["otherData"]["start"])
    threads = [thread for thread in model["threads"] if thread["pid"] == pids["Orders"]]
    entries = [entry for thread in threads for entry in thread["entries"]]

    def called(name):
        return [entry for entry in entries if entry["name"] == name]

    assert {process["name"]: process["pid"] for process in model["processes"]} == pids
    assert sorted(
        (origin + round(e["ts"] * 1000), e["tid"], e["args"]) for e in called("Numbered")
    ) == [(event["time"], event["tid"], event["fields"]) for event in named(own, "Numbered")]
    (pauses,) = [thread["entries"] for thread in threads if thread["name"] == "GC pauses"]
    assert [round(pause["dur"] * 1000) for pause in pauses] == gc_pauses(own)
    assert [(e["args"]["message"], THROW in e["args"]["stack"]) for e in called(EXCEPTION)] == [
        (MESSAGE, True)
    ] * THROWN
    waits = [wait for wait in called("Lock wait") if WAIT_FOR_LOCK in wait["args"]["stack"]]
    assert sorted(round(wait["dur"] * 1000) for wait in waits) == sorted(planted_waits(own))
    assert {entry["parent"] for entry in called(BURN)} == {"Workload.Threading.Spin(int32)"}

    requests = [p for p in model["pairs"] if (p["pid"], p["name"]) == (pids["Orders"], "Request")]
    assert [(pair["args"], round(pair["dur"] * 1000)) for pair in requests] == [
        ([start["fields"], stop["fields"]], stop["time"] - start["time"])
        for start, stop in zip(named(own, "RequestStart"), named(own, "RequestStop"))
    ]
    heaps = [e for e in document["traceEvents"] if e["ph"] == "C" and e["name"] == "GC heap"]
    assert len(heaps) == len(named(events, "GC/HeapStats")) > 0

    # Two processes that had one pid stay apart.
    names = {process["name"] for process in reused["processes"]}
    lost = [e for t in reused["threads"] for e in t["entries"] if e["name"] == "Lost events"]
    assert names == {"Orders", exporting.HOSTILE_SERVICE, "Billing"}
    assert sorted(entry["args"]["Count"] for entry in lost) == [5, 7, 11]

    (chart,) = [t["entries"] for t in sampled["threads"] if t["name"] == "Thread 11 CPU"]
    assert [(e["name"], e["parent"], e["dur"]) for e in chart[1:]] == [
        ("shop!price", "shop!main", 3000),
        ("shop!sign", "shop!main", 2000),
    ]


def test_folded_stacks_weigh_what_the_events_say(sandbox, traces, events, pids):
    def weighed(weight):
        return folded(convert(sandbox, "folded", "--weight", weight, *traces))

    exceptions = weighed("exceptions")
    assert {frames[0] for frames in exceptions} == {f"{n} ({pid})" for n, pid in pids.items()}
    assert {frames[-1] for frames in exceptions} == {EXCEPTION}
    assert under(exceptions, THROW) == 2 * THROWN

    ticks = [event["fields"] for event in named(events, "GC/AllocationTick")]
    assert under(weighed("allocations"), "System.Byte[]") == sum(
        tick["AllocationAmount64"] for tick in ticks if tick["TypeName"] == "System.Byte[]"
    )
    assert under(weighed("contention"), WAIT_FOR_LOCK) == sum(planted_waits(events))

    sampled = {tuple(e["stack"][::-1]) for e in events if e["provider"] == SAMPLER}
    for frames in weighed("thread-time"):
        if BURN in frames and "[unnamed]" not in frames:
            assert frames[1:] in {stack[: len(frames) - 1] for stack in sampled}


def test_flamegraph_draws_folded_stacks(sandbox, traces):
    path = convert(sandbox, "folded", *traces)
    drawn = flamegraph("--minwidth=0", path)
    titles = [t.text for t in ElementTree.fromstring(drawn.stdout).findall(".//{*}title")]
    stacks = folded(path)

    assert not drawn.stderr
    assert f"all ({sum(stacks.values()):,} samples, 100%)" in titles
    burns = [re.match(re.escape(BURN) + r" \(([\d,]+) samples", title) for title in titles]
    assert (
        sum(int(match[1].replace(",", "")) for match in burns if match) == under(stacks, BURN) > 0
    )


def test_pprof_holds_all_four_weights(sandbox, traces, events, pids):
    path = convert(sandbox, "pprof", *traces)

    def cumulative(frame, *options):
        table = pprof(sandbox, "-top", "-nodefraction=0", *options, path)
        (row,) = [line.split() for line in table.splitlines() if line.endswith(f"  {frame}")]
        return int(row[3].rstrip("nsB"))

    def expected(frame, weight):
        return under(folded(convert(sandbox, "folded", "--weight", weight, *traces)), frame)

    allocate = "Workload.Memory.Allocate(int32,int32)"
    main = "Program.<Main>$(class System.String[])"
    assert cumulative(BURN, "-unit=ns") == expected(BURN, "thread-time")
    assert cumulative(allocate, "-sample_index=allocations", "-unit=B") == expected(
        allocate, "allocations"
    )
    assert cumulative(WAIT_FOR_LOCK, "-sample_index=contention", "-unit=ns") == expected(
        WAIT_FOR_LOCK, "contention"
    )
    assert cumulative(WAIT_FOR_LOCK, "-sample_index=lock-waits") == len(planted_waits(events))
    assert cumulative(main, "-sample_index=exceptions", "-tagfocus=process=Orders") == THROWN
    tags = pprof(sandbox, "-tags", "-sample_index=exceptions", path)
    assert all(str(value) in tags for value in (EXCEPTION, *pids, *pids.values()))


@pytest.mark.parametrize("weight", ["thread-time", "allocations", "contention", "exceptions"])
def test_speedscope_meets_its_schema(sandbox, traces, weight):
    schema = CACHE / "npm/speedscope/package/dist/release/file-format-schema.json"
    jsonschema = pytest.importorskip("jsonschema")
    document = json.loads(convert(sandbox, "speedscope", "--weight", weight, *traces).read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = Counter()

    jsonschema.validate(
        document, json.loads(schema.read_text()) if schema.exists() else missing("speedscope")
    )
    for profile in document["profiles"]:
        assert profile["endValue"] - profile["startValue"] == sum(profile["weights"])
        for sample, value in zip(profile["samples"], profile["weights"], strict=True):
            frames = (names[index] for index in sample if names[index] != "[no stack]")
            stacks[(profile["name"].split(":")[0], *frames)] += value
    assert stacks == folded(convert(sandbox, "folded", "--weight", weight, *traces))


def test_speedscope_keeps_each_threads_samples_in_order(sandbox, traces, events, pids):
    document = json.loads(convert(sandbox, "speedscope", traces[0]).read_text())
    pid = pids["Orders"]
    samples = [event for event in events if event["provider"] == SAMPLER and event["pid"] == pid]
    profiles = {profile["name"]: profile for profile in document["profiles"]}

    def commands(stacks):
        outermost = [next((f for f in stack if f.startswith("Workload.")), "") for stack in stacks]
        return [now for before, now in zip([None, *outermost], outermost) if now != before]

    assert set(profiles) == {f"Orders ({pid}): Thread {sample['tid']}" for sample in samples}
    assert commands(
        [document["shared"]["frames"][index]["name"] for index in sample]
        for sample in profiles[f"Orders ({pid}): Thread {pid}"]["samples"]
    ) == commands(sample["stack"][::-1] for sample in samples if sample["tid"] == pid)


@pytest.fixture(scope="module")
def old_reader():
    """From before v6."""
    return open_reader("3.1.8")


def test_traceevent_before_v6_reads_v5_with_names(sandbox, traces, pids, old_reader, reader):
    merged = sandbox / "merged.nettrace"
    nettrace("merge", *traces, "-o", merged)
    path = convert(sandbox, "nettrace-v5", "--service", "Billing", merged)
    wanted = {"provider": f"{PROVIDER},{SHAPES_PROVIDER},{SAMPLER}", "stacks": True}

    def timeless(events):
        """The old reader tells no related activity, whichever program wrote the file."""
        blank = {"time": 0, "related": "", "related_path": ""}
        return [event | blank for event in events if event["pid"] == pids["Billing"]]

    found = old_reader.events(path, **wanted)
    assert timeless(found) == timeless(reader.events(merged, **wanted))
    assert [event["time"] for event in found] == [
        pytest.approx(event["time"], abs=MS)
        for event in printed("--provider", wanted["provider"], path)
    ]
    assert any(BURN in event["stack"] for event in found)
    assert old_reader.frames(path)["frames"] == reader.frames(traces[1])["frames"]
    assert "activity_path" in named(found, "Request/Start")[0]
    assert old_reader.summary(path)["processes"][0]["name"] == "Billing"
    assert printed("--provider", RUNTIME, path) == printed(
        "--provider", RUNTIME, "--service", "Billing", merged
    )
    nettrace("verify", path)


def test_the_daemons_folder_converts_across_a_rotation(sandbox, workload, daemon, old_reader):
    app = workload(name="Orders")
    recorder = daemon("--profile", "default", "--providers", f"{EVENTS},{ACTIVITY_IDS}")
    recorder.wait_recording(app)
    for rotations, text in enumerate(("first", "second"), 1):
        app.run("throw", message=text)
        app.run("activities", url=f"/{text}/")
        app.run("mark", text=f"after {text}")
        recorder.wait_written(f"after {text}")
        recorder.signal(signal.SIGUSR1)
        recorder.wait_files(rotations)
    recorder.stop()
    folder = recorder.output

    ctf = convert(sandbox, "ctf", "--pid", app.pid, folder)
    assert {path.name for path in ctf.iterdir()} == {"metadata", f"Orders-{app.pid}"}
    assert len(babeltrace(ctf)[0]) == len(printed("--pid", app.pid, folder))
    assert under(folded(convert(sandbox, "folded", "--weight", "exceptions", folder)), THROW) == 2

    _, packets = read_heph(convert(sandbox, "heph", folder).read_bytes())
    requests = [p["attributes"] for p in packets if p["description"] == f"{PROVIDER}:Request"]
    assert [request["url"] for request in requests] == ["/first/0", "/second/0"]

    only_throws = ("--event", "Exception/Start", folder)
    timeline = json.loads(convert(sandbox, "chromium", *only_throws).read_text())["traceEvents"]
    assert {"Attach", EXCEPTION} <= {e["name"] for e in timeline if e["pid"] == app.pid}

    found = old_reader.events(convert(sandbox, "nettrace-v5", *only_throws), stacks=True)
    assert named(found, "Attach")[0]["fields"]["Service"] == "Orders"
    assert [
        (event["fields"]["ExceptionMessage"], THROW in event["stack"])
        for event in named(found, "Exception/Start")
    ] == [("first", True), ("second", True)]


def test_v5_keeps_the_loss(sandbox, lossy, old_reader, reader):
    path = convert(sandbox, "nettrace-v5", "--pid", 10, lossy)

    assert old_reader.summary(path)["lost"] == reader.summary(path)["lost"] == 23
    assert nettrace_json("info", path)["lost"] == 23


def test_v5_keeps_as_bytes_what_only_v6_can_declare(sandbox, odd):
    found = printed("--provider", "Shop", convert(sandbox, "nettrace-v5", odd))
    expected = [event["fields"] for event in printed("--provider", "Shop", odd)]

    expected[1] = {"_payload": "05610062"}
    assert [event["fields"] for event in found] == expected


def test_v5_refuses_two_processes(sandbox, lossy):
    result = nettrace("convert", "-f", "nettrace-v5", lossy, "-o", sandbox / "out", status=1)

    assert "holds one process, but there are Orders (10) and" in result.stderr
    assert "\x1b" not in result.stderr and not list(sandbox.path.glob("out*"))


@pytest.mark.parametrize("name", FORMATS)
def test_an_empty_selection_leaves_no_output(sandbox, odd, name):
    result = nettrace("convert", "-f", name, "--pid", 1, odd, "-o", sandbox / "out", status=1)

    assert "in the selection, there is no event" in result.stderr
    assert not list(sandbox.path.glob("out*"))


def test_a_missing_weight_names_those_that_there_are(sandbox, traces):
    command = ("convert", "-f", "folded", "--event", "Exception/Start", traces[0], "-o", "-")
    result = nettrace(*command, status=1)

    assert "no thread sample" in result.stderr and "have data: exceptions\n" in result.stderr
    assert not result.stdout


def test_a_torn_trace_gives_what_it_holds(sandbox, odd):
    odd.write_bytes(odd.read_bytes()[:-10])
    result = nettrace("convert", "-f", "ctf", odd, "-o", sandbox / "out", status=1)

    assert "holds all that could be read" in result.stderr
    assert len(babeltrace(sandbox / "out")[0]) == 5


def test_a_folder_in_use_is_left_alone(sandbox, odd):
    before = sorted(sandbox.path.rglob("*"))

    for path in (sandbox.path, odd):
        assert "is in the way" in nettrace("convert", "-f", "ctf", odd, "-o", path, status=1).stderr
    assert sorted(sandbox.path.rglob("*")) == before
    nettrace("convert", "-f", "ctf", odd, "-o", sandbox.folder("empty"))


def test_a_full_disk_is_reported(odd):
    with open("/dev/full", "wb") as full:
        result = nettrace("convert", "-f", "heph", odd, "-o", "-", stdout=full, status=1)
    assert "No space left" in result.stderr


@pytest.mark.parametrize(
    "args, message",
    [
        ("-o x", "choose a --format: " + ", ".join(FORMATS)),
        ("-f speedscop -o x", "did you mean 'speedscope'?"),
        ("-f pprof", "name the output"),
        ("-f ctf -o -", "ctf is a folder"),
        ("-f ctf --weight exceptions -o x", "--weight does not apply to ctf"),
        ("-f pprof --weight heat -o x", "unknown weight 'heat'; there are thread-time,"),
        ("-f folded --merge-threads -o x", "--merge-threads does not apply to folded"),
    ],
)
def test_wrong_usage_is_explained(sandbox, odd, args, message):
    assert message in nettrace("convert", *args.split(), odd, status=2, cwd=sandbox.path).stderr
