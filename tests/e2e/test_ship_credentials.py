"""S3 keys that expire: from MinIO's STS, from a credential process, and from a fake STS."""

import json
import re
import time
import urllib.parse
from pathlib import Path

import pytest
from support.clock import shifted_clock
from support.gate import PASS, Gate, at_first
from support.sandbox import Sandbox
from support.servers import Minio, OpenIdProvider
from support.shipping import IMPATIENT, Shipper, Spool, unpacked
from support.wait import wait_for

ROLE = "arn:aws:iam::123456789012:role/ship+per"
SECRET = "hunter2hunter2hunter2"


@pytest.fixture(scope="module")
def servers():
    with Sandbox() as sandbox:
        provider = OpenIdProvider(sandbox)
        yield provider, Minio(sandbox, provider.minio_env)


@pytest.fixture
def spool(sandbox):
    made = Spool(sandbox / "spool")
    made.add()
    return made


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def printing(key_id, secret=SECRET, **more):
    """A line of shell that answers as a credential process does."""
    answer = {"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": secret, **more}
    return f"echo '{json.dumps(answer)}'"


def utc(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def error(status, code, message=""):
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def signers(gate):
    """The key id of each upload."""
    return [re.search("Credential=(.*?)/", s.headers["Authorization"])[1] for s in gate.requests]


class FakeSts(Gate):
    """Hands out the keys sts-1, sts-2 and so on for an hour, unless it has a `fault` to give."""

    def __init__(self, sandbox):
        super().__init__(sandbox, self._answer)
        self.fault, self.shift, self._count = None, 0, 0

    def _answer(self, _):
        if self.fault:
            return self.fault
        self._count += 1
        fields = {
            "AccessKeyId": f"sts-{self._count}",
            "SecretAccessKey": SECRET,
            "SessionToken": "session",
            "Expiration": utc(time.time() + self.shift + 3600),
        }
        text = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        return 200, {}, f"<Response><Credentials>{text}</Credentials></Response>".encode()

    def forms(self):
        return [dict(urllib.parse.parse_qsl(seen.body.decode())) for seen in self.requests]


def test_minio_takes_a_token_as_eks_provides_it(sandbox, spool, servers):
    provider, store = servers
    token = sandbox / "token"
    env = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": token,
        "AWS_ROLE_ARN": provider.MINIO_ROLE,
        "AWS_STS_REGIONAL_ENDPOINTS": "regional",
        "AWS_ENDPOINT_URL": store.endpoint,
    }
    shipper = Shipper(sandbox, spool.path, archive=f"url = s3://traces/eks\n{IMPATIENT}")
    assert f"web identity: cannot read {token}" in shipper.once(status=1, env=env).stderr
    token.write_text(provider.token(-3600))
    log = shipper.once(status=1, env=env).stderr
    assert re.search("STS: HTTP 4.*expired", log) and token.read_text() not in log
    token.write_text(provider.token())
    shipper.once(env=env)
    assert unpacked(store.objects("eks")) == spool.contents


def test_minio_takes_the_keys_of_a_process(sandbox, spool, servers):
    _, store = servers
    key_id, secret, token = store.temporary_keys()
    answer = printing(key_id, secret, SessionToken=token, Expiration=utc(time.time() + 3600))
    log = sandbox / "arguments"
    helper = script(sandbox / "get keys", f"printf '%s|' \"$@\" >>{log}; echo hi >&2; {answer}")
    keys = f"url = s3://traces/process\nendpoint = {store.endpoint}\n"
    keys += f'credential_process = "{helper}" --name "a b" $HOME c\\ d'
    Shipper(sandbox, spool.path, archive=keys).once()
    assert unpacked(store.objects("process")) == spool.contents
    assert log.read_text() == "--name|a b|$HOME|c d|"


def test_keys_are_renewed_early_and_kept_while_sts_fails(sandbox, spool):
    sts, store, token = FakeSts(sandbox), Gate(sandbox), sandbox / "token"
    token.write_text("first+token\n")
    keys = f"url = s3://traces\nendpoint = {store.url}\nsts_endpoint = {sts.url}\n{IMPATIENT}"
    keys += f"web_identity_token_file = {token}\nrole_arn = {ROLE}"
    process = Shipper(sandbox, spool.path, archive=keys).start(shifted_clock(sandbox / "shift"))

    def last_signer():
        wait_for(lambda: len(store.requests) == len(spool.contents), "the files to arrive")
        return signers(store)[-1]

    def add_at(minutes):
        sts.shift = minutes * 60
        (sandbox / "next").symlink_to(str(sts.shift))
        (sandbox / "next").rename(sandbox / "shift")
        spool.add()

    assert last_signer() == "sts-1"
    (form,) = sts.forms()
    assert re.fullmatch(r"nettrace-ship@[\w.-]*", form.pop("RoleSessionName"))
    assert form == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "WebIdentityToken": "first+token",
    }
    assert "Authorization" not in sts.requests[0].headers

    token.write_text("second-token")
    add_at(30)
    assert last_signer() == "sts-1"
    add_at(46)
    assert last_signer() == "sts-2"
    assert [each["WebIdentityToken"] for each in sts.forms()] == ["first+token", "second-token"]

    sts.fault = error(400, "InvalidIdentityToken", "second&#45;token is bad")
    add_at(92)
    assert last_signer() == "sts-2"
    process.wait_log(r"cannot renew the keys, which expire in 1\d min.*400: InvalidIdentityToken")

    # Keys that have expired are not used, and nothing is lost meanwhile.
    add_at(107)
    process.wait_log(r"\.zst: STS: HTTP 400")
    assert len(store.requests) == len(spool.contents) - 2
    sts.fault = None
    assert last_signer() == "sts-3"
    assert "second-token" not in process.log and SECRET not in process.log


@pytest.mark.parametrize(
    "code, second", [("ExpiredToken", "2"), ("InvalidAccessKeyId", "2"), ("SlowDown", "1")]
)
def test_keys_are_renewed_when_the_store_refuses_them(sandbox, spool, code, second):
    store, runs = Gate(sandbox, at_first(error(400, code))), sandbox / "runs"
    answer = printing("N") + f' | sed "s/N/$(wc -l <{runs})/"'
    helper = script(sandbox / "keys", f"echo >>{runs}; {answer}")
    keys = f"url = s3://traces\nendpoint = {store.url}\ncredential_process = {helper}\n{IMPATIENT}"
    Shipper(sandbox, spool.path, archive=keys).once()
    assert signers(store) == ["1", second, second]
    assert store.requests[-1].action == PASS


@pytest.mark.parametrize(
    "text, told",
    [
        (f"{printing('id')}; echo no session {SECRET} >&2; exit 3", "status 3: no session ****"),
        (f"echo '{{\"SecretAccessKey\": {SECRET}}}'", "what it printed is not JSON, at line 1"),
        (printing("id", Expiration="2020-01-01T00:00:00Z"), "gave keys that expired"),
        (f"exec yes {SECRET}", "printed more than 64 KiB"),
    ],
    ids=["status", "syntax", "expired", "flood"],
)
def test_a_process_that_fails_is_explained_without_its_secrets(sandbox, spool, text, told):
    store, helper = Gate(sandbox), script(sandbox / "keys", text)
    keys = f"url = s3://traces\nendpoint = {store.url}\ncredential_process = {helper} {SECRET}\n"
    shipper = Shipper(sandbox, spool.path, archive=keys + IMPATIENT)
    for said in (shipper.once(status=1).stderr, shipper.receipts("archive")["last_error"]):
        assert told in said and "hunter2" not in said
    assert not store.requests


def test_a_process_that_hangs_is_killed(sandbox, spool):
    helper = script(sandbox / "keys", f"echo $$ >>{sandbox / 'pids'}; exec sleep 1000")
    keys = f"url = s3://traces\nendpoint = {Gate(sandbox).url}\ncredential_process = {helper}\n"
    (sandbox / "pids").touch()
    shipper = Shipper(sandbox, spool.path, archive=f"{keys}timeout = 100ms\n{IMPATIENT}")
    assert "keys timed out after 0.1 s" in shipper.once(status=1).stderr
    assert not any(Path("/proc", pid).exists() for pid in (sandbox / "pids").read_text().split())


def test_each_source_of_keys_yields_to_those_before_it(sandbox):
    sts, store, spool = FakeSts(sandbox), Gate(sandbox), Spool(sandbox / "spool")
    aws, token = sandbox.folder(".aws"), sandbox / "token"
    token.write_text("token")
    env = {
        "AWS_ENDPOINT_URL": store.url,
        "AWS_ENDPOINT_URL_STS": sts.url,
        "AWS_PROFILE": "prod",
        "AWS_SHARED_CREDENTIALS_FILE": aws / "credentials",
        "CREDENTIALS_DIRECTORY": sandbox.folder("credentials"),
    }

    def signer(keys=""):
        spool.add()
        Shipper(sandbox, spool.path, archive=f"url = s3://traces\n{keys}").once(env=env)
        return signers(store)[-1]

    def fixed(key_id):
        return f"aws_access_key_id = {key_id}\naws_secret_access_key = {SECRET}\n"

    def process(key_id):
        return f"credential_process = {script(sandbox / key_id, printing(key_id))}\n"

    config = "[default]\ncredential_process = false\n[profile prod]\n" + fixed("config")
    (aws / "config").write_text(config)
    assert signer() == "config"
    (aws / "config").write_text(config + process("config-process"))
    assert signer() == "config-process"
    (aws / "credentials").write_text("[prod]\n" + process("process"))
    assert signer() == "process"
    (aws / "config").write_text(
        f"{config}web_identity_token_file = {token}\nrole_arn = arn:profile"
    )
    assert signer() == "sts-1"
    env |= {"AWS_ROLE_ARN": ROLE, "AWS_ROLE_SESSION_NAME": "ours"}
    env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": token}
    assert signer() == "sts-2"
    (aws / "credentials").write_text("[prod]\n" + fixed("shared") + "credential_process = 'bad")
    assert signer() == "shared"
    env |= {"AWS_ACCESS_KEY_ID": "environment", "AWS_SECRET_ACCESS_KEY": SECRET}
    assert signer() == "environment"
    (sandbox / "credentials/archive").write_text(fixed("systemd"))
    assert signer() == "systemd"
    assert signer("role_arn = arn:section") == "sts-3"
    assert signer(process("section")) == "section"
    assert [form["RoleArn"] for form in sts.forms()] == ["arn:profile", ROLE, "arn:section"]
    assert sts.forms()[-1]["RoleSessionName"] == "ours"
