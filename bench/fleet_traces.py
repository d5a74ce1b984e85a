"""How many bytes a day one service adds to the spool and to a store, with the default profile.

    PYTHONPATH=tests/e2e /usr/bin/python3 bench/fleet_traces.py [SECONDS]

Three real ASP.NET Core services run side by side, each with its own daemon, for SECONDS. The
default is the daemon's max_age, so that what each file repeats weighs as it does in production.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from support.daemon import start_daemon
from support.sandbox import Sandbox
from support.servers import files_under
from support.shipping import Shipper
from support.workload import start_service

REQUESTS_A_SECOND = 100
SECONDS_A_DAY = 86400
LOADS = {
    "idle": "",
    "allocating": "/allocate?kb=64",
    "throwing": "/mixed?every=10",
}


def measure(load: str, seconds: int) -> str:
    with Sandbox() as sandbox:
        service = start_service(sandbox)
        daemon = start_daemon(sandbox)
        daemon.wait_recording(service)
        start = time.monotonic()
        for number in range(1, seconds * REQUESTS_A_SECOND + 1):
            if LOADS[load]:
                service.get(LOADS[load])
            time.sleep(max(0.0, start + number / REQUESTS_A_SECOND - time.monotonic()))
        scale = SECONDS_A_DAY / (time.monotonic() - start) / 1e6
        spooled = sum(path.stat().st_size for path in daemon.stop())

        copy = f"command = install -D {{file}} {sandbox / 'copy'}/{{key}}"
        Shipper(sandbox, daemon.output, copy=copy).once()
        stored = sum(map(len, files_under(sandbox / "copy/traces").values()))
        return f"{load}: MB a day: spool {spooled * scale:.1f}, store {stored * scale:.1f}"


def main(seconds: int) -> None:
    with ThreadPoolExecutor(len(LOADS)) as pool:
        print("\n".join(pool.map(lambda load: measure(load, seconds), LOADS)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 900)
