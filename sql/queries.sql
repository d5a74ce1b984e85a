-- Queries over the summaries, to copy from. See docs/fleet.md.
--
-- One that names no engine works in both. In ClickHouse, `summaries` is nettrace.summaries, or
-- nettrace.fleet on a cluster.

-- What burns the fleet's CPU (DuckDB)
-- A line lists only its ten busiest methods, so these sums are lower bounds.
SELECT service, method, sum(ms) / 1000 AS cpu_seconds, count(DISTINCT host) AS hosts,
    arg_max(trace_key, ms) AS worst_trace
FROM summaries, (SELECT unnest(cpu_methods) AS method, unnest(cpu_methods_ms) AS ms)
GROUP BY service, method
ORDER BY cpu_seconds DESC
LIMIT 20;

-- What burns the fleet's CPU (ClickHouse)
SELECT service, method, sum(ms) / 1000 AS cpu_seconds, uniqExact(host) AS hosts,
    argMax(trace_key, ms) AS worst_trace
FROM summaries
ARRAY JOIN cpu_methods AS method, cpu_methods_ms AS ms
GROUP BY service, method
ORDER BY cpu_seconds DESC
LIMIT 20;

-- The p99 by route (DuckDB)
-- Each percentile is the upper end of its bucket. Past 30 s it is null or infinite.
WITH parts AS (
    SELECT service, unnest(routes) AS route, unnest(routes_buckets) AS buckets FROM summaries),
counts AS (
    SELECT service, route, i,
        sum(sum(buckets[i])) OVER (PARTITION BY service, route ORDER BY i) AS up_to,
        sum(sum(buckets[i])) OVER (PARTITION BY service, route) AS timed
    FROM parts, range(1, 16) AS each_bucket(i)
    GROUP BY service, route, i)
SELECT service, route, max(timed)::BIGINT AS timed,
    [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1e3, 2.5e3, 5e3, 1e4, 3e4][min(i)] AS p99_ms
FROM counts
WHERE up_to >= 0.99 * counts.timed
GROUP BY service, route
ORDER BY min(i) DESC, service, route
LIMIT 20;

-- The p99 by route (ClickHouse)
SELECT service, route, timed,
    [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1e3, 2.5e3, 5e3, 1e4, 3e4, inf]
        [arrayFirstIndex(up_to -> up_to >= 0.99 * timed, arrayCumSum(counts))] AS p99_ms
FROM (
    SELECT service, route, sumForEach(buckets) AS counts, arraySum(counts) AS timed
    FROM summaries
    ARRAY JOIN routes AS route, routes_buckets AS buckets
    GROUP BY service, route)
WHERE timed > 0
ORDER BY p99_ms DESC, service, route
LIMIT 20;

-- Requests by service
-- A busy service is recorded in bursts, so `estimated` scales up each host's count.
SELECT service, sum(seen) AS counted, sum(failed) / sum(seen) AS failed_share,
    sum(seen * attached / recorded) AS estimated, min(recorded / attached) AS least_recorded
FROM (
    SELECT service, host, sum(requests) AS seen, sum(requests_failed) AS failed,
        sum(attached_ms) AS attached, sum(requests_recorded_ms) AS recorded
    FROM summaries
    GROUP BY service, host) AS hosts
WHERE seen > 0 AND recorded > 0
GROUP BY service
ORDER BY service;

-- Exceptions by service
-- `blind` counts the lines in which exceptions were not recorded.
SELECT service, sum(exceptions) AS thrown, count(*) - count(exceptions) AS blind
FROM summaries
GROUP BY service
ORDER BY service;

-- Hosts that lost events
SELECT host, sum(lost_events + discarded_events) AS lost, sum(events) AS kept
FROM summaries
GROUP BY host
HAVING sum(lost_events + discarded_events) > 0
ORDER BY lost DESC;

-- The traces of a pod (DuckDB)
SELECT DISTINCT trace_key FROM summaries WHERE list_contains(pods, 'shop-0') ORDER BY trace_key;

-- The traces of a pod (ClickHouse)
SELECT DISTINCT trace_key FROM summaries WHERE has(pods, 'shop-0') ORDER BY trace_key;

-- Pauses by label (DuckDB)
SELECT labels['zone'] AS zone, max(gc_pause_max_ms) AS worst_ms
FROM summaries
GROUP BY zone
ORDER BY worst_ms DESC;

-- Pauses by label (ClickHouse)
SELECT label_values[indexOf(label_names, 'zone')] AS zone, max(gc_pause_max_ms) AS worst_ms
FROM summaries
GROUP BY zone
ORDER BY worst_ms DESC;

-- The longest GC pauses of an hour (ClickHouse)
-- Without shards, the table is nettrace.summary_rows.
SELECT time, host, service, gc_pause_max_ms, trace_key
FROM nettrace.fleet_rows FINAL
WHERE time >= toDateTime('2026-12-25 03:00:00', 'UTC')
  AND time < toDateTime('2026-12-25 04:00:00', 'UTC')
  AND gc_pause_max_ms > 0
ORDER BY gc_pause_max_ms DESC
LIMIT 10;
