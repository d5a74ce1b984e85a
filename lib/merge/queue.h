/*
 * Records that wait for their turn, and come out oldest first; equal times keep their order.
 *
 * Streams come as runs of rising times, and only the runs compete. A run is one whole record and
 * then steps, each with only what differs from the record before, so that a flood's event takes
 * eight bytes besides its payload. Runs are laid end to end in chunks, which are freed as they
 * empty. The queue holds what its records refer to. A zeroed nt_queue is empty and ready.
 */
#pragma once

#include "lib/merge/holds.h"
#include "lib/merge/tournament.h"

#define NT_QUEUE_ALIGNMENT ((size_t)8)
#define NT_QUEUE_PREFETCH ((size_t)128)

enum {
    NT_STEP_METADATA = 0x01,
    NT_STEP_THREADS = 0x02, /* It covers both threads, and the processor. */
    NT_STEP_STACK = 0x04,
    NT_STEP_LABELS = 0x08,
    NT_STEP_HIDDEN = 0x10, /* This flag is the value itself, so no word follows for it. */
};

/*
 * A step is followed by a word for each new value, in the order of the flags, and by the payload.
 */
typedef struct nt_step {
    uint32_t delay;
    uint16_t size;
    uint16_t flags;
} nt_step;

typedef union nt_queue_word {
    nt_step step;
    nt_metadata *metadata;
    nt_thread *thread;
    uint32_t processor;
    nt_stack *stack;
    nt_event_labels *labels;
    uint8_t bytes[NT_QUEUE_ALIGNMENT];
} nt_queue_word;

/* A step with all the values that it can have takes this many words. */
#define NT_STEP_WORDS_MAX 7

typedef struct nt_run {
    nt_record record; /* This is its oldest. */
    nt_entrant entrant;
    nt_queue_word *end;
    struct nt_queue_chunk *chunk;
} nt_run;

typedef struct nt_queue {
    nt_tournament runs;
    struct nt_queue_chunk *chunk; /* This one is being filled. */
    nt_queue_word *free;
    size_t room;    /* It has room for this many more words. */
    nt_run *run;    /* This run is at the end of that chunk, and can still grow. */
    nt_record last; /* Only the time and the references of that run's last record are kept here. */
    size_t bytes;   /* The chunks take this much. */
    size_t held;    /* What the records refer to takes this many bytes. */
} nt_queue;

/* Drops what is still queued. */
void nt_queue_deinit(nt_queue *queue);

/* These are the slow paths of the functions below. */
int nt_queue_begin_run(nt_queue *queue, nt_record record);
void nt_queue_end_run(nt_queue *queue, nt_run *run);

static inline size_t nt_queue_words(size_t bytes) {
    return (bytes + NT_QUEUE_ALIGNMENT - 1) / NT_QUEUE_ALIGNMENT;
}

/* Returns about how many bytes the records take or keep alive. */
static inline size_t nt_queue_memory(const nt_queue *queue) {
    return queue->bytes + queue->held + nt_tournament_memory(&queue->runs);
}

/* Copies the record and its payload. The only error is -ENOMEM. */
static NT_ALWAYS_INLINE int nt_queue_push(nt_queue *queue, const nt_record *record) {
    nt_record *last = &queue->last;
    uint64_t delay = (uint64_t)record->time - (uint64_t)last->time;
    size_t words = nt_queue_words(record->size);

    if (NT_UNLIKELY(!queue->run || delay > UINT32_MAX || NT_STEP_WORDS_MAX + words > queue->room))
        return nt_queue_begin_run(queue, *record);

    nt_queue_word *start = queue->free;
    nt_queue_word *at = start + 1;
    unsigned flags = record->hidden ? NT_STEP_HIDDEN : 0;

    if (record->metadata != last->metadata) {
        flags |= NT_STEP_METADATA;
        nt_hold_metadata(&queue->held, at++->metadata = last->metadata = record->metadata);
    }
    if (record->thread != last->thread || record->capture != last->capture ||
        record->processor != last->processor) {
        flags |= NT_STEP_THREADS;
        nt_hold_thread(&queue->held, at++->thread = last->thread = record->thread);
        nt_hold_thread(&queue->held, at++->thread = last->capture = record->capture);
        at++->processor = last->processor = record->processor;
    }
    if (record->stack != last->stack) {
        flags |= NT_STEP_STACK;
        nt_hold_stack(&queue->held, at++->stack = last->stack = record->stack);
    }
    if (record->labels != last->labels) {
        flags |= NT_STEP_LABELS;
        nt_hold_labels(&queue->held, at++->labels = last->labels = record->labels);
    }
    start->step = (nt_step){(uint32_t)delay, (uint16_t)record->size, (uint16_t)flags};
    last->time = record->time;
    queue->run->end = queue->free = at + words;
    queue->room -= (size_t)(at + words - start);
    nt_copy(at, record->payload, record->size);
    return 0;
}

/* Returns the oldest record, or NULL. It lasts until it is dropped. */
static inline const nt_record *nt_queue_peek(const nt_queue *queue) {
    nt_entrant *winner = nt_tournament_winner(&queue->runs);
    return winner ? &NT_CONTAINER_OF(winner, nt_run, entrant)->record : NULL;
}

/* Returns the step after a run's oldest record, or the run's end. */
static inline const nt_queue_word *nt_run_next(const nt_run *run) {
    const nt_record *record = &run->record;
    return (const nt_queue_word *)(const void *)record->payload + nt_queue_words(record->size);
}

/*
 * Removing the oldest record takes these two calls, with no push between them or since the peek.
 * The record lasts until the second, and meanwhile the next one is on its way into the cache.
 */
static NT_ALWAYS_INLINE nt_run *nt_queue_take(nt_queue *queue) {
    nt_run *run = NT_CONTAINER_OF(queue->runs.nodes[1].winner, nt_run, entrant);
    const nt_queue_word *at = nt_run_next(run);

    if (NT_UNLIKELY(at == run->end))
        nt_tournament_retire(&queue->runs);
    else
        nt_tournament_advance(&queue->runs, &run->entrant, run->record.time + at->step.delay);

    const nt_record *next = nt_queue_peek(queue);
    if (next) {
        __builtin_prefetch(next);
        __builtin_prefetch(next + 1);
    }
    return run;
}

static NT_ALWAYS_INLINE void nt_queue_drop(nt_queue *queue, nt_run *run) {
    nt_record *record = &run->record;
    const nt_queue_word *at = nt_run_next(run);

    if (NT_UNLIKELY(at == run->end)) {
        nt_queue_end_run(queue, run);
        return;
    }

    /* The processor prefetches a few runs by itself, but not hundreds. */
    __builtin_prefetch((const uint8_t *)at + NT_QUEUE_PREFETCH);

    nt_step step = at++->step;
    record->time += step.delay;
    if (step.flags & NT_STEP_METADATA) {
        nt_unhold_metadata(&queue->held, record->metadata);
        record->metadata = at++->metadata;
    }
    if (step.flags & NT_STEP_THREADS) {
        nt_unhold_thread(&queue->held, record->thread);
        nt_unhold_thread(&queue->held, record->capture);
        record->thread = at++->thread;
        record->capture = at++->thread;
        record->processor = at++->processor;
    }
    if (step.flags & NT_STEP_STACK) {
        nt_unhold_stack(&queue->held, record->stack);
        record->stack = at++->stack;
    }
    if (step.flags & NT_STEP_LABELS) {
        nt_unhold_labels(&queue->held, record->labels);
        record->labels = at++->labels;
    }
    record->hidden = step.flags & NT_STEP_HIDDEN;
    record->size = step.size;
    record->payload = (const uint8_t *)at;
}
