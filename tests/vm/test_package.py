"""An upgrade from the first release, and a purge, while an application keeps running."""

import pytest
from guest import UNITS, in_unit, latest_package, patiently, prepare

RELEASED = "4fbddff"
CONFIG = "/etc/nettraced/nettraced.conf"
SHIP = "/etc/nettraced/conf.d/ship.conf"
SENT = "/var/lib/nettraced-ship/sent-"


@pytest.fixture
def package(guest):
    """The package under test, which is installed afresh afterwards."""
    path = latest_package(guest.release)
    yield path
    guest.shell(f"rm -f {SHIP}; dpkg --purge nettraced")
    guest.install(path)


def throw(guest, app, message):
    app.run("throw", message=message)
    patiently(lambda: message in messages(guest, app), f"the exception {message}")


def messages(guest, app):
    thrown = guest.events("--pid", app.hello["pid"], "--event=Exception/Start")
    return [event["fields"]["ExceptionMessage"] for event in thrown]


def wait_attached(guest, app, count):
    guest.wait_journal(rf"(?s)(recording \S+ \(pid {app.hello['pid']}\).*){{{count}}}")


def wait_shipped(guest):
    """Returns the inode and the time of each copy, which change if it is sent again."""
    check = f'cd /var/lib/nettraced; for f in *.nettrace; do test -f "{SENT}$f.zst"; done'
    patiently(lambda: not guest.run("sh", "-ec", check, status=None).returncode, "the shipper")
    return set(guest.shell(f"stat --format='%n %i %y' {SENT}*").splitlines())


def test_an_upgrade_keeps_the_spool_and_the_configuration_and_a_purge_does_not(guest, package):
    guest.run("dpkg", "--purge", "nettraced")
    guest.install(prepare(guest.release, "package", RELEASED))
    guest.shell(f"sed -i 's/^#host_name =/host_name = web-1/' {CONFIG}")
    guest.write(SHIP, f"[ship copy]\ncommand = cp {{file}} {SENT}{{name}}\n")
    guest.shell("systemctl restart nettraced; systemctl enable --now nettrace-ship")
    edited = guest.shell(f"cat {CONFIG}")

    app = guest.workload(*in_unit("lasting", "DynamicUser=yes"), *guest.application())
    wait_attached(guest, app, 1)
    throw(guest, app, "in a pinned file")
    guest.run("nettrace", "snapshot", "--reason", "before the upgrade")
    throw(guest, app, "in the open file")
    sent = wait_shipped(guest)
    stored = guest.shell("sha256sum /var/lib/nettraced/*.nettrace /var/lib/nettraced/*.pin")
    old = {unit: guest.main_pid(unit) for unit in ("nettraced", "nettrace-ship")}

    # dpkg asks about an edited configuration. This option gives the default answer.
    guest.install(package, "--force-confold")
    assert all(guest.main_pid(unit) not in (0, pid) for unit, pid in old.items())
    assert guest.shell(f"cat {CONFIG}") == edited
    assert guest.run("systemctl", "is-enabled", *UNITS).stdout.split() == ["enabled"] * 3
    wait_attached(guest, app, 2)
    throw(guest, app, "after the upgrade")
    assert guest.nettrace("status")["cpu"]["available"]
    guest.run("nettrace", "rotate")

    guest.run("sha256sum", "--check", input=stored)
    guest.shell("nettrace verify /var/lib/nettraced/web-1-*.nettrace; nettrace explain")
    assert messages(guest, app) == ["in a pinned file", "in the open file", "after the upgrade"]
    assert sent < wait_shipped(guest)
    patiently(lambda: guest.nettrace("status")["shipping"][0]["shipped_files"], "the receipts")

    guest.shell(f"rm {SHIP}; dpkg --purge nettraced")
    assert guest.run("pgrep", "nettrace", status=1).stdout == ""
    assert guest.shell("systemctl list-units --all --plain --no-legend 'nettrace*'") == ""
    assert guest.shell("find /etc /usr /var/lib -name '*nettrace*'") == ""
    guest.run("test", "!", "-e", "/run/nettraced/control.sock")
    app.run("throw")
    app.finish()
