/*
 * Whether to believe what the inspector reads in a runtime's memory. The first methods that a
 * process compiles are looked up there too, and must be what their load events say. The verdict
 * holds for all processes of that build and user. A tested version is believed until it proves
 * wrong, since an idle process has no load events; any other only once it has proved right.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/runtime/method-table.h"

#define TRUST_MATCHES_NEEDED 8

/* No process is asked about more of its load events than this. */
#define TRUST_CHECKS_MAX 64

struct trust_build {
    size_t refs;
    unsigned matches;
    bool wrong;
};

/* A zeroed one is ready, and believes nothing. */
struct trust {
    struct trust_build *build; /* NULL until the runtime has been found */
    bool tested;
    nt_method_table checks; /* load events to compare with memory */
    unsigned checks_begun;
};

/* `builds` holds the trust_build of all processes. */
void trust_deinit(struct trust *trust, nt_dict *builds);

/* Only the first call counts. */
void trust_set_build(struct trust *trust, nt_dict *builds, uint64_t key, bool tested);

/* Keeps a load event for comparison, if one is needed. */
void trust_expect(struct trust *trust, const nt_method *event);

/* Takes a method from memory that cannot be unloaded. False if it proves the build wrong. */
bool trust_check(struct trust *trust, const nt_method *method);

static inline bool trust_is_wrong(const struct trust *trust) {
    return trust->build && trust->build->wrong;
}

/* Whether more evidence could change anything. */
static inline bool trust_is_open(const struct trust *trust) {
    return !trust->build || (!trust->build->wrong && trust->build->matches < TRUST_MATCHES_NEEDED);
}

static inline bool trust_believes(const struct trust *trust) {
    return trust->build && !trust->build->wrong && (trust->tested || !trust_is_open(trust));
}
