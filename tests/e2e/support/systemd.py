"""A real systemd and journald in a throwaway machine.

The manager is `systemd --user`, since the system's would mount the real machine's cgroups. Plain
folders stand in for those, so it sets no limits and can signal only a unit's main process.
"""

import json
import re
import shutil
from typing import Any, Optional

from .environment import ROOT, built, program
from .machine import Machine
from .namespaces import after
from .process import run
from .wait import wait_for
from .workload import Workload

UNITS = ("nettraced.service", "nettraced.socket")
UNIT_FOLDER = "/run/units"
JOURNALD_UID = 61235

# A manager without privileges can apply these, but neither another user nor the hardening.
LIFECYCLE = re.compile(
    r"\[|(Description|Requires|After|Type|Exec\w+|Restart\w*|WatchdogSec|KillMode|Timeout\w+"
    r"|UMask|LimitCORE|ListenStream|SocketMode|RemoveOnStop)="
)

# What root's manager needs to set a unit up, and to hand on.
MANAGER_CAPABILITIES = (
    "-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid,+setpcap,+net_admin,+sys_admin,"
    "+sys_chroot,+sys_ptrace,+bpf,+syslog"
)

MAKE_CGROUPS = """
mkdir -p /run/systemd/system /run/manager /run/user/0/systemd
ln -s /run/manager/systemd/inaccessible /run/systemd/
mount -t tmpfs tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/systemd
mount -t tmpfs tmpfs /sys/fs/cgroup/systemd
cd /sys/fs/cgroup/systemd
for group in . init.scope app.slice app.slice/nettraced.service app.slice/nettraced.socket; do
    mkdir -p $group
    touch $group/cgroup.procs
done
chown -R "$1" . /run/manager
find . -name cgroup.procs -exec mount --bind /dev/null {} ';'
echo 1:name=systemd:/ >/run/top-cgroup
mount --bind /run/top-cgroup /proc/1/cgroup
"""

# Whatever cgroup a program is really in, it must find itself at the top of the made-up ones.
IN_TOP_CGROUP = after("mount --bind /run/top-cgroup /proc/$$/cgroup")

# A user's manager of version 257 puts each hardened unit in a user namespace if it can, which the
# system's does not. Under a root that another mount covers, the kernel refuses to make one.
NO_USER_NAMESPACES = after("mount --rbind / /")


def install_build(machine: Machine) -> None:
    """Puts the built programs where the unit expects them, and adds its users."""
    start = re.search(r"ExecStart=(.*)/nettraced", built("systemd/nettraced.service").read_text())
    assert start
    machine.run("mkdir", "-p", start[1])
    machine.env[0] = machine.env[0].replace("=", f"={start[1]}:")
    for name in ("nettraced", "nettrace"):
        shutil.copy(built(name), machine / f"{start[1]}/{name}")
    machine.run("systemd-sysusers", "-", input=(ROOT / "systemd/nettraced.conf").read_text())
    machine.write("/etc/nettraced/conf.d/test.conf", "[output]\nmin_free = off\n")


def built_units() -> dict[str, str]:
    return {name: built(f"systemd/{name}").read_text() for name in UNITS}


class Journal:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        settings = "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nRateLimitBurst=0\n"
        machine.write("/etc/systemd/journald.conf.d/test.conf", settings)
        machine.run("install", "-d", "-o", JOURNALD_UID, "/run/systemd/journal", "/run/log/journal")
        command = "echo $$; exec /lib/systemd/systemd-journald"
        self.pid = int(machine.start("sh", "-c", command, user=JOURNALD_UID).read_line())
        wait_for(lambda: "Journal started" in self.text(), "journald to start")

    def text(self) -> str:
        """Everyone's messages."""
        return str(self.machine.run("journalctl", "--quiet", status=None).stdout)

    def entries(self) -> list[dict[str, Any]]:
        """The daemon's."""
        command = ["journalctl", "--quiet", "--all", "--output=json", "--identifier=nettraced"]
        lines = self.machine.run(*command, status=None).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def wait(self, pattern: str) -> dict[str, Any]:
        def find() -> Optional[dict[str, Any]]:
            found = (each for each in self.entries() if re.search(pattern, each["MESSAGE"]))
            return next(found, None)

        return wait_for(find, f"{pattern!r} in the journal")

    def wait_recording(self, app: Workload) -> None:
        """`ps` calls a process attached before its sessions run, so that is nothing to wait for."""
        self.wait(rf"recording .* \(pid {app.hello['pid']}\)")


class Systemd:
    """Run by root, it applies all but cgroup limits. Run by the daemon's user, only LIFECYCLE."""

    def __init__(self, machine: Machine, units: dict[str, str], privileged: bool) -> None:
        version = int(run(program("systemctl"), "--version").stdout.split()[1])
        self.machine = machine
        owner = "root" if privileged else "nettraced"
        machine.run("sh", "-ec", MAKE_CGROUPS, "-", owner)
        self.journal = Journal(machine)
        # For whoever reads the logs of a failed test.
        machine.start("sh", "-c", "exec journalctl --follow --lines=all >&2")
        for name in ("default.target", "basic.target", "sockets.target", "shutdown.target"):
            machine.write(f"{UNIT_FOLDER}/{name}", "[Unit]\n")
        for name, text in units.items():
            lines = text.splitlines(keepends=True)
            kept = lines if privileged else filter(LIFECYCLE.match, lines)
            machine.write(f"{UNIT_FOLDER}/{name}", "".join(kept))

        self._user = {} if privileged else {"user": "nettraced", "group": "nettrace"}
        if privileged:
            rights = [f"--bounding-set={MANAGER_CAPABILITIES}"]
            if version > 252:
                # Later user managers leave the owner of a StateDirectory= as it is.
                machine.run("install", "-d", "-onettraced", "-gnettrace", "/var/lib/nettraced")
        else:
            rights = ["--reuid=nettraced", "--regid=nettrace", "--clear-groups"]
            machine.run("install", "-d", "-o", owner, "/var/lib/nettraced", "/run/nettraced")
        # A user's manager keeps each StateDirectory= under one of the XDG folders.
        variables = ["XDG_CONFIG_HOME=/var/lib", "XDG_STATE_HOME=/var/lib"]
        variables += ["XDG_RUNTIME_DIR=/run/manager", f"SYSTEMD_UNIT_PATH={UNIT_FOLDER}"]
        variables += ["SYSTEMD_LOG_TARGET=journal"]
        manager = ["setpriv", *rights, "env", *variables, "/lib/systemd/systemd", "--user"]
        process = machine.start(*IN_TOP_CGROUP, *NO_USER_NAMESPACES, *manager)

        def answers() -> bool:
            assert process.running, process.log
            return not self.control("start", "default.target", status=None).returncode

        wait_for(answers, "systemd to start")
        # As the system's is, for services of other users.
        machine.run("chmod", "666", "/run/manager/systemd/notify")

    def control(self, *args: object, **options: Any) -> Any:
        command = ["env", "XDG_RUNTIME_DIR=/run/manager", "systemctl", "--user", *args]
        return self.machine.run(*command, **self._user, **options)

    def show(self, name: str) -> str:
        """A property of nettraced.service."""
        return str(self.control("show", "--value", "--property", name, UNITS[0]).stdout.strip())

    def wait(self, name: str, pattern: str) -> str:
        what = f"{name} to be {pattern!r}"
        return wait_for(lambda: re.fullmatch(pattern, self.show(name)), what)[0]

    def override(self, text: str) -> None:
        self.machine.write(f"{UNIT_FOLDER}/{UNITS[0]}.d/test.conf", f"[Service]\n{text}\n")
        self.control("daemon-reload")
