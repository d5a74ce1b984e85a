/*
 * What changed between two sides (side.h), by service. docs/explain.md has the rules. A diff
 * borrows from its sides. Its texts come from traced processes. The only error is -ENOMEM.
 *
 *     side.c      adds up one side        diff.c      compares two
 *     measures.c  the kinds of figure     deploys.c   finds the changes of version
 *     noise.c     the statistics          caveats.c   says what could not be compared
 *     flame.c     two weights a stack     render-*.c  tables, text and JSON
 */
#pragma once

#include "lib/diff/side.h"

enum {
    NT_BASE,
    NT_AFTER,
    NT_SIDES,
};

typedef enum nt_per {
    NT_PER_NOTHING, /* It is a latency or a share. */
    NT_PER_REQUEST,
    NT_PER_SECOND, /* This is a second of one process. */
} nt_per;

typedef struct nt_difference {
    nt_measure_kind kind;
    const char *subject; /* It is empty for the whole service. */
    nt_per per;
    double values[NT_SIDES]; /* These are in the kind's unit. */
    const nt_measure *measures[NT_SIDES];

    /* These are the nanoseconds that it costs or saves in each second, under the later load. */
    double impact;

    double by_events, by_blocks; /* See noise.h. */
    bool in_bursts;              /* A side recorded it for only a part of its time. */
    bool with_loss;              /* A side lost some of what it is made from. */
} nt_difference;

typedef NT_ARRAY(nt_difference) nt_differences;

typedef struct nt_deploy {
    int64_t time; /* The new version's first process started then, or was first seen, in UTC. */
    const char *from, *to;
} nt_deploy;

typedef struct nt_diff_service {
    const char *name;
    char *place; /* It is NULL unless another service has the same name. */
    const nt_side_service *sides[NT_SIDES]; /* One is NULL if it has appeared or vanished. */
    const char *versions[NT_SIDES];         /* Each is its newest process's, or NULL. */
    bool per_request;                       /* Both sides served enough requests to go by them. */
    nt_differences changes;                 /* The largest impact is first. */
    nt_differences unsteady; /* These differ much, but only in a small part of the time. */
    NT_ARRAY(nt_deploy) deploys;
    nt_strings caveats; /* These are sentences that follow its name and a colon. */
} nt_diff_service;

typedef struct nt_diff {
    const nt_side *sides[NT_SIDES];
    NT_ARRAY(nt_diff_service) services; /* The one with the largest change is first. */
    size_t compared;                    /* So many figures were. */
} nt_diff;

/* Both sides must be finished. Release the diff also on failure. */
int nt_diff_init(nt_diff *diff, const nt_side *base, const nt_side *after);
void nt_diff_deinit(nt_diff *diff);

/* Returns whether both sides have the service, and recorded the topic after its start-up. */
static inline bool nt_diff_has_topic(const nt_diff_service *service, nt_topic topic) {
    return service->sides[NT_BASE] && service->sides[NT_AFTER] &&
           nt_side_recorded(service->sides[NT_BASE], topic) > 0 &&
           nt_side_recorded(service->sides[NT_AFTER], topic) > 0;
}

/* Sessions start one after the other, so a topic that misses a little of the time is whole. */
static inline bool nt_diff_is_in_bursts(const nt_side_service *side, nt_topic topic) {
    return nt_side_recorded(side, topic) < 0.9 * side->seconds;
}
