"""Real servers for the shipper to talk to, on loopback. Each ends with its sandbox.

    store = Minio(sandbox)          # also Nginx(sandbox) and ClickHouse(sandbox, shards=2)
    config = "[ship archive]\\n" + store.settings()
"""

import hashlib
import hmac
import http.client
import json
import socket
import time
import urllib.parse
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import Any, Callable, Optional

from .environment import ROOT, program
from .process import Process, run
from .sandbox import Sandbox
from .wait import DEADLINE, wait_for


def reserve_port(sandbox: Sandbox) -> int:
    """A port that refuses connections until a server with SO_REUSEADDR takes it.

    It stays bound, so no other test can be given it, not even while that server restarts.
    """
    holder = socket.socket()
    sandbox.defer(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return int(holder.getsockname()[1])


def request(
    port: int, method: str, path: str, body: bytes = b"", headers: Optional[dict[str, str]] = None
) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def wait_serving(process: Process, answers: Callable[[], bool]) -> None:
    def ready() -> bool:
        assert process.running, f"{process.args} ended:\n{process.log}"
        try:
            return answers()
        except (OSError, http.client.HTTPException):
            return False

    wait_for(ready, f"{process.args[0]} to answer")


def files_under(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


class Minio:
    """An S3 store with one bucket, which also answers as BUCKET.localhost."""

    BUCKET = "traces"
    KEY_ID = "test-key-id"
    SECRET = "test-secret-key"
    ENV = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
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


NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.crt;
        ssl_certificate_key server.key;
        ssl_client_certificate ca.crt;
        ssl_verify_client optional;
        root store;
        dav_methods PUT;
        create_full_put_path on;
        client_max_body_size 1m;
        location /token/ {{ if ($http_authorization != "Bearer {token}") {{ return 401; }} }}
        location /certificate/ {{ if ($ssl_client_verify != SUCCESS) {{ return 403; }} }}
    }}
}}
"""


class Nginx:
    """Takes PUTs of up to 1 MiB over TLS. /token/ wants TOKEN, and /certificate/ client.crt."""

    TOKEN = "test-bearer-token"

    def __init__(self, sandbox: Sandbox) -> None:
        self.port = reserve_port(sandbox)
        self.url = f"https://127.0.0.1:{self.port}"
        self.folder = sandbox.folder(f"nginx-{self.port}")
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._certify("ca")
        self._certify("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        self._certify("client", *signed)
        config = self.folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(port=self.port, token=self.TOKEN))
        process = sandbox.start(program("nginx"), "-e", "stderr", "-p", self.folder, "-c", config)
        wait_serving(process, lambda: request(self.port, "GET", "/")[0] == 400)

    def _certify(self, name: str, *options: str) -> None:
        run(
            *(program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}", *options),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
            cwd=self.folder,
        )

    def objects(self, prefix: str) -> dict[str, bytes]:
        return files_under(self.folder / "store" / prefix)


CLICKHOUSE_CONFIG = """<yandex>
    <logger><level>warning</level><console>1</console></logger>
    <listen_host>127.0.0.1</listen_host>
    <http_port>{http}</http_port>
    <tcp_port>{tcp}</tcp_port>
    <path>{folder}/</path>
    <timezone>Asia/Tokyo</timezone>
    <mark_cache_size>16777216</mark_cache_size>
    <remote_servers><nettrace>{shards}</nettrace></remote_servers>
    <profiles><default/></profiles>
    <quotas><default/></quotas>
    <users><default>{user}<password/></default><shipper>{user}<password>{password}</password>
    </shipper></users>
</yandex>
"""
CLICKHOUSE_USER = (
    "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"
)


class ClickHouse:
    """A cluster with the tables of sql/. Its time zone is not UTC, as a real one's may not be."""

    PASSWORD = "test-clickhouse-password"

    def __init__(self, sandbox: Sandbox, shards: int = 2) -> None:
        self.ports = [reserve_port(sandbox) for _ in range(shards)]
        native = [reserve_port(sandbox) for _ in range(shards)]
        self._password_file = sandbox / f"clickhouse-{self.ports[0]}.password"
        self._password_file.write_text(self.PASSWORD + "\n")
        self.processes = [self._start(sandbox, *ports, native) for ports in zip(self.ports, native)]
        for shard, port in enumerate(self.ports):
            wait_serving(self.processes[shard], lambda: request(port, "GET", "/ping")[0] == 200)
            for name in ("clickhouse.sql", "clickhouse-cluster.sql"):
                for statement in (ROOT / "sql" / name).read_text().split(";\n")[:-1]:
                    self.execute(statement, shard)

    def _start(self, sandbox: Sandbox, http: int, tcp: int, cluster: list[int]) -> Process:
        folder = sandbox.folder(f"clickhouse-{http}")
        shard = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
        (folder / "config.xml").write_text(
            CLICKHOUSE_CONFIG.format(
                http=http,
                tcp=tcp,
                folder=folder,
                shards="".join(shard.format(port) for port in cluster),
                user=CLICKHOUSE_USER,
                password=self.PASSWORD,
            )
        )
        return sandbox.start(
            program("clickhouse-server"), f"--config-file={folder}/config.xml", cwd=folder
        )

    def settings(self, port: Optional[int] = None, table: str = "nettrace.fleet_rows") -> str:
        """The keys of a [ship] section that sends here."""
        return (
            f"clickhouse = http://127.0.0.1:{port or self.ports[0]}\ntable = {table}\n"
            f"user = shipper\npassword_file = {self._password_file}\n"
        )

    def execute(self, statement: str, shard: int = 0) -> str:
        path = "/?output_format_json_quote_64bit_integers=0"
        status, answer = request(self.ports[shard], "POST", path, statement.encode())
        assert status == 200, f"{statement}\n{answer.decode()}"
        return answer.decode()

    def query(self, select: str, shard: int = 0) -> list[dict[str, Any]]:
        lines = self.execute(select.rstrip("; \n") + " FORMAT JSONEachRow", shard)
        return [json.loads(line) for line in lines.split("\n") if line]


def duckdb(folder: Path, select: str) -> Any:
    """Runs a query over the view of sql/duckdb.sql, in a copy of a destination."""
    script = "SET autoinstall_known_extensions = false;\n" + (ROOT / "sql/duckdb.sql").read_text()
    command = [program("duckdb"), "-json", "-bail"]
    output = run(*command, input=script + select, cwd=folder, env={"HOME": folder}).stdout
    return json.loads(output or "[]")


def documented_query(title: str, engine: str) -> str:
    """The query of docs/fleet.md that opens with "-- TITLE", for "DuckDB" or "ClickHouse"."""
    blocks = (ROOT / "docs/fleet.md").read_text().split("```sql\n")[1:]
    queries = [query.strip() for block in blocks for query in block.split("```")[0].split(";\n")]
    headings = (f"-- {title}", f"-- {title} ({engine})")
    (query,) = [query for query in queries if query.split("\n")[0] in headings]
    if engine == "ClickHouse":
        query = query.replace("FROM summaries", "FROM nettrace.fleet")
    return query + ";"
