/*
 * The main process: it owns the parts, drives them from one tick, and takes them down in order.
 *
 *     link ──> apps ──> recorder (merger, spool) ──> disk thread
 *               ^          │                            │
 *               └──────── watch (triggers) ─────────> keeper (pins, retention)
 */
#pragma once

#include "conf/reload.h"
#include "daemon/control/control.h"
#include "daemon/metrics/textfile.h"
#include "daemon/notifier.h"
#include "daemon/options.h"
#include "daemon/process/apps.h"
#include "daemon/watch/watch.h"

enum daemon_phase {
    DAEMON_STARTING,
    DAEMON_RUNNING,
    DAEMON_DETACHING, /* waiting for the sessions to end */
    DAEMON_FINISHING, /* waiting for the disk */
};

#define DAEMON_SIGNALS 4

struct daemon {
    const struct options *options;
    conf *config;
    conf_fixed_keys needs_restart; /* what the last reload could not apply */
    enum daemon_phase phase;
    int status;

    uv_loop_t loop;
    uv_timer_t tick;
    uv_signal_t signals[DAEMON_SIGNALS];

    struct link link;
    struct recorder recorder;
    struct keeper keeper;
    struct apps apps;
    int inherited_socket; /* until the control socket takes it over */
    struct control control;
    struct watch watch;
    struct notifier notifier;
    struct textfile textfile;
};

/* Takes over `config`. Returns the exit status, in the connector too. */
int daemon_run(const struct options *options, conf *config);

/* A bad configuration leaves the old one running. */
int daemon_reload(struct daemon *daemon, nt_error *error);

/* Finishes the open file once it holds everything up to now. `done` may be NULL. */
int daemon_rotate(struct daemon *daemon, spool_finished_fn *done, void *context);

/* The tick sleeps while there is nothing to record. Call this after giving it work. */
void daemon_wake(struct daemon *daemon);
