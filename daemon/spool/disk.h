/*
 * The thread that writes the spool, so that the loop never waits for the disk. It runs write jobs
 * in the order given, and each job's `done` is then called on the loop.
 *
 * One file is open at a time. When a job's blocks cannot be written, that file is cut back to what
 * was written whole and finished. The blocks of later jobs were composed without a word of this
 * gap, so they are refused too, even those of other files, until the caller has seen every result.
 * What a job that was not written held is the caller's to count as lost.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/base/worker.h"
#include "daemon/spool/folder.h"

/* A job has blocks for a file. One that is `last` and has none only retries what has failed. */
struct write_job {
    nt_stem stem;
    bool first, last; /* It is that job of its file. */
    bool summarized;  /* The file is to have a summary. */
    bool ended;       /* The blocks include the end marker. */
    nt_buf blocks;    /* The disk frees these two. */
    nt_buf summary;
    void (*done)(struct write_job *job); /* It may free the job. */

    /* These are the results. */
    size_t size;  /* This is the size of the blocks. */
    bool written; /* The blocks are in the file, even if finishing that failed. */
    int status;   /* It is -ECANCELED if an earlier job has failed. */
    nt_error error;

    /* These are the disk's own. */
    struct worker_job job;
    struct disk *disk;
    bool informed; /* The caller had seen the results of all earlier blocks. */
};

struct disk {
    struct worker worker;
    size_t unanswered; /* So many jobs with blocks still await their `done`. */

    /* The thread counts these bytes off as it writes, since one turn of the loop can be long. */
    atomic_size_t queued;

    /* These belong to the thread while it runs. */
    struct folder folder;
    bool refusing;
};

/* The folder must be open. */
int disk_start(struct disk *disk, uv_loop_t *loop, nt_error *error);

/* Waits for all jobs, so call it when idle. The loop must run afterwards. */
void disk_stop(struct disk *disk);

void disk_submit(struct disk *disk, struct write_job *job);

static inline bool disk_idle(const struct disk *disk) {
    return worker_idle(&disk->worker);
}
