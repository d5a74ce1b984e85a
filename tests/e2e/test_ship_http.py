"""Shipping by HTTP PUT: to nginx over TLS, and to a fake server for the faults."""

import base64
import hashlib
import time

import pytest
from support.gate import PASS, STALL, Gate, at_first
from support.servers import Nginx
from support.shipping import IMPATIENT, Shipper, Spool, unpacked
from support.wait import wait_for


@pytest.fixture
def spool(sandbox):
    made = Spool(sandbox / "spool")
    made.add()
    return made


@pytest.fixture
def nginx(sandbox):
    return Nginx(sandbox)


def trusting(nginx, path):
    return f"url = {nginx.url}/{path}\nca_file = {nginx.folder}/ca.crt\n{IMPATIENT}"


def test_a_bearer_token_that_is_rotated_while_it_runs(sandbox, spool, nginx):
    token = sandbox.folder("credentials") / "token"
    token.write_text("expired-token\n")
    keys = trusting(nginx, "token/") + "token_file = credential:token"
    shipper = Shipper(sandbox, spool.path, web=keys)
    process = shipper.start(env={"CREDENTIALS_DIRECTORY": token.parent})
    process.wait_log("HTTP 401")
    token.write_text(nginx.TOKEN + "\r\n")
    wait_for(lambda: shipper.figure("web", "shipped_files") == 2, "both files")
    assert unpacked(nginx.objects("token")) == spool.contents
    assert "expired-token" not in process.log and nginx.TOKEN not in process.log


def test_a_client_certificate(sandbox, spool, nginx):
    keys = trusting(nginx, "certificate")
    shipper = Shipper(sandbox, spool.path, web=keys)
    assert "HTTP 403" in shipper.once(status=1).stderr
    client = nginx.folder / "client"
    shipper.configure(web=keys + f"cert_file = {client}.crt\nkey_file = {client}.key")
    shipper.once()
    assert unpacked(nginx.objects("certificate")) == spool.contents


def test_a_server_that_cannot_be_verified_gets_nothing(sandbox, spool, nginx):
    shipper = Shipper(
        sandbox,
        spool.path,
        unknown_ca=f"url = {nginx.url}/open\n{IMPATIENT}",
        wrong_name=trusting(nginx, "open").replace("127.0.0.1", "localhost"),
    )
    shipper.once(status=1)
    for destination in ("unknown_ca", "wrong_name"):
        assert "check the address, and ca_file" in shipper.receipts(destination)["last_error"]
    assert not nginx.objects("open")


def test_a_file_that_is_too_large_holds_up_no_other(sandbox, spool, nginx):
    large = spool.add(size=(1 << 20) + 1000)
    spool.add()
    shipper = Shipper(sandbox, spool.path, web=trusting(nginx, "open"))
    log = shipper.once(status=1).stderr
    assert f"web: 5 sent, 1 left; last error: {large}.nettrace.zst: HTTP 413" in log
    del spool.contents[spool.key(large)]
    assert unpacked(nginx.objects("open")) == spool.contents
    assert shipper.figure("web", "backlog_files") == 1
    assert shipper.figure("web", "backlog_bytes") == (1 << 20) + 1000


def test_files_that_break_the_server_hold_up_no_other(sandbox, spool):
    for _ in range(5):
        spool.add()
    gate = Gate(sandbox, lambda seen: (500, {}, b"") if "summary" in seen.path else PASS)
    Shipper(sandbox, spool.path, web=f"url = {gate.url}\n{IMPATIENT}").once(status=1)
    traces = {key: data for key, data in spool.contents.items() if key.startswith("traces/")}
    assert unpacked(gate.objects()) == traces


def test_a_password_and_a_checksum_are_sent(sandbox, spool):
    gate = Gate(sandbox)
    keys = f"url = {gate.url}\nuser = me\npassword_file = password"
    shipper = Shipper(sandbox, spool.path, web=keys)
    shipper.config.with_name("password").write_text("open: sesame\n")
    shipper.once()
    assert len(gate.requests) == 2
    for seen in gate.requests:
        assert base64.b64decode(seen.headers["Authorization"].split()[1]) == b"me:open: sesame"
        assert base64.b64decode(seen.headers["Content-MD5"]) == hashlib.md5(seen.body).digest()


def test_retry_after_is_honoured(sandbox, spool):
    gate = Gate(sandbox, at_first((429, {"Retry-After": "1"}, b"")))
    Shipper(sandbox, spool.path, web=f"url = {gate.url}\nretry_min = 1ms").once()
    assert gate.requests[1].time - gate.requests[0].time >= 1
    assert unpacked(gate.objects()) == spool.contents


def test_a_stall_times_out(sandbox, spool):
    gate = Gate(sandbox, lambda _: STALL)
    shipper = Shipper(sandbox, spool.path, web=f"url = {gate.url}\ntimeout = 100ms\n{IMPATIENT}")
    shipper.start().wait_log("timed out after 0.1 s without progress")


def test_a_redirect_is_not_followed(sandbox, spool):
    elsewhere = Gate(sandbox)
    gate = Gate(sandbox, lambda _: (307, {"Location": elsewhere.url}, b""))
    log = Shipper(sandbox, spool.path, web=f"url = {gate.url}\n{IMPATIENT}").once(status=1).stderr
    assert "HTTP 307: redirects are not followed" in log
    assert not elsewhere.requests


def test_the_bandwidth_cap_holds_over_many_small_files(sandbox, spool):
    for _ in range(10):
        spool.add(size=10 << 10)
    gate = Gate(sandbox)
    start = time.monotonic()
    Shipper(sandbox, spool.path, web=f"url = {gate.url}\nbandwidth = 100K/s").once()
    assert time.monotonic() - start >= 0.9
    assert unpacked(gate.objects()) == spool.contents
