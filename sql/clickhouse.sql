-- Summaries on one ClickHouse server, or on each server of a cluster. See docs/fleet.md.
--
-- The shipper's user needs only to insert, and to be allowed the settings
-- input_format_skip_unknown_fields, insert_distributed_sync and wait_for_async_insert.
--
-- Each day is a partition. This removes one:
--
--     ALTER TABLE nettrace.summary_rows DROP PARTITION '2026-12-25'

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
    partly_recorded Array(String),
    cpu_sampled_ms Nullable(Float64),
    cpu_methods Array(String),
    cpu_methods_ms Array(Float64),
    large_heap_bytes Nullable(UInt64),
    attached_ms Nullable(Float64),
    requests Nullable(UInt64),
    requests_failed Nullable(UInt64),
    requests_ms Nullable(Float64),
    requests_recorded_ms Nullable(Float64),
    calls_recorded_ms Nullable(Float64),
    requests_buckets Array(UInt64),
    routes Array(String),
    routes_requests Array(UInt64),
    routes_failed Array(UInt64),
    routes_ms Array(Float64),
    routes_buckets Array(Array(UInt64)),
    dependencies Array(String),
    dependencies_calls Array(UInt64),
    dependencies_failed Array(UInt64),
    dependencies_ms Array(Float64),
    dependencies_buckets Array(Array(UInt64)),
    units Array(String),
    container_names Array(String),
    images Array(String),
    pods Array(String),
    namespaces Array(String),
    workloads Array(String)
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(time)
ORDER BY (toStartOfHour(time), service, trace_key, time);

-- Queries read this, which never counts a row twice.
CREATE VIEW IF NOT EXISTS nettrace.summaries AS SELECT * FROM nettrace.summary_rows FINAL;
