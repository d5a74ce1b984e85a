/*
 * Says how often the daemon may take a stack snapshot unasked. A second one does the same for
 * allocation bursts, whose causes take the place of stalls. It reads no clock.
 *
 * Each cause backs off by itself, so that a deadlock that lasts for days hides no starvation. All
 * causes together have a small allowance, since each snapshot leaks a little memory in the runtime.
 */
#pragma once

#include "lib/base/bucket.h"

enum stall {
    STALL_STARVATION,
    STALL_OPEN_WAIT,
    STALL_CONVOY,
    STALL_DISK_WAIT,
    STALL_SLOW_REQUESTS,
    STALL_KINDS,
};

#define PACE_CAUSES_MAX 8

/* It lasts as long as the process is known. A zeroed one is ready. */
struct pace {
    struct {
        int64_t seen;    /* This is when the cause was last reported. */
        int64_t allowed; /* This is when it may have the next snapshot. */
        unsigned taken;  /* It has had this many in a row. */
    } causes[PACE_CAUSES_MAX];
    nt_bucket allowance;
    int64_t allowed; /* No snapshot comes before this. */
    uint64_t taken;
};

/* Notes a cause, and returns whether it gets a snapshot. `memory_budget` is zero for none. */
bool pace_allows(struct pace *pace, unsigned cause, uint64_t memory_budget, int64_t time);

/*
 * A snapshot has ended. It stopped the process for about `stalled`, and the budget wants `pause`.
 */
void pace_note_cost(struct pace *pace, int64_t stalled, int64_t pause, int64_t time);

/* Whether snapshots have leaked their whole share of the budget, so that no more will be taken. */
bool pace_is_spent(const struct pace *pace, uint64_t memory_budget);
