"""tests/dotnet/Clinic: MVC controllers, server GC, raw Npgsql and a consumer of a queue.

Clinic calls Pharmacy and an SMS gateway, and Pharmacy calls a wholesaler. LabWorker serves no
requests. The faults and their answers were chosen without sight of the rules of `explain`.
"""

import dataclasses
import http.server
import random
import sys
import threading
import time
from typing import Callable, Mapping, Optional

from support import dotnet, hung_disk
from support.cgroup import CpuCgroup, MemoryCgroup
from support.namespaces import unshare
from support.process import Args
from support.sandbox import Sandbox
from support.servers import Postgres
from support.workload import Service

from ..scene import Case, Scene

CLINIC, PHARMACY, LAB = "Clinic", "Pharmacy", "LabWorker"

Play = Callable[[Scene], None]

# Requests a second.
USUAL_LOAD = {
    CLINIC: {"/patients/{n}": 6, "/prescriptions/{n}": 5, "/refills/{n}": 2, "/letters/{n}": 1},
    PHARMACY: {"/formulary/{n}": 3},
}


class Partner(http.server.ThreadingHTTPServer):
    """A fake of another company's service, which answers after `delay` or fails at `failures`."""

    delay = 0.01
    failures = 0.0

    def __init__(self, sandbox: Sandbox) -> None:
        partner = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                time.sleep(partner.delay * random.uniform(0.6, 1.4))
                self.send_response_only(503 if random.random() < partner.failures else 200)
                self.send_header("Content-Length", "0")
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
        sandbox.defer(self.server_close)
        sandbox.defer(self.shutdown)

    def handle_error(self, *_: object) -> None:
        """Callers are killed in the middle of a request."""


class Practice:
    """The running services under their usual load. `settings` are those of Settings.cs."""

    def __init__(
        self,
        scene: Scene,
        lab: bool = False,
        wrappers: Optional[Mapping[str, Args]] = None,
        **settings: object,
    ) -> None:
        self.scene = scene
        self.services: dict[str, Service] = {}
        self.wholesaler, self.sms = Partner(scene.sandbox), Partner(scene.sandbox)
        self._wrappers = wrappers or {}
        self._settings = settings | {
            "wholesaler": f"http://{self.wholesaler.address}",
            "sms": f"http://{self.sms.address}",
        }
        dotnet.project("Clinic")
        with scene.starting():
            self._settings["postgres"] = Postgres(scene.sandbox).connection
            self._settings["pharmacy"] = self.start(PHARMACY).url
            self.start(CLINIC)
            for path in USUAL_LOAD[CLINIC]:
                self.services[CLINIC].get(path.replace("{n}", "1"))
            if lab:
                self.start(LAB)
        for name, load in USUAL_LOAD.items():
            for path, rate in load.items():
                scene.traffic.add(self.url(name), path, rate)
        if lab:
            scene.traffic.add(self.url(CLINIC), "POST /samples", 7)

    def start(self, name: str) -> Service:
        env = {f"CLINIC_{key}": value for key, value in self._settings.items()} | {
            "ANALYZER_SERIAL": 4711,
            "DOTNET_hostBuilder__reloadConfigOnChange": "false",
            # On one processor, the runtime would refuse the server GC.
            "DOTNET_PROCESSOR_COUNT": 2,
            "DOTNET_gcServer": int(name == PHARMACY),
            "DOTNET_GCNoAffinitize": 1,
        }
        command = dotnet.command("Clinic", self.scene.runtime, name)
        service = self.scene.sandbox.start_as(
            Service, [*self._wrappers.get(name, ()), *command], env
        )
        service.wait_ready()
        self.services[name] = service
        return service

    def url(self, name: str) -> str:
        return self.services[name].url


def lengthen(scene: Scene, seconds: float) -> None:
    scene.lengths = dataclasses.replace(scene.lengths, fault=seconds)


def changed_setting(
    name: str,
    line: str,
    load: Optional[Mapping[str, float]] = None,
    *,
    busy: bool = False,
    seconds: float = 0,
    start_with: Optional[Mapping[str, int]] = None,
) -> Play:
    """A setting of one service changes, under its usual load and `load`."""

    def play(scene: Scene) -> None:
        lengthen(scene, seconds or scene.lengths.fault)
        practice = Practice(scene, name == LAB, None, **(start_with or {}))
        service = practice.services[name]
        for path, rate in (load or {}).items():
            scene.traffic.add(practice.url(CLINIC if name == LAB else name), path, rate)
        with scene.fault(alone=[service] if busy else []):
            service.write_line(line)

    return play


def changed_input(usual: str, faulty: str, rate: float) -> Play:
    """Clients of Clinic begin to ask for more."""

    def play(scene: Scene) -> None:
        clinic = Practice(scene).services[CLINIC]
        stream = scene.traffic.add(clinic.url, usual, rate)
        with scene.fault(alone=[clinic]):
            stream.path = faulty

    return play


def odd_requests(name: str, usual: str, rate: float, *odd: str) -> Play:
    """A few requests are sent at once, among the usual ones."""

    def play(scene: Scene) -> None:
        url = Practice(scene).url(name)
        scene.traffic.add(url, usual, rate)
        with scene.fault():
            for path in odd:
                scene.traffic.send(url, path)

    return play


def lowered_quota(scene: Scene) -> None:
    cgroup = CpuCgroup(scene.sandbox)
    cgroup.limit(1.5)
    practice = Practice(scene, wrappers={PHARMACY: cgroup.wrapper})
    scene.traffic.add(practice.url(PHARMACY), "/duty-rota?shifts=2200", 3)
    with scene.fault():
        cgroup.limit(0.08)


def backup_next_door(scene: Scene) -> None:
    clinic = Practice(scene).services[CLINIC]
    scene.traffic.add(clinic.url, "/rota/clashes?shifts=3000", 2)
    with scene.fault(alone=[clinic]):
        for _ in range(16):
            scene.sandbox.start("sha256sum", "/dev/zero")


def huge_slide(scene: Scene) -> None:
    cgroup = MemoryCgroup(scene.sandbox, 384 << 20)
    worker = Practice(scene, lab=True, wrappers={LAB: cgroup.wrapper}).services[LAB]
    with scene.fault():
        worker.write_line("slide_tiles=4000")
        worker.wait()


def slow_share(scene: Scene) -> None:
    clinic = Practice(scene).services[CLINIC]
    folder = scene.sandbox.folder("share")
    disk = scene.sandbox.start(
        *unshare("--mount"), sys.executable, "-I", hung_disk.__file__, folder
    )
    disk.read_line()
    disk.write_line("0.001")
    clinic.write_line(f"consent_form=/proc/{disk.pid}/root{folder}/consent.pdf")
    scene.traffic.add(clinic.url, "/consent-form", 3)
    with scene.fault():
        disk.write_line("0.7")


def slow_wholesaler(scene: Scene) -> None:
    """It gets worse by the second, and Clinic feels it through Pharmacy."""
    lengthen(scene, 30)
    wholesaler = Practice(scene).wholesaler
    scene.culprits.append(wholesaler.address)
    with scene.fault():
        while scene.fault_left > 1:
            wholesaler.delay += 0.03
            scene.sleep(1)


def failing_gateway(scene: Scene) -> None:
    practice = Practice(scene)
    scene.culprits.append(practice.sms.address)
    scene.traffic.add(practice.url(CLINIC), "POST /confirmations/{n}", 5)
    with scene.fault():
        practice.sms.failures = 0.35


def poison_message(scene: Scene) -> None:
    lengthen(scene, 24)
    practice = Practice(scene, lab=True)
    with scene.fault(alone=[practice.services[LAB]]):
        scene.traffic.send(practice.url(CLINIC), "POST /samples?unit=grain")
        while scene.fault_left > 5:
            practice.services[LAB].wait()
            scene.sleep(3)
            practice.start(LAB)


def paused_pharmacy(scene: Scene) -> None:
    pharmacy = Practice(scene).services[PHARMACY]
    with scene.fault():
        pharmacy.freeze()
        scene.sleep(8)
        pharmacy.thaw()


def ordinary_day(scene: Scene) -> None:
    """A slow route, a long poll, a batch every 45 s, a cache that fills, and handled exceptions."""
    practice = Practice(scene, lab=True, billing_export="on")
    load = {
        "POST /check-ins/{n}": 1.5,
        "/waiting-room/next": 0.2,
        "/leaflets": 10,
        "/birthdays?date=31.02.{n}": 2,
        "/agenda": 1,
        "POST /confirmations/{n}": 1,
    }
    for path, rate in load.items():
        scene.traffic.add(practice.url(CLINIC), path, rate)
    scene.sleep(scene.lengths.healthy)
    scene.traffic.stop()
    for name in (LAB, CLINIC, PHARMACY):
        practice.services[name].terminate()


# fmt: off
CASES = [
    Case("year-of-shifts", "cpu_burn", CLINIC, ["Rota.CountClashes"],
         changed_input("/rota/clashes?shifts=300", "/rota/clashes?shifts=6500", 3)),
    Case("best-compression", "cpu_burn", LAB, ["ResultArchive.Pack"],
         changed_setting(LAB, "archive_quality=11", {"POST /samples": 7}, busy=True)),
    Case("lowered-quota", "throttling", PHARMACY, [], lowered_quota),
    Case("backup-next-door", "cpu_wait", CLINIC, [], backup_next_door),
    Case("trimmed-memory", "gc_pause", CLINIC, ["Housekeeping.TrimMemory"],
         changed_setting(CLINIC, "trim_memory=on", busy=True, start_with={"visits": 7_000_000})),
    Case("long-letters", "allocation_churn", CLINIC, ["Letters.Merge", "System.String"],
         changed_setting(CLINIC, "letter_fields=16000", {"/letters/7": 4}, busy=True)),
    Case("full-size-scans", "large_objects", CLINIC, ["Scans.Preview", "System.Byte[]"],
         changed_input("/scans/{n}/preview?side=64", "/scans/{n}/preview?side=4000", 5)),
    Case("subscribed-drafts", "managed_leak", PHARMACY, ["DoseLine", "PrescriptionDraft"],
         changed_setting(PHARMACY, "live_prices=on", {"POST /drafts/{n}": 9}, seconds=75)),
    Case("blank-slides", "native_leak", LAB, [],
         changed_setting(LAB, "skip_blank_slides=on", seconds=60)),
    Case("huge-slide", "oom_kill", LAB, [], huge_slide),
    Case("validated-cover", "sync_over_async", CLINIC, ["Insurance.IsCovered"],
         changed_setting(CLINIC, "validate_cover=on", {"POST /check-ins/{n}": 24})),
    Case("crossed-transfers", "deadlock", CLINIC, ["Wards.Transfer"],
         odd_requests(CLINIC, "POST /transfers?from=0&to=1", 0.7,
                      *["POST /transfers?from=1&to=0", "POST /transfers?from=0&to=1"] * 2)),
    Case("price-import", "lock_convoy", PHARMACY, ["Formulary.ImportPrices"],
         changed_setting(PHARMACY, "price_pages=70")),
    Case("slow-share", "blocking_io", CLINIC, ["ConsentForms.Load"], slow_share),
    Case("slow-wholesaler", "slow_dependency", PHARMACY, [], slow_wholesaler),
    Case("failing-gateway", "failing_dependency", CLINIC, [], failing_gateway),
    Case("search-anywhere", "slow_sql", CLINIC, ["family_name ILIKE"],
         changed_setting(CLINIC, "search_anywhere=on", {"/patients?name=abc{n}": 1.5},
                         start_with={"patients": 300_000})),
    Case("allergy-badges", "n_plus_one", CLINIC, ["FROM allergies"],
         changed_setting(CLINIC, "allergy_badges=on", {"/agenda": 2})),
    Case("no-copies", "hung_requests", CLINIC,
         ["/labels", "labels/{id}", "LabelPrinter.PrintAsync"],
         odd_requests(CLINIC, "POST /labels/{n}", 1.5, "POST /labels/1?copies=0")),
    Case("flagged-readings", "exception_storm", LAB, ["FormatException", "Readings.Sum"],
         changed_setting(LAB, "flagged_readings=on")),
    Case("new-language", "crash", CLINIC, ["KeyNotFoundException", "Reminders.SendDue"],
         changed_setting(CLINIC, "language=cy")),
    Case("self-referral", "crash", CLINIC, ["Referrals.Depth"],
         odd_requests(CLINIC, "/referrals/8/origin", 1, "POST /referrals/8?from=8")),
    Case("negative-stock", "crash", PHARMACY, ["StockLedger.Withdraw", "controlled drugs"],
         odd_requests(PHARMACY, "POST /dispense?packs=1", 2, "POST /dispense?packs=250000")),
    Case("second-analyzer", "crash", LAB, ["Analyzer.ReadSerial", "SIGSEGV"],
         changed_setting(LAB, "analyzer=2")),
    Case("poison-message", "crash_loop", LAB, ["InvalidDataException", "Readings.FactorOf"],
         poison_message),
    Case("paused-pharmacy", "frozen", PHARMACY, [], paused_pharmacy),
    Case("healthy", None, "", [], ordinary_day),
]
# fmt: on
