"""Torn, corrupt and oversized files: nettrace repair, and what readers do in little memory."""

import itertools
import random
import struct
import subprocess

import pytest

from support.cli import nettrace, nettrace_json
from support.environment import ROOT, built, program
from support.process import run

SEEDS = ROOT / "tests/fuzz/corpus/nettrace"
OURS = SEEDS / "nettraced.nettrace"
THEIRS = SEEDS / "dotnet-trace-events.nettrace"
TAILS = {"nothing": b"", "zeros": bytes(8192), "garbage": random.Random(1).randbytes(8192)}
MEMORY_MIB = 600


def test_repair_gives_microsofts_reader_the_events_before_the_tear(sandbox, each_reader):
    for original in (OURS, THEIRS):
        whole, copies = original.read_bytes(), []
        for name, tail in TAILS.items():
            torn, contents = sandbox / "torn", whole[: len(whole) * 9 // 10] + tail
            torn.write_bytes(contents)
            copies.append(sandbox / f"{name}.nettrace")
            assert "offset" in nettrace("repair", torn, "-o", copies[-1]).stderr
            assert torn.read_bytes() == contents
        nettrace("verify", *copies)

        assert len({copy.read_bytes() for copy in copies}) == 1
        kept = each_reader.events(copies[0])
        assert kept and kept == each_reader.events(original)[: len(kept)]


def test_a_repaired_file_of_ours_keeps_the_names_written_ahead(sandbox, reader):
    torn, repaired = sandbox / "torn", sandbox / "repaired.nettrace"
    whole = OURS.read_bytes()
    torn.write_bytes(whole[: len(whole) * 9 // 10])
    nettrace("repair", torn, "-o", repaired)

    def names(path):
        return {(frame["address"], frame["name"]) for frame in reader.frames(path)["addresses"]}

    kept = {(address, name) for address, name in names(repaired) if name}
    assert any("Shapes.Run" in name for _, name in kept) and kept <= names(OURS)


def test_repair_copies_a_whole_file_and_reads_zst_and_stdin(sandbox):
    packed, copy = sandbox / "packed.zst", sandbox / "copy"
    run(program("zstd"), "--quiet", THEIRS, "-o", packed)
    assert "no repair" in nettrace("repair", packed, "-o", copy).stderr
    assert copy.read_bytes() == THEIRS.read_bytes()

    result = nettrace("repair", "-", "-o", "-", input=THEIRS.read_bytes()[:-1], text=False)
    assert result.stdout == THEIRS.read_bytes()


def test_repair_refuses_to_write_nothing_or_over_its_input(sandbox):
    torn = sandbox / "torn"
    torn.write_bytes(THEIRS.read_bytes()[:200])
    assert "no event" in nettrace("repair", torn, "-o", sandbox / "copy", status=1).stderr
    assert list(sandbox.path.glob("copy*")) == []
    nettrace("repair", torn, "-o", torn, status=2)
    with open(torn, "rb") as stream:
        nettrace("repair", "-", "-o", torn, stdin=stream, status=2)
    torn = torn.rename(sandbox / "merged.tmp")  # as a merge that was killed leaves it
    nettrace("repair", torn, "-o", sandbox / "merged", status=2)
    assert torn.read_bytes() == THEIRS.read_bytes()[:200]


def confined(*args, status):
    """Runs nettrace in MEMORY_MIB. ASan reserves terabytes of addresses, so it limits RSS."""
    command = built("nettrace")
    if b"__asan_init" in command.read_bytes():
        options = f"hard_rss_limit_mb={MEMORY_MIB}:quarantine_size_mb=16"
        result = run(command, *args, status=status, env={"ASAN_OPTIONS": options})
    else:
        script = f'ulimit -v {MEMORY_MIB * 1024} && exec "$@"'
        result = run("sh", "-c", script, "sh", command, *args, status=status)
    assert "out of memory" not in result.stderr and "Sanitizer" not in result.stderr
    return result


def block(kind, body):
    return struct.pack("<I", kind << 24 | len(body)) + body


def row(body):
    return struct.pack("<H", len(body)) + body


def stack(first_id, frames):
    return block(5, struct.pack("<III", first_id, 1, 8 * frames) + b"\1" * 8 * frames)


def events(rows):
    return block(2, struct.pack("<HHQQ", 20, 1, 1, 1) + rows)


V6 = b"Nettrace" + struct.pack("<III", 0, 6, 0)
CLOCK = struct.pack("<8HqqI", 2026, 12, 5, 25, 3, 12, 0, 0, 0, 10**9, 8)
START = V6 + block(1, CLOCK + bytes(4)) + block(3, row(b"") + row(b"\1\1P\1\1E" + bytes(4)))
THREAD = block(6, row(b"\1\3\1"))
EVENT = b"\x0f\1\0\1\0\1\1\1"  # metadata, thread and stack 1, at time 1
FLUSH = block(4, struct.pack("<QII", 1, 1, 0))
END = bytes(4)

CORRUPT = {
    "pairs": (V6 + block(1, CLOCK + b"\xff" * 4), "limit"),
    "stacks": (START + block(5, struct.pack("<II", 1, 2**32 - 1)) + END, "damaged"),
    "frames": (START + stack(1, 100_000) + END, "limit"),
    "threads": (START + block(4, struct.pack("<QII", 1, 0, 2**32 - 1)) + END, "damaged"),
    "payload": (START + THREAD + events(b"\x87\1\0\1\0\1\1\xff\xff\xff\xff\x0f") + END, "damaged"),
    "v5-block": (THEIRS.read_bytes()[:131] + b"\xff\xff\xff\x7f" + bytes(64), "limit"),
}


def readers(sandbox):
    return (["info"], ["verify"], ["print"], ["merge", "-o", sandbox / "merged"])


@pytest.mark.parametrize("name", CORRUPT)
def test_a_size_that_lies_is_an_error_with_its_offset(sandbox, name):
    contents, cause = CORRUPT[name]
    (sandbox / "bad").write_bytes(contents)
    for command in readers(sandbox):
        errors = confined(*command, sandbox / "bad", status=1).stderr
        assert "offset" in errors and cause in errors


def test_a_huge_file_of_zeros_is_refused_at_its_start(sandbox):
    with open(sandbox / "huge", "wb") as huge:
        huge.write(START)
        huge.truncate(64 << 30)
    for command in readers(sandbox):
        errors = confined(*command, sandbox / "huge", status=1).stderr
        assert f"offset {len(START + END)}:" in errors


def bomb(sandbox, middle, times):
    """A valid trace in zstd frames, of which one is repeated."""

    def frame(contents):
        return run(program("zstd"), "-c", input=contents, text=False).stdout

    path = sandbox / "bomb.nettrace.zst"
    frames = itertools.repeat(frame(middle), times)
    path.write_bytes(b"".join([frame(START), *frames, frame(END)]))
    assert len(middle) * times > 1.3 * (MEMORY_MIB << 20) and path.stat().st_size < 1 << 20
    return path


def test_a_small_zst_that_expands_enormously_is_streamed(sandbox):
    unknown = block(99, bytes(15 << 20))
    path = bomb(sandbox, THREAD + stack(1, 1) + events(EVENT) + FLUSH + unknown, 60)
    assert confined("verify", path, status=0).stdout.endswith("ok, 60 events, 0 lost\n")
    assert len(confined("print", path, status=0).stdout.splitlines()) == 60


def test_stacks_of_events_that_never_get_their_turn_are_not_hoarded(sandbox):
    path = bomb(sandbox, (THREAD + stack(1, 4096) + events(EVENT) + FLUSH) * 100, 260)
    confined("print", "--provider", "Other", path, status=0)
    assert nettrace_json("info", path)["events"] == 26_000


def test_a_zst_that_asks_for_a_huge_window_is_refused(sandbox):
    with open(sandbox / "wide.zst", "wb") as wide:
        command = [program("zstd"), "-c", "--zstd=wlog=30"]
        subprocess.run(command, input=START + END, stdout=wide, check=True)
    assert "memory" in confined("info", sandbox / "wide.zst", status=1).stderr
