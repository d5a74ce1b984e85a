"""nettrace info, verify and merge, on files that dotnet-trace wrote."""

import gzip
import json
from collections import Counter

import pytest

from support.cli import nettrace, nettrace_json
from support.environment import ROOT, program
from support.process import run
from support.providers import RUNTIME


@pytest.fixture
def traces(sandbox):
    """Two processes' traces, in a folder of their own."""
    paths = []
    for name in ("Orders", "Billing"):
        packed = ROOT / f"tests/fake-runtime/recordings/{name}-events.nettrace.gz"
        paths.append(sandbox.folder("traces") / f"{name}.nettrace")
        paths[-1].write_bytes(gzip.decompress(packed.read_bytes()))
    return paths


@pytest.fixture
def torn(sandbox, traces):
    whole = traces[0].read_bytes()
    (sandbox / "torn.nettrace").write_bytes(whole[: len(whole) // 2])
    return sandbox / "torn.nettrace"


def test_info_counts_what_traceevent_counts(traces, reader):
    expected = [summary["processes"][0] for summary in reader.summaries(*traces)]
    info = nettrace_json("info", *traces)

    assert (info["events"], info["lost"]) == (sum(process["events"] for process in expected), 0)
    assert {p["pid"]: (p["name"], p["events"]) for p in info["processes"]} == {
        process["pid"]: (name, process["events"])
        for process, name in zip(expected, ("Orders", "Billing"))
    }
    table = [line.split() for line in nettrace("info", *traces).stdout.splitlines()]
    assert [str(expected[0]["pid"]), str(expected[0]["events"]), "0", "Orders"] in table


def test_a_path_is_a_file_a_folder_stdin_or_compressed(traces):
    def events(*paths, **options):
        return nettrace_json("info", *paths, **options)["events"]

    assert events(traces[0].parent) == events(*traces) > events(traces[0]) > 0
    with open(traces[0], "rb") as stream:
        assert events("-", stdin=stream) == events(traces[0])
    run(program("zstd"), "--quiet", traces[0])
    assert events(f"{traces[0]}.zst") == events(traces[0])


def test_merge_keeps_every_event_and_sorts_them(sandbox, traces, each_reader):
    def contents(events):
        return Counter(json.dumps([e["pid"], e["tid"], e["event"], e["fields"]]) for e in events)

    merged = sandbox / "merged.nettrace"
    assert nettrace("merge", *reversed(traces), "-o", merged).stdout == ""
    nettrace("verify", merged)

    before = each_reader.events(*traces, provider=RUNTIME)
    after = each_reader.events(merged, provider=RUNTIME)
    assert contents(after) == contents(before) and len(after) > 100
    assert [event["time"] for event in after] == sorted(event["time"] for event in after)
    for old, new in zip(sorted(event["time"] for event in before), after):
        assert new["time"] == pytest.approx(old, abs=2_000_000)
    names = [process["name"] for process in each_reader.summary(merged)["processes"]]
    assert sorted(names) == ["Billing", "Orders"]


def test_verify_names_the_damaged_file_and_the_offset(traces, torn):
    result = nettrace("verify", torn, traces[1], status=1)
    assert f"{torn}: NOT VALID" in result.stdout and f"{traces[1]}: ok" in result.stdout
    assert str(torn) in result.stderr and "offset" in result.stderr


def test_the_events_before_damage_are_kept(sandbox, traces, torn):
    def runtime_events(path, **options):
        providers = nettrace_json("info", path, **options)["providers"]
        return {provider["name"]: provider["events"] for provider in providers}[RUNTIME]

    merged = sandbox / "merged.nettrace"
    assert str(torn) in nettrace("merge", torn, "-o", merged, status=1).stderr
    nettrace("verify", merged)
    assert 0 < runtime_events(merged) == runtime_events(torn, status=1) < runtime_events(traces[0])


@pytest.mark.parametrize(
    "contents", [None, b"", b"Dear diary,\n" * 10], ids=["none", "empty", "text"]
)
def test_what_is_no_trace_gives_1_and_no_output(sandbox, contents):
    path, merged = sandbox / "input", sandbox / "merged.nettrace"
    if contents is not None:
        path.write_bytes(contents)
    for command in (["info"], ["verify"], ["merge", "-o", merged]):
        assert str(path) in nettrace(*command, path, status=1).stderr
    assert list(sandbox.path.glob("merged*")) == []


def test_merge_will_not_overwrite_an_input(traces):
    original = traces[0].read_bytes()
    result = nettrace("merge", *traces, "-o", traces[0], status=None)
    assert result.returncode != 0 and str(traces[0]) in result.stderr
    assert traces[0].read_bytes() == original


def test_output_that_cannot_be_written_gives_1(traces):
    with open("/dev/full", "wb") as full:
        for command in (["info"], ["verify"], ["merge", "-o", "-"]):
            assert "No space" in nettrace(*command, *traces, stdout=full, status=1).stderr


@pytest.mark.parametrize(
    "args, hint",
    [
        ([], "command"),
        (["inf"], "info"),
        (["--bogus"], "--bogus"),
        (["info", "--bogus"], "--bogus"),
        (["-xy"], "unknown option -x\n"),
        (["print", "--json", "-xy"], "unknown option -x\n"),
        (["print", "", "-ax"], "unknown option -x\n"),
        (["info", "--json=yes"], "unknown option --json=yes\n"),
        (["merge", "some.nettrace", "-o"], "-o needs a value"),
        (["merge", "some.nettrace"], "-o"),
    ],
)
def test_wrong_usage_gives_2_and_a_hint(args, hint):
    result = nettrace(*args, status=2)
    assert hint in result.stderr and result.stdout == ""


def test_every_command_has_help():
    listing = nettrace("--help").stdout.split("\n\n")[1]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"info", "verify", "merge"} <= set(commands)
    for command in commands:
        assert f" {command}" in nettrace(command, "--help").stdout.splitlines()[0]
    assert nettrace("--version").stdout.startswith("nettrace ")
