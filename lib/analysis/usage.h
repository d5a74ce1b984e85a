/*
 * Turns the recorder's readings of a process's usage, which are totals, into what it used when.
 *
 * What was added between two readings is shared out evenly over that time, in pieces that each lie
 * within one interval of a summary. Date a piece by its middle.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/base/clock.h"

/* Zeroed, it has had no reading. */
typedef struct nt_usage {
    bool known;
    int64_t time, cpu, throttled, peak_rss;
    nt_resources resources; /* These went with that reading. */

    bool has_latest; /* Files of the first release have no Resources events. */
    nt_resources latest;
} nt_usage;

/* Takes a Resources event, whose figures go with the readings that follow. */
static inline void nt_usage_take_resources(nt_usage *usage, const nt_recorder_event *event) {
    usage->has_latest = true;
    usage->latest = event->resources;
}

/* Takes a Usage event, and publishes NT_USAGE and NT_MEMORY. */
int nt_usage_take(nt_usage *usage, const nt_record *record, const nt_recorder_event *event,
                  nt_clock clock, nt_observer observer);

/* Reduces the amounts of an NT_USAGE to those of `part` of a time that was `whole`. */
void nt_usage_scale(nt_derived *usage, int64_t part, int64_t whole);
