/*
 * Puts the events of many streams in one time order. Sources (source.h) queue them; the owner says
 * how far it is safe to go, and the merger hands records to its consumer up to there, keeping each
 * process's names and standing story up to date on the way. It reads no clock and has no policy.
 *
 * A record that arrives after newer ones have gone out is not lost: it goes out at the next
 * release, with its true time.
 *
 * The consumer must not queue anything, through a source or nt_merger_tell(), while it is called.
 */
#pragma once

#include "lib/merge/queue.h"

typedef struct nt_merger_options {
    unsigned pointer_size; /* of the records; payloads of narrower sources are widened */
    size_t memory_limit;   /* of nt_merger_memory(): past it, records go out before their turn */
    nt_consumer consumer;
} nt_merger_options;

typedef struct nt_merger {
    nt_merger_options options;
    nt_queue queue;
    nt_name_pool names;
    nt_dict processes;
    nt_metadata *story_metadata[NT_STORY_KINDS];
    nt_buf scratch;
    uint64_t forced; /* records that the memory limit sent out early */
} nt_merger;

void nt_merger_init(nt_merger *merger, nt_merger_options options);

/* Drops what is still queued. Free the sources and release all processes first. */
void nt_merger_deinit(nt_merger *merger);

/* Finds or makes a process, and returns a new reference. NULL when out of memory. */
nt_process *nt_merger_process(nt_merger *merger, const nt_identity *identity);

/* The same for a process known only by its pid, which means something only within `origin`. */
nt_process *nt_merger_foreign_process(nt_merger *merger, uint64_t origin, uint64_t pid);

/* The process made after `process`, the first for NULL, or NULL at the end. */
nt_process *nt_merger_next_process(const nt_merger *merger, const nt_process *process);

/* Queues a story event of `process`. */
int nt_merger_tell(nt_merger *merger, nt_process *process, int64_t time, const nt_story *story);

/*
 * Hands out every record up to and including `until`, and more while the queue is over its limit.
 * After an error, the record that caused it is gone and the rest are still queued.
 */
int nt_merger_release(nt_merger *merger, int64_t until, nt_error *error);

/* About how many bytes the queued records take or keep alive. */
static inline size_t nt_merger_memory(const nt_merger *merger) {
    return nt_queue_memory(&merger->queue);
}

static inline bool nt_merger_idle(const nt_merger *merger) {
    return !nt_queue_peek(&merger->queue);
}
