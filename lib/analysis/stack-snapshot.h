/*
 * What all threads of a process were doing at one moment. A subscriber of the analysis stage builds
 * it from a StackSnapshot event and the NT_THREAD_STACK events that follow, which needs the stage
 * to follow NT_LOCK_WAIT. Finishing it works out who holds which lock, and groups the threads.
 *
 * From .NET 8 on, the start of a wait names the lock's holder. Without that, a thread is presumed
 * to hold a lock if it alone is inside the method in which others wait.
 *
 * The only error is -ENOMEM.
 *
 * States are read a moment before the stacks, so the two may not match for a busy thread.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/analysis/stacks.h"

/* Besides the NT_THREAD_ words of the kernel, a thread's state may be one of these. */
#define NT_THREAD_LOCK_WAIT "lock_wait"
#define NT_THREAD_UNKNOWN "unknown"

/* This says how much a thread is worth a look, the least first. */
typedef enum nt_interest {
    NT_INTEREST_SPARE_WORKER, /* It is the pool's, and sleeps or spins until there is work. */
    NT_INTEREST_NO_STACK,
    NT_INTEREST_IDLE, /* It sleeps in the runtime's own code. */
    NT_INTEREST_BLOCKED,
    NT_INTEREST_RUNNING,
    NT_INTEREST_BLOCKED_WORKER, /* It is the pool's, and is blocked in a work item. */
    NT_INTEREST_LOCK_WAIT,
    NT_INTEREST_IO,
    NT_INTEREST_HOLDER,
    NT_INTEREST_CYCLE,
} nt_interest;

/* Its texts belong to the snapshot, and are empty if unknown. They come from a traced process. */
typedef struct nt_seen_thread {
    uint64_t id, local_id;
    const char *name, *state, *system_call, *wait_channel;
    const nt_named_stack *stack;
    bool works_for_pool; /* It is in a work item of the thread pool. */

    /* These are for a lock wait, and zero where unknown. */
    uint64_t lock;
    uint64_t owner, local_owner;
    int64_t waited;
    const nt_frame *asker; /* This method asked for the lock. */

    /* nt_stack_snapshot_finish() sets these. */
    size_t waiters; /* This many threads wait for locks that it holds. */
    bool is_near;   /* It is in the type whose method one of those waits in. */
    bool presumed;  /* That it holds one, or who owns the one that it waits for, is only a guess. */
    size_t cycle;   /* Cycles count from 1, and zero is for none. */
    nt_interest interest;
    nt_span place; /* These bytes are the ids of the frames that it is grouped by. */
} nt_seen_thread;

/* These threads have the same place, and agree in all else but their ids, names and times. */
typedef struct nt_thread_group {
    const nt_seen_thread *threads;
    size_t count;
    const nt_named_stack *stack; /* Where theirs differ, this is the site of the first one's. */
    int64_t waited;              /* This is the longest. */
} nt_thread_group;

/* It borrows from the nt_stacks that named it. */
typedef struct nt_stack_snapshot {
    int64_t time;
    const char *cause, *reason;
    const char *problem; /* This says why stacks are missing, or is empty. */
    size_t expected;     /* The recorder saw this many threads. */
    NT_ARRAY(nt_seen_thread) threads;
    NT_ARRAY(nt_thread_group) groups; /* Those of most interest come first. */
    size_t cycles;
    nt_dict texts;
} nt_stack_snapshot;

/* Takes a StackSnapshot event. The snapshot needs deinit even after a failure. */
int nt_stack_snapshot_init(nt_stack_snapshot *snapshot, const nt_derived *start);

/* Takes a zeroed one too. */
void nt_stack_snapshot_deinit(nt_stack_snapshot *snapshot);

/* Takes an NT_THREAD_STACK, and ignores it if it is not one of this snapshot's. */
int nt_stack_snapshot_add(nt_stack_snapshot *snapshot, nt_stacks *stacks, const nt_derived *thread);

static inline bool nt_stack_snapshot_is_whole(const nt_stack_snapshot *snapshot) {
    return snapshot->threads.count == snapshot->expected;
}

/* Call it once, after the last thread. */
int nt_stack_snapshot_finish(nt_stack_snapshot *snapshot, const nt_stacks *stacks);

/* Returns the innermost frame that is the application's own, or else the innermost, or NULL. */
const nt_frame *nt_stack_snapshot_site(const nt_stacks *stacks, const nt_named_stack *stack);
