/*
 * All that the analysis stage knows of one process: whether it is attached, what is being recorded,
 * its last usage, and its tracker. It takes the process's records and publishes derived events,
 * without regard to any range.
 *
 * A recorder that is killed never says so, and files can be missing. The recording then counts as
 * having ended at the process's last record. The daemon writes its usage every 10 s, which makes a
 * longer silence a sign of that.
 */
#pragma once

#include "lib/analysis/tracker.h"
#include "lib/analysis/usage.h"

/* It must not move. */
typedef struct nt_process_state {
    nt_thread *own; /* This is the process's own row, and its reference holds the process. */
    const nt_clock *clock;
    bool attached;
    bool exited;
    bool has_events; /* It has had some since its last Detach, besides the names of its methods. */
    bool closed;     /* The range has ended. */
    bool in_rundown;
    bool is_steady;  /* Another event would change nothing here but `heard`. */
    int64_t since;   /* This is what its Attach said, in UTC. */
    int64_t heard;   /* This is the time of its last record. */
    int64_t covered; /* NT_COVERAGE has been published up to here. */

    /*
     * StillOpen events are news only after a gap, before any other event, and all at one time.
     * This is the latest time at which one can be.
     */
    int64_t adopt_until;

    nt_sessions sessions;
    nt_usage usage;
    nt_tracker tracker;
} nt_process_state;

/* Borrows `clock`. The caller goes on to set up `tracker`. Needs deinit even after a failure. */
int nt_process_state_init(nt_process_state *state, const nt_record *first, const nt_clock *clock);
void nt_process_state_deinit(nt_process_state *state);

/* `event` is the record as a recorder event, or NULL if it is none. */
int nt_process_state_take(nt_process_state *state, const nt_record *record,
                          const nt_recorder_event *event);

/* Does the same for an event that needs no more than its time noted. Returns false for others. */
static inline bool nt_process_state_skim(nt_process_state *state, const nt_record *record) {
    if (!nt_tracker_ignores(&state->tracker, record->metadata) || record->time < state->heard ||
        !state->is_steady)
        return false;
    state->heard = record->time;
    return true;
}

/* Takes a record from after the range, for what it says about the time before `until`. */
int nt_process_state_look_ahead(nt_process_state *state, const nt_record *record,
                                const nt_recorder_event *event, int64_t until);

/* Events were discarded before `time`, and some may have been this process's. */
int nt_process_state_doubt(nt_process_state *state, int64_t time);

/* The recording has gone on up to `time`. Publishes the coverage, and parts of what is open. */
int nt_process_state_advance(nt_process_state *state, int64_t time);

/* Returns whether it is attached, and not so long silent that its recorder must have gone. */
bool nt_process_state_is_recorded(const nt_process_state *state, int64_t time);

/* The range or the input ends at `time`, while the recording goes on. */
int nt_process_state_close(nt_process_state *state, int64_t time);

/* The recording ended with the last record, and nothing said so. */
int nt_process_state_cut_off(nt_process_state *state);
