/*
 * Work that a process can make block for ever, done on threads so that it holds up nobody else.
 * That is following a path of its choice, and reading the files in /proc that touch or lock its
 * memory: either may end on a file system that never answers.
 *
 * A process has one errand running at a time, and a user a few. The rest wait in that user's own
 * queue. So a stuck errand costs its process, and many of them cost their user.
 */
#pragma once

#include <uv.h>

#include "lib/base/list.h"
#include "lib/base/map.h"

#define ERRAND_THREADS_MAX 256

/* The queue for errands that are about no one user. */
#define ERRAND_NO_UID ((uid_t)-1)

struct errand {
    /* On another thread. It may touch only what `done` frees or releases. */
    void (*run)(struct errand *errand);
    /* On the loop, once, also if it was cancelled and perhaps never ran. */
    void (*done)(struct errand *errand);
    const void *owner;
    uid_t uid;
    uint64_t pid; /* zero if unknown */
    bool cancelled;

    nt_list link;        /* in its user's queue */
    nt_list thread_link; /* under the lock */
    int64_t began;
    bool warned;
};

struct errands {
    nt_map queues; /* by uid */
    size_t running;
    uv_timer_t watch;
    uv_async_t wakeup;
    uv_thread_t threads[ERRAND_THREADS_MAX];
    size_t thread_count; /* zero unless it is open */

    uv_mutex_t lock;
    uv_cond_t work, progress;
    nt_list ready, finished;
    size_t unfinished;
    bool closing;
};

int errands_open(struct errands *errands, uv_loop_t *loop);

/*
 * Cancels all, and waits a moment for those that run. Returns false if one is stuck: its thread
 * may come back at any time, so the process must then exit without freeing anything.
 */
bool errands_close(struct errands *errands);

/* -EAGAIN if its user's queue is full, or -ENOMEM. `done` is not called then. */
int errands_add(struct errands *errands, struct errand *errand);

/* Those that have not begun are done before this returns. */
void errands_cancel(struct errands *errands, uid_t uid, const void *owner);

/* Adds the processes that are stuck, and the users for whom nothing else can run. */
void errands_list_stuck(const struct errands *errands, nt_map *pids, nt_map *uids);
