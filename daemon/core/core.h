/*
 * The parts of the main process that record, as the control socket and the metrics see them. The
 * daemon owns and drives them, and supplies the three functions.
 *
 *     link ──> apps ──> recorder (merger, spool) ──> disk thread
 *               ^          │                            │
 *               └──────── watch (triggers) ─────────> keeper (pins, retention)
 */
#pragma once

#include "conf/reload.h"
#include "daemon/process/apps.h"
#include "daemon/watch/watch.h"

enum core_phase {
    CORE_STARTING,
    CORE_RUNNING,
    CORE_DETACHING, /* waiting for the sessions to end */
    CORE_FINISHING, /* waiting for the disk */
};

struct core {
    conf *config;
    conf_fixed_keys needs_restart; /* what the last reload could not apply */
    enum core_phase phase;

    uv_loop_t loop;
    struct link link;
    struct recorder recorder;
    struct keeper keeper;
    struct apps apps;
    struct watch watch;

    /* A bad configuration leaves the old one running. */
    int (*reload)(struct core *core, nt_error *error);

    /* Finishes the open file once it holds everything up to now. `done` may be NULL. */
    int (*rotate)(struct core *core, spool_finished_fn *done, void *context);

    /* The tick sleeps while there is nothing to record. Call this after giving it work. */
    void (*wake)(struct core *core);
};
