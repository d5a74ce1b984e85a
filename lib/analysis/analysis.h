/*
 * The one analysis stage. It follows the merger, in the daemon and for files alike, decodes each
 * event once, and publishes derived events (derived.h). Triggers, forwards, metrics, summaries,
 * reports and exports all subscribe to it, so they cannot disagree about what happened.
 *
 * It knows which pauses, waits, activities, requests and calls are open. Each is published when it
 * ends, when its end is lost, or when the range or its recording ends first. What overlaps an edge
 * of the range is clipped to it.
 *
 * It holds each process until its Detach, so release it before the merger. The only errors are
 * -ENOMEM and the subscribers'.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/store/reader.h"

#define NT_SUBSCRIBERS_MAX 8
#define NT_ANALYSIS_RECENT 256

/*
 * Each hook may be NULL. `state` is the subscriber's own pointer for the process: it starts as
 * NULL, and `forget` gets it, unless it is still NULL, when the stage lets go of the process.
 */
typedef struct nt_subscriber {
    unsigned wanted; /* It has NT_WANT() of each kind to notice. */

    /*
     * A subscriber that adds up as time goes by gets a long pause or lock wait in parts, about
     * every 10 s. The parts after the first are `repeated`, and all but the last are NT_ONGOING.
     */
    bool in_parts;

    bool peeks; /* See nt_analysis_peek(). */

    /*
     * It writes the records out, so at a range's start it needs a StillOpen event for all that is
     * open, wanted or not. Following everything up to there can cost more than the rest together.
     */
    bool copies;

    void *context;

    /* Gets each record in the range, ahead of what is derived from it. */
    int (*take)(void *context, void **state, const nt_record *record, nt_error *error);
    int (*notice)(void *context, void **state, const nt_derived *derived);
    void (*forget)(void *context, void *state);
} nt_subscriber;

/* It must not move. */
typedef struct nt_analysis {
    /* The owner may change these: the clock at any time, and the others before the first record. */
    nt_clock clock; /* It leads from the records' timeline to UTC. */
    nt_interval range;
    bool restates;            /* At the range's start, `take` gets what a new file would repeat. */
    unsigned follows;         /* These kinds are tracked even if no subscriber wants them. */
    size_t activities_memory; /* See nt_tracker_init(). */

    const nt_subscriber *subscribers[NT_SUBSCRIBERS_MAX];
    size_t subscriber_count;
    nt_list processes;
    nt_map by_serial;
    struct nt_analyzed *recent[NT_ANALYSIS_RECENT]; /* This is a cache in front of that map. */
    bool in_range;
    nt_metadata *still_open;
    nt_buf texts;
} nt_analysis;

/* Its range is all time. */
void nt_analysis_init(nt_analysis *analysis, nt_clock clock);

/* It calls `forget`, so it comes before the subscribers are released. Takes a zeroed one too. */
void nt_analysis_deinit(nt_analysis *analysis);

/* Borrows `subscriber`. This must come before the first record. */
void nt_analysis_subscribe(nt_analysis *analysis, const nt_subscriber *subscriber);

int nt_analysis_take(nt_analysis *analysis, const nt_record *record, nt_error *error);
nt_consumer nt_analysis_consumer(nt_analysis *analysis);

/* All records up to `time` have been taken, and more will come. Brings the subscribers up to it. */
int nt_analysis_advance(nt_analysis *analysis, int64_t time);

/*
 * This is for an owner that reads on for months and never advances. It lets go of the processes
 * whose recording broke off unsaid, long before `time`.
 */
void nt_analysis_forget_gone(nt_analysis *analysis, int64_t time);

/*
 * All records up to `time` have been taken. Shows the lock waits and requests that are surely open
 * then to the subscribers that `peek` and want them, as NT_ONGOING and from their start.
 */
int nt_analysis_peek(nt_analysis *analysis, int64_t time);

/* No record will follow, and the input is whole up to `end`. Publishes what is still open. */
int nt_analysis_finish(nt_analysis *analysis, int64_t end, nt_error *error);

/* Takes the clock and the range from the reader, whose selection has margins, runs and finishes. */
int nt_analysis_read(nt_analysis *analysis, nt_reader *reader, nt_error *error);

/*
 * Gives `consumer` a StillOpen event at `time` for what is open in `process`, or in every attached
 * process for NULL. A file that has them stands alone, though the starts lie before it.
 */
int nt_analysis_restate_open(nt_analysis *analysis, const nt_process *process, int64_t time,
                             nt_consumer consumer, nt_error *error);
