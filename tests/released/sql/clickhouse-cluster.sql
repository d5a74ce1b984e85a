-- Summaries over several shards. Run clickhouse.sql and then this on every server of the cluster
-- that <remote_servers> calls "nettrace". See docs/fleet.md.

-- The shipper inserts here, on any server: table = nettrace.fleet_rows. A repeated row must reach
-- the shard that has the first, so the sharding key comes from the row and is never rand().
CREATE TABLE IF NOT EXISTS nettrace.fleet_rows AS nettrace.summary_rows
ENGINE = Distributed(nettrace, nettrace, summary_rows, cityHash64(host, machine_id));

-- Queries read this in place of nettrace.summaries.
CREATE TABLE IF NOT EXISTS nettrace.fleet AS nettrace.summary_rows
ENGINE = Distributed(nettrace, nettrace, summaries);
