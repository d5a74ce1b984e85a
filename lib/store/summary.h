/*
 * One line of the summary that lies beside each trace: what one service did in ten seconds of that
 * file. docs/fleet.md defines the format, and sql/ has tables with these columns. A measure may be
 * added without a new version; changing the meaning of one needs one.
 *
 * An event counts in the file that holds it, and in the interval of its true time, even if the
 * daemon then had to discard it. A pause or lock wait of over a second is shared among the lines in
 * which it lasted. A wait is counted in the first of them, and each maximum is the whole length so
 * far.
 *
 * A group is null if it was off for all of the line's time. It is partly recorded if it was off for
 * some of the time or of the processes, in the line of a crash, and where CPU samples were lost.
 *
 * The methods are the callers of `report cpu`, cut at 256 bytes. Their times are exact if the line
 * had up to 32 methods, and else too low by at most 3% of the sampled time. The routes are those
 * that took most time, of the first 64 that the line saw. A request of unknown latency is in no
 * bucket, and empty buckets at the end are left out. So are the arrays of a line without requests,
 * calls or places. Once a file's lines hold 32 MiB of routes and dependencies, further ones count
 * as other, and no more places are listed.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/clock.h"
#include "lib/base/latencies.h"
#include "lib/merge/process-labels.h"
#include "lib/store/names.h"

#define NT_SUMMARY_VERSION 1
#define NT_SUMMARY_INTERVAL (10 * NT_SECOND)
#define NT_SUMMARY_METHODS 10

/* The measures of a group are either all recorded, or not. */
typedef enum nt_summary_group {
    NT_SUMMARY_GC,
    NT_SUMMARY_EXCEPTIONS,
    NT_SUMMARY_LOCKS,
    NT_SUMMARY_THREAD_POOL,
    NT_SUMMARY_CPU,
    NT_SUMMARY_THROTTLING,
    NT_SUMMARY_CPU_SAMPLES,
    NT_SUMMARY_REQUESTS,
    NT_SUMMARY_CALLS,
    NT_SUMMARY_GROUPS,
} nt_summary_group;

typedef enum nt_coverage {
    NT_COVERAGE_NONE, /* The group's measures are written as null. */
    NT_COVERAGE_PARTIAL,
    NT_COVERAGE_FULL,
} nt_coverage;

typedef struct nt_summary_label {
    const char *name; /* It is unique within a file. */
    const char *value;
} nt_summary_label;

/* All lines of a file share this. Everything in it is borrowed. */
typedef struct nt_summary_source {
    nt_stem stem;
    const char *machine_id;
    const nt_summary_label *labels;
    size_t label_count;
} nt_summary_source;

typedef struct nt_summary_method {
    const char *name;
    uint64_t cpu;
} nt_summary_method;

typedef struct nt_summary_part {
    const char *name;
    nt_latencies latencies;
} nt_summary_part;

/* These are the requests that a service served, or the calls that it made. */
typedef struct nt_summary_traffic {
    nt_latencies all;
    uint64_t recorded;            /* They were being recorded for this long, over all processes. */
    const nt_summary_part *parts; /* These are routes or dependencies, and add up to `all`. */
    size_t part_count;
} nt_summary_traffic;

/* Durations are in nanoseconds. A file has at most one row for a service and an interval. */
typedef struct nt_summary_row {
    int64_t time;                          /* This is UTC, anywhere in the interval. */
    const char *labels[NT_PROCESS_LABELS]; /* Only those that are shown in summaries are set. */
    nt_coverage coverage[NT_SUMMARY_GROUPS];
    uint64_t processes;
    uint64_t events;
    uint64_t lost_events;
    uint64_t discarded_events;
    uint64_t late_events;
    uint64_t gc_count;
    uint64_t gc_gen2_count;
    uint64_t gc_pause;
    uint64_t gc_pause_max;
    uint64_t heap_bytes; /* Zero means no reading, and is written as null. */
    uint64_t large_heap_bytes;
    uint64_t exceptions;
    uint64_t lock_waits;
    uint64_t lock_wait;
    uint64_t lock_wait_max;
    uint64_t starvations;
    uint64_t cpu;
    uint64_t rss_bytes; /* Here too, zero is written as null. */
    uint64_t throttled;
    uint64_t cpu_sampled;
    const nt_summary_method *methods; /* These have the most of that time, the hottest first. */
    size_t method_count;
    uint64_t attached; /* This adds up all processes. */
    nt_summary_traffic requests, calls;
    const nt_span *places; /* Each is from nt_process_labels_put_place(). */
    size_t place_count;
} nt_summary_row;

/* Appends one line, with its newline. */
void nt_summary_format(nt_buf *out, const nt_summary_source *source, const nt_summary_row *row);
