/*
 * Takes one snapshot of all of a process's threads. It does no I/O and reads no clock.
 *
 *     idle ──> looking ──> sampling ──> done ──> idle
 *
 * First the connector looks at each thread's state in the kernel. Then the runtime's sampler runs
 * for a few milliseconds, and the first stack that it gives for each thread is kept. None of its
 * events goes into the file, which gets a StackSnapshot event and a ThreadStack for each thread.
 *
 * The sampler suspends the process as a GC does, and so has to wait for each thread that is in
 * managed code. If one of those is held up by a page fault, all the others would stand still until
 * the disk answers. Such a snapshot has only the kernel's states, as has that of a stopped process.
 */
#pragma once

#include "daemon/connector/protocol.h"
#include "daemon/process/scheduler.h"
#include "lib/merge/merger.h"

#define STACK_SNAPSHOT_TEXT_SIZE 256

enum stack_snapshot_phase {
    STACK_SNAPSHOT_IDLE,
    STACK_SNAPSHOT_LOOKING,
    STACK_SNAPSHOT_SAMPLING,
    STACK_SNAPSHOT_DONE,
};

struct stack_snapshot_order {
    const char *cause; /* This is an NT_CAUSE_ word. */
    const char *reason;
    const char *obstacle; /* If it is not NULL, it says why the sampler must not run. */
    bool force;           /* The sampler runs even while a thread waits for a page. */
};

/* A zeroed one is idle. */
struct stack_snapshot {
    enum stack_snapshot_phase phase;
    const char *cause;
    char reason[STACK_SNAPSHOT_TEXT_SIZE];
    char problem[STACK_SNAPSHOT_TEXT_SIZE]; /* This says why stacks are missing, or is empty. */
    bool force;
    int64_t deadline; /* The present phase is given up then. */

    int64_t look_at; /* This is when to ask the connector. It is zero while an answer is awaited. */
    unsigned looks;
    NT_ARRAY(struct thread_state) states;

    unsigned bursts;
    int64_t burst_began; /* The latest was asked for then. */
    int64_t burst_ends;  /* It is nonzero while the sampler is on, and the owner must tick then. */
    nt_map stacks;       /* They are kept by the threads' local ids. */
    uint64_t samples, frames;
    nt_interval sampled; /* This runs from the first sample to the last. */
};

void stack_snapshot_deinit(struct stack_snapshot *snapshot);

/* It must be idle. */
void stack_snapshot_begin(struct stack_snapshot *snapshot, struct stack_snapshot_order order,
                          int64_t time);

/*
 * Moves on, and adds a session to the scheduler when that is due. Call it ahead of scheduler_run(),
 * and when its stream has ended. Returns whether to ask the connector for the threads' states.
 */
bool stack_snapshot_run(struct stack_snapshot *snapshot, struct scheduler *scheduler, int64_t time);

/* Takes the body of a MESSAGE_THREAD_STATES. */
void stack_snapshot_take_states(struct stack_snapshot *snapshot, nt_span states, bool is_last,
                                int64_t time);

/* Takes one of the sampler's events. Returns whether its stack is kept, and so needs names. */
bool stack_snapshot_take_sample(struct stack_snapshot *snapshot, const nt_event *event,
                                int64_t time);

/* Its stream has ended. `whole` says that nothing of it was lost. */
void stack_snapshot_ended(struct stack_snapshot *snapshot, bool whole);

/* The merge should not pass this time, which is INT64_MAX if it need not wait. */
int64_t stack_snapshot_watermark(const struct stack_snapshot *snapshot, int64_t time);

/* Queues the events of one that is done, at the time of its samples but within `allowed`. */
int stack_snapshot_emit(const struct stack_snapshot *snapshot, nt_merger *merger,
                        nt_process *process, nt_interval allowed);
