"""The Aspire dashboard as a receiver of OTLP. What it has accepted is read from its database."""

import contextlib
import sqlite3
from typing import Any

from ..environment import CACHE, missing
from ..sandbox import Sandbox
from .common import request, reserve_port, wait_serving

Row = dict[str, Any]


class Dashboard:
    """It takes only requests with KEY in the header x-otlp-api-key."""

    KEY = "test-api-key"

    def __init__(self, sandbox: Sandbox) -> None:
        found = sorted(CACHE.glob("nuget/aspire.dashboard.sdk.*/*/tools/Aspire.Dashboard"))
        path = found[-1] if found else missing("the Aspire dashboard")
        self.port, pages, grpc = (reserve_port(sandbox) for _ in range(3))
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = sandbox.folder(f"dashboard-{self.port}")
        env = {
            "HOME": self._folder,
            "TMPDIR": self._folder,
            "ASPNETCORE_URLS": f"http://127.0.0.1:{pages}",
            "ASPIRE_DASHBOARD_OTLP_ENDPOINT_URL": f"http://127.0.0.1:{grpc}",
            "ASPIRE_DASHBOARD_OTLP_HTTP_ENDPOINT_URL": self.url,
            "ASPIRE_DASHBOARD_TELEMETRY_OPTOUT": "true",
            "ASPIRE_DASHBOARD_DATA_DIRECTORY": self._folder / "data",
            "ASPIRE_DASHBOARD_PERSISTENCE_MODE": "Resume",
            "Dashboard__Otlp__AuthMode": "ApiKey",
            "Dashboard__Otlp__PrimaryApiKey": self.KEY,
            "DOTNET_EnableDiagnostics": "0",
            "DOTNET_hostBuilder__reloadConfigOnChange": "false",
        }
        self.process = sandbox.start(path, env=env, cwd=path.parent)
        headers = {"Content-Type": "application/x-protobuf", "x-otlp-api-key": self.KEY}
        wait_serving(
            self.process, lambda: request(self.port, "POST", "/v1/logs", b"", headers)[0] == 200
        )

    def _rows(self, query: str, attributes: str, key: str) -> list[Row]:
        """Each row also has its "attributes" and its "resource"."""
        (path,) = (self._folder / "data").rglob("*.db")
        with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:

            def pairs(table: str, column: str, row: Row) -> dict[str, str]:
                select = f"SELECT attribute_key, attribute_value FROM {table} WHERE {column} = ?"
                return dict(database.execute(select, (row[column],)).fetchall())

            database.row_factory = sqlite3.Row
            database.execute("BEGIN")
            rows = [dict(row) for row in database.execute(query)]
            for row in rows:
                row["attributes"] = pairs(attributes, key, row)
                row["resource"] = pairs(
                    "telemetry_resource_view_attributes", "resource_view_id", row
                )
            return rows

    def logs(self) -> list[Row]:
        query = "SELECT * FROM telemetry_logs JOIN telemetry_resources USING (resource_id)"
        return self._rows(query + " ORDER BY log_id", "telemetry_log_attributes", "log_id")

    def points(self) -> list[Row]:
        """The latest of each series."""
        query = """SELECT *, max(point_id) FROM telemetry_metric_points
            JOIN telemetry_metric_dimensions USING (dimension_id)
            JOIN telemetry_metric_instruments USING (instrument_id)
            JOIN telemetry_resources USING (resource_id) GROUP BY dimension_id"""
        return self._rows(query, "telemetry_metric_dimension_attributes", "dimension_id")
