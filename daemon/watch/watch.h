/*
 * Watches the records as they pass, in time order and even while the disk fails. It keeps running
 * totals for each service, and tells triggers and forwards of what they ask for.
 */
#pragma once

#include "daemon/watch/forwards.h"
#include "daemon/watch/triggers.h"

/* Services past this many share the last entry. */
#define WATCH_SERVICES_MAX 1024
#define WATCH_OTHER_SERVICES "(others)"

/* Upper bounds of the histogram of GC pauses. One more bucket takes the rest. */
#define WATCH_PAUSE_BOUNDS 10
extern const int64_t watch_pause_bounds[WATCH_PAUSE_BOUNDS];

/* Since the daemon started. Times are nanoseconds. */
struct service_totals {
    uint64_t pause_buckets[WATCH_PAUSE_BOUNDS + 1]; /* not cumulative */
    int64_t paused;
    uint64_t exceptions;
    uint64_t lock_waits;
    int64_t lock_waited;
    uint64_t starvations;
};

struct watch {
    const struct recorder *recorder;
    nt_dict services; /* of service_totals, by name: text from traced processes */
    struct triggers triggers;
    struct forwards forwards;

    NT_ARRAY(struct rule) rules;
    uint64_t revision;       /* of the rules */
    unsigned occasions;      /* a bit for each conf_occasion that some rule has */
    nt_map subjects;         /* by the process's serial */
    const nt_record *record; /* being taken */
    nt_buf texts;
};

/* Becomes the recorder's observer. */
int watch_init(struct watch *watch, struct recorder *recorder, const conf *config);
void watch_deinit(struct watch *watch);

/* On failure it has no rules, and borrows nothing from the old configuration either. */
int watch_configure(struct watch *watch, const conf *config);
