/*
 * The thread that writes the spool, so that the loop never waits for the disk. It runs jobs in the
 * order given, and each job's `done` is then called on the loop.
 *
 * One file is open at a time. When a write fails, that file is cut back to what was written whole
 * and finished, and the rest of its jobs fail: what they held is the caller's to count as lost.
 */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "daemon/spool/folder.h"
#include "lib/base/list.h"

struct disk_job {
    nt_list link;
    /* On the disk's thread. */
    int (*run)(struct disk_job *job, struct folder *folder);
    /* On the loop. It owns the job again. */
    void (*done)(struct disk_job *job);
    size_t size; /* what it counts towards the queue */
    int status;
    nt_error error;
};

struct disk {
    struct folder folder; /* belongs to the thread while that runs */

    /* Bytes not yet written. The thread counts them off, since one turn of the loop can be long. */
    atomic_size_t queued;

    uv_thread_t thread;
    uv_async_t wakeup;
    uv_mutex_t lock;
    uv_cond_t work;
    nt_list waiting, finished;
    size_t outstanding;
    bool running, closing;
};

/* The folder must be open. */
int disk_start(struct disk *disk, uv_loop_t *loop, nt_error *error);

/* Waits for the job in hand, so call it when idle. The loop must run afterwards. */
void disk_stop(struct disk *disk);

void disk_submit(struct disk *disk, struct disk_job *job);

static inline bool disk_idle(const struct disk *disk) {
    return disk->outstanding == 0;
}
