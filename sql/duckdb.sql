-- Summaries as a DuckDB view, over a copy of a destination in the current folder. See docs/fleet.md.
-- The types are spelled out because a measure that no host records is null on every line.

CREATE OR REPLACE VIEW summaries AS
SELECT * EXCLUDE (machine)
FROM read_ndjson('summaries/*/*/*/*.summary.jsonl.zst',
    hive_partitioning = true,
    hive_types = {date: DATE, host: VARCHAR, machine: VARCHAR},
    columns = {
        version: 'UTINYINT',
        time: 'TIMESTAMP',
        machine_id: 'VARCHAR',
        sequence: 'UBIGINT',
        trace_key: 'VARCHAR',
        labels: 'MAP(VARCHAR, VARCHAR)',
        service: 'VARCHAR',
        processes: 'UBIGINT',
        events: 'UBIGINT',
        lost_events: 'UBIGINT',
        discarded_events: 'UBIGINT',
        late_events: 'UBIGINT',
        gc_count: 'UBIGINT',
        gc_gen2_count: 'UBIGINT',
        gc_pause_ms: 'DOUBLE',
        gc_pause_max_ms: 'DOUBLE',
        heap_bytes: 'UBIGINT',
        exceptions: 'UBIGINT',
        lock_waits: 'UBIGINT',
        lock_wait_ms: 'DOUBLE',
        lock_wait_max_ms: 'DOUBLE',
        starvations: 'UBIGINT',
        cpu_ms: 'DOUBLE',
        rss_bytes: 'UBIGINT',
        throttled_ms: 'DOUBLE',
        partly_recorded: 'VARCHAR[]'
    });
