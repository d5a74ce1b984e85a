"""nettrace print --follow and --cursor-file."""

import signal

import pytest

from support.cli import nettrace, printed
from support.environment import built, program
from support.process import run
from support.scripted import END, SECOND, Script, utc
from support.wait import wait_for
from support.workload import EVENTS

START = utc("2020-06-01 03:00")


class OpenFile:
    """Plays the daemon's part for one file of a spool."""

    def __init__(self, folder, sequence, *texts, opened=None):
        self.time = opened or START + sequence * 60 * SECOND
        self.script = Script(self.time, sequence)
        self.script.process(10, "Orders")
        self.finished = folder / self.script.name
        self.part = folder / f"{self.script.name}.part"
        self.part.write_bytes(self.script.data)
        self.write(*texts)

    def append(self, data):
        with open(self.part, "ab") as file:
            file.write(data)

    def write(self, *texts):
        for text in texts:
            self.append(self.script.mark(self.time, 10, text))

    def finish(self):
        self.append(END)
        self.part.rename(self.finished)
        return self

    def compress(self):
        run(program("zstd"), "-q", "--rm", self.finished)


@pytest.fixture
def spool(sandbox):
    return sandbox.folder("spool")


@pytest.fixture
def follow(sandbox):
    def start(*args):
        return sandbox.start(built("nettrace"), "print", "--follow", "--format", "json", *args)

    return start


def read(follower, count):
    return [follower.read_json()["fields"]["text"] for _ in range(count)]


@pytest.fixture
def news(sandbox, spool):
    """What a run with the test's cursor prints."""

    def texts(*args, **options):
        events = printed(spool, "--cursor-file", sandbox / "cursor", *args, **options)
        return [event["fields"]["text"] for event in events]

    return texts


def test_files_are_followed_while_renamed_compressed_and_deleted(spool, follow):
    follower = follow(spool)
    first = OpenFile(spool, 1, "a")
    assert read(follower, 1) == ["a"]

    follower.freeze()
    first.write("b")
    first.finish().finished.unlink()
    OpenFile(spool, 2, "c").finish().compress()
    third = OpenFile(spool, 3, "d")
    follower.thaw()
    assert read(follower, 3) == ["b", "c", "d"]

    # The daemon may create a file before it has finished the last, but not before its last event.
    third.write("e")
    OpenFile(spool, 4, "f")
    third.finish()
    assert read(follower, 2) == ["e", "f"]
    follower.terminate()
    assert follower.log == ""


def test_the_repair_of_a_torn_file_repeats_and_loses_nothing(spool, follow):
    file = OpenFile(spool, 1, "a")
    whole = file.part.stat().st_size
    file.append(file.script.mark(file.time, 10, "torn")[:20])
    follower = follow(file.part)
    assert read(follower, 1) == ["a"]

    with open(file.part, "r+b") as torn:
        torn.truncate(whole)
    file.finish()
    OpenFile(spool, 2, "b")
    assert read(follower, 1) == ["b"]
    follower.terminate()
    assert follower.log == ""


def test_since_and_until_bound_the_following(spool):
    for sequence in range(1, 6):
        OpenFile(spool, sequence, str(sequence)).finish()
    min(spool.iterdir()).write_bytes(b"never read")

    events = printed("-f", spool, "--since", "2020-06-01 03:03Z", "--until", "03:05Z")
    assert [event["fields"]["text"] for event in events] == ["3", "4"]


def test_a_cursor_resumes_in_any_form_of_its_file(spool, news):
    assert news() == []
    first = OpenFile(spool, 1, "a", "b")
    assert news() == ["a", "b"]
    assert news() == []
    first.write("c")
    assert news() == ["c"]
    first.write("d")
    first.finish().compress()
    OpenFile(spool, 2, "e", opened=START - 3600 * SECOND)  # the clock was set back
    assert news() == ["d", "e"]
    assert news() == []


def test_since_applies_only_until_there_is_a_cursor(spool, news):
    file = OpenFile(spool, 1, "old")
    assert news("--since", "now") == []
    file.write("missed while stopped")
    assert news("--since", "now") == ["missed while stopped"]


def test_files_deleted_unread_are_told(sandbox, spool, news):
    first = OpenFile(spool, 1, "a").finish()
    assert news() == ["a"]
    first.finished.unlink()
    OpenFile(spool, 4, "d")

    result = nettrace("print", spool, "--cursor-file", sandbox / "cursor")
    assert 'text="d"' in result.stdout and "numbered 2 to 3 were deleted" in result.stderr


def test_a_cursor_survives_a_spool_that_starts_afresh(spool, news):
    old = OpenFile(spool, 40, "old").finish()
    assert news() == ["old"]
    old.finished.unlink()
    OpenFile(spool, 1, "new", opened=old.time + SECOND)
    assert news() == ["new"]


def test_a_damaged_file_is_told_once_and_passed(spool, news):
    damaged = OpenFile(spool, 1, "a")
    damaged.append(b"\x10\0\0\2" + 16 * b"\xff")
    damaged.finish()
    OpenFile(spool, 2, "b")
    assert news(status=1) == ["a", "b"]
    assert news() == []


def test_a_file_left_unfinished_does_not_hold_the_rest_back(spool, news):
    left = OpenFile(spool, 1, "a")
    assert news() == ["a"]
    left.write("b")
    OpenFile(spool, 2, "c")
    assert news() == ["b", "c"]


def test_a_stopped_or_killed_follower_resumes(sandbox, spool, follow):
    cursor = sandbox / "cursor"
    file = OpenFile(spool, 1, "a")
    follower = follow(spool, "--cursor-file", cursor)
    assert read(follower, 1) == ["a"]
    follower.terminate()

    file.write("b")
    follower = follow(spool, "--cursor-file", cursor)
    assert read(follower, 1) == ["b"]
    wait_for(lambda: cursor.read_text().split()[1] == str(len(file.script.data)), "the cursor")
    follower.kill()

    file.write("c")
    assert read(follow(spool, "--cursor-file", cursor), 1) == ["c"]


def test_a_folder_of_other_traces_is_refused(spool):
    (spool / "app.nettrace").write_bytes(Script(START).finished)
    assert "name one of them" in nettrace("print", "--follow", spool, status=1).stderr


def test_a_cursor_that_cannot_serve_is_refused(sandbox, spool):
    OpenFile(spool, 1, "a")
    other = sandbox / "notes.txt"
    other.write_text("my notes\n")

    assert "not a cursor" in nettrace("print", spool, "--cursor-file", other, status=1).stderr
    assert other.read_text() == "my notes\n"
    nowhere = nettrace("print", spool, "--cursor-file", sandbox / "no/cursor", status=1)
    assert "cannot write" in nowhere.stderr
    nettrace("print", other, "--cursor-file", sandbox / "cursor", status=2)


def test_a_real_daemon_is_followed_across_rotations_and_restarts(sandbox, workload, daemon, follow):
    app = workload(name="Orders")
    numbers = []

    def start_daemon():
        recorder = daemon("--providers", EVENTS, config="[output]\ncompress = zstd\n")
        recorder.wait_recording(app)
        return recorder

    def start_follower():
        return follow(recorder.output, "--event", "Numbered", "--cursor-file", sandbox / "cursor")

    def receive(count):
        for event in (follower.read_json() for _ in range(count)):
            assert (event["process"], event["pid"]) == ("Orders", app.pid)
            numbers.append(event["fields"]["number"])

    recorder = start_daemon()
    follower = start_follower()
    app.run("series", count=100)
    receive(100)
    recorder.signal(signal.SIGUSR1)
    app.run("series", first=100, count=100)
    receive(100)

    recorder.kill()
    recorder = start_daemon()
    app.run("series", first=200, count=100)
    receive(100)

    follower.terminate()
    app.run("series", first=300, count=100)
    recorder.stop()
    recorder = start_daemon()
    app.run("series", first=400, count=100)
    follower = start_follower()
    receive(200)
    follower.terminate()
    assert (numbers, follower.log) == (list(range(500)), "")
