/*
 * The merger, the analysis stage and the spool, on the daemon's clock. Sessions feed the merger;
 * the owner says every tick how far their watermarks have come.
 *
 * A file has one pair of clocks, so when the wall clock steps against the monotonic one, as after a
 * suspend, the file is cut at that moment. The owner passes both clocks in.
 */
#pragma once

#include "daemon/spool/spool.h"
#include "lib/analysis/totals.h"

struct recorder {
    const conf *config;
    nt_merger merger;
    int64_t watermark;
    int64_t last_recorded; /* An earlier daemon recorded until this UTC, or it is zero. */
    bool follows_crash;    /* That daemon did not finish its last file. */

    /* It sees every record, even those that are discarded. Its subscribers may queue nothing. */
    nt_analysis analysis;
    nt_totals totals;

    /* The rest is private. */
    struct spool spool;
    nt_list cuts;   /* They are in the order of their times. */
    nt_clock clock; /* This is the latest pair, which the spool gets at the next cut. */
    int64_t ticked;
};

/*
 * Makes and locks the folder, which may take rights that the daemon then gives up. The recorder
 * must be zeroed, and needs recorder_deinit() even after a failure.
 */
int recorder_open(struct recorder *recorder, const conf *config, nt_error *error);

/* Recovers what an earlier daemon left unfinished, and starts the thread that writes. */
int recorder_start(struct recorder *recorder, uv_loop_t *loop, nt_clock now, nt_error *error);

/* Call it once recorder_idle(), and after the last process is released. */
void recorder_deinit(struct recorder *recorder);

void recorder_configure(struct recorder *recorder, const conf *config);

/* Writes what is older than `watermark`, and what the memory limit forces out. */
void recorder_advance(struct recorder *recorder, int64_t watermark, nt_clock now);

/* Only enforces the memory limit, for use after each read. */
void recorder_relieve(struct recorder *recorder);

/* Queues a recorder event at the present time. */
void recorder_emit(struct recorder *recorder, nt_process *process, const nt_recorder_event *event);

/* Does the same for a time in the recent past. */
void recorder_emit_at(struct recorder *recorder, nt_process *process, int64_t time,
                      const nt_recorder_event *event);

/* Finishes the file once it holds everything up to `time`, and then calls `done` if not NULL. */
int recorder_cut(struct recorder *recorder, int64_t time, spool_finished_fn *done, void *context);

/* No session is left: writes everything, and finishes the file. */
void recorder_finish(struct recorder *recorder, nt_clock now, spool_finished_fn *done,
                     void *context);

/* Whether there is nothing that a tick would move on. */
bool recorder_idle(const struct recorder *recorder);

/* Has `listener` called after each file that is finished, or has failed. */
void recorder_on_file(struct recorder *recorder, spool_finished_fn *listener, void *context);

/* Names the frames of `process` in the open file that came before their names. */
static inline void recorder_catch_up(struct recorder *recorder, nt_process *process) {
    spool_catch_up(&recorder->spool, process);
}

static inline struct spool_status recorder_status(const struct recorder *recorder) {
    return spool_status(&recorder->spool);
}
