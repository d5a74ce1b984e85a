"""tests/dotnet/Store with PostgreSQL and its second service. The bugs are in Store/Features/.

Most faults begin when requests to a route bring other input, at the rate that they had before.
"""

import signal
import sys
from typing import Callable, Optional

from support import hung_disk
from support.cgroup import CpuCgroup, MemoryCgroup
from support.environment import program
from support.namespaces import unshare
from support.process import Args, Env
from support.servers import Postgres
from support.store import Store, start_store

from ..scene import Case, Scene
from ..traffic import Stream

Play = Callable[[Scene], None]

# Requests a second, in every case.
MIX = {
    "/orders/{n}": 6,
    "/products/{n}": 6,
    "/checkout/{n}?ms=10": 4,
    "POST /orders": 2,
    "/health": 1,
    "/wishlists/{n}": 0.3,
    "POST /imports?rows=1&price=free": 0.2,
}

# Harmless requests to the features.
RANK = "/recommendations/{n}?among=500"
RANK_MORE = "/recommendations/{n}?among=2500"
COUPON = "/coupons?code=SPRING-{n}"
LOG_IN = "POST /sessions?rounds=2000"
EXPORT = "/exports?rows=20"
THUMBNAIL = "/thumbnails/{n}?side=64"
BASKET = "POST /baskets/{n}?pages=1&guest=false"
LABEL = "POST /labels?kb=64&preview=false"
QUOTE = "/shipping/{n}?ms=1500&legacy=false"
TRANSFER = "POST /transfers?from=0&to=1&review=false"
RESERVE = "POST /reservations/{n}"
RECOUNT = "POST /inventory?shelves=0"
PAY = "POST /payments/{n}?method=card"
IMPORT = "POST /imports?rows=200&price=9.95"
NEWSLETTER = "POST /newsletters?to=ann@example.org"
REFUND = "POST /refunds?cents=995"
CATEGORY = "/categories/3"
BARCODE = "/barcodes?slot={n}"
REFRESH = "POST /catalog/refresh?trim=false"
SUGGEST = "/suggestions/{n}?among=500"
PURCHASE = "POST /purchases/{n}"

# Harmful ones that several cases use.
TRIM = "POST /catalog/refresh?trim=true"
LONG_RECOUNT = "POST /inventory?shelves=17"
BAD_NEWSLETTER = "POST /newsletters?to=ann@example.com"

# With one processor the pool would begin with one thread, and no two requests would ever meet.
# Its idle threads must not spin on a core that other cases share.
SETTINGS: dict[str, object] = {
    "DOTNET_ThreadPool_ForceMinWorkerThreads": 2,
    "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit": 0,
}

# A service that has run for long has nothing left to recompile. One that has just started would
# spend the whole of a short case on it, so it is put off.
NO_RECOMPILING: dict[str, object] = {"DOTNET_TC_CallCountingDelayMs": "0x100000"}


class Shop:
    """Starts the services and the load. `more` is added to the mix, and `streams` has it by path.

    With `foreign`, Stock is not recorded, as if it ran on another host.
    """

    def __init__(
        self,
        scene: Scene,
        more: Optional[dict[str, float]] = None,
        *,
        products: int = 1000,
        foreign: bool = False,
        recompiles: bool = False,
        env: Env = None,
        wrapper: Args = (),
    ) -> None:
        self._scene = scene
        settings = {**SETTINGS, **({} if recompiles else NO_RECOMPILING)}
        self._env = {**settings, **(env or {})}
        self._wrapper = wrapper
        self._postgres = Postgres(scene.sandbox)
        mix = MIX | (more or {})
        with scene.starting():
            self.stock = start_store(
                scene.sandbox,
                scene.runtime,
                name="Stock",
                postgres=self._postgres,
                env=settings | {"DOTNET_EnableDiagnostics": int(not foreign)},
            )
            self.start_store()
            for path in [f"POST /catalog/load?products={products}", *mix]:
                method, _, target = path.replace("{n}", "1").rpartition(" ")
                status, _ = self.store.request(target, method or "GET")
                assert status < 500, f"{path} gave {status}"
        if not foreign:
            scene.daemon.wait_recording(self.stock)
        self.streams: dict[str, Stream] = {
            path: scene.traffic.add(self.store.url, path, rate) for path, rate in mix.items()
        }

    def start_store(self) -> None:
        self.store: Store = start_store(
            self._scene.sandbox,
            self._scene.runtime,
            postgres=self._postgres,
            stock=self.stock,
            env=self._env,
            wrapper=self._wrapper,
        )
        self._scene.daemon.wait_recording(self.store)


def other_input(usual: str, harmful: str, rate: float, busy: bool = False) -> Play:
    def play(scene: Scene) -> None:
        shop = Shop(scene, {usual: rate})
        with scene.fault(alone=[shop.store] if busy else []):
            shop.streams[usual].path = harmful

    return play


def fatal_input(usual: str, fatal: str) -> Play:
    def play(scene: Scene) -> None:
        shop = Shop(scene, {usual: 2})
        with scene.fault():
            scene.traffic.send(shop.store.url, fatal)
            assert shop.store.wait() != 0
            # .NET 8 can take longer than the fault's time to print an overflowed stack, and the
            # daemon notes the end a moment after it.
            scene.sleep(2)

    return play


def foreign_stock(harmful: str) -> Play:
    def play(scene: Scene) -> None:
        shop = Shop(scene, foreign=True)
        scene.culprits.append(f"localhost:{shop.stock.port}")
        with scene.fault():
            shop.streams["/checkout/{n}?ms=10"].path = harmful

    return play


def lower_limit(more: dict[str, float], products: int, cores: float) -> Play:
    def play(scene: Scene) -> None:
        cgroup = CpuCgroup(scene.sandbox)
        Shop(scene, more, products=products, wrapper=cgroup.wrapper)
        with scene.fault():
            cgroup.limit(cores)

    return play


def neighbour(scene: Scene) -> None:
    shop = Shop(scene, {RANK_MORE: 6})
    with scene.fault(alone=[shop.store]):
        for _ in range(12):
            scene.sandbox.start(program("sha256sum"), "/dev/zero")


def forced_collections(scene: Scene) -> None:
    shop = Shop(scene, {REFRESH: 0.5}, products=4_000_000)
    with scene.fault(alone=[shop.store]):
        shop.streams[REFRESH].path = TRIM


def large_thumbnails(scene: Scene) -> None:
    """The catalog makes the full collections that the buffers bring about costly."""
    shop = Shop(scene, {THUMBNAIL: 8}, products=500_000)
    with scene.fault(alone=[shop.store]):
        shop.streams[THUMBNAIL].path = "/thumbnails/{n}?side=2000"


def out_of_memory(scene: Scene) -> None:
    cgroup = MemoryCgroup(scene.sandbox, 384 << 20)
    shop = Shop(scene, {LABEL: 8}, wrapper=cgroup.wrapper)
    with scene.fault():
        shop.streams[LABEL].path = "POST /labels?kb=4000&preview=true"
        assert shop.store.wait() == -signal.SIGKILL


def opposite_transfers(scene: Scene) -> None:
    shop = Shop(scene, {TRANSFER: 1})
    with scene.fault():
        scene.traffic.send(shop.store.url, "POST /transfers?from=0&to=1&review=true")
        scene.traffic.send(shop.store.url, "POST /transfers?from=1&to=0&review=true")


def long_recounts(scene: Scene) -> None:
    shop = Shop(scene, {RESERVE: 8, RECOUNT: 1})
    with scene.fault():
        shop.streams[RECOUNT].path = LONG_RECOUNT


def slow_disk(scene: Scene) -> None:
    folder = scene.sandbox.folder("share")
    disk = scene.sandbox.start(
        *unshare("--mount"), sys.executable, "-I", hung_disk.__file__, folder
    )
    disk.read_line()
    disk.write_line("0")
    Shop(scene, {"/receipts/{n}": 4}, env={"STORE_TEMPLATE": f"/proc/{disk.pid}/root{folder}/file"})
    with scene.fault():
        disk.write_line("0.9")


def locked_table(scene: Scene) -> None:
    shop = Shop(scene, foreign=True)
    job = scene.traffic.add(shop.stock.url, "POST /catalog/reindex?ms=0", 1)
    with scene.fault():
        job.path = "POST /catalog/reindex?ms=900"


def restarts(scene: Scene) -> None:
    """A supervisor restarts it, and a queue delivers the fatal message again."""
    shop = Shop(scene, {NEWSLETTER: 2})
    with scene.fault(alone=[shop.store]):
        deaths = 0
        while deaths < 4 or scene.fault_left > 3:
            scene.traffic.send(shop.store.url, BAD_NEWSLETTER)
            assert shop.store.wait() != 0
            deaths += 1
            shop.start_store()
            for stream in shop.streams.values():
                stream.url = shop.store.url
            scene.sleep(2)


def stopped(scene: Scene) -> None:
    shop = Shop(scene)
    with scene.fault():
        shop.store.freeze()
    shop.store.thaw()


def busy_stock(scene: Scene) -> None:
    shop = Shop(scene, {SUGGEST: 5})
    with scene.fault(alone=[shop.stock]):
        shop.streams[SUGGEST].path = "/suggestions/{n}?among=10000"


def long_recounts_in_stock(scene: Scene) -> None:
    shop = Shop(scene, {PURCHASE: 6})
    recounts = scene.traffic.add(shop.stock.url, RECOUNT, 1)
    with scene.fault():
        recounts.path = LONG_RECOUNT


def healthy(scene: Scene) -> None:
    features = [RANK, COUPON, LOG_IN, EXPORT, THUMBNAIL, BASKET, LABEL, TRANSFER, RESERVE, RECOUNT]
    features += [PAY, IMPORT, NEWSLETTER, REFUND, CATEGORY, BARCODE, REFRESH, SUGGEST, PURCHASE]
    features += ["/orders?count=2"]
    slow_by_nature = {"/shipping/{n}?ms=300&legacy=false": 1, "/report?ms=150": 0.1}
    shop = Shop(scene, {path: 0.5 for path in features} | slow_by_nature, recompiles=True)
    scene.sleep(scene.lengths.healthy)
    scene.traffic.stop()
    shop.store.terminate()
    shop.stock.terminate()


# Cases that need a core of their own are spread out, so that the others run while they wait.
CASES = [
    Case("managed-burn", "cpu_burn", "Store", ["Recommendations.RankSimilar"],
         other_input(RANK, "/recommendations/{n}?among=10000", 5, busy=True)),
    Case("sync-over-async", "sync_over_async", "Store", ["Shipping.QuoteRate"],
         other_input(QUOTE, "/shipping/{n}?ms=1500&legacy=true", 20)),
    Case("slow-dependency", "slow_dependency", "Store", [], foreign_stock("/checkout/{n}?ms=900")),
    Case("burn-starves-pool", "cpu_burn", "Store", ["Coupons.IsWellFormed"],
         other_input(COUPON, f"/coupons?code={'A' * 22}_", 4, busy=True)),
    Case("throttling", "throttling", "Store", [], lower_limit({RANK_MORE: 6}, 1000, 0.06)),
    Case("lock-convoy", "lock_convoy", "Store", ["Inventory.Recount"], long_recounts),
    Case("gc-pause", "gc_pause", "Store", ["Catalog.Refresh"], forced_collections),
    Case("managed-leak", "managed_leak", "Store", ["BasketLine", "Baskets.Remember"],
         other_input(BASKET, "POST /baskets/{n}?pages=80&guest=true", 8)),
    Case("slow-sql", "slow_sql", "Store", ["FROM items"], locked_table),
    Case("neighbour", "cpu_wait", "Store", [], neighbour),
    Case("deadlock", "deadlock", "Store", ["Wallets.Transfer"], opposite_transfers),
    Case("unhandled-exception", "crash", "Store", ["Newsletters.Deliver", "KeyNotFoundException"],
         fatal_input(NEWSLETTER, BAD_NEWSLETTER)),
    Case("allocation-churn", "allocation_churn", "Store", ["Exports.BuildCsv"],
         other_input(EXPORT, "/exports?rows=1800", 8, busy=True)),
    Case("blocking-io", "blocking_io", "Store", ["Receipts.LoadTemplate"], slow_disk),
    Case("n-plus-one", "n_plus_one", "Store", ["FROM items"],
         other_input("/orders?count=1", "/orders?count=60", 2)),
    Case("burn-in-dependency", "cpu_burn", "Stock", ["Recommendations.RankSimilar"], busy_stock),
    Case("native-leak", "native_leak", "Store", [],
         other_input(LABEL, "POST /labels?kb=1500&preview=true", 8)),
    Case("hung-requests", "hung_requests", "Store", ["/payments"],
         other_input(PAY, "POST /payments/{n}?method=voucher", 3)),
    Case("large-objects", "large_objects", "Store", ["Pixel", "Thumbnails.Render"],
         large_thumbnails),
    Case("exception-storm", "exception_storm", "Store", ["FormatException", "Imports.ParsePrice"],
         other_input(IMPORT, "POST /imports?rows=200&price=9.95EUR", 4)),
    Case("oom-kill", "oom_kill", "Store", [], out_of_memory),
    Case("native-burn", "cpu_burn", "Store", ["Accounts.HashPassword"],
         other_input(LOG_IN, "POST /sessions?rounds=600000", 5, busy=True)),
    Case("throttled-gc", "throttling", "Store", [], lower_limit({TRIM: 0.4}, 500_000, 0.06)),
    Case("frozen", "frozen", "Store", [], stopped),
    Case("crash-loop", "crash_loop", "Store", ["Newsletters.Deliver", "KeyNotFoundException"],
         restarts),
    Case("failing-dependency", "failing_dependency", "Store", [],
         foreign_stock("/checkout/{n}?ms=10&status=503")),
    Case("convoy-in-dependency", "lock_convoy", "Stock", ["Inventory.Recount"],
         long_recounts_in_stock),
    Case("fail-fast", "crash", "Store", ["Refunds.Book"],
         fatal_input(REFUND, "POST /refunds?cents=-1")),
    Case("stack-overflow", "crash", "Store", ["Categories.Depth"],
         fatal_input(CATEGORY, "/categories/8")),
    Case("access-violation", "crash", "Store", ["Barcodes.Stamp"],
         fatal_input(BARCODE, f"/barcodes?slot=-{1 << 40}")),
    Case("healthy", None, "", [], healthy),
]  # fmt: skip
