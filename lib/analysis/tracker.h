/*
 * The part of the analysis stage that turns the events of one process's runtime and EventSources
 * into derived events, as they come and in bounded memory. It knows what is open.
 *
 * A malformed event is ignored. The only errors are -ENOMEM and the observer's.
 */
#pragma once

#include "lib/analysis/activities.h"
#include "lib/analysis/collections.h"
#include "lib/analysis/heap-dumps.h"
#include "lib/analysis/heap-sizes.h"
#include "lib/analysis/pool.h"
#include "lib/analysis/requests.h"
#include "lib/analysis/series-limits.h"
#include "lib/analysis/waits.h"

/* These kinds come from the events of EventSources. */
#define NT_WANT_CUSTOM (NT_WANT(NT_ACTIVITY) | NT_WANT(NT_SERIES_LIMIT) | NT_WANT_REQUESTS)

/* Zero it, call nt_tracker_init(), and do not move it. */
typedef struct nt_tracker {
    unsigned wanted; /* It skips the events that none of these kinds need. */
    nt_observer observer;

    nt_collections collections;
    nt_heap_dumps *heap_dumps; /* It is NULL unless they are wanted. */
    nt_heap_sizes heap;
    nt_waits waits;
    nt_activities activities;
    nt_requests requests;
    nt_side_table request_events; /* This has the nt_request_event, if any, of each type. */
    bool unasked[NT_ORIGINS];     /* These are recorded only as requests, and not as activities. */
    nt_pool pool;
    nt_series_limits limits;
    struct {
        nt_map rounds; /* This has the last round in which each thread was sampled. */
        uint64_t round;
        int64_t began;
        int64_t interval; /* It is zero until the first round. */
    } sampler;
    int64_t first;        /* The owner sets this to the time of the first record. */
    int64_t range_from;   /* It sets this to the time before which subscribers are told nothing. */
    int64_t random_until; /* Until then, allocation ticks would only repeat random samples. */
    struct {
        nt_interval began[NT_DERIVED_KINDS]; /* Those published without their end began in this. */
        int64_t time;                        /* This is when one was last published so. */
    } given_up;
    nt_map late_ends;   /* This has the true times of ends that a file says were written late. */
    nt_metadata *plain; /* This is the last type that was neither a Start nor a Stop. */
    nt_buf text;
} nt_tracker;

/* The open activities may take `memory_limit`, and the open requests and calls as much again. */
void nt_tracker_init(nt_tracker *tracker, unsigned wanted, nt_observer observer,
                     size_t memory_limit);

/* Takes a zeroed one too. */
void nt_tracker_deinit(nt_tracker *tracker);

/* Call it when the sessions have changed. */
void nt_tracker_see_sessions(nt_tracker *tracker, const nt_sessions *sessions);

/* Takes an event that is not the recorder's. */
int nt_tracker_take(nt_tracker *tracker, const nt_record *record);

/* Returns whether nt_tracker_take() would do nothing with this type, as with most of a flood. */
static inline bool nt_tracker_ignores(const nt_tracker *tracker, const nt_metadata *metadata) {
    return !tracker->waits.threads.count && metadata &&
           (metadata == tracker->plain ||
            (metadata->known_provider == NT_PROVIDER_OTHER && !(tracker->wanted & NT_WANT_CUSTOM)));
}

/* Takes a StillOpen event, which tells of something that this tracker has not seen begin. */
int nt_tracker_adopt(nt_tracker *tracker, const nt_record *record, const nt_recorder_event *event,
                     int64_t began);

/* Returns the word for a kind in a StillOpen event. */
const char *nt_tracker_word(nt_derived_kind kind);

/*
 * Events of this thread are missing, or for zero those of any thread. This is the one rule for what
 * a gap interrupts: all that was open there is published as NT_END_LOST, so that one thing's start
 * is never paired with another's end.
 */
int nt_tracker_interrupt(nt_tracker *tracker, uint64_t local_tid, int64_t time);

/* Publishes what is open. `sessions` is for nt_activities_sweep(). */
int nt_tracker_sweep(nt_tracker *tracker, const nt_sweep *sweep, const nt_sessions *sessions);
