"""The two engines that query summaries, set up by the files of sql/."""

import json
import re
from pathlib import Path
from typing import Any, Optional

from ..environment import ROOT, program
from ..process import Process, run
from ..sandbox import Sandbox
from .common import request, reserve_port, wait_serving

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
        self.load(ROOT / "sql/clickhouse.sql", ROOT / "sql/clickhouse-cluster.sql")

    def load(self, *paths: Path) -> None:
        """Runs each file on every server."""
        for path in paths:
            for shard in range(len(self.ports)):
                for statement in path.read_text().split(";\n")[:-1]:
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
    """The example that opens with "-- TITLE", for "DuckDB" or "ClickHouse"."""
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.DOTALL)
    examples = "\n".join([*blocks, (ROOT / "sql/queries.sql").read_text()])
    queries = [query.strip().removesuffix(";") for query in examples.split("\n\n")]
    headings = (f"-- {title}", f"-- {title} ({engine})")
    (query,) = [query for query in queries if query.split("\n")[0] in headings]
    if engine == "ClickHouse":
        query = query.replace("FROM summaries", "FROM nettrace.fleet")
    return query + ";"
