-- Adds the columns for CPU samples, requests and pods to a table that was made without them. Run it
-- on every server. Shippers can go on meanwhile, and old rows stay as they are. See docs/fleet.md.
-- A second run changes nothing: the ALTER is refused whole, since the first column exists.
--
-- Old rows read as not recorded. With replicas, run the ALTER on only one replica of each shard.
-- With shards, run clickhouse-cluster-upgrade.sql afterwards.

ALTER TABLE nettrace.summary_rows
    ADD COLUMN cpu_sampled_ms Nullable(Float64),
    ADD COLUMN cpu_methods Array(String),
    ADD COLUMN cpu_methods_ms Array(Float64),
    ADD COLUMN large_heap_bytes Nullable(UInt64),
    ADD COLUMN attached_ms Nullable(Float64),
    ADD COLUMN requests Nullable(UInt64),
    ADD COLUMN requests_failed Nullable(UInt64),
    ADD COLUMN requests_ms Nullable(Float64),
    ADD COLUMN requests_recorded_ms Nullable(Float64),
    ADD COLUMN calls_recorded_ms Nullable(Float64),
    ADD COLUMN requests_buckets Array(UInt64),
    ADD COLUMN routes Array(String),
    ADD COLUMN routes_requests Array(UInt64),
    ADD COLUMN routes_failed Array(UInt64),
    ADD COLUMN routes_ms Array(Float64),
    ADD COLUMN routes_buckets Array(Array(UInt64)),
    ADD COLUMN dependencies Array(String),
    ADD COLUMN dependencies_calls Array(UInt64),
    ADD COLUMN dependencies_failed Array(UInt64),
    ADD COLUMN dependencies_ms Array(Float64),
    ADD COLUMN dependencies_buckets Array(Array(UInt64)),
    ADD COLUMN units Array(String),
    ADD COLUMN container_names Array(String),
    ADD COLUMN images Array(String),
    ADD COLUMN pods Array(String),
    ADD COLUMN namespaces Array(String),
    ADD COLUMN workloads Array(String);

-- A view keeps the columns that it was made with.
DROP TABLE IF EXISTS nettrace.summaries;
CREATE VIEW nettrace.summaries AS SELECT * FROM nettrace.summary_rows FINAL;
