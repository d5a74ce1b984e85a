/*
 * Subscribes to the analysis stage for the sake of stack snapshots. It notices when a process's
 * threads seem stuck, and it hands the snapshots that pass by to whoever waits for one.
 */
#pragma once

#include "daemon/process/pace.h"
#include "lib/analysis/analysis.h"
#include "lib/analysis/stack-snapshot.h"

/* It must not move. */
struct stalls {
    nt_subscriber subscriber;
    nt_list due; /* These processes have stalled since stalls_act(). */
    nt_list listeners;
};

/* It waits for the first snapshot of a process from some time on. It must not move. */
struct stack_listener {
    nt_list link;
    nt_process *process;
    int64_t since;
    enum {
        LISTENER_WAITING,
        LISTENER_COLLECTING,
        LISTENER_DONE, /* The snapshot is finished. */
        LISTENER_OUT_OF_MEMORY,
    } state;
    nt_stacks stacks;
    nt_stack_snapshot snapshot;
};

typedef void stalls_act_fn(void *context, const nt_process *process, enum stall stall,
                           const char *reason);

/* It needs no release, beyond that of the analysis stage and of the listeners. */
void stalls_init(struct stalls *stalls, nt_analysis *analysis);

/* Nothing may be queued while the merger hands out a record, so the owner calls this afterwards. */
void stalls_act(struct stalls *stalls, stalls_act_fn *act, void *context);

/* Takes a reference on `process`. With `fold`, the stacks lack their plumbing. */
void stack_listener_init(struct stack_listener *listener, struct stalls *stalls,
                         nt_process *process, bool fold, int64_t since);

/* Takes a zeroed one too. */
void stack_listener_deinit(struct stack_listener *listener);
