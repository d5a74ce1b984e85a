"""Shipping to S3, played by MinIO."""

import itertools
import random
import time

import pytest
from support.environment import program
from support.gate import CORRUPT, CUT, LOSE_ANSWER, PASS, STALL, Gate, at_first
from support.sandbox import Sandbox
from support.servers import Minio
from support.shipping import IMPATIENT, Shipper, Spool, unpacked
from support.wait import wait_for


@pytest.fixture(scope="module")
def store():
    with Sandbox() as sandbox:
        yield Minio(sandbox)


@pytest.fixture
def spool(sandbox):
    made = Spool(sandbox / "spool")
    made.add()
    return made


def test_finished_files_arrive_under_their_keys(sandbox, spool, store):
    prefix = "prod/eu west+1/größe"
    spool.add(size=0)
    spool.add(size=3 << 20)
    spool.compress(spool.add())
    spool.write("web-1-20261225T031200Z-000009.nettrace.part", b"still being written")
    spool.write("web-1-20261225T031200Z-000009.summary.jsonl", b"")
    spool.write("notes.txt", b"not ours")
    shipper = Shipper(sandbox, spool.path, archive=store.settings(prefix + "/"))
    assert "archive: 8 sent, 0 left" in shipper.once().stderr
    assert unpacked(store.objects(prefix)) == spool.contents
    assert "archive: 0 sent, 0 left" in shipper.once().stderr
    assert not list((shipper.state / "archive.outbox").iterdir())


def test_clones_of_a_host_do_not_overwrite_each_other(sandbox, spool, store):
    clone = Spool(sandbox / "clone", machine_id="f" * 32)
    clone.add()
    for each in (spool, clone):
        Shipper(sandbox, each.path, archive=store.settings("clones")).once()
    assert unpacked(store.objects("clones")) == spool.contents | clone.contents


def test_a_session_token_from_systemd_with_the_bucket_in_the_host_name(sandbox, spool, store):
    key_id, secret, token = store.temporary_keys()
    (sandbox.folder("credentials") / "archive").write_text(
        f"\ufeff[other]\r\naws_access_key_id = no\r\n[default]\r\naws_access_key_id = {key_id}\r\n"
        f"aws_secret_access_key = {secret}\r\naws_session_token = {token}\r\n"
    )
    gate = Gate(sandbox, behind=store.port)
    keys = f"url = s3://traces/sts\nendpoint = http://localhost:{gate.port}\naddressing = virtual"
    shipper = Shipper(sandbox, spool.path, archive=keys)
    shipper.once(env={"CREDENTIALS_DIRECTORY": sandbox / "credentials"})
    assert unpacked(store.objects("sts")) == spool.contents
    assert {seen.headers["Host"] for seen in gate.requests} == {f"traces.localhost:{gate.port}"}


def test_keys_and_the_endpoint_from_the_environment(sandbox, spool, store):
    shipper = Shipper(sandbox, spool.path, archive=f"url = s3://traces/env\n{IMPATIENT}")
    env = {"AWS_ENDPOINT_URL": store.endpoint}
    assert "no S3 credentials" in shipper.once(status=1, env=env).stderr
    wrong = store.ENV | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    log = shipper.once(status=1, env=env | wrong).stderr
    assert "HTTP 403: SignatureDoesNotMatch" in log
    assert "not-the-secret" not in log
    shipper.once(env=env | store.ENV)
    assert unpacked(store.objects("env")) == spool.contents


def test_a_secret_that_the_server_repeats_is_not_logged(sandbox, spool):
    echo = (400, {}, b"<E><Code>BadToken</Code><Message>the-session-token is bad</Message></E>")
    gate = Gate(sandbox, lambda _: echo)
    keys = f"url = s3://traces\nendpoint = {gate.url}\n{IMPATIENT}"
    shipper = Shipper(sandbox, spool.path, archive=keys)
    log = shipper.once(status=1, env=Minio.ENV | {"AWS_SESSION_TOKEN": "the-session-token"}).stderr
    for text in (log, shipper.receipts("archive")["last_error"]):
        assert "BadToken: ***************** is bad" in text
        assert "the-session-token" not in text


@pytest.mark.parametrize(
    "status, region, body, told",
    [
        (301, "eu-west-1", b"", "HTTP 301: the bucket is not in us-east-1; set region = eu-west-1"),
        (
            400,
            "eu-west-1",
            b"<E><Code>Other</Code></E>",
            "400: the bucket is not in us-east-1; set",
        ),
        (403, "us-east-1", b"<Error><Code>AccessDenied</Code></Error>", "HTTP 403: AccessDenied"),
        (301, "$(reboot)", b"<E><Code>Go</Code><Endpoint>there</Endpoint></E>", "301: Go: there"),
        (301, "", b"", "HTTP 301: redirects are not followed"),
    ],
)
def test_a_refusal_names_the_buckets_region(sandbox, spool, status, region, body, told):
    gate = Gate(sandbox, lambda _: (status, {"X-Amz-Bucket-Region": region}, body))
    keys = f"url = s3://traces\nendpoint = {gate.url}\n{IMPATIENT}"
    assert told in Shipper(sandbox, spool.path, archive=keys).once(status=1, env=Minio.ENV).stderr


def test_keys_in_a_plain_file_are_renewed_without_a_restart(sandbox, spool, store):
    keys = sandbox / "archive.keys"
    keys.write_text("AWS_ACCESS_KEY_ID=old\nAWS_SECRET_ACCESS_KEY=expired\n")
    settings = store.settings("renewed").replace(str(store.credentials), str(keys)) + IMPATIENT
    Shipper(sandbox, spool.path, archive=settings).start().wait_log("HTTP 403")
    (sandbox / "archive.keys.new").write_text(store.credentials.read_text())
    (sandbox / "archive.keys.new").rename(keys)
    wait_for(lambda: len(store.keys("renewed")) == len(spool.contents), "the files to arrive")


@pytest.mark.parametrize("setting", ["", "credential:archive", "../credentials/archive"])
def test_expired_keys_from_systemd_are_said_to_need_a_restart(sandbox, spool, store, setting):
    (sandbox.folder("credentials") / "archive").write_text(store.credentials.read_text())
    gate = Gate(sandbox, lambda _: (400, {}, b"<Error><Code>ExpiredToken</Code></Error>"))
    keys = f"url = s3://traces\nendpoint = {gate.url}\ncredentials_file = {setting}\n{IMPATIENT}"
    env = {"CREDENTIALS_DIRECTORY": sandbox / "credentials"}
    log = Shipper(sandbox, spool.path, archive=keys).once(status=1, env=env).stderr
    assert "HTTP 400: ExpiredToken" in log
    assert ("only when the service starts" in log) == (not setting.startswith(".."))


def test_the_store_can_tell_that_an_upload_was_damaged(sandbox, spool, store):
    gate = Gate(sandbox, at_first(CORRUPT), behind=store.port)
    shipper = Shipper(sandbox, spool.path, archive=store.settings("bits", gate.url) + IMPATIENT)
    assert "HTTP 400" in shipper.once().stderr
    assert unpacked(store.objects("bits")) == spool.contents


def test_rclone_as_a_command(sandbox, spool, store):
    spool.compress(spool.add())
    env = {
        "RCLONE_CONFIG_STORE_TYPE": "s3",
        "RCLONE_CONFIG_STORE_PROVIDER": "Minio",
        "RCLONE_CONFIG_STORE_ENDPOINT": store.endpoint,
        "RCLONE_CONFIG_STORE_ACCESS_KEY_ID": store.KEY_ID,
        "RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY": store.SECRET,
    }
    command = f"command = {program('rclone')} copyto {{file}} 'store:traces/by rclone/{{key}}'"
    Shipper(sandbox, spool.path, other=command).once(env=env)
    assert unpacked(store.objects("by rclone")) == spool.contents


def test_every_file_arrives_whole_through_kills_errors_and_stalls(sandbox):
    chance = random.Random(6)
    faults = [(503, {}, b""), (500, {}, b""), STALL, CUT, CORRUPT, LOSE_ANSWER]
    plan = itertools.cycle(itertools.chain(*((fault, PASS) for fault in faults)))
    store = Minio(sandbox)
    gate = Gate(sandbox, lambda _: next(plan), behind=store.port)
    spool = Spool(sandbox / "spool")
    # "direct" is slowed down so that kills also land in the middle of its uploads.
    shipper = Shipper(
        sandbox,
        spool.path,
        direct=store.settings("direct") + IMPATIENT + "bandwidth = 2M",
        gated=store.settings("gated", gate.url) + IMPATIENT + "timeout = 1s",
    )

    def check_stored():
        stored = [unpacked(store.objects(prefix)) for prefix in ("direct", "gated")]
        for objects in stored:
            assert objects == {key: spool.contents[key] for key in objects}
        return stored

    for turn in range(12):
        stem = spool.add(size=chance.randrange(600_000))
        awaited = len(gate.requests) + chance.randint(1, 2)
        process = shipper.start()
        wait_for(lambda: len(gate.requests) >= awaited, "some requests")
        if turn % 2:
            spool.compress(stem)
        if turn % 5 == 3:
            store.process.kill()
            spool.add()
            process.wait_log("direct: ")
            store.start()
        time.sleep(chance.uniform(0, 0.15))  # Not a wait: this picks the moment of the kill.
        process.kill()
        if turn % 4 == 3:
            check_stored()
    assert all(fault in [seen.action for seen in gate.requests] for fault in faults)

    # Left alone, it gets through the faults as well.
    spool.add()
    gate.decide = at_first(*faults)
    process = shipper.start()
    wait_for(lambda: len(store.keys("gated")) == len(spool.contents), "the last files")
    process.kill()

    # A loaded machine may need more than the second that made stalls quick.
    gate.decide = at_first()
    shipper.configure(direct=store.settings("direct"), gated=store.settings("gated", gate.url))
    shipper.once()
    assert check_stored() == [spool.contents, spool.contents]
