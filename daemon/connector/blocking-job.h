/*
 * Work that a process can make block for ever, done on threads so that it holds up nobody else.
 * That is following a path of its choice, and reading the files in /proc that touch or lock its
 * memory: either may end on a file system that never answers.
 *
 * A process has one job running at a time, and a user a few. The rest wait in that user's own
 * queue. So a stuck job holds up only its process, and many of them only their user.
 *
 * A FUSE server that takes a request and never answers keeps the connector from ending, and the
 * daemon then exits with 1.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/base/worker.h"
#include "lib/base/map.h"

/* This is the queue for jobs that are about no one user. */
#define BLOCKING_JOB_NO_UID ((uid_t)-1)

struct blocking_job {
    /* This runs on another thread. It may touch only what `done` frees or releases. */
    void (*run)(struct blocking_job *job);
    /* This runs on the loop, once, also if the job was cancelled and perhaps never ran. */
    void (*done)(struct blocking_job *job);
    const void *owner;
    uid_t uid;
    uint64_t pid; /* It is zero if unknown. */
    bool cancelled;

    struct blocking_jobs *jobs;
    struct worker_job work;
    nt_list link;         /* It is in its user's queue. */
    _Atomic pid_t thread; /* It is zero unless `run` is under way. */
    unsigned blocked_looks;
    bool warned;
};

struct blocking_jobs {
    nt_map queues; /* by uid */
    uv_timer_t watch;
    struct worker worker;
};

int blocking_jobs_open(struct blocking_jobs *jobs, uv_loop_t *loop);

/*
 * Cancels all, and waits a moment for those that run. Returns false if one is stuck: its thread
 * may come back at any time, so the process must then exit without freeing anything.
 */
bool blocking_jobs_close(struct blocking_jobs *jobs);

/* Returns -EAGAIN if its user's queue is full, or -ENOMEM. `done` is not called then. */
int blocking_jobs_add(struct blocking_jobs *jobs, struct blocking_job *job);

/* Those that have not begun are done before this returns. */
void blocking_jobs_cancel(struct blocking_jobs *jobs, uid_t uid, const void *owner);

/* This happens by itself each second. A job that only waits for a CPU is not stuck. */
void blocking_jobs_look(struct blocking_jobs *jobs);

/* Adds the processes that are stuck, and the users for whom nothing else can run. */
void blocking_jobs_list_stuck(const struct blocking_jobs *jobs, nt_map *pids, nt_map *uids);
