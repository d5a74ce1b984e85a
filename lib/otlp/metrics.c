#include "lib/otlp/metrics.h"

#include "lib/store/summary.h"

#define RECORDER_KEY 0

/* A process without readings of its usage is collected with its first event after this long. */
#define COLLECT_AFTER (15 * NT_SECOND)

/* The daemon reads the usage every 10 s, so a silence this long is a break in the recording. */
#define SILENCE_MAX (35 * NT_SECOND)

static void remove_resource(nt_otlp_metrics *metrics, nt_otlp_resource *resource) {
    nt_otlp_resource_deinit(resource, &metrics->shared);
    nt_dict_remove(&metrics->resources, resource);
}

static nt_otlp_resource *find_resource(nt_otlp_metrics *metrics, uint64_t key) {
    return nt_dict_insert(&metrics->resources, (nt_span){(const uint8_t *)&key, sizeof(key)},
                          sizeof(nt_otlp_resource));
}

static int collect(nt_otlp_metrics *metrics, nt_otlp_resource *resource, int64_t time) {
    NT_CLEANUP(nt_buf_deinit) nt_buf items = {0};
    nt_otlp_history *history = &resource->history;

    /* Receivers keep times in milliseconds, and refuse two points for one. */
    history->collected = NT_MAX(time, history->collected + NT_MILLISECOND);

    uint64_t count = nt_otlp_totals_write(&resource->totals, (unsigned)history->recorded,
                                          history->collected, &items);
    history->recorded = history->changed = 0;
    return nt_otlp_outbox_add(metrics->outbox, NT_OTLP_METRICS, &resource->attributes, &items,
                              count);
}

/* Sends what has changed since the last points, for a resource whose series end here. */
static int collect_last(nt_otlp_metrics *metrics, nt_otlp_resource *resource) {
    return resource->history.changed ? collect(metrics, resource, resource->history.heard) : 0;
}

static bool is_event(const nt_derived *derived, nt_recorder_event_kind kind) {
    return derived->kind == NT_RECORDER && derived->recorder->kind == kind;
}

static bool in_later_interval(int64_t time, int64_t earlier) {
    return time / NT_SUMMARY_INTERVAL > earlier / NT_SUMMARY_INTERVAL;
}

/* Finds the process's totals, and begins new ones after a break or a step back of the clock. */
static int resource_of(nt_otlp_metrics *metrics, const nt_derived *derived,
                       nt_otlp_resource **out) {
    const nt_process *process = nt_derived_process(derived);
    nt_otlp_resource *resource =
        find_resource(metrics, process->identity.pid ? nt_otlp_process_key(process) : RECORDER_KEY);
    int64_t time = nt_derived_end(derived);
    int r = 0;

    if (!resource)
        return -ENOMEM;
    *out = resource;
    if (!process->identity.pid)
        return 0;

    nt_otlp_history *history = &resource->history;
    if (!history->heard || time - history->heard > SILENCE_MAX ||
        is_event(derived, NT_RECORDER_ATTACH) ||
        (is_event(derived, NT_RECORDER_USAGE) && time < history->collected - NT_SECOND)) {
        r = collect_last(metrics, resource);

        int64_t start = NT_MIN(NT_MAX(derived->start, history->collected), time);
        nt_otlp_resource_deinit(resource, &metrics->shared);
        *history = (nt_otlp_history){.collected = start, .stale = true};
    }
    history->heard = NT_MAX(history->heard, time);

    /* An event that changes a process's labels is published first, so they are read at the next. */
    if (history->stale) {
        nt_buf_clear(&resource->attributes);
        nt_otlp_add_resource(&resource->attributes, &metrics->outbox->host, process);
    }
    history->stale = derived->kind == NT_RECORDER && !is_event(derived, NT_RECORDER_USAGE);
    return r;
}

/* Once in each interval, this sends the recorder's totals and forgets the silent processes. */
static int collect_recorder(nt_otlp_metrics *metrics, int64_t time) {
    nt_otlp_resource *recorder = find_resource(metrics, RECORDER_KEY);
    int r = 0;

    if (!recorder)
        return -ENOMEM;
    if (time < recorder->history.collected - SILENCE_MAX)
        nt_otlp_resource_deinit(recorder, &metrics->shared);
    if (!in_later_interval(time, recorder->history.collected))
        return 0;
    for (nt_otlp_resource *next = nt_dict_next(&metrics->resources, NULL); next && r >= 0;) {
        nt_otlp_resource *resource = next;

        next = nt_dict_next(&metrics->resources, resource);
        if (resource != recorder && llabs(time - resource->history.heard) > 2 * SILENCE_MAX) {
            r = collect_last(metrics, resource);
            remove_resource(metrics, resource);
        }
    }

    /* The series that were made before any time was known start now. */
    for (nt_otlp_metric metric = 0; metric < NT_OTLP_METRIC_COUNT; metric++)
        for (nt_otlp_series *at = NULL; (at = nt_dict_next(&recorder->totals.series[metric], at));)
            at->start = at->start ?: time;
    nt_buf_clear(&recorder->attributes);
    nt_otlp_add_resource(&recorder->attributes, &metrics->outbox->host, NULL);
    return r < 0 ? r : collect(metrics, recorder, time);
}

static int notice(void *context, void **state NT_UNUSED, const nt_derived *derived) {
    nt_otlp_metrics *metrics = context;
    int64_t time = nt_derived_end(derived);
    bool is_host = !nt_derived_process(derived)->identity.pid;

    if (metrics->outbox->muted || time <= 0 || (is_host && derived->kind != NT_LOSS))
        return 0;

    nt_otlp_resource *resource;
    int r = resource_of(metrics, derived, &resource);
    if (r >= 0)
        r = nt_otlp_resource_add(resource, &metrics->shared, derived);
    if (r < 0 || is_host)
        return r;

    int64_t collected = resource->history.collected;
    if (is_event(derived, NT_RECORDER_DETACH)) {
        r = collect_last(metrics, resource);
        remove_resource(metrics, resource);
    } else if (is_event(derived, NT_RECORDER_USAGE) ? in_later_interval(time, collected)
                                                    : time - collected > COLLECT_AFTER) {
        r = collect(metrics, resource, time);
    } else {
        return 0;
    }
    return r < 0 ? r : collect_recorder(metrics, time);
}

int nt_otlp_metrics_drop(nt_otlp_metrics *metrics, const nt_derived *about, nt_otlp_signal signal,
                         const char *reason, uint64_t count) {
    if (!metrics->subscriber.wanted || (about && metrics->outbox->muted) || !count)
        return 0;

    nt_otlp_resource *resource = about ? NULL : find_resource(metrics, RECORDER_KEY);
    if (about ? resource_of(metrics, about, &resource) < 0 : !resource)
        return -ENOMEM;
    return nt_otlp_resource_drop(resource, &metrics->shared, signal, reason, count);
}

void nt_otlp_metrics_init(nt_otlp_metrics *metrics, nt_analysis *analysis, nt_otlp_outbox *outbox) {
    *metrics = (nt_otlp_metrics){
        .subscriber = {.in_parts = true, .context = metrics, .notice = notice}, .outbox = outbox};
    if (!analysis)
        return;
    for (nt_derived_kind kind = 0; kind < NT_DERIVED_KINDS; kind++)
        if (nt_otlp_resource_counts(kind) || kind == NT_RECORDER)
            metrics->subscriber.wanted |= NT_WANT(kind);
    nt_analysis_subscribe(analysis, &metrics->subscriber);
}

void nt_otlp_metrics_deinit(nt_otlp_metrics *metrics) {
    while (metrics->resources.count)
        remove_resource(metrics, nt_dict_next(&metrics->resources, NULL));
    nt_dict_deinit(&metrics->resources);
    nt_buf_deinit(&metrics->shared.scratch);
}

void nt_otlp_metrics_save(const nt_otlp_metrics *metrics, nt_buf *out) {
    nt_buf_put_varuint(out, metrics->resources.count);
    for (const nt_otlp_resource *at = NULL; (at = nt_dict_next(&metrics->resources, at));) {
        nt_buf_put_span(out, nt_dict_key(at));
        nt_otlp_resource_save(at, out);
    }
}

int nt_otlp_metrics_load(nt_otlp_metrics *metrics, nt_cursor *cursor) {
    int r = 0;

    for (uint64_t left = nt_cursor_varuint(cursor); left && !cursor->failed && r >= 0; left--) {
        nt_otlp_resource *resource = find_resource(metrics, nt_cursor_u64(cursor));

        r = resource ? nt_otlp_resource_load(resource, &metrics->shared, cursor) : -ENOMEM;
    }
    return r;
}
