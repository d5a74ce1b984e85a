/*
 * Runs blocking jobs on threads, so that the loop never waits. Jobs begin in the order in which
 * they were submitted, so with one thread they also end in that order. The threads take no signals.
 *
 * libuv's own pool will not do: it is one queue for the whole process, so a job that hangs there
 * holds up unrelated ones, and the process cannot exit past it.
 */
#pragma once

#include <uv.h>

#include "lib/base/list.h"

#define WORKER_THREADS_MAX 256

struct worker_job {
    void (*run)(struct worker_job *job);  /* on one of the worker's threads */
    void (*done)(struct worker_job *job); /* afterwards on the loop; it may free the job */
    nt_list link;
};

/* Its members are private. A zeroed worker is closed. */
struct worker {
    uv_async_t wakeup;
    uv_thread_t threads[WORKER_THREADS_MAX];
    size_t thread_count, threads_max;
    size_t outstanding; /* jobs whose `done` has not been called */

    uv_mutex_t lock; /* guards the rest */
    uv_cond_t submitted, progressed;
    nt_list waiting, finished;
    bool closing;
};

/* Starts one thread. More follow, up to `threads_max`, whenever a job would have to wait. */
int worker_open(struct worker *worker, uv_loop_t *loop, size_t threads_max);

/* Sees all jobs through, however long they take. The loop must run afterwards. */
void worker_close(struct worker *worker);

void worker_submit(struct worker *worker, struct worker_job *job);

/*
 * Blocks until all jobs are done, including those that their `done` submits. Returns false if
 * `patience` nanoseconds pass in which none finishes.
 */
bool worker_drain(struct worker *worker, int64_t patience);

static inline bool worker_is_open(const struct worker *worker) {
    return worker->thread_count > 0;
}

static inline bool worker_idle(const struct worker *worker) {
    return worker->outstanding == 0;
}
