#include "lib/store/summary.h"

#include <inttypes.h>

#include <stdio.h>

#include "lib/base/json.h"

#define ALWAYS NT_SUMMARY_GROUPS
#define AT(member) offsetof(nt_summary_row, member)

static const char *const group_names[NT_SUMMARY_GROUPS] = {
    [NT_SUMMARY_GC] = "gc",
    [NT_SUMMARY_EXCEPTIONS] = "exceptions",
    [NT_SUMMARY_LOCKS] = "locks",
    [NT_SUMMARY_THREAD_POOL] = "thread_pool",
    [NT_SUMMARY_CPU] = "cpu",
    [NT_SUMMARY_THROTTLING] = "throttling",
    [NT_SUMMARY_CPU_SAMPLES] = "cpu_samples",
    [NT_SUMMARY_REQUESTS] = "requests",
    [NT_SUMMARY_CALLS] = "calls",
};

static const struct measure {
    const char *name;
    size_t offset;
    nt_summary_group group;
    enum {
        COUNT,
        DURATION,
        READING
    } type;
} measures[] = {
    {"processes", AT(processes), ALWAYS, COUNT},
    {"events", AT(events), ALWAYS, COUNT},
    {"lost_events", AT(lost_events), ALWAYS, COUNT},
    {"discarded_events", AT(discarded_events), ALWAYS, COUNT},
    {"late_events", AT(late_events), ALWAYS, COUNT},
    {"gc_count", AT(gc_count), NT_SUMMARY_GC, COUNT},
    {"gc_gen2_count", AT(gc_gen2_count), NT_SUMMARY_GC, COUNT},
    {"gc_pause_ms", AT(gc_pause), NT_SUMMARY_GC, DURATION},
    {"gc_pause_max_ms", AT(gc_pause_max), NT_SUMMARY_GC, DURATION},
    {"heap_bytes", AT(heap_bytes), NT_SUMMARY_GC, READING},
    {"exceptions", AT(exceptions), NT_SUMMARY_EXCEPTIONS, COUNT},
    {"lock_waits", AT(lock_waits), NT_SUMMARY_LOCKS, COUNT},
    {"lock_wait_ms", AT(lock_wait), NT_SUMMARY_LOCKS, DURATION},
    {"lock_wait_max_ms", AT(lock_wait_max), NT_SUMMARY_LOCKS, DURATION},
    {"starvations", AT(starvations), NT_SUMMARY_THREAD_POOL, COUNT},
    {"cpu_ms", AT(cpu), NT_SUMMARY_CPU, DURATION},
    {"rss_bytes", AT(rss_bytes), NT_SUMMARY_CPU, READING},
    {"throttled_ms", AT(throttled), NT_SUMMARY_THROTTLING, DURATION},
    {"large_heap_bytes", AT(large_heap_bytes), NT_SUMMARY_GC, READING},
    {"attached_ms", AT(attached), ALWAYS, DURATION},
    {"requests", AT(requests.all.count), NT_SUMMARY_REQUESTS, COUNT},
    {"requests_failed", AT(requests.all.failed), NT_SUMMARY_REQUESTS, COUNT},
    {"requests_ms", AT(requests.all.time), NT_SUMMARY_REQUESTS, DURATION},
    {"requests_recorded_ms", AT(requests.recorded), NT_SUMMARY_REQUESTS, DURATION},
    {"calls_recorded_ms", AT(calls.recorded), NT_SUMMARY_CALLS, DURATION},
    {"cpu_sampled_ms", AT(cpu_sampled), NT_SUMMARY_CPU_SAMPLES, DURATION},
};

enum {
    PART_NAME,
    PART_COUNT,
    PART_FAILED,
    PART_TIME,
    PART_BUCKETS,
    PART_COLUMNS
};

static const char *const route_keys[PART_COLUMNS] = {"routes", "routes_requests", "routes_failed",
                                                     "routes_ms", "routes_buckets"};
static const char *const dependency_keys[PART_COLUMNS] = {"dependencies", "dependencies_calls",
                                                          "dependencies_failed", "dependencies_ms",
                                                          "dependencies_buckets"};

static void put_duration(nt_json *json, const char *key, uint64_t value) {
    nt_buf_printf(nt_json_value(json, key), "%" PRIu64 ".%03" PRIu64, value / NT_MILLISECOND,
                  value % NT_MILLISECOND / NT_MICROSECOND);
}

static void put_measure(nt_json *json, const nt_summary_row *row, const struct measure *measure) {
    bool recorded = measure->group == ALWAYS || row->coverage[measure->group] != NT_COVERAGE_NONE;
    uint64_t value;

    memcpy(&value, (const char *)row + measure->offset, sizeof(value));

    /* Many JSON readers, the shipper's among them, refuse a larger integer. */
    value = NT_MIN(value, (uint64_t)INT64_MAX);
    if (!recorded || (measure->type == READING && value == 0))
        nt_json_null(json, measure->name);
    else if (measure->type == DURATION)
        put_duration(json, measure->name, value);
    else
        nt_json_number(json, measure->name, value);
}

/* They are two arrays, since an old ClickHouse can neither read an object nor skip it. */
static void put_methods(nt_json *json, const nt_summary_row *row) {
    nt_json_open(json, "cpu_methods", '[');
    for (size_t i = 0; i < row->method_count; i++)
        nt_json_text(json, NULL, row->methods[i].name);
    nt_json_close(json, ']');
    nt_json_open(json, "cpu_methods_ms", '[');
    for (size_t i = 0; i < row->method_count; i++)
        put_duration(json, NULL, row->methods[i].cpu);
    nt_json_close(json, ']');
}

/* Most of the slow buckets are empty, and those at the end are left out. */
static void put_buckets(nt_json *json, const char *key, const nt_latencies *latencies) {
    size_t count = NT_COUNT(latencies->buckets);

    while (count && !latencies->buckets[count - 1])
        count--;
    nt_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        nt_json_number(json, NULL, latencies->buckets[i]);
    nt_json_close(json, ']');
}

/* Writes an array for each column, or nothing if there are no parts. */
static void put_parts(nt_json *json, const char *const keys[PART_COLUMNS],
                      const nt_summary_traffic *traffic) {
    for (size_t column = 0; traffic->part_count && column < PART_COLUMNS; column++) {
        nt_json_open(json, keys[column], '[');
        for (size_t i = 0; i < traffic->part_count; i++) {
            const nt_latencies *latencies = &traffic->parts[i].latencies;

            if (column == PART_NAME)
                nt_json_text(json, NULL, traffic->parts[i].name);
            else if (column == PART_TIME)
                put_duration(json, NULL, latencies->time);
            else if (column == PART_BUCKETS)
                put_buckets(json, NULL, latencies);
            else
                nt_json_number(json, NULL,
                               column == PART_COUNT ? latencies->count : latencies->failed);
        }
        nt_json_close(json, ']');
    }
}

/* Each label gets an array, named by its plural, with an item for each place. */
static void put_places(nt_json *json, const nt_summary_row *row) {
    size_t position = 0;

    for (nt_process_label label = 0; row->place_count && label < NT_PROCESS_LABELS; label++) {
        char key[32];

        if (!(nt_process_label_table[label].shown & NT_SHOWN_AS_PLACE))
            continue;
        snprintf(key, sizeof(key), "%ss", nt_process_label_table[label].key);
        nt_json_open(json, key, '[');
        for (size_t i = 0; i < row->place_count; i++) {
            nt_cursor values = nt_cursor_over(row->places[i].data, row->places[i].size);

            for (size_t skipped = 0; skipped < position; skipped++)
                nt_cursor_until(&values, 0);
            nt_json_span(json, NULL, nt_cursor_until(&values, 0));
        }
        nt_json_close(json, ']');
        position++;
    }
}

void nt_summary_format(nt_buf *out, const nt_summary_source *source, const nt_summary_row *row) {
    nt_date date = nt_date_from_utc(row->time - row->time % NT_SUMMARY_INTERVAL);
    nt_json *json = &(nt_json){.out = out};
    char key[NT_SPOOL_KEY_SIZE];

    nt_json_open(json, NULL, '{');
    nt_json_number(json, "version", NT_SUMMARY_VERSION);
    nt_buf_printf(nt_json_value(json, "time"), "\"%04d-%02d-%02dT%02d:%02d:%02dZ\"", date.year,
                  date.month, date.day, date.hour, date.minute, date.second);
    nt_json_text(json, "host", source->stem.host);
    nt_json_text(json, "machine_id", source->machine_id);
    nt_json_number(json, "sequence", source->stem.sequence);
    nt_json_text(json, "trace_key",
                 nt_spool_key(&source->stem, NT_SPOOL_TRACE, source->machine_id, key));
    nt_json_open(json, "labels", '{');
    for (size_t i = 0; i < source->label_count; i++) {
        nt_json_key(json, nt_span_of(source->labels[i].name));
        nt_json_text(json, NULL, source->labels[i].value);
    }
    nt_json_close(json, '}');

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (nt_process_label_table[label].shown & NT_SHOWN_IN_SUMMARIES)
            nt_json_text(json, nt_process_label_table[label].key, row->labels[label]);
    for (size_t i = 0; i < NT_COUNT(measures); i++)
        put_measure(json, row, &measures[i]);
    put_methods(json, row);
    if (row->requests.all.count)
        put_buckets(json, "requests_buckets", &row->requests.all);
    put_parts(json, route_keys, &row->requests);
    put_parts(json, dependency_keys, &row->calls);
    put_places(json, row);
    nt_json_open(json, "partly_recorded", '[');
    for (nt_summary_group group = 0; group < NT_SUMMARY_GROUPS; group++)
        if (row->coverage[group] == NT_COVERAGE_PARTIAL)
            nt_json_text(json, NULL, group_names[group]);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
    nt_buf_put_u8(out, '\n');
}
