/* One service on both sides of a diff, and the figures in which it differs. */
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

    double by_events, by_blocks; /* These are the chances that it is only noise. See noise.h. */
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
