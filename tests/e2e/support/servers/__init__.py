"""Real servers for the shipper to talk to, on loopback. Each ends with its sandbox.

    store = Minio(sandbox)          # also Nginx(sandbox) and ClickHouse(sandbox, shards=2)
    config = "[ship archive]\\n" + store.settings()
"""

from .common import files_under, request, reserve_port
from .minio import Minio
from .nginx import Nginx
from .sql import ClickHouse, documented_query, duckdb

__all__ = [
    "ClickHouse",
    "Minio",
    "Nginx",
    "documented_query",
    "duckdb",
    "files_under",
    "request",
    "reserve_port",
]
