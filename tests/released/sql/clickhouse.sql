-- Summaries on one ClickHouse server, or on each server of a cluster. See docs/fleet.md.

CREATE DATABASE IF NOT EXISTS nettrace;

-- The shipper inserts here. A retry repeats rows; they have the same sorting key, so merges and
-- FINAL keep one of each. For a cluster with replicas, the engine is instead
--   ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/nettrace/summary_rows', '{replica}')
CREATE TABLE IF NOT EXISTS nettrace.summary_rows
(
    version UInt8,
    time DateTime('UTC'),
    host String,
    machine_id String,
    sequence UInt64,
    trace_key String,
    label_names Array(String),
    label_values Array(String),
    service String,
    processes UInt64,
    events UInt64,
    lost_events UInt64,
    discarded_events UInt64,
    late_events UInt64,
    gc_count Nullable(UInt64),
    gc_gen2_count Nullable(UInt64),
    gc_pause_ms Nullable(Float64),
    gc_pause_max_ms Nullable(Float64),
    heap_bytes Nullable(UInt64),
    exceptions Nullable(UInt64),
    lock_waits Nullable(UInt64),
    lock_wait_ms Nullable(Float64),
    lock_wait_max_ms Nullable(Float64),
    starvations Nullable(UInt64),
    cpu_ms Nullable(Float64),
    rss_bytes Nullable(UInt64),
    throttled_ms Nullable(Float64),
    partly_recorded Array(String)
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(time)
ORDER BY (toStartOfHour(time), service, trace_key, time);

-- Queries read this, which never counts a row twice.
CREATE VIEW IF NOT EXISTS nettrace.summaries AS SELECT * FROM nettrace.summary_rows FINAL;
