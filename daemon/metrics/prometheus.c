#include "daemon/metrics/prometheus.h"

#include "daemon/metrics/figures.h"
#include "daemon/process/process.h"
#include "lib/base/text.h"

#define PREFIX "nettraced_"

#define PLACES_MAX 1024

/* A metric with a sample for each service, at `offset` in a struct about it. */
struct column {
    const char *name;
    const char *help;
    size_t offset; /* of a 64-bit number */
    bool is_time;  /* in nanoseconds */
};

#define SERVICE(member) offsetof(nt_service_totals, member)

static const struct column service_columns[] = {
    {"exceptions_total", "Exceptions thrown while they were being recorded.", SERVICE(exceptions),
     false},
    {"lock_waits_total", "Waits for a contended lock.", SERVICE(lock_waits), false},
    {"lock_wait_seconds_total", "Time that threads waited for contended locks.",
     SERVICE(lock_waited), true},
    {"thread_pool_starvations_total", "Threads that a starved thread pool added.",
     SERVICE(starvations), false},
    {"crashes_total", "Processes that crashed.", SERVICE(crashes), false},
    {"attached_seconds_total", "Time for which the service's processes were attached.",
     SERVICE(attached), true},
    {"requests_recorded_seconds_total", "The part of that in which requests were recorded.",
     SERVICE(traffic[NT_TRAFFIC_REQUESTS].recorded), true},
    {"calls_recorded_seconds_total", "The part of that in which calls were recorded.",
     SERVICE(traffic[NT_TRAFFIC_CALLS].recorded), true},
    {"exceptions_recorded_seconds_total", "The part of that in which exceptions were recorded.",
     SERVICE(exceptions_recorded), true},
};

/* Each has samples for each route, or each dependency, of each service. */
static const struct traffic_metric {
    const char *name;
    nt_traffic traffic;
    enum {
        ENDED,
        FAILED,
        LATENCY
    } shows;
    const char *help;
} traffic_metrics[] = {
    {"requests_total", NT_TRAFFIC_REQUESTS, ENDED,
     "Requests served while they were being recorded."},
    {"requests_failed_total", NT_TRAFFIC_REQUESTS, FAILED, "Those of them that failed."},
    {"request_duration_seconds", NT_TRAFFIC_REQUESTS, LATENCY, "How long requests took."},
    {"calls_total", NT_TRAFFIC_CALLS, ENDED,
     "Outgoing HTTP requests and database commands, while they were being recorded."},
    {"calls_failed_total", NT_TRAFFIC_CALLS, FAILED, "Those of them that failed."},
    {"call_duration_seconds", NT_TRAFFIC_CALLS, LATENCY, "How long calls took."},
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
    nt_buf_printf(out, PREFIX "%s", name);
    if (label) {
        nt_buf_put_u8(out, '{');
        put_label(out, label, text);
        nt_buf_put_u8(out, '}');
    }
    put_value(out, value);
}

static double read_column(const struct column *column, const void *row) {
    int64_t value;

    memcpy(&value, (const char *)row + column->offset, sizeof(value));
    return column->is_time ? seconds(value) : (double)value;
}

static void put_identity(const struct core *core, nt_buf *out) {
    const conf_labels *labels = core->config->labels;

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

static void put_figure(const struct figure *figure, nt_buf *out) {
    bool is_time = figure->unit == FIGURE_DURATION || figure->unit == FIGURE_TIME;

    put_head(out, figure->metric, figure->help);
    for (size_t i = 0; i < figure->values.count; i++) {
        const struct figure_value *value = &figure->values.items[i];

        put_sample(out, figure->metric, figure->label, value->label,
                   is_time ? seconds(value->number) : (double)value->number);
    }
}

/* The buckets are not cumulative, and there is one more of them than of the bounds. */
struct histogram {
    const int64_t *bounds;
    size_t bound_count;
    const uint64_t *buckets;
    int64_t sum;
};

static void put_labelled(nt_buf *out, const char *name, const char *suffix, nt_buf *labels,
                         double value) {
    nt_buf_printf(out, PREFIX "%s%s{%s}", name, suffix, nt_buf_text(labels));
    out->failed |= labels->failed;
    put_value(out, value);
}

static void put_histogram(nt_buf *out, const char *name, nt_buf *labels,
                          struct histogram histogram) {
    uint64_t count = 0;

    for (size_t i = 0; i <= histogram.bound_count; i++) {
        nt_buf_printf(out, PREFIX "%s_bucket{%s", name, nt_buf_text(labels));
        if (i < histogram.bound_count)
            nt_buf_printf(out, ",le=\"%g\"}", seconds(histogram.bounds[i]));
        else
            nt_buf_put_text(out, ",le=\"+Inf\"}");
        count += histogram.buckets[i];
        put_value(out, (double)count);
    }
    put_labelled(out, name, "_sum", labels, seconds(histogram.sum));
    put_labelled(out, name, "_count", labels, (double)count);
}

static void put_pauses(const nt_service_totals *totals, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf labels = {0};

    put_label(&labels, "service", nt_service_totals_name(totals));
    put_histogram(out, "gc_pause_seconds", &labels,
                  (struct histogram){nt_pause_bounds, NT_PAUSE_BOUNDS, totals->pause_buckets,
                                     totals->paused});
}

static void put_traffic(const nt_dict *services, const struct traffic_metric *metric, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf labels = {0};

    put_typed_head(out, metric->name, metric->shows == LATENCY ? "histogram" : "counter",
                   metric->help);
    for (const nt_service_totals *totals = NULL; (totals = nt_dict_next(services, totals));) {
        const nt_dict *parts = &totals->traffic[metric->traffic].parts;

        for (const nt_latencies *part = NULL; (part = nt_dict_next(parts, part));) {
            nt_buf_clear(&labels);
            put_label(&labels, "service", nt_service_totals_name(totals));
            nt_buf_put_u8(&labels, ',');
            put_label(&labels, metric->traffic == NT_TRAFFIC_REQUESTS ? "route" : "dependency",
                      (const char *)nt_dict_key(part).data);
            if (metric->shows == LATENCY)
                put_histogram(out, metric->name, &labels,
                              (struct histogram){nt_latency_bounds, NT_LATENCY_BOUNDS,
                                                 part->buckets, (int64_t)part->time});
            else
                put_labelled(out, metric->name, "", &labels,
                             (double)(metric->shows == ENDED ? part->count : part->failed));
        }
    }
}

static void put_services(const nt_dict *services, nt_buf *out) {
    put_typed_head(out, "gc_pause_seconds", "histogram", "Pauses for garbage collection.");
    for (const nt_service_totals *totals = NULL; (totals = nt_dict_next(services, totals));)
        put_pauses(totals, out);
    for (size_t c = 0; c < NT_COUNT(service_columns); c++) {
        put_head(out, service_columns[c].name, service_columns[c].help);
        for (const nt_service_totals *totals = NULL; (totals = nt_dict_next(services, totals));)
            put_sample(out, service_columns[c].name, "service", nt_service_totals_name(totals),
                       read_column(&service_columns[c], totals));
    }
    for (size_t i = 0; i < NT_COUNT(traffic_metrics); i++)
        put_traffic(services, &traffic_metrics[i], out);
}

/* Pods come and go, so their names are on this one series, and only while a process is attached. */
static void put_places(const struct core *core, nt_buf *out) {
    NT_CLEANUP(nt_dict_deinit) nt_dict seen = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf place = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf labels = {0};

    put_head(out, "service_info", "Where the service's attached processes run.");
    NT_LIST_FOR_EACH (struct process, process, &core->processes.list, link) {
        if (!process_is_attached(process) || seen.count == PLACES_MAX)
            continue;
        nt_buf_clear(&place);
        nt_process_labels_put_place(&place, &process->labels);
        nt_buf_clear(&labels);
        put_label(&labels, "service", process_name(process));

        const char *value = nt_buf_text(&place);
        for (nt_process_label label = 0; !place.failed && label < NT_PROCESS_LABELS; label++) {
            if (!(nt_process_label_table[label].shown & NT_SHOWN_AS_PLACE))
                continue;
            if (*value) {
                nt_buf_put_u8(&labels, ',');
                put_label(&labels, nt_process_label_table[label].key, value);
            }
            value += strlen(value) + 1;
        }
        if (nt_dict_find(&seen, nt_buf_span(&labels)))
            continue;
        out->failed |= place.failed || !nt_dict_insert(&seen, nt_buf_span(&labels), 0);
        put_labelled(out, "service_info", "", &labels, 1);
    }
}

void prometheus_write(const struct core *core, nt_buf *out) {
    NT_CLEANUP(figures_deinit) struct figures figures = {0};

    out->failed |= figures_gather(&figures, core) < 0;
    put_identity(core, out);
    put_places(core, out);
    for (size_t i = 0; i < figures.list.count; i++)
        if (figures.list.items[i].metric)
            put_figure(&figures.list.items[i], out);
    if (core->recorder.totals.services.count)
        put_services(&core->recorder.totals.services, out);
}
