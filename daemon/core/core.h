/*
 * The parts of the main process that record, and the tick that drives them. The control socket and
 * the metrics read and steer them through this module, which knows nothing of either.
 *
 *     link ──> processes ──> recorder (merger, spool) ──> disk thread
 *                  ^            │                            │
 *                  └─────────── watch (triggers) ──────> maintenance (pins, retention)
 */
#pragma once

#include "conf/reload.h"
#include "daemon/core/heap-snapshot.h"
#include "daemon/core/notifier.h"
#include "daemon/process/processes.h"
#include "daemon/spool/maintenance.h"
#include "daemon/watch/watch.h"

enum core_phase {
    CORE_STARTING, /* The connector's first search is under way. */
    CORE_RUNNING,
    CORE_DETACHING, /* It waits for the sessions to end. */
    CORE_FINISHING, /* It waits for the disk. */
};

struct core {
    /* The owner sets these. A reload replaces `config`, from the same file and overrides. */
    conf *config;
    const char *config_path;
    const conf_override *overrides;
    size_t override_count;

    conf_fixed_keys needs_restart; /* what the last reload could not apply */
    enum core_phase phase;
    bool failed;  /* The last events could not be written. */
    bool stalled; /* The disk's thread is stuck, so core_deinit() would never return. */

    uv_loop_t loop;
    uv_timer_t tick;
    struct link link; /* The owner forks and opens it, and passes its messages on. */
    struct recorder recorder;
    struct maintenance maintenance;
    struct namer namer;
    struct processes processes;
    struct heap_snapshots heap_snapshots;
    struct watch watch;
    struct notifier notifier;
};

/* Makes the loop. If that succeeds, core_deinit() is needed whatever follows. */
int core_init(struct core *core, nt_error *error);

/* Starts the parts and their threads. Call recorder_open() and drop privileges first. */
int core_start(struct core *core, nt_error *error);

/* Ends all sessions and finishes the files, and then stops the loop. */
void core_stop(struct core *core);

/* Closes the loop too, so all other handles on it must be closing. */
void core_deinit(struct core *core);

/* Takes a message from the connector. */
void core_handle(struct core *core, const struct message *message);

/* Reads the configuration again. A bad one leaves the old one running. */
int core_reload(struct core *core, nt_error *error);

/* Finishes the open file once it holds everything up to now. `done` may be NULL. */
int core_rotate(struct core *core, spool_finished_fn *done, void *context);

/* The tick sleeps while there is nothing to record. Call this after giving it work. */
void core_wake(struct core *core);
