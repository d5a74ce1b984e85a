"""Real servers for the shipper and for applications, on loopback. Each ends with its sandbox.

    store = Minio(sandbox)          # also Nginx(sandbox) and ClickHouse(sandbox, shards=2)
    config = "[ship archive]\\n" + store.settings()
"""

from .aspire import Dashboard
from .common import files_under, request, reserve_port
from .minio import Minio
from .nginx import Nginx
from .openid import OpenIdProvider
from .postgres import Postgres
from .sql import ClickHouse, documented_query, duckdb

__all__ = [
    "ClickHouse",
    "Dashboard",
    "Minio",
    "Nginx",
    "OpenIdProvider",
    "Postgres",
    "documented_query",
    "duckdb",
    "files_under",
    "request",
    "reserve_port",
]
