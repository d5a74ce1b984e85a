"""What the packaged service records by default, of services and of containers."""

import re

import pytest
from containers import in_containerd, in_podman, workload_command
from guest import in_unit, patiently

UNITS = {
    "dynamic-user": ["DynamicUser=yes", "CPUQuota=90%", "MemoryMax=300M"],
    "private-users": [
        "User=www-data",
        "PrivateUsers=yes",
        "PrivateTmp=yes",
        "ProtectProc=noaccess",
    ],
}

# The options of each container, and where its crash is read from.
PODMAN = {
    "journal": ([], "container_journal"),
    "own-users": (["--log-driver=k8s-file", "--uidmap=0:200000:65536", "--user=1654"], "cri_log"),
}


def start(guest, *command):
    """Returns the workload, and the options that select its events."""
    since = guest.run("date", "--iso-8601=seconds").stdout.strip()
    app = guest.workload(*command)
    pid = int(guest.run("pgrep", "--newest", "--exact", "dotnet").stdout)
    guest.wait_recording(pid)
    return app, ("--pid", pid, "--since", since)


def fields(guest, its, event):
    return guest.wait_events(*its, "--provider=Nettraced", f"--event={event}")[-1]["fields"]


def check_names(guest, app, its):
    app.run("sites", depth=3)
    thrown = guest.wait_events(*its, "--event=Exception/Start")[0]
    # Main was compiled before the attach, and the frames of System are precompiled.
    stack = "\n".join(thrown["stack"])
    assert "Workload.Sites.Fail(" in stack and "Workload.Program.Main(" in stack
    assert all(re.match(r"(System|Workload)\.", frame) for frame in thrown["stack"]), stack


def check_profile(guest, app, its):
    def has_whole_stack():
        app.run("burn", what="SystemCall", ms=1500)
        samples = guest.events(*its, "--provider=Universal.Events")
        stacks = ["\n".join(sample.get("stack", [])) for sample in samples]
        return any(re.search(r"(?s)vmlinux!\w.*Workload\.Burns\.InSystemCall", s) for s in stacks)

    patiently(has_whole_stack, "a sample with the kernel's and the runtime's names")


def crash(guest, app, its):
    app.run("crash", message="no stock")
    app.wait()
    return fields(guest, its, "Crash")


def check_crash(found, source):
    told = found["Kind"], found["ExceptionType"], found["Message"], found["Source"]
    assert told == ("unhandled_exception", "Workload.WorkloadException", "no stock", source), found


@pytest.mark.parametrize("name", UNITS)
def test_a_service_has_names_a_profile_and_its_crash(guest, name):
    app, its = start(guest, *in_unit(name, *UNITS[name]), *guest.application())
    check_names(guest, app, its)
    check_profile(guest, app, its)
    assert fields(guest, its, "Attach")["Unit"] == f"{name}.service"
    resources = fields(guest, its, "Resources")
    limits = resources["CpuLimitMillicores"], resources["MemoryLimitBytes"]
    assert limits == ((900, 300 << 20) if name == "dynamic-user" else (0, 0))
    check_crash(crash(guest, app, its), "journal")


@pytest.mark.parametrize("name", PODMAN)
def test_a_container_of_podman_has_names_a_profile_and_its_crash(guest, name):
    options, source = PODMAN[name]
    app, its = start(guest, *in_podman(guest, name, *options), *workload_command())
    assert app.hello["pid"] == 1
    check_names(guest, app, its)
    check_profile(guest, app, its)
    container = guest.run("podman", "inspect", "--format={{.Id}}", name).stdout
    assert fields(guest, its, "Attach")["Container"][:12] == container[:12]
    check_crash(crash(guest, app, its), source)


def test_a_container_of_containerd_has_names_and_a_profile(guest):
    app, its = start(guest, *in_containerd(guest, "shop"), *workload_command())
    assert app.hello["pid"] == 1
    check_names(guest, app, its)
    check_profile(guest, app, its)

    # Without the kubelet there is no log: ctr alone gets the text.
    found = crash(guest, app, its)
    assert found["Kind"] in ("unknown", "unconfirmed") and found["Reason"], found
