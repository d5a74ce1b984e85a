/*
 * Turns one process's records into happenings, as they come and in bounded memory. Keep a tracker
 * for as long as its process, across files, and what spans two of them is reported once.
 *
 * Give it all of the process's records, its losses and story events included: it forgets whatever
 * they interrupt, rather than pair one thing's start with another's end. A malformed event is
 * ignored. The only errors are -ENOMEM and the observer's.
 */
#pragma once

#include "lib/analysis/activities.h"
#include "lib/analysis/collections.h"

/* Zero it, set `wanted` and `observer`, and do not move it. It holds no process or thread. */
typedef struct nt_tracker {
    unsigned wanted; /* NT_WANT() of each kind to report */
    nt_observer observer;

    nt_collections collections;
    nt_activities activities;
    nt_map waits; /* what each thread is in the middle of */
    struct {
        nt_map rounds; /* the last in which each thread was sampled */
        uint64_t round;
        int64_t began;
        int64_t interval; /* zero until the first round */
    } sampler;
    int64_t random_until; /* till then, allocation ticks would only repeat random samples */
    nt_buf text;
} nt_tracker;

/* Also the way to make it forget all that is under way. */
void nt_tracker_deinit(nt_tracker *tracker);

int nt_tracker_take(nt_tracker *tracker, const nt_record *record);
