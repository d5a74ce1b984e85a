/*
 * One line of the summary that lies beside each trace: what one service did in ten seconds of that
 * file. docs/fleet.md defines the format, and sql/ has tables with these columns. A measure may be
 * added without a new version; changing the meaning of one needs one.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/clock.h"
#include "lib/store/names.h"

#define NT_SUMMARY_VERSION 1
#define NT_SUMMARY_INTERVAL (10 * NT_SECOND)

/* Measures that are recorded, or not, together. */
typedef enum nt_summary_group {
    NT_SUMMARY_GC,
    NT_SUMMARY_EXCEPTIONS,
    NT_SUMMARY_LOCKS,
    NT_SUMMARY_THREAD_POOL,
    NT_SUMMARY_CPU,
    NT_SUMMARY_THROTTLING,
    NT_SUMMARY_GROUPS,
} nt_summary_group;

typedef enum nt_coverage {
    NT_COVERAGE_NONE, /* the group's measures are written as null */
    NT_COVERAGE_PARTIAL,
    NT_COVERAGE_FULL,
} nt_coverage;

typedef struct nt_summary_label {
    const char *name; /* unique within a file */
    const char *value;
} nt_summary_label;

/* What all lines of a file share. Everything is borrowed. */
typedef struct nt_summary_source {
    nt_stem stem;
    const char *machine_id;
    const nt_summary_label *labels;
    size_t label_count;
} nt_summary_source;

/* Durations are in nanoseconds. A file has at most one row for a service and an interval. */
typedef struct nt_summary_row {
    int64_t time; /* UTC, anywhere in the interval */
    const char *service;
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
    uint64_t heap_bytes; /* zero, for no reading, is written as null */
    uint64_t exceptions;
    uint64_t lock_waits;
    uint64_t lock_wait;
    uint64_t lock_wait_max;
    uint64_t starvations;
    uint64_t cpu;
    uint64_t rss_bytes; /* likewise */
    uint64_t throttled;
} nt_summary_row;

/* Appends one line, with its newline. */
void nt_summary_format(nt_buf *out, const nt_summary_source *source, const nt_summary_row *row);
