/*
 * One request or call that has begun, and for a request the account of where its time goes.
 * requests.h decides which events belong to which.
 *
 * It is reference-counted, since a call or a lock wait can outlast its request and still names it.
 *
 * Each moment of a request counts once, for the first of these that applies: a GC pause, a wait for
 * a lock, an open call. The starved pool gets the overlap with the latest starvation, up to what
 * those leave. That includes time in which the request itself ran, and misses short queues. A call
 * that ends while the pool is starved looks longer than it was.
 */
#pragma once

#include "lib/analysis/collections.h"
#include "lib/analysis/pool.h"
#include "lib/analysis/request-events.h"

/* All requests and calls of one process share this, so it must outlive them. */
typedef struct nt_underway_shared {
    const nt_collections *collections;
    const nt_pool *pool;
    size_t bytes; /* They hold this much memory together. */
} nt_underway_shared;

typedef struct nt_underway {
    uint32_t refs;
    uint32_t size;
    nt_underway_shared *shared;
    const nt_origin *origin;
    nt_open open;
    bool doubtful; /* Its end may have been missed, or taken for another's. */
    bool failed;
    bool finished;
    uint16_t status;
    int64_t paused; /* This is what nt_collections_paused() gave at its start, or at `mark`. */

    /* These are for requests.c. Each key is zero if there is none. */
    nt_list by_age, in_group;
    nt_guid id;
    uint64_t key, group, related, object;
    bool after_loss;

    /* These are a call's. */
    struct nt_underway *request; /* It holds a reference, or is NULL. */
    nt_list in_request;
    nt_callee callee;
    uint32_t nth_to_dependency, nth_of_operation;
    uint64_t operation_hash;

    /* These are a request's. */
    bool followed;
    bool handled;       /* Its exception has reached the middleware that answers in its place. */
    nt_list open_calls; /* The oldest comes first. */
    uint32_t lock_waits, calls, exceptions;
    int64_t mark; /* Its time up to here has been shared out. */
    int64_t spent[NT_SPENT_STARVED];
    struct nt_callee_counts *counts;

    char name[]; /* This is the route or the dependency, and the operation follows it. */
} nt_underway;

/* Takes over `open`, also when it returns NULL for want of memory. */
nt_underway *nt_underway_new(nt_underway_shared *shared, const nt_origin *origin, nt_open open,
                             nt_span name, nt_span operation);
void nt_underway_unref(nt_underway *underway);

/* Makes a new call part of an open request. Fails with -ENOMEM. */
int nt_underway_join(nt_underway *call, nt_underway *request);

/* Counts a part of a call that had no Start. Returns which of its request's it is, or zero. */
uint32_t nt_underway_count_part(const nt_underway *call, const nt_callee *part);

/*
 * One of the request's threads begins, or ceases, to wait for a lock. The wait holds a reference
 * meanwhile. INT64_MIN stands for an end that was not seen.
 */
void nt_underway_block(nt_underway *request, int64_t time);
void nt_underway_unblock(nt_underway *request, int64_t time);

/* Completes what nt_open_describe() has made of its `open`. The description borrows from it. */
void nt_underway_describe(nt_underway *underway, nt_derived *derived);

/* It is no longer open, and has been published as `last`. For NULL, it is taken back. */
void nt_underway_finish(nt_underway *underway, const nt_derived *last);
