/*
 * The merger and the spool, on the daemon's clock. Sessions feed the merger; the owner says every
 * tick how far their watermarks have come.
 *
 * A file has one pair of clocks, so when the wall clock steps against the monotonic one, as after a
 * suspend, the file is cut at that moment.
 */
#pragma once

#include "daemon/spool/spool.h"

struct recorder {
    nt_merger merger;
    struct spool spool;
    nt_list cuts;   /* by time */
    nt_clock clock; /* the latest, which the spool gets at the next cut */
    int64_t ticked;
    int64_t watermark;

    /* Sees every record ahead of the spool, even those then discarded. It may queue nothing. */
    nt_consumer observer;
};

/* Open `recorder->spool.disk.folder` first. Needs recorder_deinit() even after a failure. */
int recorder_init(struct recorder *recorder, uv_loop_t *loop, const conf *config, nt_error *error);

/* Call it once recorder_idle(), and after the last process is released. */
void recorder_deinit(struct recorder *recorder);

void recorder_configure(struct recorder *recorder, const conf *config);

/* Writes what is older than `watermark`, and what the memory limit forces out. */
void recorder_advance(struct recorder *recorder, int64_t watermark);

/* Only enforces the memory limit, for use after each read. */
void recorder_relieve(struct recorder *recorder);

/* Queues a story event at the present time. */
void recorder_tell(struct recorder *recorder, nt_process *process, const nt_story *story);

/* Finishes the file once it holds everything up to `time`, and then calls `done` if not NULL. */
int recorder_cut(struct recorder *recorder, int64_t time, spool_finished_fn *done, void *context);

/* No session is left: writes everything, and finishes the file. */
void recorder_finish(struct recorder *recorder, spool_finished_fn *done, void *context);

/* Whether there is nothing that a tick would move on. */
bool recorder_idle(const struct recorder *recorder);
