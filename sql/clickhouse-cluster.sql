-- Summaries over several shards. Run clickhouse.sql and then this on every server of the cluster
-- that <remote_servers> calls "nettrace". See docs/fleet.md.
--
-- Each server's configuration has one <shard> for each shard:
--
--     <remote_servers>
--       <nettrace>
--         <shard>
--           <internal_replication>true</internal_replication>
--           <replica><host>ch1.example.com</host><port>9000</port></replica>
--         </shard>
--       </nettrace>
--     </remote_servers>
--
-- For replicas, list more <replica> entries, give each server ZooKeeper or ClickHouse Keeper and
-- the macros "shard" and "replica", and use the replicated engine that clickhouse.sql names.
--
-- A host's rows all go to one shard. Adding a shard moves some hosts, so do it while no shipper is
-- retrying: an insert that is repeated across the change can land on two shards and count twice.

-- The shipper inserts here, on any server: table = nettrace.fleet_rows. A repeated row must reach
-- the shard that has the first, so the sharding key comes from the row and is never rand().
CREATE TABLE IF NOT EXISTS nettrace.fleet_rows AS nettrace.summary_rows
ENGINE = Distributed(nettrace, nettrace, summary_rows, cityHash64(host, machine_id));

-- Queries read this in place of nettrace.summaries.
CREATE TABLE IF NOT EXISTS nettrace.fleet AS nettrace.summary_rows
ENGINE = Distributed(nettrace, nettrace, summaries);
