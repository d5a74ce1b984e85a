"""A Debian machine under qemu, with no network, and the host's way into it.

Commands go over one SSH connection on a virtio serial port. Everything that belongs to a guest is
in a folder of the build, so any later process can find and drive it. Its disk is thrown away.
"""

import functools
import json
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

from support import dotnet
from support.environment import BUILD, CACHE, ROOT, program
from support.process import Process, run
from support.wait import DEADLINE, wait_for
from support.workload import Workload

T = TypeVar("T")

# scripts/test-vm raises it to suit emulation.
PATIENCE = DEADLINE

# Emulated vector instructions are slow, and emulated CPUs spin on each other on a busy host.
PROCESSORS = {"kvm": ("-cpu", "host", "-smp", "2"), "tcg": ("-cpu", "Westmere", "-smp", "1")}

RELEASES = [int(word) for word in os.environ.get("NETTRACED_DEBIAN", "12 13").split()]

DOTNET = "/opt/dotnet/dotnet"
PROGRAMS = ("nettraced", "nettrace", "nettrace-ship")
UNITS = ("nettraced.service", "nettraced.socket", "nettrace-ship.service")


def patiently(condition: Callable[[], Optional[T]], what: str) -> T:
    """Like wait_for(), but leaves the guest's CPU to others between two looks."""

    def look() -> Optional[T]:
        result = condition()
        if not result:
            time.sleep(2)
        return result

    return wait_for(look, what, PATIENCE)


def prepare(release: int, *what: str) -> Path:
    """The result of tests/vm/prepare.sh, which may take many minutes."""
    made = run(ROOT / "tests/vm/prepare.sh", release, *what, stderr=None, timeout=None)
    return Path(made.stdout.strip())


def latest_package(release: int) -> Path:
    """The package of any working tree that was last asked for, or else a new one."""
    found = list((CACHE / f"vm/debian-{release}").glob("nettraced-tree-*.deb"))
    return max(found, key=os.path.getmtime) if found else prepare(release, "package")


def _qemu(accelerator: str, image: Path) -> list[object]:
    return [
        *(program("qemu-system-x86_64"), "-accel", accelerator, *PROCESSORS[accelerator]),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", image / "vmlinuz"),
    ]


def _accelerator(image: Path) -> str:
    """Inside another virtual machine, KVM may open and yet run no kernel. So one is tried, once."""
    choice = CACHE / "vm/accelerator"
    if not choice.exists():
        options = ("-serial", "stdio", "-append", "console=ttyS0 panic=-1")
        console = run("timeout", 20, *_qemu("kvm", image), *options, status=None).stdout
        choice.write_text("kvm" if "Unable to mount root fs" in console else "tcg")
    return choice.read_text().strip()


class Guest:
    def __init__(self, release: int, name: str = "debian") -> None:
        self.release = release
        self.folder = BUILD / f"vm/{name}-{release}"
        self.started: list[Process] = []

    @property
    def pid(self) -> Optional[int]:
        """That of qemu, if it runs."""
        try:
            pid = int((self.folder / "pid").read_text())
            return pid if bytes(self.folder) in Path(f"/proc/{pid}/cmdline").read_bytes() else None
        except (FileNotFoundError, ProcessLookupError):
            return None

    def boot(self, *more_disks: Path) -> None:
        assert not self.pid, f"a guest with Debian {self.release} runs already"
        image = prepare(self.release, "image")
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(mode=0o700, parents=True)
        kernel_options = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"
        disks = [image / "disk", *more_disks]
        drives = [f"file={disk},format=raw,if=virtio,snapshot=on" for disk in disks]
        run(
            *_qemu(_accelerator(image), image),
            *("-m", "3G", "-daemonize", "-pidfile", self.folder / "pid"),
            *("-initrd", image / "initrd", "-append", kernel_options),
            *(word for drive in drives for word in ("-drive", drive)),
            *("-serial", f"file:{self.folder}/console.log", "-device", "virtio-rng"),
            *("-chardev", f"socket,id=shell,path={self.folder}/serial,server=on,wait=off"),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=shell"),
        )
        try:
            self._connect()
            self.run("systemctl", "is-system-running", "--wait", status=None)
        except BaseException:
            self.shut_down()
            raise

    def _connect(self) -> None:
        """Opens the connection that all commands share. It waits for the guest to answer."""
        options = [
            f"ProxyCommand={program('socat')} - UNIX-CONNECT:{self.folder}/serial",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "PreferredAuthentications=none",
        ]
        with open(self.folder / "ssh.log", "w") as log:
            command = self.ssh("-M", "-N", "-f", *(f"-o{option}" for option in options))
            run(*command, stdout=log, stderr=log, timeout=PATIENCE, start_new_session=True)

    def shut_down(self) -> None:
        """Pulls the plug. The connection ends with it."""
        if pid := self.pid:
            os.kill(pid, signal.SIGTERM)
            wait_for(lambda: not self.pid, "qemu to end")

    def ssh(self, *options: str) -> list[str]:
        # The first value of an option counts. Without the shared connection, no other is tried.
        fixed = ["-F", "none", "-S", f"{self.folder}/ssh", "-oProxyCommand=false", "-q"]
        return [str(program("ssh")), *options, *fixed, "root@guest"]

    def command(self, *args: object) -> list[str]:
        """What to run on the host to have this run as root in the guest."""
        return [*self.ssh(), "exec " + shlex.join(map(str, args))]

    def run(self, *args: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Takes the options of support.process.run(), such as `status` and `input`."""
        options.setdefault("timeout", PATIENCE)
        return run(*self.command(*args), **options)

    def shell(self, script: str, **options: Any) -> str:
        """Runs a script with `sh -e`, and returns its output."""
        return str(self.run("sh", "-ec", script, **options).stdout)

    def write(self, path: str, text: str) -> None:
        self.run("install", "-D", "--mode=644", "/dev/stdin", path, input=text)

    def put(self, folder: str, *sources: Path) -> None:
        """Copies files or whole folders of the host into a folder, which is made if need be."""
        names = [word for path in sources for word in ("-C", str(path.parent), path.name)]
        with subprocess.Popen(["tar", "-c", *names], stdout=subprocess.PIPE) as tar:
            unpack = 'mkdir -p "$0"; tar -C "$0" -x --no-same-owner'
            self.run("sh", "-ec", unpack, folder, stdin=tar.stdout)
        assert tar.returncode == 0, f"{sources} could not be read"

    def install(self, package: Path, *options: str) -> None:
        self.put("/var/tmp", package)
        self.run("dpkg", *options, "--install", f"/var/tmp/{package.name}")

    def update(self) -> None:
        """Replaces the programs and units with those of the build, and restarts the daemon."""
        run("make", "-s", "-C", BUILD, f"-j{os.cpu_count()}", timeout=None)
        self.put("/usr/bin", *(BUILD / name for name in PROGRAMS))
        for unit in UNITS:
            text = (ROOT / f"systemd/{unit}.in").read_text()
            text = text.replace("@bindir@", "/usr/bin").replace("@runstatedir@", "/run")
            self.write(f"/lib/systemd/system/{unit}", text)
        self.shell("systemctl daemon-reload; systemctl restart nettraced")

    @functools.cache
    def application(self, project: str = "Workload", name: str = "") -> list[str]:
        """Copies a project of tests/dotnet/ to /opt/PROJECT, and returns the command to run it."""
        built = dotnet.project(project)
        if self.run("test", "-d", f"/opt/{built.name}", status=None).returncode:
            self.put("/opt", built)
            self.shell(f"chmod -R a+rX /opt/{built.name}; ln -sfn {built.name} /opt/{project}")
        return [DOTNET, f"/opt/{project}/{name or project}.dll"]

    def workload(self, *args: object) -> Workload:
        """Takes a whole command that runs the Workload and passes stdin and stdout on, such as
        in_unit() and application(). Its own view of its pid is `hello["pid"]`; `pid` is ssh's."""
        process = Workload(self.command(*args), self.folder / "workloads.log")
        self.started.append(process)
        # Its first line may take longer than a Process waits for one.
        select.select([process.popen.stdout], [], [], PATIENCE)
        process.wait_ready()
        return process

    def close_workloads(self) -> None:
        """A Workload ends when its stdin does."""
        while self.started:
            self.started.pop().close()

    def nettrace(self, *args: object) -> Any:
        """Runs a command of nettrace, and returns its JSON."""
        return json.loads(self.run("nettrace", *args, "--json").stdout)

    def events(self, *selection: object) -> list[dict[str, Any]]:
        """What `nettrace print` shows of the spool, the open file included."""
        output = self.run("nettrace", "print", "--format=json", *selection).stdout
        return [json.loads(line) for line in output.split("\n")[:-1]]

    def wait_events(self, *selection: object) -> list[dict[str, Any]]:
        return patiently(lambda: self.events(*selection), f"events of {selection}")

    def main_pid(self, unit: str) -> int:
        return int(self.run("systemctl", "show", "--value", "-p", "MainPID", unit).stdout)

    def journal(self, unit: str = "nettraced") -> str:
        return str(self.run("journalctl", "--no-pager", "-o", "cat", "-u", unit).stdout)

    def wait_journal(self, pattern: str, unit: str = "nettraced") -> "re.Match[str]":
        return patiently(lambda: re.search(pattern, self.journal(unit)), pattern)

    def wait_recording(self, pid: int) -> None:
        """Takes the pid as the guest's first namespace has it."""
        self.wait_journal(rf"recording .* \(pid {pid}\)")


def in_unit(name: str, *properties: str) -> list[str]:
    """A wrapper that runs a command as a transient service, such as with "MemoryMax=200M".
    Its standard error goes to the journal, which `systemd-run --pipe` would not allow."""
    streams = "-pStandardInput=file:/proc/$$/fd/0 -pStandardOutput=file:/proc/$$/fd/1"
    start = f'exec systemd-run --quiet --wait --collect {streams} -pStandardError=journal "$@"'
    return ["sh", "-c", start, "sh", f"--unit={name}", *(f"-p{each}" for each in properties)]
