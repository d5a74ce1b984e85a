/*
 * Subscribes to the analysis stage for the sake of allocation bursts. It notices when a process's
 * memory grows or its collections get costly, from events that the default records anyway.
 */
#pragma once

#include "daemon/process/allocation-burst.h"
#include "lib/analysis/analysis.h"

/* It must not move. */
struct heaps {
    nt_subscriber subscriber;
    const nt_analysis *analysis;
    nt_list due; /* These processes have given a cause since heaps_act(). */
};

typedef void heaps_act_fn(void *context, const nt_process *process, enum burst_cause cause,
                          const char *reason);

/* It needs no release, beyond that of the analysis stage. */
void heaps_init(struct heaps *heaps, nt_analysis *analysis);

/* Nothing may be queued while the merger hands out a record, so the owner calls this afterwards. */
void heaps_act(struct heaps *heaps, heaps_act_fn *act, void *context);
