/*
 * An uploader serves one destination on a thread of its own, so that no destination waits for
 * another. It lists the spool, sends what its queue picks, and keeps that destination's receipts.
 * For OTLP it runs an exporter instead of a queue.
 * Uploaders share nothing with one another. Only the main thread calls these functions.
 */
#pragma once

#include <stdbool.h>

#include "conf/ship.h"
#include "lib/base/error.h"

typedef struct ship_uploader ship_uploader;

/* The strings and descriptors are borrowed for the life of the uploader. */
typedef struct ship_uploader_setup {
    const conf *config;
    const char *spool;
    const char *state; /* the shipper's own folder */
    int state_fd;
    int progress_fd; /* an eventfd, signalled when ship_uploader_progress() has changed */
    bool once;       /* send what is in the spool now, and end */
} ship_uploader_setup;

typedef struct ship_progress {
    int64_t backlog_files;
    bool failing;
    bool ended;
    bool complete; /* it ended with everything delivered, and the receipts saved */
} ship_progress;

int ship_uploader_start(ship_uploader **out, const conf_ship *settings,
                        const ship_uploader_setup *setup, nt_error *error);

/* Says that the spool has changed. */
void ship_uploader_wake(ship_uploader *self);

ship_progress ship_uploader_progress(ship_uploader *self);

/* Abandons the upload in progress, and returns at once. */
void ship_uploader_stop(ship_uploader *self);

/* Stops it, and waits until it has saved its receipts. Takes NULL. */
void ship_uploader_free(ship_uploader *self);
