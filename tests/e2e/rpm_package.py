"""The RPM, built by the machine's own rpmbuild and installed on a throwaway machine. That compiles
the tree with optimisation and runs its unit tests, so only scripts/test-platforms runs this."""

import re

from support.environment import program
from support.installing import CONFIG, check_installation, clone, documented, git_url
from support.machine import Machine
from support.process import run
from support.sandbox import Sandbox
from support.systemd import UNITS

ALL_UNITS = (*UNITS, "nettrace-ship.service")

# Debian's rpm has no record of the libraries that are installed.
RPM = ("rpm", "--dbpath=/var/lib/rpm", "--nodeps")

EXPECTED_FINDINGS = {
    # Debian's rpmbuild neither strips programs nor compresses pages, which rpmlint then misreads.
    "unstripped-binary-or-object",
    "manpage-not-compressed",
    "no-manual-page-for-binary",
    "bad-manual-page-folder",
    # Fedora wants none of these tags, and Debian's rpmlint has no list of licences.
    "no-buildroot-tag",
    "no-group-tag",
    "no-packager-tag",
    "invalid-license",
    "invalid-license-exception",
    # The package is not published.
    "no-signature",
    "no-url-tag",
    "invalid-url",
    # sysusers.d is under /usr/lib on every architecture.
    "hardcoded-library-path",
}


def test_the_rpm_is_clean_installs_records_and_is_removed(sandbox: Sandbox) -> None:
    source = clone(git_url(sandbox), sandbox.folder("work"))
    run(*documented("scripts/build-rpm"), "--nodeps", cwd=source, timeout=1500)
    (package,) = source.glob("build-rpm/RPMS/*/nettraced-[0-9]*.rpm")
    report = run(program("rpmlint"), source / "rpm/nettraced.spec", package, status=None).stdout
    assert "1 packages and 1 specfiles checked" in report
    assert set(re.findall(r": [EW]: (\S+)", report)) <= EXPECTED_FINDINGS, report

    machine = Machine(sandbox, source.parent)
    machine.run(*RPM, "--install", package)
    machine.run("getent", "passwd", "nettraced", "nettrace-ship")
    # Debian's presets enable every unit that they are asked about, and Fedora's none.
    enabled = machine.run("systemctl", "is-enabled", *ALL_UNITS).stdout
    assert enabled.split() == ["enabled", "enabled", "disabled"]
    check_installation(machine, "/usr/lib/systemd/system", source.parent)

    # An upgrade keeps the configuration and the units' state, and a removal the traces.
    machine.write(CONFIG, "# mine\n")
    machine.run("systemctl", "enable", "nettrace-ship")
    machine.run(*RPM, "--reinstall", package)
    assert (machine / CONFIG).read_text() == "# mine\n"
    assert machine.run("systemctl", "is-enabled", *ALL_UNITS).stdout.split() == ["enabled"] * 3
    machine.run(*RPM, "--erase", "nettraced")
    assert (machine / f"{CONFIG}.rpmsave").read_text() == "# mine\n"
    assert list((machine / "/var/lib/nettraced").glob("*.nettrace"))
    places = ["/etc/systemd", "/usr/bin", "/usr/lib/systemd", "/usr/share/doc", "/usr/share/man"]
    assert machine.run("find", *places, "-name", "nettrace*").stdout == ""
