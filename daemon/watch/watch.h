/*
 * Subscribes to the analysis stage, and tells triggers and forwards of what they ask for. It hears
 * of everything in time order, even while the disk fails.
 */
#pragma once

#include "daemon/watch/forwards.h"
#include "daemon/watch/heaps.h"
#include "daemon/watch/stalls.h"
#include "daemon/watch/triggers.h"
#include "rules/matcher.h"

/* It must not move. */
struct watch {
    struct matcher matcher;
    struct triggers triggers;
    struct forwards forwards;
    struct stalls stalls;
    struct heaps heaps;
};

int watch_init(struct watch *watch, nt_analysis *analysis, const conf *config);

/* No record may follow. */
void watch_deinit(struct watch *watch);

/* On failure it has no rules, and borrows nothing from the old configuration either. */
int watch_configure(struct watch *watch, const conf *config);

/* The analysis stage has taken all records up to `watermark`. Notices the waits that stay open. */
void watch_advance(struct watch *watch, int64_t watermark);
