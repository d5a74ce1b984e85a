/*
 * What a destination should be sent next, and when. It does no I/O: times are monotonic and passed
 * in, as is chance.
 *
 * From outside, a destination that is down looks like a file that it cannot digest. So both back
 * off: each file by its own failures, and the destination by the number of different files that
 * failed since the last success. One bad file thus costs the others a single short pause.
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

/* Set the first three, and zero the rest. */
typedef struct ship_queue {
    int64_t retry_min;
    int64_t retry_max;
    bool gives_up; /* after a few failures, as --once must */
    unsigned streak;
    int64_t paused_until;
    nt_dict setbacks; /* the items that failed */
} ship_queue;

void ship_queue_deinit(ship_queue *queue);

/*
 * Chooses among what is owed: summaries, then snapshots, then other traces, each oldest first.
 * Returns when `item` may be sent, or SHIP_NEVER if there is nothing to try.
 */
int64_t ship_queue_next(const ship_queue *queue, const nt_spool_listing *listing,
                        const nt_receipts *receipts, unsigned takes, int64_t now, ship_item *item);

void ship_queue_delivered(ship_queue *queue, const ship_item *item);

/* `retry_after` is the server's wish, or zero. */
void ship_queue_failed(ship_queue *queue, const ship_item *item, ship_outcome outcome,
                       int64_t retry_after, int64_t now, uint64_t chance);

/* Forgets the failures of files that are no longer in the spool. */
void ship_queue_prune(ship_queue *queue, const nt_spool_listing *listing);
