/*
 * The metrics that are sent, and the running totals of one resource. Sums and histograms are
 * cumulative, so a point that is sent twice or not at all changes no total at the receiver.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/base/latencies.h"
#include "lib/otlp/outbox.h"

/* docs/otlp.md describes each. */
typedef enum nt_otlp_metric {
    NT_OTLP_CPU_TIME,
    NT_OTLP_THROTTLED_TIME,
    NT_OTLP_CPU_WAIT_TIME,
    NT_OTLP_CPU_LIMIT,
    NT_OTLP_MEMORY_USAGE,
    NT_OTLP_WORKING_SET,
    NT_OTLP_MEMORY_LIMIT,
    NT_OTLP_THREADS,
    NT_OTLP_DESCRIPTORS,
    NT_OTLP_FAULTS,
    NT_OTLP_COLLECTIONS,
    NT_OTLP_PAUSE_TIME,
    NT_OTLP_ALLOCATED,
    NT_OTLP_HEAP_SIZE,
    NT_OTLP_COMMITTED,
    NT_OTLP_POOL_THREADS,
    NT_OTLP_STARVATIONS,
    NT_OTLP_CONTENTIONS,
    NT_OTLP_LOCK_WAIT_TIME,
    NT_OTLP_EXCEPTIONS,
    NT_OTLP_REQUESTS,
    NT_OTLP_UNTIMED_REQUESTS,
    NT_OTLP_ESTIMATED_REQUESTS,
    NT_OTLP_HTTP_CALLS,
    NT_OTLP_DATABASE_CALLS,
    NT_OTLP_UNTIMED_CALLS,
    NT_OTLP_RECORDED_TIME,
    NT_OTLP_LOST_EVENTS,
    NT_OTLP_UNCOUNTED_LOSSES,
    NT_OTLP_DROPPED,
    NT_OTLP_METRIC_COUNT,
} nt_otlp_metric;

typedef enum nt_otlp_instrument {
    NT_OTLP_COUNTER,
    NT_OTLP_UP_DOWN_COUNTER,
    NT_OTLP_HISTOGRAM,
} nt_otlp_instrument;

typedef struct nt_otlp_metric_info {
    const char *name, *unit;
    nt_otlp_instrument instrument;
    unsigned topics; /* It is known while one of these is recorded, and else only when it is set. */
    const char *description;
} nt_otlp_metric_info;

extern const nt_otlp_metric_info nt_otlp_metric_table[NT_OTLP_METRIC_COUNT];

typedef struct nt_otlp_series {
    int64_t start;
    int64_t value;            /* A time is in nanoseconds, and a number of CPUs in thousandths. */
    uint64_t touched;         /* It has been found since it was last written. */
    nt_latencies histogram[]; /* Only a histogram has this. */
} nt_otlp_series;

/* Zeroed, it is ready. */
typedef struct nt_otlp_totals {
    nt_dict series[NT_OTLP_METRIC_COUNT]; /* Their keys are lists of attributes. */
} nt_otlp_totals;

/* This is also the way to empty totals that stay in use. */
void nt_otlp_totals_deinit(nt_otlp_totals *totals);

/* Finds a series, or makes one that counts from `start`. Returns NULL when out of memory. */
nt_otlp_series *nt_otlp_totals_find(nt_otlp_totals *totals, nt_otlp_metric metric,
                                    const nt_buf *attributes, int64_t start);

/* Appends a point for each series that is known, given the `recorded` topics. Returns how many. */
uint64_t nt_otlp_totals_write(nt_otlp_totals *totals, unsigned recorded, int64_t time,
                              nt_buf *items);

/* These carry totals over a restart. Damage fails the cursor, and the only error is -ENOMEM. */
void nt_otlp_totals_save(const nt_otlp_totals *totals, nt_buf *out);
int nt_otlp_totals_load(nt_otlp_totals *totals, nt_cursor *cursor);
