"""What a fleet's summaries cost in a store and in ClickHouse, and how long a query takes.

    PYTHONPATH=tests/e2e /usr/bin/python3 bench/fleet_summaries.py [HOSTS]

The lines are simulated: an hour of five busy services on each host, with every measure random, so
that they compress worse than real ones. nettrace-ship and the two ClickHouse shards are real.
"""

import random
import sys
import time
from typing import Any

from support.sandbox import Sandbox
from support.servers import ClickHouse, documented_query, duckdb, files_under
from support.shipping import Shipper, Spool

SERVICES = ("Billing", "Catalog", "Checkout", "Orders", "Search")
FILES_AN_HOUR = 4
INTERVALS_A_FILE = 90


def line(chance: random.Random, interval: int, service: str) -> dict[str, Any]:
    counts = ("gc_count", "exceptions", "lock_waits")
    durations = ("gc_pause_ms", "gc_pause_max_ms", "lock_wait_ms", "lock_wait_max_ms", "cpu_ms")
    return {
        "time": f"2026-12-25T03:{interval // 6:02}:{interval % 6}0Z",
        "service": service,
        "labels": {"env": "prod", "zone": "a"},
        "events": chance.randrange(10_000),
        "heap_bytes": chance.randrange(1 << 30),
        "rss_bytes": chance.randrange(1 << 19) << 12,
        **{name: chance.randrange(100) for name in counts},
        **{name: round(chance.expovariate(1 / 20), 3) for name in durations},
    }


def ship_host(sandbox: Sandbox, number: int, clickhouse: ClickHouse) -> int:
    """Returns the size of the host's summaries in its spool."""
    chance = random.Random(number)
    spool = Spool(sandbox / f"spool{number}", f"web-{number}", chance.randbytes(16).hex())
    for start in range(0, FILES_AN_HOUR * INTERVALS_A_FILE, INTERVALS_A_FILE):
        intervals = range(start, start + INTERVALS_A_FILE)
        spool.add(0, [line(chance, each, service) for each in intervals for service in SERVICES])
    copy = f"command = install -D {{file}} {sandbox / 'copy'}/{{key}}\nsend = summaries"
    Shipper(sandbox, spool.path, copy=copy, sql=clickhouse.settings()).once()
    return sum(map(len, spool.contents.values()))


def table_size(clickhouse: ClickHouse, shard: int) -> int:
    clickhouse.execute("OPTIMIZE TABLE nettrace.summary_rows FINAL", shard)
    size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'summary_rows'"
    return int(clickhouse.execute(size, shard))


def main(hosts: int) -> None:
    with Sandbox() as sandbox:
        clickhouse = ClickHouse(sandbox, shards=2)
        sizes = {"spool": sum(ship_host(sandbox, number, clickhouse) for number in range(hosts))}
        sizes["store"] = sum(map(len, files_under(sandbox / "copy").values()))
        sizes["ClickHouse"] = sum(table_size(clickhouse, shard) for shard in range(2))
        lines = hosts * FILES_AN_HOUR * INTERVALS_A_FILE * len(SERVICES)
        print(f"{lines} lines")
        for place, size in sizes.items():
            print(f"{place}: {size / lines:.0f} B a line, {size * 24 / hosts / 1e6:.1f} MB a day")

        start = time.monotonic()
        clickhouse.query(documented_query("The longest GC pauses", "ClickHouse"))
        middle = time.monotonic()
        duckdb(sandbox / "copy", documented_query("The longest GC pauses", "DuckDB"))
        print(f"query: ClickHouse {middle - start:.2f} s, DuckDB {time.monotonic() - middle:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
