"""The Debian package and `make install`: built from a copy of the tracked files, and installed on
a throwaway machine. They are built without optimisation or unit tests, to save time."""

import re
import shutil

import pytest
from support.environment import ROOT, missing, program
from support.machine import Machine
from support.process import run
from support.systemd import UNITS, Systemd
from support.workload import EVENTS

pytestmark = [pytest.mark.rebuilds, pytest.mark.timeout(1200)]

SLOW = {"timeout": 900}
SETTINGS = f"[discovery]\nprofile = default\nproviders = {EVENTS}\n[output]\nmin_free = off\n"
DROP_IN = "/etc/nettraced/conf.d/test.conf"
CONFIG = "/etc/nettraced/nettraced.conf"


@pytest.fixture
def clone(sandbox):
    """What a clone would hold if the work in progress were committed."""
    listed = run(program("git"), "-C", ROOT, "ls-files", "-z", status=None)
    if listed.returncode != 0:
        missing("a git checkout", cure="this test copies the tracked files")
    folder = sandbox.folder("work/nettraced")
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def check_installation(machine, unit_folder):
    """The installed unit records an application, and the installed nettrace reads that."""
    machine.write(DROP_IN, SETTINGS)
    assert f"{CONFIG}: ok" in machine.run("nettraced", "--check-config").stdout
    units = {name: machine.run("cat", f"{unit_folder}/{name}").stdout for name in UNITS}
    systemd = Systemd(machine, units, privileged=True)
    systemd.control("start", "nettraced")
    app = machine.workload()
    machine.wait_attached(app)
    app.run("wait-enabled")
    app.run("mark", text="installed")
    app.finish()
    systemd.control("stop", "nettraced.socket", "nettraced.service")
    assert systemd.show("Result") == "success"
    machine.run("nettrace", "verify")
    assert machine.marks() == ["installed"]
    # With this folder there, a package's scripts would look for the system's manager.
    machine.run("rmdir", "/run/systemd/system")
    machine.run("rm", DROP_IN)


def test_the_package_is_clean_installs_records_and_purges(sandbox, clone):
    options = {"DEB_BUILD_OPTIONS": "noopt nocheck noautodbgsym parallel=2"}
    run(program("dpkg-buildpackage"), "--no-sign", "-b", cwd=clone, env=options, **SLOW)
    (package,) = clone.parent.glob("*.deb")
    findings = run(program("lintian"), "--fail-on", "error", package, status=None, **SLOW)
    assert findings.returncode == 0, findings.stdout + findings.stderr

    machine = Machine(sandbox, clone.parent)
    machine.run("dpkg", "--install", package)
    version = machine.run("dpkg-query", "--show", "--showformat=${Version}", "nettraced").stdout
    assert machine.run("nettraced", "--version").stdout == f"nettraced {version}\n"
    machine.run("getent", "passwd", "nettraced", "nettrace-ship")
    enabled = machine.run("systemctl", "is-enabled", *UNITS, "nettrace-ship.service").stdout
    assert enabled.split() == ["enabled", "enabled", "disabled"]
    files = machine.run("dpkg", "--listfiles", "nettraced").stdout
    check_installation(machine, re.search(r"(.*)/nettraced\.service", files)[1])
    for name in ("man1/nettrace.1.gz", "man8/nettraced.8.gz", "completions/nettrace"):
        assert f"/{name}\n" in files

    # An upgrade keeps the operator's configuration, and a removal the traces.
    machine.write(CONFIG, "# mine\n")
    machine.run("dpkg", "--install", package)
    machine.run("dpkg", "--remove", "nettraced")
    assert (machine / CONFIG).read_text() == "# mine\n"
    assert list((machine / "/var/lib/nettraced").glob("*.nettrace"))

    machine.run("dpkg", "--purge", "nettraced")
    places = ["/etc", "/var/lib", "/usr/bin", "/lib/systemd", "/usr/share/doc"]
    assert machine.run("find", *places, "-name", "nettrace*").stdout == ""


def test_make_install_records_and_uninstalls(sandbox, clone):
    machine = Machine(sandbox, clone.parent)
    build = sandbox.folder("work/build")
    run(program("autoreconf"), "--install", cwd=clone, **SLOW)
    run(clone / "configure", "--quiet", "CFLAGS=-O0", cwd=build, **SLOW)
    run("make", "-j2", cwd=build, **SLOW)

    machine.run("make", "-C", build, "install")
    machine.run("systemd-sysusers")
    machine.run("systemctl", "enable", "nettraced")
    # What is installed must not lean on the sources.
    machine.run("mount", "-t", "tmpfs", "tmpfs", clone.parent)
    check_installation(machine, "/usr/local/lib/systemd/system")
    machine.run("umount", clone.parent)

    machine.run("systemctl", "disable", "nettraced")
    machine.run("make", "-C", build, "uninstall")
    places = ["/etc", *(f"/usr/local/{name}" for name in ("bin", "lib", "share"))]
    assert machine.run("find", *places, "-path", "*nettrace*", "!", "-type", "d").stdout == ""
