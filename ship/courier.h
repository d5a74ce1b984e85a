/*
 * A courier serves one destination on a thread of its own, so that no destination waits for
 * another. It lists the spool, sends what its queue picks, and keeps that destination's receipts.
 * Couriers share nothing; these functions are for the main thread.
 */
#pragma once

#include <stdbool.h>

#include "conf/ship.h"
#include "lib/base/error.h"

typedef struct courier courier;

/* Borrowed for the life of the courier. */
typedef struct courier_setup {
    const char *spool;
    const char *state; /* the shipper's own folder */
    int state_fd;
    int news_fd; /* an eventfd, signalled when courier_report() has changed */
    bool once;   /* send what is in the spool now, and end */
} courier_setup;

typedef struct courier_news {
    int64_t backlog_files;
    bool failing;
    bool ended;
    bool complete; /* it ended with everything delivered, and the receipts saved */
} courier_news;

int courier_start(courier **out, const conf_ship *settings, const courier_setup *setup,
                  nt_error *error);

/* Says that the spool has changed. */
void courier_wake(courier *self);

courier_news courier_report(courier *self);

/* Abandons the upload in progress, and returns at once. */
void courier_stop(courier *self);

/* Stops it, and waits until it has saved its receipts. Takes NULL. */
void courier_free(courier *self);
