"""What the release stored still opens, and nothing that it offered is gone. See tests/released/."""

import json
import os
import random
import re
import shutil

import pytest
from support import interface
from support.browser import page_data
from support.cli import nettrace, nettrace_json, printed
from support.environment import ROOT, built
from support.interface import COPY_COMMAND, RELEASED, event_counts
from support.process import run
from support.servers import ClickHouse, duckdb, files_under
from support.shipping import MEASURES, Shipper
from support.workload import EVENTS

SPOOL = RELEASED / "spool"
LOSSES = RELEASED / "losses"
TRACES = sorted(SPOOL.glob("*.nettrace*"))
(UNSHIPPED,) = SPOOL.glob("*.nettrace")

# A new file has these events for its own processes and stacks, so their number is its own too.
REWRITTEN = ("Rundown/", "EventPipe/ProcessInfo", " Nettraced/")


def released(name):
    lines = set((RELEASED / f"{name}.txt").read_text().splitlines())
    assert lines
    return lines


def named_after(command):
    """The released views or formats."""
    return re.findall(rf"^{command} (\w\S*)$", "\n".join(sorted(released("flags"))), re.MULTILINE)


def gone(name, offered):
    return sorted(released(name) - offered)


def of_applications(counts):
    return {line for line in counts if not any(name in line for name in REWRITTEN)}


@pytest.fixture
def spool(sandbox):
    """A copy, with its receipts. Its files are new, so retention has no reason to delete them."""
    for name in ("spool", "spool-ship"):
        for path in (RELEASED / name).iterdir():
            if path.is_file():
                shutil.copyfile(path, sandbox.folder(name) / path.name)
    return sandbox / "spool"


def ship(sandbox, spool):
    """Runs the released destination once, and returns the names of all that it has copied."""
    config = Shipper(sandbox, spool, copy=COPY_COMMAND).config
    nettrace("ship", "--once", "--config", config, cwd=sandbox.path)
    return sorted(key.split("/")[-1] for key in files_under(sandbox.folder("copy")))


def test_the_traces_open_whole():
    verified = nettrace_json("verify", SPOOL)["files"]
    assert [(each["valid"], each["finished"]) for each in verified] == [(True, True)] * 4
    assert event_counts(SPOOL) == released("events")
    info = nettrace_json("info", SPOOL)
    stored = sum(int(line.split()[-1]) for line in released("events"))
    assert (info["files"], info["events"], info["lost"]) == (4, stored, 0)


@pytest.mark.parametrize("trace", [*TRACES, *LOSSES.iterdir()], ids=lambda path: path.name)
def test_a_range_prints_what_the_whole_file_has_there(trace):
    whole = printed(trace)
    chance = random.Random(trace.name)
    for _ in range(4):
        since, until = sorted(chance.sample(sorted({each["time"] for each in whole}), 2))
        expected = [each for each in whole if since <= each["time"] < until]
        assert printed(trace, "--since", since, "--until", until) == expected


def test_what_was_lost_late_shed_or_truncated_is_still_told():
    nettrace("verify", LOSSES)
    assert event_counts(LOSSES) == released("losses-events")
    info = nettrace_json("info", LOSSES)
    assert (info["lost"], info["late"], info["truncated"]) == (464, 83, 1)
    processes = nettrace_json("report", "exceptions", LOSSES)["processes"]
    by_name = {each["name"]: each for each in processes}
    assert (by_name["Orders"]["lost"], by_name["Billing"]["lost"]) == (444, 20)
    assert (by_name["Billing"]["thrown"], by_name["Billing"]["recorded"]) == (40, "partly")
    assert gone("losses-fields", interface.stored_fields(LOSSES)) == []


@pytest.mark.parametrize("view", named_after("nettrace report"))
def test_every_report_reads_them(view):
    report = nettrace_json("report", view, SPOOL)
    assert {each["name"] for each in report["processes"]} == {"Orders", "Billing"}
    assert "Orders" in nettrace("report", view, SPOOL).stdout


def test_reports_count_what_the_processes_did(sandbox):
    def figure(view, service, key):
        (process,) = nettrace_json("report", view, "--service", service, SPOOL)["processes"]
        return process[key]

    assert figure("exceptions", "Orders", "thrown") == 12
    assert figure("gc", "Billing", "collections") == 2
    assert figure("processes", "Billing", "exit_code") == 3
    nettrace("report", "overview", "--html", sandbox / "page.html", SPOOL)
    assert "no such order" in json.dumps(page_data((sandbox / "page.html").read_text()))


@pytest.mark.parametrize("name", named_after("nettrace convert --format"))
def test_they_convert(sandbox, name):
    output = sandbox / "converted"
    nettrace("convert", "--format", name, "--service", "Orders", "-o", output, SPOOL)
    assert all(files_under(output).values()) if output.is_dir() else output.read_bytes()
    if name == "nettrace-v5":
        assert len(printed("--event", "Exception/Start", output)) == 12


def test_they_merge(sandbox):
    nettrace("merge", "-o", sandbox / "merged.nettrace", *TRACES)
    nettrace("verify", sandbox / "merged.nettrace")
    merged = event_counts(sandbox / "merged.nettrace")
    assert of_applications(merged) == of_applications(released("events"))


def test_the_cursor_resumes(sandbox):
    cursor = shutil.copyfile(RELEASED / "cursor", sandbox / "cursor")
    assert event_counts("--cursor-file", cursor, SPOOL) == released("events-after-cursor")
    assert printed("--cursor-file", cursor, SPOOL) == []


def test_the_shipper_sends_only_what_the_receipts_lack(sandbox, spool):
    assert ship(sandbox, spool) == [
        f"{UNSHIPPED.stem}.nettrace.zst",
        f"{UNSHIPPED.stem}.summary.jsonl.zst",
    ]
    shutil.rmtree(sandbox / "copy")
    assert ship(sandbox, spool) == []


def test_a_daemon_carries_on_in_the_spool(spool, workload, daemon):
    before = files_under(spool)
    app = workload()
    recorder = daemon("--providers", EVENTS, output=spool, config=f"[ship copy]\n{COPY_COMMAND}")
    recorder.wait_recording(app)
    recorder.wait_status("spool", pinned_files=1)
    (destination,) = recorder.ask("status")["shipping"]
    assert (destination["shipped_files"], destination["backlog_files"]) == (6, 2)
    app.run("mark", text="after the upgrade")

    assert recorder.stop()[4].name.endswith("-000006.nettrace")
    after = files_under(spool)
    assert [name for name in before if after[name] != before[name]] in ([], [".hosts"])
    cursor = shutil.copyfile(RELEASED / "cursor", spool.parent / "cursor")
    marks = printed("--event", "Mark", "--cursor-file", cursor, spool)
    assert [mark["fields"]["text"] for mark in marks] == ["after the cursor", "after the upgrade"]


def test_retention_spares_the_pinned_trace(spool, daemon):
    for path in spool.iterdir():
        os.utime(path, (0, 0))
    recorder = daemon(output=spool)
    recorder.wait_status("spool", deleted=3)
    (pin,) = spool.glob("*.pin")
    assert [path.name for path in recorder.stop()] == [f"{pin.stem}.nettrace.zst"]


def test_the_sequence_outlasts_the_traces(spool, workload, daemon):
    for path in spool.glob("web-1-*"):
        path.unlink()
    recorder = daemon(output=spool)
    recorder.wait_recording(workload())
    assert recorder.stop()[0].name.endswith("-000002.nettrace")


@pytest.mark.parametrize("engine", ["ClickHouse", "DuckDB"])
def test_the_summaries_load_into_the_tables(sandbox, spool, engine):
    shutil.rmtree(sandbox / "spool-ship")
    columns = ["sequence", "service", "processes", *MEASURES]
    select = f"SELECT {', '.join(columns)} FROM {{}} ORDER BY sequence, time, service"
    if engine == "ClickHouse":
        server = ClickHouse(sandbox, shards=1)
        Shipper(sandbox, spool, sql=server.settings()).once()
        rows = server.query(select.format("nettrace.fleet"))
    else:
        ship(sandbox, spool)
        rows = duckdb(sandbox / "copy", select.format("summaries"))

    def figure(value):
        """ClickHouse parses decimals to within a bit or two, and a summary has three places."""
        return None if value is None else round(float(value), 6)

    def figures(row):
        return [row[name] if name == "service" else figure(row[name]) for name in columns]

    lines = [
        json.loads(line) for path in SPOOL.glob("*.jsonl") for line in path.read_text().splitlines()
    ]
    lines.sort(key=lambda line: (line["sequence"], line["time"], line["service"]))
    assert [figures(row) for row in rows] == [figures(line) for line in lines]


def test_every_configuration_key_is_accepted():
    result = run(built("nettraced"), "--check-config", "--config", RELEASED / "nettraced.conf")
    assert result.stderr == ""


def test_the_exit_statuses_are_the_same(sandbox):
    (sandbox / "torn.nettrace").write_bytes(UNSHIPPED.read_bytes()[:-1000])
    nettrace("verify", sandbox / "torn.nettrace", status=1)
    nettrace("info", sandbox / "missing", status=1)
    nettrace("--control", sandbox / "nobody", "status", status=1)
    nettrace("print", "--no-such-flag", status=2)
    nettrace("print", "--service", "Nobody", SPOOL, status=0)


def test_every_package_has_the_programs_version_which_is_past_the_release():
    version = nettrace("--version").stdout.split()[1]
    assert tuple(map(int, version.split("."))) > (0, 1, 0)
    for path, pattern in [
        ("debian/changelog", r"\Anettraced \((.*?)\)"),
        ("rpm/nettraced.spec", r"^Version: +(.*)"),
        ("kubernetes/chart/Chart.yaml", r"^(?:appV|v)ersion: (.*)"),
        ("docs/kubernetes.md", r"REPOSITORY:(\S+)"),
    ]:
        assert set(re.findall(pattern, (ROOT / path).read_text(), re.MULTILINE)) == {version}, path


def test_no_command_or_flag_is_gone():
    assert gone("flags", interface.flags()) == []


def test_no_field_of_a_reading_command_is_gone():
    assert gone("stored-fields", interface.stored_fields(SPOOL)) == []


def test_no_field_or_metric_of_the_daemon_is_gone(sandbox):
    fields, metrics = interface.live_interface(sandbox)
    assert gone("live-fields", fields) + gone("metrics", metrics) == []


def test_no_sql_column_is_gone():
    assert gone("sql-columns", interface.sql_columns(ROOT / "sql")) == []
