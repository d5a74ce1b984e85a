"""The packaged service itself: its rights and its watchdog."""

import re

from guest import in_unit, patiently

CAP_DAC_OVERRIDE = 1 << 1
CAP_SYS_PTRACE = 1 << 19
CAP_SYSLOG = 1 << 34


def rights(guest, name):
    """The set of each line about rights, over all threads of the process with this name."""
    text = guest.shell(f"cat /proc/$(pgrep --exact {name})/task/*/status", status=None)
    found = {}
    for key, value in re.findall(r"^(Cap\w+|NoNewPrivs):\t(\w+)$", text, re.MULTILINE):
        found.setdefault(key, set()).add(int(value, 16))
    return found


def test_the_rights_for_cpu_samples_are_gone_once_it_is_ready(guest):
    patiently(lambda: rights(guest, "nettraced-insp").get("CapPrm") == {0}, "the inspector")
    assert guest.nettrace("status")["cpu"]["available"]

    connector = CAP_DAC_OVERRIDE | CAP_SYS_PTRACE | CAP_SYSLOG
    kept = {"nettraced": 0, "nettraced-insp": 0, "nettraced-conn": connector}
    for name, capabilities in kept.items():
        found = rights(guest, name)
        for key in "CapInh", "CapPrm", "CapEff", "CapAmb":
            assert found[key] == {capabilities}, (name, found)
        # The bounding set still has them, but with this no program can grant them again.
        assert found["NoNewPrivs"] == {1}, name


def test_the_documented_drop_in_takes_only_the_cpu_samples_away(guest):
    dropped = "~CAP_SYS_ADMIN CAP_BPF"
    drop_in = "/run/systemd/system/nettraced.service.d/rights.conf"
    restart = "systemctl daemon-reload; systemctl restart nettraced"
    text = f"[Service]\nAmbientCapabilities={dropped}\nCapabilityBoundingSet={dropped}\n"
    guest.write(drop_in, text)
    try:
        guest.shell(restart)
        assert guest.nettrace("status")["cpu"]["cause"] == "denied"
        app = guest.workload(*in_unit("unsampled", "DynamicUser=yes"), *guest.application())
        guest.wait_recording(app.hello["pid"])
        app.run("throw")
        (thrown,) = guest.wait_events("--pid", app.hello["pid"], "--event=Exception/Start")
        assert any("Workload.Program.Main(" in frame for frame in thrown["stack"])
    finally:
        guest.shell(f"rm {drop_in}; {restart}")


def test_the_watchdog_replaces_a_stuck_daemon_and_recording_goes_on(guest):
    app = guest.workload(*in_unit("watched", "DynamicUser=yes"), *guest.application())
    pid = app.hello["pid"]
    guest.wait_recording(pid)
    app.run("throw", message="before")
    guest.wait_events("--pid", pid, "--event=Exception/Start")

    stuck = guest.main_pid("nettraced")
    guest.run("kill", "-STOP", stuck)
    guest.wait_journal(rf"(?s)Watchdog timeout.*process {stuck} .*recording \S+ \(pid {pid}\)")
    assert guest.main_pid("nettraced") not in (0, stuck)
    assert len(guest.run("pgrep", "--exact", "nettraced-conn").stdout.split()) == 1
    assert guest.nettrace("status")["cpu"]["available"]

    app.run("throw", message="after")
    app.finish()
    guest.wait_events("--pid", pid, "--event=Exit")
    thrown = guest.events("--pid", pid, "--event=Exception/Start")
    assert [event["fields"]["ExceptionMessage"] for event in thrown] == ["before", "after"]
    guest.shell("nettrace verify /var/lib/nettraced/*.nettrace*")
