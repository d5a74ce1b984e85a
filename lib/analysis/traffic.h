/*
 * The one rule by which summaries and metrics count requests and calls: each that is seen to end
 * counts once, then, under its route or its dependency. Lookups and connects are parts of calls,
 * and do not count.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/base/dict.h"
#include "lib/base/latencies.h"

typedef enum nt_traffic {
    NT_TRAFFIC_REQUESTS,
    NT_TRAFFIC_CALLS,
    NT_TRAFFIC_KINDS,
} nt_traffic;

/* These three take an NT_REQUEST or an NT_CALL. */
static inline nt_traffic nt_traffic_of(const nt_derived *derived) {
    return derived->kind == NT_REQUEST ? NT_TRAFFIC_REQUESTS : NT_TRAFFIC_CALLS;
}

/* Returns its route or its dependency, or NULL if it does not count. */
static inline const char *nt_traffic_name(const nt_derived *derived) {
    if (derived->ending != NT_ENDED)
        return NULL;
    if (derived->kind == NT_REQUEST)
        return derived->route;
    return derived->call.callee.kind <= NT_CALL_DATABASE ? derived->call.callee.dependency : NULL;
}

static inline void nt_traffic_count(nt_latencies *latencies, const nt_derived *derived) {
    nt_outcome outcome =
        derived->kind == NT_REQUEST ? derived->request.outcome : derived->call.outcome;

    nt_latencies_add(latencies, outcome.failed, outcome.certain ? nt_derived_age(derived) : -1);
}

/*
 * Running totals keep an entry for good, and anyone can ask a service for paths that it does not
 * have. So past the first few, a name gets one only after it has come several times among a few
 * dozen others, which `waiting` counts. Returns whether it gets one now, or -ENOMEM.
 */
int nt_traffic_admit(nt_dict *waiting, size_t entries, nt_span name);
