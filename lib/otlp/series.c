#include "lib/otlp/series.h"

#include "lib/analysis/topics.h"
#include "lib/base/clock.h"
#include "lib/base/protobuf.h"

#define CUMULATIVE 2
#define PARTS_OF_A_CPU 1000

#define GC NT_TOPIC(NT_TOPIC_GC)
#define POOL NT_TOPIC(NT_TOPIC_THREAD_POOL)
#define LOCKS NT_TOPIC(NT_TOPIC_LOCKS)
#define REQUESTS NT_TOPIC(NT_TOPIC_REQUESTS)
#define CALLS NT_TOPIC(NT_TOPIC_CALLS)
#define ALWAYS NT_TOPIC(NT_TOPICS)

/* The numbers of the messages' fields. */
enum {
    METRIC_NAME = 1,
    METRIC_DESCRIPTION = 2,
    METRIC_UNIT = 3,
    METRIC_SUM = 7,
    METRIC_HISTOGRAM = 9,
    DATA_POINT = 1,
    DATA_TEMPORALITY = 2,
    SUM_IS_MONOTONIC = 3,
    POINT_START = 2,
    POINT_TIME = 3,
    NUMBER_REAL = 4,
    NUMBER_INTEGER = 6,
    NUMBER_ATTRIBUTE = 7,
    HISTOGRAM_COUNT = 4,
    HISTOGRAM_SUM = 5,
    HISTOGRAM_BUCKETS = 6,
    HISTOGRAM_BOUNDS = 7,
    HISTOGRAM_ATTRIBUTE = 9,
};

const nt_otlp_metric_info nt_otlp_metric_table[NT_OTLP_METRIC_COUNT] = {
    [NT_OTLP_CPU_TIME] = {"process.cpu.time", "s", NT_OTLP_COUNTER, 0,
                          "CPU time, in user and system mode together."},
    [NT_OTLP_THROTTLED_TIME] = {"nettraced.cpu.throttled.time", "s", NT_OTLP_COUNTER, 0,
                                "Time for which the process's whole cgroup was throttled."},
    [NT_OTLP_CPU_WAIT_TIME] = {"nettraced.cpu.wait.time", "s", NT_OTLP_COUNTER, 0,
                               "Time that its threads together waited for a CPU."},
    [NT_OTLP_CPU_LIMIT] = {"nettraced.cpu.limit", "{cpu}", NT_OTLP_UP_DOWN_COUNTER, 0,
                           "The CPU quota of its cgroup."},
    [NT_OTLP_MEMORY_USAGE] = {"process.memory.usage", "By", NT_OTLP_UP_DOWN_COUNTER, 0,
                              "Resident memory."},
    [NT_OTLP_WORKING_SET] = {"dotnet.process.memory.working_set", "By", NT_OTLP_UP_DOWN_COUNTER, 0,
                             "Resident memory."},
    [NT_OTLP_MEMORY_LIMIT] = {"nettraced.memory.limit", "By", NT_OTLP_UP_DOWN_COUNTER, 0,
                              "The memory limit of its cgroup."},
    [NT_OTLP_THREADS] = {"process.thread.count", "{thread}", NT_OTLP_UP_DOWN_COUNTER, 0,
                         "Threads."},
    [NT_OTLP_DESCRIPTORS] = {"process.unix.file_descriptor.count", "{file_descriptor}",
                             NT_OTLP_UP_DOWN_COUNTER, 0, "Open file descriptors."},
    [NT_OTLP_FAULTS] = {"process.paging.faults", "{fault}", NT_OTLP_COUNTER, 0, "Page faults."},
    [NT_OTLP_COLLECTIONS] = {"dotnet.gc.collections", "{collection}", NT_OTLP_COUNTER, GC,
                             "Collections, by the oldest generation that each collected."},
    [NT_OTLP_PAUSE_TIME] = {"dotnet.gc.pause.time", "s", NT_OTLP_COUNTER, GC,
                            "Time for which the collector stopped all threads."},
    [NT_OTLP_ALLOCATED] = {"dotnet.gc.heap.total_allocated", "By", NT_OTLP_COUNTER, GC,
                           "An estimate of the bytes allocated, from what collections found."},
    [NT_OTLP_HEAP_SIZE] = {"dotnet.gc.last_collection.heap.size", "By", NT_OTLP_UP_DOWN_COUNTER, GC,
                           "The heap after the last collection, with its free space."},
    [NT_OTLP_COMMITTED] = {"dotnet.gc.last_collection.memory.committed_size", "By",
                           NT_OTLP_UP_DOWN_COUNTER, GC,
                           "What the collector had committed after the last collection."},
    [NT_OTLP_POOL_THREADS] = {"dotnet.thread_pool.thread.count", "{thread}",
                              NT_OTLP_UP_DOWN_COUNTER, POOL, "Threads in the pool."},
    [NT_OTLP_STARVATIONS] = {"nettraced.thread_pool.starvations", "{starvation}", NT_OTLP_COUNTER,
                             POOL, "Threads that the pool added because work stood queued."},
    [NT_OTLP_CONTENTIONS] = {"dotnet.monitor.lock_contentions", "{contention}", NT_OTLP_COUNTER,
                             LOCKS, "Waits for a lock."},
    [NT_OTLP_LOCK_WAIT_TIME] = {"nettraced.monitor.wait.time", "s", NT_OTLP_COUNTER, LOCKS,
                                "Time that its threads together waited for locks."},
    [NT_OTLP_EXCEPTIONS] = {"dotnet.exceptions", "{exception}", NT_OTLP_COUNTER,
                            NT_TOPIC(NT_TOPIC_EXCEPTIONS), "Exceptions thrown, caught or not."},
    [NT_OTLP_REQUESTS] = {"http.server.request.duration", "s", NT_OTLP_HISTOGRAM, REQUESTS,
                          "Requests that were seen to end. With nettraced.partial they are only "
                          "some, and nettraced.requests.estimated has the rate."},
    [NT_OTLP_UNTIMED_REQUESTS] = {"nettraced.requests.untimed", "{request}", NT_OTLP_COUNTER,
                                  REQUESTS, "Requests whose duration is unknown."},
    [NT_OTLP_ESTIMATED_REQUESTS] = {"nettraced.requests.estimated", "{request}", NT_OTLP_COUNTER, 0,
                                    "Requests that were seen to end, and between bursts of "
                                    "recording an estimate from the rate in the last."},
    [NT_OTLP_HTTP_CALLS] = {"http.client.request.duration", "s", NT_OTLP_HISTOGRAM, CALLS,
                            "HTTP calls that were seen to end."},
    [NT_OTLP_DATABASE_CALLS] = {"db.client.operation.duration", "s", NT_OTLP_HISTOGRAM, CALLS,
                                "Database commands that were seen to end."},
    [NT_OTLP_UNTIMED_CALLS] = {"nettraced.calls.untimed", "{call}", NT_OTLP_COUNTER, CALLS,
                               "Calls and commands whose duration is unknown."},
    [NT_OTLP_RECORDED_TIME] = {"nettraced.recorded.time", "s", NT_OTLP_COUNTER, ALWAYS,
                               "Time for which each topic was being recorded."},
    [NT_OTLP_LOST_EVENTS] = {"nettraced.events.lost", "{event}", NT_OTLP_COUNTER, ALWAYS,
                             "Events that are missing from the recording."},
    [NT_OTLP_UNCOUNTED_LOSSES] = {"nettraced.events.uncounted_losses", "{loss}", NT_OTLP_COUNTER,
                                  ALWAYS, "Times that an unknown number of events may be missing."},
    [NT_OTLP_DROPPED] = {"nettraced.otlp.dropped", "{item}", NT_OTLP_COUNTER, ALWAYS,
                         "Log records and data points that were not sent, or not taken."},
};

static size_t size_of(nt_otlp_metric metric) {
    bool is_histogram = nt_otlp_metric_table[metric].instrument == NT_OTLP_HISTOGRAM;

    return sizeof(nt_otlp_series) + (is_histogram ? sizeof(nt_latencies) : 0);
}

void nt_otlp_totals_deinit(nt_otlp_totals *totals) {
    for (nt_otlp_metric metric = 0; metric < NT_OTLP_METRIC_COUNT; metric++)
        nt_dict_deinit(&totals->series[metric]);
}

nt_otlp_series *nt_otlp_totals_find(nt_otlp_totals *totals, nt_otlp_metric metric,
                                    const nt_buf *attributes, int64_t start) {
    nt_span key = attributes->size ? nt_buf_span(attributes) : nt_span_of("");
    nt_otlp_series *series =
        attributes->failed ? NULL : nt_dict_insert(&totals->series[metric], key, size_of(metric));

    if (series) {
        series->start = series->start ?: start;
        series->touched = true;
    }
    return series;
}

static void put_histogram(nt_buf *out, const nt_latencies *histogram) {
    double bounds[NT_LATENCY_BOUNDS];

    for (size_t i = 0; i < NT_LATENCY_BOUNDS; i++)
        bounds[i] = (double)nt_latency_bounds[i] / NT_SECOND;
    nt_protobuf_fixed64(out, HISTOGRAM_COUNT, histogram->count);
    nt_protobuf_double(out, HISTOGRAM_SUM, (double)histogram->time / NT_SECOND);
    nt_protobuf_bytes(out, HISTOGRAM_BUCKETS,
                      (nt_span){(const uint8_t *)histogram->buckets, sizeof(histogram->buckets)});
    nt_protobuf_bytes(out, HISTOGRAM_BOUNDS, (nt_span){(const uint8_t *)bounds, sizeof(bounds)});
}

static void put_point(nt_buf *out, const nt_otlp_metric_info *info, const nt_otlp_series *series,
                      int64_t time) {
    bool is_histogram = info->instrument == NT_OTLP_HISTOGRAM;
    size_t point = nt_protobuf_open(out, DATA_POINT);

    nt_otlp_put_attributes(out, is_histogram ? HISTOGRAM_ATTRIBUTE : NUMBER_ATTRIBUTE,
                           nt_dict_key(series));
    nt_protobuf_fixed64(out, POINT_START, (uint64_t)series->start);
    nt_protobuf_fixed64(out, POINT_TIME, (uint64_t)time);
    if (is_histogram)
        put_histogram(out, series->histogram);
    else if (strcmp(info->unit, "s") == 0)
        nt_protobuf_double(out, NUMBER_REAL, (double)series->value / NT_SECOND);
    else if (strcmp(info->unit, "{cpu}") == 0)
        nt_protobuf_double(out, NUMBER_REAL, (double)series->value / PARTS_OF_A_CPU);
    else
        nt_protobuf_fixed64(out, NUMBER_INTEGER, (uint64_t)series->value);
    nt_protobuf_close(out, point);
}

uint64_t nt_otlp_totals_write(nt_otlp_totals *totals, unsigned recorded, int64_t time,
                              nt_buf *items) {
    NT_CLEANUP(nt_buf_deinit) nt_buf data = {0};
    uint64_t count = 0;

    for (nt_otlp_metric metric = 0; metric < NT_OTLP_METRIC_COUNT; metric++) {
        const nt_otlp_metric_info *info = &nt_otlp_metric_table[metric];
        uint64_t before = count;

        for (nt_otlp_series *at = NULL; (at = nt_dict_next(&totals->series[metric], at));) {
            if (!at->touched && !(info->topics & (recorded | ALWAYS)))
                continue;
            put_point(&data, info, at, time);
            at->touched = false;
            count++;
        }
        if (count == before)
            continue;
        nt_protobuf_number(&data, DATA_TEMPORALITY, CUMULATIVE);
        if (info->instrument == NT_OTLP_COUNTER)
            nt_protobuf_number(&data, SUM_IS_MONOTONIC, true);

        size_t item = nt_protobuf_open(items, NT_OTLP_SCOPE_ITEM);
        nt_protobuf_bytes(items, METRIC_NAME, nt_span_of(info->name));
        nt_protobuf_bytes(items, METRIC_DESCRIPTION, nt_span_of(info->description));
        nt_protobuf_bytes(items, METRIC_UNIT, nt_span_of(info->unit));
        nt_protobuf_drain(
            items, info->instrument == NT_OTLP_HISTOGRAM ? METRIC_HISTOGRAM : METRIC_SUM, &data);
        nt_protobuf_close(items, item);
    }
    return count;
}

/* Metrics are saved by name, so that a release may add to the table. An empty name ends them. */
void nt_otlp_totals_save(const nt_otlp_totals *totals, nt_buf *out) {
    for (nt_otlp_metric metric = 0; metric < NT_OTLP_METRIC_COUNT; metric++) {
        const nt_dict *all = &totals->series[metric];

        if (!all->count)
            continue;
        nt_buf_put_string(out, nt_span_of(nt_otlp_metric_table[metric].name));
        nt_buf_put_varuint(out, all->count);
        for (const nt_otlp_series *at = NULL; (at = nt_dict_next(all, at));) {
            nt_buf_put_string(out, nt_dict_key(at));
            nt_buf_put(out, at, size_of(metric));
        }
    }
    nt_buf_put_varuint(out, 0);
}

int nt_otlp_totals_load(nt_otlp_totals *totals, nt_cursor *cursor) {
    for (nt_span name; (name = nt_cursor_string(cursor)).size;) {
        nt_otlp_metric metric = 0;

        while (metric < NT_OTLP_METRIC_COUNT &&
               !nt_span_is(name, nt_otlp_metric_table[metric].name))
            metric++;
        if (metric == NT_OTLP_METRIC_COUNT)
            nt_cursor_fail(cursor);
        for (uint64_t left = nt_cursor_varuint(cursor); left && !cursor->failed; left--) {
            nt_otlp_series *series =
                nt_dict_insert(&totals->series[metric], nt_cursor_string(cursor), size_of(metric));

            if (!series)
                return -ENOMEM;
            nt_cursor_copy(cursor, series, size_of(metric));
        }
    }
    return 0;
}
