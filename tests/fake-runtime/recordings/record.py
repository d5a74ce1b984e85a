"""Records the streams in this folder, which scripts/demo replays where there is no .NET:

    PYTHONPATH=tests/e2e /usr/bin/python3 tests/fake-runtime/recordings/record.py

Each is dotnet-trace's capture of tests/dotnet/Workload: its events, and apart from them a rundown.
"""

import gzip
from pathlib import Path
from typing import Any

from support import dotnet
from support.dotnet_trace import capture
from support.sandbox import Sandbox
from support.workload import Workload

RUNTIME = "Microsoft-Windows-DotNETRuntime"
GC_CONTENTION_EXCEPTIONS_THREADS = f"{RUNTIME}:0x1C001:4"
ROUNDS = 12

WORK: dict[str, dict[str, dict[str, Any]]] = {
    "Orders": {
        "allocate": {"mb": 40},
        "throw": {"count": 3, "message": "out of stock"},
        "sleep": {"ms": 400},
    },
    "Billing": {"retain": {"mb": 20}, "gc": {}, "contend": {"count": 2}, "sleep": {"ms": 250}},
}

# A trace holds the paths of its modules, so these are given neutral ones in a mount namespace.
UNDER_OPT = """
    mount -t tmpfs none /opt && mkdir /opt/dotnet /opt/app &&
    mount --bind "$1" /opt/dotnet && mount --bind "$2" /opt/app &&
    exec /opt/dotnet/dotnet "/opt/app/$3.dll"
"""


def save(path: Path, name: str) -> None:
    packed = gzip.compress(path.read_bytes(), mtime=0)
    Path(__file__).with_name(f"{name}.nettrace.gz").write_bytes(packed)


def record(sandbox: Sandbox, name: str) -> None:
    folders = [dotnet.host().parent, dotnet.project("Workload")]
    app = sandbox.start_as(
        Workload, ["unshare", "-rm", "sh", "-c", UNDER_OPT, "sh", *folders, name]
    )
    app.wait_ready()
    providers = ["--providers", GC_CONTENTION_EXCEPTIONS_THREADS]
    with capture(sandbox, app, *providers, "--rundown", "false") as events:
        for _ in range(ROUNDS):
            for command, keys in WORK[name].items():
                app.run(command, **keys)
    with capture(sandbox, app, "--providers", "None") as rundown:
        pass
    save(events, f"{name}-events")
    save(rundown, f"{name}-rundown")


if __name__ == "__main__":
    for each in WORK:
        with Sandbox() as made:
            record(made, each)
