/* The waits of one process that had not ended, and the deadlocks among them. Times are UTC. */
#pragma once

#include "lib/report/process.h"

typedef struct nt_open_wait {
    nt_interval span;       /* This runs from its true start to when it was last seen. */
    uint64_t thread, owner; /* These are the ids to show. The owner is zero if it is unknown. */
    uint64_t local_thread, local_owner;
    uint64_t lock;
    size_t cycle; /* Cycles count from 1, and zero is for none. */
    const nt_named_stack *stack;
    const char *route; /* It is NULL if there is none. */
    bool doubtful;     /* See nt_waits_is_doubtful(). */
} nt_open_wait;

/* Zeroed, it is ready. */
typedef struct nt_open_waits {
    NT_ARRAY(nt_open_wait) list;
    size_t omitted;
    NT_ARRAY(nt_finding) cycles; /* The weight of each is its number of threads. */
} nt_open_waits;

void nt_open_waits_deinit(nt_open_waits *waits);

/* Takes any wait, and keeps it if it is still open. */
int nt_open_waits_take(nt_open_waits *waits, nt_reported *reported, const nt_derived *wait,
                       const nt_named_stack *stack);

/* Fills `cycles`, once, and adds each to the process's findings. */
int nt_open_waits_find_cycles(nt_open_waits *waits, nt_reported *reported);

/* Returns the method that asked for the lock, or NULL. */
const nt_frame *nt_open_waits_waiter(const nt_stacks *stacks, const nt_named_stack *stack);
