"""Linux namespaces, and wrappers: words to put before a command to change how it runs."""

import os
import shlex

from .environment import missing, program
from .proc import innermost
from .process import Args, Env, run
from .sandbox import Sandbox

NOBODY = 65534


def unshare(*options: str) -> list[object]:
    """A wrapper. Skips the test where such namespaces cannot be made, as in most containers."""
    wrapper: list[object] = [program("unshare"), *options]
    if run(*wrapper, "true", status=None).returncode != 0:
        missing("the right to make namespaces", cure="root outside a container has it")
    return wrapper


def container(*options: str) -> list[object]:
    """A wrapper that makes its command pid 1 of a container."""
    return unshare("--pid", "--fork", "--mount-proc", "--kill-child", *options)


def as_user(uid: object = NOBODY, gid: object = NOBODY, groups: str = "") -> list[object]:
    """What to put before a command to run it as someone else."""
    if os.geteuid() != 0:
        missing("the right to become another user", cure="root has it")
    others = f"--groups={groups}" if groups else "--clear-groups"
    return [program("setpriv"), f"--reuid={uid}", f"--regid={gid}", others]


def without_ptrace() -> list[object]:
    """A wrapper whose command stays root, but may not read the memory of root's other processes."""
    if os.geteuid() != 0:
        missing("the right to give up a capability", cure="root has it")
    # On newer kernels, either of the other two is enough to read a process's maps.
    dropped = "-sys_ptrace,-sys_admin,-perfmon"
    return [program("setpriv"), f"--bounding-set={dropped}", f"--inh-caps={dropped}"]


def after(script: str) -> list[str]:
    """A wrapper that runs a shell script, and then becomes its command."""
    return ["sh", "-ec", f'{script}\nexec "$@"', "sh"]


def quoted(*words: object) -> str:
    """For such a script."""
    return shlex.join(map(str, words))


def start_init(sandbox: Sandbox, command: Args, env: Env = None) -> int:
    """Starts the first process of a container, which must print a line when it is ready and then
    stay. Returns its pid as the test sees it, by which others enter the container."""
    outermost = sandbox.start(*command, env=env)
    outermost.read_line()
    return innermost(outermost.pid)
