#include "lib/analysis/pool.h"

#include "lib/base/clock.h"

#define STARVED_AFTER (500 * NT_MILLISECOND)

/* A starved pool adds a thread about twice a second. A longer wait begins a new run. */
#define RUN_BREAK (5 * NT_SECOND)

/* This is the longest delay between two steps for blocking, with some room for a busy machine. */
#define BLOCKING_DELAY_MAX (300 * NT_MILLISECOND)

/* Compiling keeps the queue waiting in a process's first seconds, for a step or two. */
#define START_UP (10 * NT_SECOND)
#define START_UP_STEPS 2

void nt_pool_started(nt_pool *pool, int64_t time) {
    pool->start_up_ends = time + START_UP;
}

/* The pool notices only after half a second, and its next step may be as far away. */
int64_t nt_pool_starved_in(const nt_pool *pool, nt_interval span) {
    int64_t from = NT_MAX(span.from, pool->run.began - (pool->run.blocking ? 0 : STARVED_AFTER));
    int64_t until = NT_MIN(span.until, pool->run.last + STARVED_AFTER);

    return pool->run.held_up == STARVED_AFTER && until > from ? until - from : 0;
}

static int64_t held_up_by(const nt_pool *pool, uint32_t reason, int64_t time) {
    int64_t delay = time - pool->run.last;

    if (reason == NT_POOL_COOPERATIVE_BLOCKING)
        return delay > 0 && delay <= BLOCKING_DELAY_MAX ? delay : 0;
    return STARVED_AFTER;
}

int nt_pool_take(nt_pool *pool, const nt_record *record, nt_observer observer) {
    static const char *const names[] = {"NewWorkerThreadCount", "Reason"};
    nt_value values[NT_COUNT(names)];

    if (!nt_record_values(record, names, values, NT_COUNT(names)) || !values[1].field)
        return 0;

    nt_derived derived = nt_derived_until(NT_POOL_CHANGE, record->time, record);
    uint32_t threads = derived.pool.threads = (uint32_t)values[0].number;
    uint32_t reason = derived.pool.reason = (uint32_t)values[1].number;
    bool in_run = pool->run.begun && record->time - pool->run.last <= RUN_BREAK;
    bool grew = threads > (in_run ? pool->run.most : pool->threads);
    int r = nt_observer_notice(observer, &derived);

    pool->threads = threads;
    if (reason != NT_POOL_STARVATION && !(reason == NT_POOL_COOPERATIVE_BLOCKING && grew))
        return r;
    if (!in_run)
        pool->run = (typeof(pool->run)){.begun = true, .began = record->time, .last = record->time};
    pool->run.held_up =
        NT_MIN(pool->run.held_up + held_up_by(pool, reason, record->time), STARVED_AFTER);
    pool->run.last = record->time;
    pool->run.most = NT_MAX(pool->run.most, threads);
    pool->run.steps++;
    pool->run.unpublished++;
    pool->run.blocking |= reason == NT_POOL_COOPERATIVE_BLOCKING;
    derived.kind = NT_STARVATION;
    derived.pool.routine = !pool->run.blocking && pool->run.steps <= START_UP_STEPS &&
                           pool->start_up_ends && record->time < pool->start_up_ends;
    derived.began = NT_MIN(pool->run.began, record->time);
    for (; r >= 0 && pool->run.unpublished && pool->run.held_up == STARVED_AFTER;
         pool->run.unpublished--)
        r = nt_observer_notice(observer, &derived);
    return r;
}
