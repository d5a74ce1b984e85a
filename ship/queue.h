/*
 * Decides which file a destination is sent next, and when. It does no I/O: monotonic times and
 * random numbers are passed in.
 *
 * A failure does not show whether the destination is down or the file is bad. So both back
 * off: each file by its own failures, and the destination by the number of different files that
 * failed since the last success. One bad file thus costs the others a single short pause.
 *
 * Up to half of each wait is taken off at random, and a Retry-After adds up to an hour. A file that
 * the destination rejects (409, 413, 415 or 422), or that cannot be read, waits alone. --once also
 * gives up on a destination whose Retry-After is beyond `retry_max`.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/store/listing.h"
#include "lib/store/receipts.h"
#include "ship/transport.h"

#define SHIP_NEVER INT64_MAX

typedef struct ship_item {
    nt_stem stem;
    unsigned part; /* one NT_PART_* */
} ship_item;

/* The caller sets the first three members, and zeroes the rest. */
typedef struct ship_queue {
    int64_t retry_min;
    int64_t retry_max;
    bool gives_up;         /* after a few failures, as --once must */
    unsigned failed_files; /* different files that failed since the last success */
    int64_t paused_until;
    nt_dict failures; /* for each item that failed, by its file name */
} ship_queue;

void ship_queue_deinit(ship_queue *queue);

/*
 * Chooses among the files with no receipt: summaries, then snapshots, then other traces, each
 * oldest first. Returns when `item` may be sent, or SHIP_NEVER if there is nothing to try.
 */
int64_t ship_queue_next(const ship_queue *queue, const nt_spool_listing *listing,
                        const nt_receipts *receipts, unsigned takes, int64_t now, ship_item *item);

void ship_queue_delivered(ship_queue *queue, const ship_item *item);

/*
 * The wait doubles with each failure. Up to half is taken off at random, so that the hosts of a
 * fleet do not all retry at the same moment.
 */
int64_t ship_backoff(int64_t least, int64_t most, unsigned failures, uint64_t jitter);

/* `retry_after` is the wait that the server asked for, or zero. `jitter` is any random number. */
void ship_queue_failed(ship_queue *queue, const ship_item *item, ship_outcome outcome,
                       int64_t retry_after, int64_t now, uint64_t jitter);

/* Forgets the failures of files that are no longer in the spool. */
void ship_queue_prune(ship_queue *queue, const nt_spool_listing *listing);
