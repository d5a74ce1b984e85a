"""`nettrace explain` on what only a real process shows. scripts/incidents plants every kind."""

import shlex
import subprocess

from support.cli import nettrace, nettrace_json
from support.dotnet_trace import capture


def test_a_stopped_process_is_frozen_and_an_idle_one_is_not(workload, daemon):
    stopped, idle = workload(), workload()
    recorder = daemon(config="[limits]\nhold_back = 200ms\n")
    recorder.wait_recording(stopped, idle)
    stopped.spin(300)
    stopped.freeze()
    recorder.wait_recorder_events("Frozen", stopped.pid)
    live = recorder.ask("explain", "--json", "--pid", stopped.pid)["incidents"]
    stopped.thaw()
    files = recorder.stop()
    assert shlex.split(live[0]["command"])[-1] == str(files[0].parent)

    (incident,) = nettrace_json("explain", "--pid", stopped.pid, *files)["incidents"]
    assert (incident["kind"], incident["variant"]) == ("frozen", "signal")
    assert incident["pid"] == stopped.pid
    assert str(stopped.pid) in nettrace(*shlex.split(incident["command"])[1:]).stdout

    text = nettrace("explain", "--pid", idle.pid, *files).stdout
    assert "No incident was found in 1 process" in text and "Looked at: exits" in text
    assert "exceptions" in text.partition("Looked at:")[2].partition(".")[0]

    text = nettrace("explain", "--pid", idle.pid, "--event", "GC/Start", *files).stdout
    assert "exceptions" not in text.partition("Looked at:")[2].partition(".")[0]
    assert "Only some providers or events were selected" in text
    assert "but one could have been missed" in text


def test_a_trace_of_dotnet_trace_shows_a_deadlock_and_what_it_lacks(sandbox, workload):
    app = workload()
    with capture(sandbox, app, "--clrevents", "contention", "--clreventlevel", "4") as path:
        app.run("deadlock")
        app.run("sleep", ms=1500)
    answer = nettrace_json("explain", path)
    assert answer["incidents"][0]["kind"] == "deadlock"
    assert "waits in Workload." in answer["incidents"][0]["summary"]
    assert answer["incomplete"]
    assert "no event of requests (Microsoft.AspNetCore.Hosting)" in " ".join(answer["notes"])

    for name in ("it's $HOME", "a\tb\x1b[2J'\\c"):
        link = path.with_name(name)
        link.hardlink_to(path)
        command = nettrace("explain", link).stdout.split("More:")[1].splitlines()[0]
        script = 'nettrace() { printf %s "${@: -1}"; }; ' + command
        assert subprocess.check_output(["bash", "-c", script], text=True) == str(link)
