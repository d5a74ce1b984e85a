/*
 * Samples a process's allocations for a moment, unasked, when cheap signals say that they matter.
 * It does no I/O and reads no clock.
 *
 * A burst has a stream of its own, so the default's goes on undisturbed. It ends after two seconds,
 * or as soon as it has cost its allowance. Each start or stop of a stream would repeat another
 * tool's heap dump, so neither happens during one, nor when one may be about to begin.
 */
#pragma once

#include "conf/target.h"
#include "daemon/process/cost.h"
#include "daemon/process/pace.h"
#include "daemon/process/tools.h"

#define BURST_REASON_SIZE 96

enum burst_cause {
    BURST_LARGE_OBJECTS,
    BURST_COST,
    BURST_GROWTH,
    BURST_CAUSES,
};

/* Set what it borrows, and zero the rest. */
struct allocation_burst {
    struct scheduler *scheduler;
    const struct tools *tools;
    const conf_decision *decision;
    struct cost *cost;
    struct pace *pace;
    unsigned major; /* This is the version of the runtime. */

    bool under_way;
    int64_t began; /* It is zero until its session runs. */
    enum burst_cause cause;
    char reason[BURST_REASON_SIZE];
};

/* Wants a session if the configuration and the pace allow one, and returns whether they did. */
bool allocation_burst_begin(struct allocation_burst *burst, enum burst_cause cause,
                            const char *reason, int64_t time);

/* Tells the file of a burst that has begun, and ends one that is over. Then run the scheduler. */
void allocation_burst_run(struct allocation_burst *burst, int64_t time);
