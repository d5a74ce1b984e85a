"""nettrace ship --serve-metrics, on loopback."""

import contextlib
import http.client
import os
import socket
import time

import pytest
from support.cli import nettrace
from support.environment import built
from support.metrics import parsed
from support.wait import DEADLINE, wait_for


def ask(port, path="/metrics", method="GET", source="127.0.0.1", **options):
    connection = http.client.HTTPConnection("127.0.0.1", port, DEADLINE, (source, 0))
    with contextlib.closing(connection):
        connection.request(method, path, **options)
        answer = connection.getresponse()
        return answer.status, answer.read().decode(), answer.headers


@pytest.fixture
def config(sandbox):
    path = sandbox / "nettraced.conf"
    path.write_text("[metrics]\nfile = metrics.prom\ninterval = 10m\n[output]\nmin_free = off\n")
    return path


@pytest.fixture
def port(sandbox, config):
    server = sandbox.start(built("nettrace"), "ship", "-c", config, "--serve-metrics=127.0.0.1:0")
    yield int(server.wait_log(r"on port (\d+)")[1])
    server.terminate()


def test_a_scrape_follows_the_daemon(sandbox, daemon, config, port):
    assert ask(port)[:2] == (503, "The daemon has not written its metrics yet.\n")
    recorder = daemon("--config", config, "--no-network")
    wait_for(lambda: ask(port)[0] == 200, "the metrics")
    _, text, headers = ask(port, "/metrics?any=query")
    assert parsed(text)["up"] == 1
    assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert ask(port, method="HEAD")[:2] == (200, "")

    recorder.stop()
    assert parsed(ask(port)[1])["up"] == 0
    os.utime(sandbox / "metrics.prom", (0, time.time() - 31 * 60))
    assert ask(port)[:2] == (503, "The daemon has stopped writing its metrics.\n")


def test_nothing_else_is_served(sandbox, config, port):
    (sandbox / "metrics.prom").symlink_to(config)
    assert ask(port)[0] == 500
    for path in "/", "/nettraced.conf", "/metrics/../nettraced.conf":
        assert ask(port, path)[0] == 404
    status, _, headers = ask(port, method="POST")
    assert (status, headers["Allow"]) == (405, "GET, HEAD")
    # The rest of the request goes unread, so the refusal may be lost to a reset.
    with contextlib.suppress(ConnectionError):
        assert ask(port, headers={"Padding": "x" * 40_000})[0] == 431


def test_one_silent_client_does_not_lock_out_another(sandbox, port):
    (sandbox / "metrics.prom").write_text("nettraced_up 1\n")
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), DEADLINE))
        assert ask(port, source="127.0.0.2")[:2] == (200, "nettraced_up 1\n")
        assert last.recv(1) == b""


def test_a_bad_start_names_its_cause(config, port):
    def complaint(address, *more, status):
        args = ["ship", "--config", config, "--serve-metrics", address, *more]
        return nettrace(*args, status=status).stderr

    for address in "9464", "localhost:9464", "127.0.0.1:65536", "127.0.0.1:", "[:1", "[]:1":
        assert f"'{address}' is not like 127.0.0.1:9464" in complaint(address, status=2)
    assert "Address already in use" in complaint(f"127.0.0.1:{port}", status=1)
    assert "takes no '--once'" in complaint("127.0.0.1:0", "--once", status=2)
    config.write_text("")
    assert "set [metrics] file" in complaint("127.0.0.1:0", status=1)
