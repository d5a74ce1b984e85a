/*
 * Looks after the finished files. It runs a round (round.h) on a thread of its own after each file
 * and now and then, keeps the inventory that the last round took, and sees snapshots through.
 * Being off the loop and regular, a round is also where the heap is trimmed.
 */
#pragma once

#include "daemon/spool/recorder.h"
#include "daemon/spool/round.h"

/* `window` has the results. `error` is NULL unless something kept the files from being pinned. */
typedef void maintenance_snapshot_fn(void *context, const struct pin_window *window,
                                     const nt_error *error);

struct maintenance {
    struct recorder *recorder;
    uv_timer_t timer;
    struct worker worker;
    struct worker_job job;
    struct round round; /* It belongs to the thread while `busy`. */
    bool busy;
    bool again;   /* Another round was asked for meanwhile. */
    bool trim;    /* This round ends by giving free memory back. */
    bool failing; /* These two keep the log from repeating itself. */
    bool logged_foreign;
    bool checked_digests;
    int64_t digest_after; /* No digest is made before this time. */
    nt_list snapshots;
    void (*on_idle)(void *context);
    void *idle_context;

    /* These are for status and metrics. */
    struct inventory inventory;
    uint64_t deleted, deleted_unshipped;
};

int maintenance_init(struct maintenance *maintenance, uv_loop_t *loop, struct recorder *recorder);

/* Call it when no round is under way: see maintenance_finish(). The loop must run afterwards. */
void maintenance_deinit(struct maintenance *maintenance);

/* Runs a round now, or after the one that is under way. */
void maintenance_run_soon(struct maintenance *maintenance);

/*
 * Pins the files that hold events from `since` to `until`, which are on the daemon's timeline, and
 * finishes the open one once it has reached `until`. `done` may be NULL; it is always called, never
 * from within this call. Wake the core afterwards. Returns -EBUSY if too many are under way.
 */
int maintenance_snapshot(struct maintenance *maintenance, int64_t since, int64_t until,
                         const char *reason, maintenance_snapshot_fn *done, void *context);

/* After the last file is finished: runs one last round, and then calls `done`. */
void maintenance_finish(struct maintenance *maintenance, void (*done)(void *context),
                        void *context);
