/*
 * The part of a tracker that decides when the thread pool was starved.
 *
 * The pool has two reasons for adding a thread while work stands queued. "Starvation" says that
 * nothing left the queue for half a second. "CooperativeBlocking" says that its threads wait for
 * tasks; it then grows at once by one thread for each processor, and after that with delays that
 * rise to 250 ms. It gives the same reason when it shrinks.
 *
 * A run of such steps counts as starvation once they show that work was held up for half a second.
 * The steps before that are then published too, and all have the run's onset as `began`.
 */
#pragma once

#include "lib/analysis/derived.h"

/* Zeroed, it is ready. It owns nothing. */
typedef struct nt_pool {
    int64_t start_up_ends; /* nt_pool_started() sets it. */
    uint32_t threads;
    struct {
        bool begun;
        int64_t began, last;
        int64_t held_up;
        uint32_t most; /* Only growth beyond this many threads is a step. */
        uint32_t steps, unpublished;
        bool blocking;
    } run;
} nt_pool;

/* The process began at this time. Without that, no starvation is routine. */
void nt_pool_started(nt_pool *pool, int64_t time);

/* Returns for how much of `span` the latest run of starvation lasted, which is an estimate. */
int64_t nt_pool_starved_in(const nt_pool *pool, nt_interval span);

/* Takes an event of the pool's adjustment. */
int nt_pool_take(nt_pool *pool, const nt_record *record, nt_observer observer);
