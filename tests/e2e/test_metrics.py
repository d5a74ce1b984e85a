"""The metrics, from nettrace status and as a file for node_exporter."""

import re
import stat

import pytest
from support.cli import nettrace_json
from support.cpu import NO_SAMPLES
from support.environment import ROOT, program
from support.metrics import metrics, parsed
from support.process import run
from support.shipping import IMPATIENT, Shipper
from support.wait import wait_for


def test_the_metrics_agree_with_the_files_and_the_manual(workload, daemon):
    orders, billing = workload(name="Orders"), workload(name="Billing")
    config = "[labels]\nrack = 7\n[ship vault]\ncommand = true {file}\n"
    recorder = daemon(config=config)
    recorder.wait_recording(orders, billing)
    orders.run("gc", count=3)
    orders.run("contend", count=2)
    billing.run("throw", count=5, message="last")
    for app in orders, billing:
        app.finish()
    recorder.wait_log("ended with status 0", 2)
    recorder.tell("rotate")

    found = metrics(recorder)
    (file,) = recorder.files()
    processes = nettrace_json("report", "gc", file)["processes"]
    (gc,) = [each for each in processes if each["pid"] == orders.pid]
    service = '{service="Orders"}'
    assert found[f"gc_pause_seconds_count{service}"] == gc["collections"] >= 3
    assert found['gc_pause_seconds_bucket{service="Orders",le="+Inf"}'] == gc["collections"]
    assert found[f"gc_pause_seconds_sum{service}"] * 1000 == pytest.approx(gc["pause_ms"], abs=0.01)
    assert found[f"lock_waits_total{service}"] >= 2 and found[f"lock_wait_seconds_total{service}"]
    assert found[f"exceptions_total{service}"] == 0
    assert found['exceptions_total{service="Billing"}'] == 5
    attached = found[f"attached_seconds_total{service}"]
    assert 0 < found[f"exceptions_recorded_seconds_total{service}"] <= attached
    assert found["written_bytes_total"] == file.stat().st_size
    assert (found["finished_files_total"], found['labels_info{rack="7"}']) == (1, 1)
    assert found['lost_events_total{cause="runtime"}'] == 0

    text = recorder.tell("status", "--prometheus").stdout
    manual = (ROOT / "docs/metrics.md").read_text()
    documented = set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE))
    assert set(re.findall(r"# TYPE nettraced_(\w+)", text)) == documented


def test_a_service_name_stays_a_label(fake_runtime, daemon):
    fake = fake_runtime(name='a"} 1\n\\b\x1b[2J é')
    recorder = daemon()
    recorder.wait_recording(fake)
    label = r'exceptions_total{service="a\"} 1\n\\b'
    (name,) = wait_for(lambda: [n for n in metrics(recorder) if n.startswith(label)], "its totals")
    assert "\x1b" not in name and name.endswith('[2J é"}')
    assert "\x1b" not in recorder.tell("ps").stdout + recorder.tell("doctor").stdout


def test_the_file_follows_the_daemon(sandbox, fake_runtime, daemon):
    path = sandbox / "textfile/nettraced.prom"
    recorder = daemon(config=f"{NO_SAMPLES}[metrics]\nfile = {path}\ninterval = 100ms\n")
    recorder.wait_log("cannot write the metrics to .*No such file")
    assert recorder.ask("doctor")["problems"][0]["cause"] == "metrics"
    path.parent.mkdir()
    fake_runtime()
    running = 'sessions{state="running"} 3'
    wait_for(lambda: path.exists() and running in path.read_text(), "the sessions in the file")
    assert parsed(path.read_text())["up"] == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    recorder.stop()
    assert recorder.log.count("cannot write the metrics") == 1
    assert parsed(path.read_text())["up"] == 0
    assert list(path.parent.iterdir()) == [path]


def test_status_and_metrics_show_how_shipping_goes(sandbox, fake_runtime, daemon):
    gate = sandbox / "open"
    vault = f"command = test -e {gate} -a -e {{file}}\n{IMPATIENT}"
    fake = fake_runtime()
    recorder = daemon(config=f"[ship vault]\n{vault}")
    recorder.wait_recording(fake)
    recorder.tell("rotate")
    shipper = Shipper(sandbox, recorder.output, vault=vault)

    def shipping(name):
        return metrics(recorder)[f'ship_{name}{{destination="vault"}}']

    wait_for(lambda: shipping("backlog_files") == 2, "the backlog")
    assert wait_for(lambda: shipping("backlog_age_seconds"), "an age") > 0
    assert "no shipper is running" in recorder.tell("status").stdout
    assert recorder.ask("doctor")["problems"][0]["cause"] == "no_shipper"

    shipper.once(status=1)
    wait_for(lambda: shipping("failures_total") > 0, "the failures")
    assert "failing: " in recorder.tell("status").stdout

    gate.touch()
    shipper.once()
    wait_for(lambda: shipping("backlog_files") == 0, "the backlog to go")
    (status,) = recorder.ask("status")["shipping"]
    assert (status["shipped_files"], status["failures_in_a_row"]) == (2, 0)
    assert shipping("backlog_age_seconds") == 0


def test_the_manuals_alerts_are_valid(sandbox):
    (rules,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL)
    (sandbox / "rules.yml").write_text(rules)
    assert "SUCCESS" in run(program("promtool"), "check", "rules", sandbox / "rules.yml").stdout
