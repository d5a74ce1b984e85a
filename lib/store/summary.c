#include "lib/store/summary.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define ALWAYS NT_SUMMARY_GROUPS
#define AT(member) offsetof(nt_summary_row, member)

static const char *const group_names[NT_SUMMARY_GROUPS] = {
    [NT_SUMMARY_GC] = "gc",       [NT_SUMMARY_EXCEPTIONS] = "exceptions",
    [NT_SUMMARY_LOCKS] = "locks", [NT_SUMMARY_THREAD_POOL] = "thread_pool",
    [NT_SUMMARY_CPU] = "cpu",     [NT_SUMMARY_THROTTLING] = "throttling",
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
};

static void put_source(nt_buf *out, const nt_summary_source *source) {
    char key[NT_SPOOL_KEY_SIZE];

    nt_buf_printf(out, ",\"host\":\"%s\",\"machine_id\":\"%s\",\"sequence\":%" PRIu64,
                  source->stem.host, source->machine_id, source->stem.sequence);
    nt_buf_printf(out, ",\"trace_key\":\"%s\",\"labels\":{",
                  nt_spool_key(&source->stem, NT_SPOOL_TRACE, source->machine_id, key));
    for (size_t i = 0; i < source->label_count; i++) {
        nt_buf_put_text(out, i ? "," : "");
        nt_text_json(out, nt_span_of(source->labels[i].name));
        nt_buf_put_u8(out, ':');
        nt_text_json(out, nt_span_of(source->labels[i].value));
    }
    nt_buf_put_u8(out, '}');
}

static void put_measure(nt_buf *out, const nt_summary_row *row, const struct measure *measure) {
    bool recorded = measure->group == ALWAYS || row->coverage[measure->group] != NT_COVERAGE_NONE;
    uint64_t value;

    memcpy(&value, (const char *)row + measure->offset, sizeof(value));

    /* Many JSON readers, the shipper's among them, refuse a larger integer. */
    value = NT_MIN(value, (uint64_t)INT64_MAX);
    nt_buf_printf(out, ",\"%s\":", measure->name);
    if (!recorded || (measure->type == READING && value == 0))
        nt_buf_put_text(out, "null");
    else if (measure->type == DURATION)
        nt_buf_printf(out, "%" PRIu64 ".%03" PRIu64, value / NT_MILLISECOND,
                      value % NT_MILLISECOND / NT_MICROSECOND);
    else
        nt_buf_printf(out, "%" PRIu64, value);
}

static void put_partial(nt_buf *out, const nt_summary_row *row) {
    const char *separator = "";

    nt_buf_put_text(out, ",\"partly_recorded\":[");
    for (nt_summary_group group = 0; group < NT_SUMMARY_GROUPS; group++) {
        if (row->coverage[group] == NT_COVERAGE_PARTIAL) {
            nt_buf_printf(out, "%s\"%s\"", separator, group_names[group]);
            separator = ",";
        }
    }
    nt_buf_put_u8(out, ']');
}

void nt_summary_format(nt_buf *out, const nt_summary_source *source, const nt_summary_row *row) {
    nt_date date = nt_date_from_utc(row->time - row->time % NT_SUMMARY_INTERVAL);

    nt_buf_printf(out, "{\"version\":%d,\"time\":\"%04d-%02d-%02dT%02d:%02d:%02dZ\"",
                  NT_SUMMARY_VERSION, date.year, date.month, date.day, date.hour, date.minute,
                  date.second);
    put_source(out, source);
    nt_buf_put_text(out, ",\"service\":");
    nt_text_json(out, nt_span_of(row->service));
    for (size_t i = 0; i < NT_COUNT(measures); i++)
        put_measure(out, row, &measures[i]);
    put_partial(out, row);
    nt_buf_put_text(out, "}\n");
}
