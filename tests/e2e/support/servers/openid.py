"""A made-up OpenID provider, as a cluster has: it publishes a key and signs tokens with it."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from ..environment import program
from ..process import run
from ..sandbox import Sandbox

AUDIENCE = "shipper"


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Handler(BaseHTTPRequestHandler):
    server: "OpenIdProvider"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.pages[self.path]).encode())


class OpenIdProvider(ThreadingTCPServer):
    """`minio_env` has MinIO trust it, and give the role `MINIO_ROLE` the right to write."""

    MINIO_ROLE = "arn:minio:iam:::role/" + encode(hashlib.sha1(AUDIENCE.encode()).digest())

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._key = sandbox / "openid.pem"
        run(program("openssl"), "genrsa", "-out", self._key, "2048")
        shown = run(program("openssl"), "rsa", "-in", self._key, "-noout", "-modulus").stdout
        modulus = encode(bytes.fromhex(shown.partition("=")[2]))
        self.pages: dict[str, object] = {
            "/configuration": {"issuer": self.url, "jwks_uri": f"{self.url}/keys"},
            "/keys": {"keys": [{"kty": "RSA", "kid": "1", "n": modulus, "e": "AQAB"}]},
        }
        self.minio_env = {
            "MINIO_IDENTITY_OPENID_CONFIG_URL": f"{self.url}/configuration",
            "MINIO_IDENTITY_OPENID_CLIENT_ID": AUDIENCE,
            "MINIO_IDENTITY_OPENID_ROLE_POLICY": "writeonly",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        sandbox.defer(self.server_close)
        sandbox.defer(self.shutdown)

    def token(self, seconds: int = 3600) -> str:
        """MinIO's keys for it last as long as it does."""
        header = {"alg": "RS256", "kid": "1"}
        claims = {"iss": self.url, "sub": "web", "aud": AUDIENCE, "exp": int(time.time()) + seconds}
        text = ".".join(encode(json.dumps(part).encode()) for part in (header, claims))
        command = (program("openssl"), "dgst", "-sha256", "-sign", self._key)
        return f"{text}.{encode(run(*command, input=text.encode(), text=False).stdout)}"
