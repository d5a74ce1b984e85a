"""How stacks are shown: readable names, folded plumbing, the runtime's cut, and source lines."""

import json
import os
import shutil

import pytest
from support import packaging
from support.browser import page_data
from support.cli import nettrace, printed
from support.dotnet import project, runtimes
from support.environment import ROOT
from support.names import assert_located
from support.reports import report_on

THROWN = ("--event", "Exception/Start")
FAIL = ["Workload.Exceptions.Throw", "Workload.Exceptions.Catch", "Workload.Sites.Fail"]
CUT = "[stack cut]"


def sites(app, file, *flags):
    """The rows of `report exceptions` by their message."""
    found = {}
    for site in report_on(app, "exceptions", *flags, file)["sites"]:
        found.setdefault(site["message"], []).append(site)
    return found


def callers(site):
    names = [frame["name"] for frame in site["frames"]]
    assert names[: len(FAIL)] == FAIL and len(names) == len(site["stack"])
    return [name.removeprefix("Workload.Sites.") for name in names[len(FAIL) :]]


def check_readable(app, file):
    rows = sites(app, file)
    (total,) = rows["async"]
    assert (total["count"], callers(total)) == (3, ["TotalAsync"])
    assert total["stack"][-1].startswith("Workload.Sites+<TotalAsync>d__")
    assert callers(*rows["before any await"])[:2] == ["HandleAsync", "Run"]
    assert callers(*rows["lambda"])[0] == "Run.lambda#1"
    assert callers(*rows["iterator"])[0] == "Lines" and "Run" in callers(*rows["iterator"])
    assert len(sites(app, file, "--plumbing")["async"]) > 1

    for command in ("report", "exceptions", "--frames", "all"), ("print", "--stacks", *THROWN):
        text = nettrace(*command, file).stdout
        assert "at Workload.Sites.TotalAsync" in text and "d__" not in text
        assert "MethodBuilder" not in text and "ExecutionContext" not in text
        assert "ExecutionContext.Run" in nettrace(*command, "--plumbing", file).stdout


def check_cut(sandbox, app, file):
    (deep,) = sites(app, file)["deep"]
    assert set(callers(deep)[:-1]) == {"Recurse"} and deep["stack"][-1] == CUT
    events = printed(*THROWN, file)
    assert [e["fields"]["ExceptionMessage"] for e in events if e.get("stack_cut")] == ["deep"]
    for command in ("report", "exceptions"), ("print", "--stacks", *THROWN):
        assert nettrace(*command, file).stdout.count(f"at {CUT}\n") == 1
    assert CUT in page_data(nettrace("report", "overview", "--html", "-", file).stdout)["texts"]

    def converted(name, *flags):
        nettrace("convert", "--format", name, *flags, "-o", sandbox / name, file)
        return sandbox / name

    folded = converted("folded", "--weight", "exceptions").read_text().splitlines()
    assert [line.split(";")[1] for line in folded if "Recurse" in line] == [CUT]
    marks = json.loads(converted("chromium").read_text())["traceEvents"]
    assert [
        e["args"]["stack"][-1] for e in marks if e.get("args", {}).get("message") == "deep"
    ] == [CUT]
    assert CUT.encode() in converted("heph").read_bytes()
    assert any(CUT.encode() in each.read_bytes() for each in converted("ctf").iterdir())


@pytest.mark.parametrize("runtime", runtimes(3, 8, 10))
def test_a_site_is_one_readable_row_and_a_cut_stack_is_marked(sandbox, workload, daemon, runtime):
    app = workload(runtime)
    recorder = daemon("--old-runtimes", "--set", "discovery.rundown=end")
    recorder.wait_recording(app)
    app.run("sites")
    (file,) = recorder.stop()
    check_readable(app, file)
    check_cut(sandbox, app, file)


def line_of(text):
    lines = (ROOT / "tests/dotnet/Workload/Commands/Sites.cs").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_each_file_has_the_source_lines_of_its_methods(sandbox, workload, daemon, each_reader):
    app = workload()
    recorder = daemon()
    recorder.wait_recording(app)
    app.run("sites")
    recorder.wait_written("iterator")
    recorder.rotate()
    app.run("sites")
    files = recorder.stop()
    nettrace("merge", *THROWN, *files, "-o", merged := sandbox / "merged.nettrace")

    source, line = "/src/Commands/Sites.cs", line_of('Fail("async")')
    for file in *files, merged:
        (site,) = sites(app, file)["async"]
        total = {"name": "Workload.Sites.TotalAsync", "file": source, "line": line}
        assert site["frames"][-1] == total
    for file in files[-1], merged:
        assert_located(each_reader, file, project("Workload") / "Workload.dll")
    for command in ("report", "exceptions"), ("print", "--stacks"):
        text = nettrace(*command, files[-1]).stdout
        assert f"at Workload.Sites.TotalAsync (from {source}:{line})\n" in text
        assert "MethodLocation" not in text


def test_only_the_assemblys_own_pdb_in_a_plain_file_is_used(sandbox, daemon):
    right = project("Names") / "Names.pdb"
    ways = {
        "right": lambda path: shutil.copy(right, path),
        "of another build": lambda path: shutil.copy(project("Workload") / "Workload.pdb", path),
        "cut short": lambda path: path.write_bytes(right.read_bytes()[:400]),
        "a link": lambda path: path.symlink_to(right),
        "a pipe": os.mkfifo,
    }
    apps = {}
    for way, make in ways.items():
        folder = shutil.copytree(project("Names"), sandbox / way, ignore=lambda *_: [right.name])
        make(folder / right.name)
        apps[way] = packaging.start_names(sandbox, folder=folder)
    recorder = daemon()
    recorder.wait_recording(*apps.values())
    for app in apps.values():
        app.run("visit")
    (file,) = recorder.stop()

    for way, app in apps.items():
        rows = report_on(app, "exceptions", file)["sites"]
        files = {f["file"] for r in rows for f in r["frames"] if f["name"] == "Names.Program.Main"}
        assert files == {"/src/Program.cs" if way == "right" else None}, way
