"""MinIO, with a client of its own that shares nothing with the shipper's."""

import hashlib
import hmac
import http.client
import time
import urllib.parse
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import Optional

from ..environment import program
from ..sandbox import Sandbox
from .common import request, reserve_port, wait_serving


class Minio:
    """An S3 store with one bucket, which also answers as BUCKET.localhost."""

    BUCKET = "traces"
    KEY_ID = "test-key-id"
    SECRET = "test-secret-key"
    ENV = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}

    def __init__(self, sandbox: Sandbox, env: Optional[dict[str, str]] = None) -> None:
        self._sandbox = sandbox
        self._env = env or {}
        self.port = reserve_port(sandbox)
        self._console_port = reserve_port(sandbox)
        self._folder = sandbox.folder(f"minio-{self.port}")
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.credentials = self._folder / "credentials"
        self.credentials.write_text("".join(f"{k}={v}\n" for k, v in self.ENV.items()))
        self.start()
        self._signed("PUT", f"/{self.BUCKET}")

    def start(self) -> None:
        self.process = self._sandbox.start(
            *(program("minio"), "server", "--quiet", self._folder / "data"),
            *("--address", f"127.0.0.1:{self.port}"),
            *("--console-address", f"127.0.0.1:{self._console_port}"),
            env={
                "HOME": self._folder,
                "MINIO_ROOT_USER": self.KEY_ID,
                "MINIO_ROOT_PASSWORD": self.SECRET,
                "MINIO_DOMAIN": "localhost",
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
                **self._env,
            },
        )
        wait_serving(self.process, lambda: bool(self._signed("GET", "/")))

    def settings(self, prefix: str, endpoint: Optional[str] = None) -> str:
        """The keys of a [ship] section that sends here."""
        return (
            f"url = s3://{self.BUCKET}/{prefix}\nendpoint = {endpoint or self.endpoint}\n"
            f"credentials_file = {self.credentials}\n"
        )

    def _signed(self, method: str, target: str, body: bytes = b"", service: str = "s3") -> bytes:
        """A request with Signature Version 4; `target` is already in canonical form."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/us-east-1/{service}/aws4_request"
        digest = hashlib.sha256(body).hexdigest()
        headers = {
            "content-type": "application/x-www-form-urlencoded",
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        path, _, query = target.partition("?")
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, path, query, *lines, "", ";".join(headers), digest])
        hashed = hashlib.sha256(canonical.encode()).hexdigest()
        signature = f"AWS4{self.SECRET}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashed}"]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.KEY_ID}/{scope}, "
            f"SignedHeaders={';'.join(headers)}, Signature={signature.hex()}"
        )
        status, answer = request(self.port, method, target, body, headers)
        if status != 200:
            raise http.client.HTTPException(f"{method} {target} gave {status}: {answer!r}")
        return answer

    def keys(self, prefix: str) -> list[str]:
        """The keys below `prefix`, without it."""
        query = "list-type=2&prefix=" + urllib.parse.quote(prefix + "/", safe="")
        listing = ElementTree.fromstring(self._signed("GET", f"/{self.BUCKET}?{query}"))
        assert listing.findtext("{*}IsTruncated") == "false"
        return [str(key.text)[len(prefix) + 1 :] for key in listing.findall(".//{*}Key")]

    def get(self, prefix: str, key: str) -> bytes:
        return self._signed("GET", urllib.parse.quote(f"/{self.BUCKET}/{prefix}/{key}"))

    def objects(self, prefix: str) -> dict[str, bytes]:
        return {key: self.get(prefix, key) for key in self.keys(prefix)}

    def download(self, prefix: str, folder: Path) -> Path:
        for key, data in self.objects(prefix).items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(data)
        return folder

    def temporary_keys(self) -> tuple[str, ...]:
        """A key id, a secret and a session token."""
        body = b"Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600"
        answer = ElementTree.fromstring(self._signed("POST", "/", body, "sts"))
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return tuple(str(answer.findtext(f".//{{*}}{name}")) for name in names)
