/*
 * Puts the events of many sources (source.h) in one time order. The owner says how far it is safe
 * to go, and the merger hands records to its consumer up to there, keeping each process's names and
 * active states up to date on the way. It reads no clock and has no policy.
 *
 * A record that arrives after newer ones have gone out is not lost: it goes out at the next
 * release, with its true time.
 *
 * The consumer must not queue anything, through a source or nt_merger_emit(), while it is called.
 */
#pragma once

#include "lib/merge/source.h"

typedef struct nt_merger_options {
    unsigned pointer_size; /* Records have pointers of this size. Narrower payloads are widened. */
    size_t memory_limit;   /* Past this nt_merger_memory(), records go out before their turn. */
    nt_consumer consumer;
} nt_merger_options;

typedef struct nt_merger {
    nt_merger_options options;
    nt_queue queue;
    nt_name_pool names;
    nt_dict processes;
    nt_source recorder; /* The recorder's own events come through this. */
    nt_metadata *recorder_metadata[NT_RECORDER_KINDS];
    nt_buf scratch;
    uint64_t forced; /* The memory limit has sent this many records out early. */
    int pass_status; /* nt_merger_pass() has failed so, and no release has reported it yet. */
    nt_error pass_error;
} nt_merger;

/* The merger must not move afterwards. */
void nt_merger_init(nt_merger *merger, nt_merger_options options);

/* Drops what is still queued. Free the sources and release all processes first. */
void nt_merger_deinit(nt_merger *merger);

/* Makes a source that has promised nothing yet. It can be used for as long as the merger lasts. */
static inline nt_source nt_merger_source(nt_merger *merger) {
    return (nt_source){.queue = &merger->queue, .watermark = -NT_TIME_MAX};
}

/* Finds or makes a process, and returns a new reference. Returns NULL when out of memory. */
nt_process *nt_merger_process(nt_merger *merger, const nt_identity *identity);

/*
 * Does the same for a process that is known only by its pid, which is unique only within `origin`.
 */
nt_process *nt_merger_foreign_process(nt_merger *merger, uint64_t origin, uint64_t pid);

/* Returns the process that was made after `process`, the first for NULL, or NULL at the end. */
nt_process *nt_merger_next_process(const nt_merger *merger, const nt_process *process);

/* Pushes a recorder event of `process` to the source `recorder`. */
int nt_merger_emit(nt_merger *merger, nt_process *process, int64_t time,
                   const nt_recorder_event *event);

/* Does the same for an event that is about one thread. `stack` may be NULL. */
int nt_merger_emit_on(nt_merger *merger, nt_thread *thread, nt_stack *stack, int64_t time,
                      const nt_recorder_event *event);

/*
 * Hands out every record up to and including `until`, and more while the queue is over its limit.
 * After an error, the record that caused it is gone and the rest are still queued.
 */
int nt_merger_release(nt_merger *merger, int64_t until, nt_error *error);

/*
 * Does what pushing `record` and releasing up to its time would, without copying it into the queue.
 * If the consumer fails, the next release reports that, and records are queued until then. So the
 * only error here is -ENOMEM, and no source is blamed for the consumer's.
 */
int nt_merger_pass(nt_merger *merger, const nt_record *record);

/* Returns about how many bytes the queued records take or keep alive. */
static inline size_t nt_merger_memory(const nt_merger *merger) {
    return nt_queue_memory(&merger->queue);
}

static inline bool nt_merger_idle(const nt_merger *merger) {
    return !nt_queue_peek(&merger->queue);
}
