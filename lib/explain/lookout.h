/*
 * Watches records as they come, for an owner that reads on for months, and says when `explain` is
 * worth asking. It uses the same signs, on a coarse timeline of each process and without stacks, so
 * an alarm is no finding. It also judges each process's memory over all of its recording, which is
 * more than anyone could read again and again. The records' times are UTC.
 */
#pragma once

#include "lib/explain/explain.h"

/* Set `leak` and `context`, and zero the rest. It must not move. */
typedef struct nt_lookout {
    /*
     * Gets a growth that began more than NT_EXPLAIN_LOOKBACK ago, and again whenever it has gone on
     * for twice as long. It returns 0 or -ENOMEM.
     */
    int (*leak)(void *context, const nt_incident *incident, const nt_stacks *stacks);
    void *context;

    bool alarm; /* Something may just have begun. The owner clears this. */
    nt_subscriber subscriber;
} nt_lookout;

/* All that it keeps goes with the stage. */
void nt_lookout_subscribe(nt_lookout *lookout, nt_analysis *analysis);
