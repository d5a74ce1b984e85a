"""What the tests of packages share: a clone to build in, and a first job for what is installed."""

import shutil
from pathlib import Path

from .environment import ROOT, missing, program
from .machine import Machine
from .process import run
from .sandbox import Sandbox
from .systemd import UNITS, Systemd

CONFIG = "/etc/nettraced/nettraced.conf"
DROP_IN = "/etc/nettraced/conf.d/test.conf"


def git_url(sandbox: Sandbox) -> str:
    """A repository that holds what this one would if the work in progress were committed."""
    git = program("git")
    listed = run(git, "-C", ROOT, "ls-files", "-z", status=None)
    if listed.returncode != 0:
        missing("a git checkout", cure="this test copies the tracked files")
    folder = sandbox.folder("origin")
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    env = {"GIT_CONFIG_GLOBAL": "/dev/null"}
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "--force", "."], [*author, "commit", "--message=Test"]):
        run(git, *command, cwd=folder, env=env)
    return folder.as_uri()


def clone(url: str, parent: Path) -> Path:
    run(program("git"), "clone", url, "nettraced", cwd=parent)
    return parent / "nettraced"


def documented(command: str) -> list[str]:
    """The words of a command that the instructions for installing give, with or without sudo."""
    lines = (ROOT / "docs/operations.md").read_text().replace("sudo ", "").splitlines()
    assert f"    {command}" in lines
    return command.split()


def check_installation(machine: Machine, unit_folder: str, sources: Path) -> None:
    """With the sources hidden, the installed unit records a crash, and nettrace explains it."""
    machine.run("mount", "-t", "tmpfs", "tmpfs", sources)
    machine.write(DROP_IN, "[output]\nmin_free = off\n")
    assert f"{CONFIG}: ok" in machine.run("nettraced", "--check-config").stdout
    assert machine.run("nettrace", "ship", "--version").stdout.startswith("nettrace-ship ")
    units = {name: machine.run("cat", f"{unit_folder}/{name}").stdout for name in UNITS}
    systemd = Systemd(machine, units, privileged=True)
    systemd.control("start", "nettraced")

    throwing, crashing = machine.workload("Billing"), machine.workload("Orders")
    systemd.journal.wait_recording(throwing)
    throwing.run("throw", count=3)
    throwing.finish()
    systemd.journal.wait_recording(crashing)
    crashing.run("crash")
    systemd.journal.wait(r"Orders .*: ended")
    systemd.control("stop", "nettraced.socket", "nettraced.service")
    assert systemd.show("Result") == "success"
    machine.run("nettrace", "verify")
    (report,) = machine.json("nettrace", "report", "exceptions", "--service=Billing")["processes"]
    counts = {row["type"]: row["count"] for row in report["exceptions"]}
    assert counts["Workload.WorkloadException"] == 3
    incident = machine.json("nettrace", "explain")["incidents"][0]
    assert (incident["service"], incident["kind"]) == ("Orders", "crash")
    assert "WorkloadException" in incident["summary"]

    # With this folder there, a package's scripts would look for the system's manager.
    machine.run("rmdir", "/run/systemd/system")
    machine.run("rm", DROP_IN)
    machine.run("umount", sources)
