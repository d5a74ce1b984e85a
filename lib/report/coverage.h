/*
 * What was being recorded of one process, and when, as the analysis stage has published it. Other
 * tools' traces do not say, and there only an event proves that its topic was on. Times are UTC.
 */
#pragma once

#include "lib/analysis/topics.h"
#include "lib/base/array.h"
#include "lib/base/clock.h"

typedef enum nt_recorded {
    NT_RECORDED_YES,
    NT_RECORDED_PARTLY,
    NT_RECORDED_NO,
    NT_RECORDED_UNKNOWN, /* The trace does not say, and has no event of the topic. */
} nt_recorded;

typedef struct nt_change {
    int64_t time;
    unsigned topics; /* These are on from then. */
} nt_change;

/* Zeroed, it is ready. The owner sets the first four members. Topics are NT_TOPIC() bits. */
typedef struct nt_coverage_log {
    bool stated;          /* The trace says what was on. */
    unsigned seen;        /* Events have proved these. */
    unsigned unavailable; /* These were asked for, but the runtime cannot send them. */
    unsigned broken;      /* These were shed or had a gap, so even a short break counts. */
    int64_t until;
    NT_ARRAY(nt_change) changes;
} nt_coverage_log;

void nt_coverage_deinit(nt_coverage_log *log);

/* These topics were on during `span`. Nothing was recorded between the last span and this one. */
int nt_coverage_add(nt_coverage_log *log, nt_interval span, unsigned topics);

/* Finds the first stretch within `span` in which the topic is known to have been off. */
bool nt_coverage_find_break(const nt_coverage_log *log, nt_topic topic, nt_interval span,
                            nt_interval *found);

/* Returns for how much of `span` the topic was on, as far as is known. */
int64_t nt_coverage_time(const nt_coverage_log *log, nt_topic topic, nt_interval span);

nt_recorded nt_coverage_verdict(const nt_coverage_log *log, nt_topic topic, nt_interval span);

/* Returns "yes", "partly", "no" or "unknown". */
const char *nt_recorded_name(nt_recorded recorded);
