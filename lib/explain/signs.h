/*
 * Finds when something was wrong with a process, and leaves why to the causes (cause.h). A sign is
 * a test of one slot against the normal before it, or against a fixed level. An episode is a run of
 * slots that show one sign. The only error is -ENOMEM.
 */
#pragma once

#include "lib/explain/observed.h"

typedef enum nt_sign {
    NT_SIGN_CPU,
    NT_SIGN_THROTTLED,
    NT_SIGN_RUNNABLE,
    NT_SIGN_IO,
    NT_SIGN_PAUSES,
    NT_SIGN_ALLOCATION,
    NT_SIGN_LARGE_OBJECTS,
    NT_SIGN_FULL_COLLECTIONS,
    NT_SIGN_EXCEPTIONS,
    NT_SIGN_LOCKS,
    NT_SIGN_STARVATION,
    NT_SIGN_FAILED_REQUESTS,
    NT_SIGN_SLOW_ROUTE,
    NT_SIGN_SLOW_NEW_ROUTE, /* It has no normal, so this alone is no trouble. */
    NT_SIGN_HUNG,
    NT_SIGN_SLOW_HTTP,
    NT_SIGN_SLOW_SQL,
    NT_SIGN_FAILED_CALLS,
    NT_SIGN_FAILED_CONNECTS,
    NT_SIGN_REPEATS,
    NT_SIGNS,
} nt_sign;

#define NT_SIGN(sign) (1U << (sign))

/* This first part of a process's life shows no sign, and is no part of its normal. */
#define NT_START_UP (3 * NT_SECOND)

/* A normal needs this many seconds, and is made of at most about the last NT_NORMAL_MAX. */
#define NT_NORMAL_MIN 3.0
#define NT_NORMAL_MAX (10 * NT_MINUTE)

typedef struct nt_sign_episode {
    nt_interval span;
    nt_sign sign;
    bool absolute;  /* It passed the fixed level, and was no change from anything before it. */
    bool overtaken; /* It ends where something else became far slower, and may have gone on. */
} nt_sign_episode;

typedef NT_ARRAY(nt_sign_episode) nt_sign_episodes;

/* Appends the process's episodes, and marks the slots of those that are changes as unusual. */
int nt_signs_find(nt_observed *observed, nt_sign_episodes *episodes);

/*
 * Fills an empty sum with what was normal before `time`. Where the process had only just begun, its
 * service's earlier one stands in for it, and then this returns 1.
 */
int nt_signs_normal(const nt_observed *observed, int64_t time, unsigned subjects, nt_sum *normal);

/* Returns the process that this one replaced within the recording, or NULL. */
const nt_observed *nt_signs_replaced(const nt_observed *observed);

/* Returns the version that this process's own replaced, or NULL if that was no deploy. */
const char *nt_signs_deployed_over(const nt_observed *observed);

/* Returns the rate that `normal` would have at so many requests a second. */
double nt_signs_expected(const nt_sum *normal, nt_sign sign, double requests);

/*
 * Returns how much longer a route or a call took in all than it would normally have, or zero if it
 * was not clearly slower. With `or_new`, one that has no normal is compared with all of its kind.
 */
double nt_signs_slowness(const nt_tally *tally, const nt_sum *normal, bool or_new);

/* Whether the normal has had enough of this load for a name that it lacks to be new. */
bool nt_signs_knows_load(const nt_sum *sum, const nt_sum *normal);

/* Whether a dependency or an address failed clearly more often than normally. */
bool nt_signs_is_failing(const nt_tally *tally, const nt_sum *normal);

/* Whether a tally of NT_BY_REPEAT or of NT_BY_HUNG is unlike the normal. */
bool nt_signs_is_repeating(const nt_tally *tally, const nt_sum *normal);
bool nt_signs_is_hanging(const nt_tally *tally, const nt_sum *normal);
