#include "lib/otlp/resource.h"

#include <math.h>
#include <stdio.h>

#include "lib/analysis/request-events.h"
#include "lib/analysis/topics.h"
#include "lib/analysis/traffic.h"
#include "lib/base/text.h"

#define OTHER "_OTHER"

/* Once a topic has been off for PAUSE_MIN, its series are marked as partial for PARTIAL_FOR. */
#define PAUSE_MIN NT_SECOND
#define PARTIAL_FOR (10 * NT_MINUTE)

/* The rate of requests is that of the last burst, or of about this much of its end. */
#define RATE_OVER (30 * NT_SECOND)

static const char *const generations[NT_HEAP_PARTS] = {"gen0", "gen1", "gen2", "loh", "poh"};

static const struct {
    nt_topic topic;
    const char *name;
} topics[NT_OTLP_TOPICS] = {
    {NT_TOPIC_GC, "gc"},
    {NT_TOPIC_THREAD_POOL, "thread_pool"},
    {NT_TOPIC_LOCKS, "locks"},
    {NT_TOPIC_EXCEPTIONS, "exceptions"},
    {NT_TOPIC_REQUESTS, "requests"},
    {NT_TOPIC_CALLS, "calls"},
};

/* This is one derived event on its way into a resource's totals. */
struct update {
    nt_otlp_resource *resource;
    nt_otlp_shared *shared;
    const nt_derived *derived;
    nt_buf *attributes; /* They describe the next series, and finding that clears them. */
    int status;
};

static bool has_chosen_names(nt_otlp_metric metric) {
    return metric == NT_OTLP_EXCEPTIONS ||
           nt_otlp_metric_table[metric].instrument == NT_OTLP_HISTOGRAM;
}

static size_t count_named(const nt_otlp_resource *resource) {
    size_t count = 0;

    for (nt_otlp_metric metric = 0; metric < NT_OTLP_METRIC_COUNT; metric++)
        count += has_chosen_names(metric) ? resource->totals.series[metric].count : 0;
    return count;
}

void nt_otlp_resource_deinit(nt_otlp_resource *resource, nt_otlp_shared *shared) {
    shared->named -= count_named(resource);
    nt_otlp_totals_deinit(&resource->totals);
    nt_dict_deinit(&resource->waiting);
    nt_buf_deinit(&resource->attributes);
    resource->history = (nt_otlp_history){0};
}

static void add_partial(struct update *update, nt_otlp_metric metric) {
    const nt_otlp_metric_info *info = &nt_otlp_metric_table[metric];
    const nt_otlp_history *history = &update->resource->history;

    for (size_t i = 0; i < NT_COUNT(topics) && info->instrument != NT_OTLP_UP_DOWN_COUNTER; i++)
        if (info->topics == NT_TOPIC(topics[i].topic) && history->partial_until[i] > history->heard)
            nt_otlp_add_flag(update->attributes, "nettraced.partial");
}

/* Past the limits, a series that a traced process has named is counted with all such others. */
static void limit_names(struct update *update, nt_otlp_metric metric) {
    const nt_dict *all = &update->resource->totals.series[metric];
    nt_span key = nt_buf_span(update->attributes);

    if (update->attributes->failed || nt_dict_find(all, key))
        return;

    int r = all->count < NT_OTLP_SERIES_MAX && update->shared->named < NT_OTLP_ALL_SERIES_MAX;
    if (r && metric != NT_OTLP_EXCEPTIONS)
        r = nt_traffic_admit(&update->resource->waiting, all->count, key);
    if (r > 0)
        return;
    update->status = NT_MIN(update->status, r);
    nt_buf_clear(update->attributes);
    nt_otlp_add_flag(update->attributes, "otel.metric.overflow");
    add_partial(update, metric);
}

/* Returns NULL when out of memory. */
static nt_otlp_series *series_of(struct update *update, nt_otlp_metric metric) {
    nt_otlp_resource *resource = update->resource;
    size_t before = resource->totals.series[metric].count;

    add_partial(update, metric);
    if (has_chosen_names(metric))
        limit_names(update, metric);

    nt_otlp_series *series = nt_otlp_totals_find(&resource->totals, metric, update->attributes,
                                                 resource->history.collected);
    if (has_chosen_names(metric))
        update->shared->named += resource->totals.series[metric].count - before;
    resource->history.changed = true;
    if (!series)
        update->status = -ENOMEM;
    nt_buf_clear(update->attributes);
    return series;
}

/* Adds to a counter, or sets any other metric. A negative value is unknown. `key` may be NULL. */
static void put(struct update *update, nt_otlp_metric metric, int64_t value, const char *key,
                const char *name) {
    if (value < 0)
        return;
    if (key)
        nt_otlp_add_name(update->attributes, key, name);

    nt_otlp_series *series = series_of(update, metric);
    if (series && nt_otlp_metric_table[metric].instrument != NT_OTLP_COUNTER)
        series->value = value;
    else if (series && __builtin_add_overflow(series->value, value, &series->value))
        series->value = INT64_MAX;
}

static void put_plain(struct update *update, nt_otlp_metric metric, int64_t value) {
    put(update, metric, value, NULL, NULL);
}

static void put_generation(struct update *update, nt_otlp_metric metric, size_t generation,
                           uint64_t value) {
    put(update, metric, (int64_t)value, "dotnet.gc.heap.generation", generations[generation]);
}

/* A counter is sent as zero only while its topic is recorded, since else it is unknown. */
static void put_zeros(struct update *update, unsigned on) {
    static const nt_otlp_metric counters[] = {NT_OTLP_PAUSE_TIME, NT_OTLP_STARVATIONS,
                                              NT_OTLP_CONTENTIONS, NT_OTLP_LOCK_WAIT_TIME};

    for (size_t i = 0; i < NT_COUNT(counters); i++)
        if (on & nt_otlp_metric_table[counters[i]].topics)
            put_plain(update, counters[i], 0);
    for (size_t i = 0; i < NT_HEAP_LARGE && (on & NT_TOPIC(NT_TOPIC_GC)); i++)
        put_generation(update, NT_OTLP_COLLECTIONS, i, 0);
    put_plain(update, NT_OTLP_LOST_EVENTS, 0);
}

/* `paused` says for how long requests had not been recorded before this coverage. */
static void estimate_requests(struct update *update, bool is_on, int64_t paused) {
    nt_otlp_history *history = &update->resource->history;
    int64_t duration = update->derived->duration;

    if (is_on) {
        double kept =
            paused ? 0 : NT_MIN((double)RATE_OVER / (double)(history->burst_length + 1), 1);

        history->burst_served = llround(kept * (double)history->burst_served) + history->served;
        history->burst_length = llround(kept * (double)history->burst_length) + duration;
        history->served = 0;
    }

    /* After a pause this long, recording is taken to be off and not between two bursts. */
    if (!update->resource->totals.series[NT_OTLP_ESTIMATED_REQUESTS].count || paused > PARTIAL_FOR)
        return;

    double missed = is_on ? 0
                          : (double)history->burst_served * (double)duration /
                                (double)(history->burst_length + 1);
    put_plain(update, NT_OTLP_ESTIMATED_REQUESTS, llround(NT_MIN(missed, (double)NT_TIME_MAX)));
}

static void on_coverage(struct update *update) {
    const nt_derived *derived = update->derived;
    nt_otlp_history *history = &update->resource->history;
    unsigned on = derived->coverage.topics;

    history->recorded |= on;
    history->ever_recorded |= on;
    put(update, NT_OTLP_RECORDED_TIME, derived->duration, "nettraced.topic", "process");
    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        if (topics[i].topic == NT_TOPIC_REQUESTS)
            estimate_requests(update, on & NT_TOPIC(NT_TOPIC_REQUESTS), history->paused[i]);
        if (on & NT_TOPIC(topics[i].topic)) {
            history->paused[i] = 0;
            put(update, NT_OTLP_RECORDED_TIME, derived->duration, "nettraced.topic",
                topics[i].name);
        } else if (history->ever_recorded & NT_TOPIC(topics[i].topic)) {
            history->paused[i] = nt_time_clamp(history->paused[i] + derived->duration);
            if (history->paused[i] >= PAUSE_MIN)
                history->partial_until[i] = nt_time_clamp(history->heard + PARTIAL_FOR);
        }
    }
    put_zeros(update, on);
}

static void on_usage(struct update *update) {
    const typeof(update->derived->usage) *usage = &update->derived->usage;
    const nt_resources *resources = &usage->resources;

    put_plain(update, NT_OTLP_CPU_TIME, usage->cpu);
    put_plain(update, NT_OTLP_THROTTLED_TIME, usage->throttled);
    put_plain(update, NT_OTLP_CPU_WAIT_TIME, resources->cpu_wait);
    put_plain(update, NT_OTLP_CPU_LIMIT, resources->cpu_limit ?: -1);
    put_plain(update, NT_OTLP_THREADS, resources->threads);
    put_plain(update, NT_OTLP_DESCRIPTORS, resources->descriptors);
    put(update, NT_OTLP_FAULTS, resources->minor_faults, "system.paging.fault.type", "minor");
    put(update, NT_OTLP_FAULTS, resources->major_faults, "system.paging.fault.type", "major");
}

static void on_memory(struct update *update) {
    const typeof(update->derived->memory) *memory = &update->derived->memory;

    if (memory->is_peak)
        return;
    put_plain(update, NT_OTLP_MEMORY_USAGE, (int64_t)memory->rss);
    put_plain(update, NT_OTLP_WORKING_SET, (int64_t)memory->rss);
    put_plain(update, NT_OTLP_MEMORY_LIMIT, (int64_t)memory->limit ?: -1);
}

static void on_pause(struct update *update) {
    put_plain(update, NT_OTLP_PAUSE_TIME, update->derived->duration);
}

static void on_collection(struct update *update) {
    put_generation(update, NT_OTLP_COLLECTIONS, update->derived->gc.generation, 1);
}

static void on_heap(struct update *update) {
    const typeof(update->derived->heap) *heap = &update->derived->heap;

    for (size_t i = 0; i < NT_HEAP_PARTS; i++)
        put_generation(update, NT_OTLP_HEAP_SIZE, i, heap->parts[i]);
    put_plain(update, NT_OTLP_COMMITTED, (int64_t)heap->committed ?: -1);
    put_plain(update, NT_OTLP_ALLOCATED, heap->allocated_in ? (int64_t)heap->allocated : -1);
}

static void on_pool_size(struct update *update) {
    put_plain(update, NT_OTLP_POOL_THREADS, update->derived->pool.threads);
}

static void on_starvation(struct update *update) {
    put_plain(update, NT_OTLP_STARVATIONS, 1);
}

static void on_lock_wait(struct update *update) {
    put_plain(update, NT_OTLP_CONTENTIONS, !update->derived->repeated);
    put_plain(update, NT_OTLP_LOCK_WAIT_TIME, update->derived->duration);
}

static void on_exception(struct update *update) {
    nt_span type = update->derived->exception.type;

    nt_otlp_add_text(update->attributes, "error.type", type.size ? type : nt_span_of(OTHER),
                     NT_OTLP_NAME_MAX);
    put_plain(update, NT_OTLP_EXCEPTIONS, 1);
}

static void on_loss(struct update *update) {
    const typeof(update->derived->loss) *loss = &update->derived->loss;

    if (loss->kind == NT_LOSS_COUNTED)
        put_plain(update, NT_OTLP_LOST_EVENTS, (int64_t)loss->count);
    else
        put_plain(update, NT_OTLP_UNCOUNTED_LOSSES, 1);
}

/* A route is a method, and after a space the path, unless paths are not stored. */
static void add_route(nt_buf *attributes, const char *route) {
    static const char *const methods[] = {"GET",   "POST",    "PUT",   "DELETE", "HEAD",
                                          "PATCH", "OPTIONS", "TRACE", "QUERY",  "CONNECT"};
    nt_cursor cursor = nt_cursor_over(route, strlen(route));
    nt_span method = nt_cursor_until(&cursor, ' ');
    size_t i = 0;

    while (i < NT_COUNT(methods) && !nt_span_is(method, methods[i]))
        i++;
    nt_otlp_add_name(attributes, "http.request.method", i < NT_COUNT(methods) ? methods[i] : OTHER);
    nt_otlp_add_name(attributes, "http.route", (const char *)cursor.at);
}

/* The dependency of an HTTP call is "host:port" or "[::1]:port". No event has the method. */
static void add_server(nt_buf *attributes, const char *dependency) {
    const char *colon = strrchr(dependency, ':');
    nt_span host = nt_span_of(dependency);
    uint64_t port;

    if (colon && nt_text_to_number(nt_span_of(colon + 1), &port)) {
        host.size = (size_t)(colon - dependency);
        nt_otlp_add_number(attributes, "server.port", (int64_t)port);
    }
    if (nt_span_ends_with(host, "]") && nt_span_skip(&host, "["))
        host.size--;
    nt_otlp_add_text(attributes, "server.address", host, NT_OTLP_NAME_MAX);
    nt_otlp_add_name(attributes, "http.request.method", OTHER);
}

static void add_database(nt_buf *attributes, const nt_derived *call) {
    static const char *const systems[NT_ORIGINS] = {
        [NT_ORIGIN_NPGSQL] = "postgresql", [NT_ORIGIN_SQL_CLIENT] = "microsoft.sql_server"};
    const nt_origin *origin =
        call->record ? nt_origin_find(nt_span_of(call->record->metadata->provider)) : NULL;
    const char *system = origin ? systems[origin - nt_origins] : NULL;

    nt_otlp_add_name(attributes, "db.system.name", system ?: "other_sql");
    nt_otlp_add_name(attributes, "nettraced.dependency", call->call.callee.dependency);
}

static void on_traffic(struct update *update) {
    const nt_derived *derived = update->derived;
    const char *name = nt_traffic_name(derived);
    bool is_request = derived->kind == NT_REQUEST;
    nt_outcome outcome = is_request ? derived->request.outcome : derived->call.outcome;
    nt_otlp_metric metric = is_request                                  ? NT_OTLP_REQUESTS
                            : derived->call.callee.kind == NT_CALL_HTTP ? NT_OTLP_HTTP_CALLS
                                                                        : NT_OTLP_DATABASE_CALLS;
    char status[sizeof("65535")];

    if (!name)
        return;
    if (is_request) {
        update->resource->history.served++;
        put_plain(update, NT_OTLP_ESTIMATED_REQUESTS, 1);
    }

    /* The count of a histogram must be that of its buckets. */
    if (!outcome.certain) {
        put(update, is_request ? NT_OTLP_UNTIMED_REQUESTS : NT_OTLP_UNTIMED_CALLS, 1, "error.type",
            outcome.failed ? OTHER : NULL);
        return;
    }
    if (metric == NT_OTLP_REQUESTS)
        add_route(update->attributes, name);
    else if (metric == NT_OTLP_HTTP_CALLS)
        add_server(update->attributes, name);
    else
        add_database(update->attributes, derived);
    if (outcome.status)
        nt_otlp_add_number(update->attributes, "http.response.status_code", outcome.status);

    /* To the conventions, a 4xx is an error for the client but not for the server. */
    snprintf(status, sizeof(status), "%u", outcome.status);
    if (outcome.status / 100 >= (is_request ? 5 : 4))
        nt_otlp_add_name(update->attributes, "error.type", status);
    else if (outcome.failed)
        nt_otlp_add_name(update->attributes, "error.type", OTHER);

    nt_otlp_series *series = series_of(update, metric);
    if (series)
        nt_latencies_add(series->histogram, outcome.failed, NT_MAX(nt_derived_age(derived), 0));
}

static void (*const handlers[NT_DERIVED_KINDS])(struct update *update) = {
    [NT_COVERAGE] = on_coverage,
    [NT_USAGE] = on_usage,
    [NT_MEMORY] = on_memory,
    [NT_GC_PAUSE] = on_pause,
    [NT_COLLECTION] = on_collection,
    [NT_HEAP] = on_heap,
    [NT_POOL_SIZE] = on_pool_size,
    [NT_STARVATION] = on_starvation,
    [NT_LOCK_WAIT] = on_lock_wait,
    [NT_EXCEPTION] = on_exception,
    [NT_LOSS] = on_loss,
    [NT_REQUEST] = on_traffic,
    [NT_CALL] = on_traffic,
};

bool nt_otlp_resource_counts(nt_derived_kind kind) {
    return handlers[kind];
}

int nt_otlp_resource_add(nt_otlp_resource *resource, nt_otlp_shared *shared,
                         const nt_derived *derived) {
    struct update update = {resource, shared, derived, .attributes = &shared->scratch};

    if (handlers[derived->kind])
        handlers[derived->kind](&update);
    return update.status;
}

int nt_otlp_resource_drop(nt_otlp_resource *resource, nt_otlp_shared *shared, nt_otlp_signal signal,
                          const char *reason, uint64_t count) {
    struct update update = {resource, shared, .attributes = &shared->scratch};

    nt_otlp_add_name(update.attributes, "nettraced.signal", nt_otlp_signal_name(signal));
    put(&update, NT_OTLP_DROPPED, (int64_t)NT_MIN(count, INT64_MAX), "nettraced.reason", reason);
    return update.status;
}

void nt_otlp_resource_save(const nt_otlp_resource *resource, nt_buf *out) {
    nt_buf_put(out, &resource->history, sizeof(resource->history));
    nt_buf_put_string(out, nt_buf_span(&resource->attributes));
    nt_otlp_totals_save(&resource->totals, out);
}

int nt_otlp_resource_load(nt_otlp_resource *resource, nt_otlp_shared *shared, nt_cursor *cursor) {
    int64_t words[sizeof(nt_otlp_history) / sizeof(int64_t)];

    nt_otlp_resource_deinit(resource, shared);
    for (size_t i = 0; i < NT_COUNT(words); i++) {
        uint64_t word = nt_cursor_u64(cursor);

        words[i] = (int64_t)NT_MIN(word, NT_TIME_MAX);
    }
    memcpy(&resource->history, words, sizeof(words));
    nt_buf_put_span(&resource->attributes, nt_cursor_string(cursor));

    int r = nt_otlp_totals_load(&resource->totals, cursor);
    shared->named += count_named(resource);
    return r < 0 ? r : nt_buf_status(&resource->attributes);
}
