#include "daemon/metrics/prometheus.h"

#include "daemon/base/now.h"
#include "daemon/core/core.h"
#include "daemon/metrics/figures.h"
#include "lib/base/text.h"

#define PREFIX "nettraced_"

/* A metric with a sample for each service or destination, at `offset` in a struct about it. */
struct column {
    const char *name;
    const char *help;
    size_t offset; /* of a 64-bit number */
    bool is_time;  /* in nanoseconds */
};

#define SERVICE(member) offsetof(struct service_totals, member)
#define SHIPPING(member) offsetof(nt_ship_status, member)

static const struct column service_columns[] = {
    {"exceptions_total", "Exceptions thrown while they were being recorded.", SERVICE(exceptions),
     false},
    {"lock_waits_total", "Waits for a contended lock.", SERVICE(lock_waits), false},
    {"lock_wait_seconds_total", "Time that threads waited for contended locks.",
     SERVICE(lock_waited), true},
    {"thread_pool_starvations_total", "Threads that a starved thread pool added.",
     SERVICE(starvations), false},
};

static const struct column shipping_columns[] = {
    {"ship_backlog_files", "Traces and summaries still to send.", SHIPPING(backlog_files), false},
    {"ship_backlog_bytes", "Their size in the spool.", SHIPPING(backlog_bytes), false},
    {"ship_files_total", "Files sent.", SHIPPING(shipped_files), false},
    {"ship_bytes_total", "Bytes sent.", SHIPPING(shipped_bytes), false},
    {"ship_failures_total", "Attempts that failed.", SHIPPING(failures), false},
    {"ship_consecutive_failures", "Attempts that failed since the last success.",
     SHIPPING(failures_in_a_row), false},
    {"ship_last_success_timestamp_seconds", "When a file was last sent, or 0.",
     SHIPPING(last_success), true},
    {"ship_heartbeat_timestamp_seconds", "When the shipper last reported, or 0.", SHIPPING(updated),
     true},
};

static double seconds(int64_t time) {
    return (double)time / NT_SECOND;
}

static void put_typed_head(nt_buf *out, const char *name, const char *type, const char *help) {
    nt_buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* By convention, the name tells a counter from a gauge. */
static void put_head(nt_buf *out, const char *name, const char *help) {
    put_typed_head(out, name, strcmp(strrchr(name, '_') ?: "", "_total") ? "gauge" : "counter",
                   help);
}

/* Values come from traced processes, and this text is also shown on terminals. */
static void put_label(nt_buf *out, const char *name, const char *value) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(out, "%s=\"", name);
    for (const char *at = value; *at;) {
        size_t plain = strcspn(at, "\\\"\n");

        nt_buf_clear(&text);
        nt_text_printable(&text, (nt_span){(const uint8_t *)at, plain});
        out->failed |= text.failed;
        for (size_t i = 0; i < text.size; i++)
            nt_buf_printf(out, text.data[i] == '\\' ? "\\%c" : "%c", text.data[i]);
        at += plain;
        if (*at)
            nt_buf_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
        at += *at != 0;
    }
    nt_buf_put_u8(out, '"');
}

static void put_value(nt_buf *out, double value) {
    nt_buf_printf(out, " %.16g\n", value);
}

static void put_sample(nt_buf *out, const char *name, const char *label, const char *text,
                       double value) {
    nt_buf_printf(out, PREFIX "%s{", name);
    put_label(out, label, text);
    nt_buf_put_u8(out, '}');
    put_value(out, value);
}

static void put_metric(nt_buf *out, const char *name, double value, const char *help) {
    put_head(out, name, help);
    nt_buf_printf(out, PREFIX "%s", name);
    put_value(out, value);
}

static double read_column(const struct column *column, const void *row) {
    int64_t value;

    memcpy(&value, (const char *)row + column->offset, sizeof(value));
    return column->is_time ? seconds(value) : (double)value;
}

static void put_identity(const struct core *core, nt_buf *out) {
    const conf_labels *labels = core->config->labels;

    put_metric(out, "up", core->phase <= CORE_RUNNING, "1, or 0 once the daemon has stopped.");
    put_metric(out, "start_time_seconds", seconds(core->apps.started), "When it started.");
    put_head(out, "build_info", "Its release.");
    put_sample(out, "build_info", "version", PACKAGE_VERSION, 1);
    if (!labels->list.count)
        return;
    put_head(out, "labels_info", "The host's [labels].");
    nt_buf_put_text(out, PREFIX "labels_info");
    for (size_t i = 0; i < labels->list.count; i++) {
        nt_buf_put_u8(out, i ? ',' : '{');
        put_label(out, labels->list.items[i].name, labels->list.items[i].value);
    }
    nt_buf_put_text(out, "} 1\n");
}

static void put_sessions(const struct core *core, nt_buf *out) {
    struct figures figures = figures_gather(core);

    put_head(out, "processes", ".NET processes whose socket the daemon can use.");
    put_sample(out, "processes", "state", "attached", (double)figures.attached);
    put_sample(out, "processes", "state", "not_attached",
               (double)(figures.found - figures.attached));
    put_head(out, "sessions", "Sessions that record events.");
    for (enum session_condition i = 0; i < SESSION_CONDITIONS; i++)
        put_sample(out, "sessions", "state", session_condition_name(i),
                   (double)figures.sessions[i]);
    put_metric(out, "sessions_shed_total", (double)core->apps.sheds,
               "Times that a session was stopped for sending too much.");
    put_metric(out, "lag_seconds", seconds(figures.lag),
               "How old an event can be that has not gone to the file.");
}

static void put_events(const struct core *core, nt_buf *out) {
    const struct spool *spool = &core->recorder.spool;

    put_metric(out, "events_total", (double)spool->counts.events, "Events taken into files.");
    put_head(out, "lost_events_total", "Events lost. The runtimes' share is a lower bound.");
    put_sample(out, "lost_events_total", "cause", "runtime", (double)spool->counts.lost);
    put_sample(out, "lost_events_total", "cause", "discarded", (double)spool->counts.discarded);
    put_metric(out, "late_events_total", (double)nt_composer_late(spool->composer),
               "Events that came after newer ones had been written.");
    put_metric(out, "written_bytes_total", (double)spool->counts.bytes,
               "Bytes of traces, before compression.");
    put_metric(out, "finished_files_total", (double)spool->counts.files, "Files finished.");
    put_metric(out, "write_failing", spool->failing, "1 while the spool cannot be written.");
    put_metric(out, "triggers_fired_total", (double)core->watch.triggers.fired,
               "Times that a [trigger] fired.");
    put_metric(out, "forwarded_events_total", (double)core->watch.forwards.sent,
               "Events that a [forward] sent to the journal.");
    put_metric(out, "forward_suppressed_events_total", (double)core->watch.forwards.suppressed,
               "Events that a [forward] left out.");
}

static void put_spool(const struct keeper *keeper, nt_buf *out) {
    const struct stock *stock = &keeper->stock;

    put_metric(out, "spool_files", (double)stock->files, "Traces in the spool.");
    put_metric(out, "spool_bytes", (double)stock->bytes, "Their size, with their summaries.");
    put_metric(out, "spool_pinned_bytes", (double)stock->pinned_bytes,
               "The part of that which snapshots hold.");
    put_metric(out, "spool_free_bytes", (double)stock->free_bytes, "Room on its file system.");
    put_metric(out, "spool_oldest_timestamp_seconds", seconds(stock->oldest),
               "When its oldest trace began, or 0.");
    put_metric(out, "deleted_files_total", (double)keeper->deleted,
               "Traces that retention deleted.");
    put_metric(out, "deleted_unshipped_files_total", (double)keeper->deleted_unshipped,
               "Those of them that some destination still lacked.");
}

static void put_shipping(const struct stock *stock, nt_buf *out) {
    const struct destination *items = stock->destinations.items;
    size_t count = stock->destinations.count;

    for (size_t c = 0; c < NT_COUNT(shipping_columns); c++) {
        put_head(out, shipping_columns[c].name, shipping_columns[c].help);
        for (size_t i = 0; i < count; i++)
            put_sample(out, shipping_columns[c].name, "destination", items[i].name,
                       read_column(&shipping_columns[c], &items[i].status));
    }
    put_head(out, "ship_backlog_age_seconds", "How long the oldest unsent file has waited.");
    for (size_t i = 0; i < count; i++)
        put_sample(out, "ship_backlog_age_seconds", "destination", items[i].name,
                   seconds(figures_backlog_age(&items[i].status)));
}

static const char *service_name(const struct service_totals *totals) {
    return (const char *)nt_dict_key(totals).data;
}

static void put_pauses(const struct service_totals *totals, nt_buf *out) {
    uint64_t count = 0;

    for (size_t i = 0; i <= WATCH_PAUSE_BOUNDS; i++) {
        nt_buf_put_text(out, PREFIX "gc_pause_seconds_bucket{");
        put_label(out, "service", service_name(totals));
        if (i < WATCH_PAUSE_BOUNDS)
            nt_buf_printf(out, ",le=\"%g\"}", seconds(watch_pause_bounds[i]));
        else
            nt_buf_put_text(out, ",le=\"+Inf\"}");
        count += totals->pause_buckets[i];
        put_value(out, (double)count);
    }
    put_sample(out, "gc_pause_seconds_sum", "service", service_name(totals),
               seconds(totals->paused));
    put_sample(out, "gc_pause_seconds_count", "service", service_name(totals), (double)count);
}

static void put_services(const nt_dict *services, nt_buf *out) {
    put_typed_head(out, "gc_pause_seconds", "histogram", "Pauses for garbage collection.");
    for (const struct service_totals *totals = NULL; (totals = nt_dict_next(services, totals));)
        put_pauses(totals, out);
    for (size_t c = 0; c < NT_COUNT(service_columns); c++) {
        put_head(out, service_columns[c].name, service_columns[c].help);
        for (const struct service_totals *totals = NULL; (totals = nt_dict_next(services, totals));)
            put_sample(out, service_columns[c].name, "service", service_name(totals),
                       read_column(&service_columns[c], totals));
    }
}

void prometheus_write(const struct core *core, nt_buf *out) {
    put_identity(core, out);
    put_sessions(core, out);
    put_events(core, out);
    put_spool(&core->keeper, out);
    if (core->keeper.stock.destinations.count)
        put_shipping(&core->keeper.stock, out);
    if (core->watch.services.count)
        put_services(&core->watch.services, out);
}
