/*
 * Looks after the finished files: it runs a round of chores (chores.h) off the loop after each file
 * and now and then, keeps the stock that the last round took, and sees snapshots through. Being
 * off the loop and regular, a round is also where the heap is trimmed.
 */
#pragma once

#include "daemon/spool/chores.h"
#include "daemon/spool/recorder.h"

/* `window` has the results. `error` is NULL unless something kept the files from being pinned. */
typedef void keeper_snapshot_fn(void *context, const struct pin_window *window,
                                const nt_error *error);

struct keeper {
    uv_loop_t *loop;
    struct recorder *recorder; /* whose spool has the configuration */
    uv_timer_t timer;
    uv_work_t work;
    struct chores chores; /* belongs to the thread while `busy` */
    bool trim;            /* the round ends by giving free memory back */
    bool busy, again, failing, told_of_foreign;
    nt_list snapshots;
    uint64_t last_id;
    void (*on_idle)(void *context);
    void *idle_context;

    /* For status and metrics. */
    struct stock stock;
    uint64_t deleted, deleted_unshipped;
};

void keeper_init(struct keeper *keeper, uv_loop_t *loop, struct recorder *recorder);

/* Call it when no round is under way: see keeper_finish(). The loop must run afterwards. */
void keeper_deinit(struct keeper *keeper);

/* Runs a round soon. */
void keeper_poke(struct keeper *keeper);

/*
 * Pins the files that hold events from `since` to `until`, which are on the daemon's timeline, and
 * finishes the open one once it has reached `until`. `done` may be NULL; it is always called, never
 * from within this call. Wake the daemon afterwards. -EBUSY if too many are under way.
 */
int keeper_snapshot(struct keeper *keeper, int64_t since, int64_t until, const char *reason,
                    keeper_snapshot_fn *done, void *context);

/* After the last file is finished: runs one last round, and then calls `done`. */
void keeper_finish(struct keeper *keeper, void (*done)(void *context), void *context);
