/* One event as a stream holds it, and the stack and the thread row that it refers to. */
#pragma once

#include <stdlib.h>

#include "lib/nettrace/event-labels.h"
#include "lib/nettrace/metadata.h"

/*
 * A stack is reference-counted and never changes. Its frames are innermost first, and 64 bits wide.
 */
typedef struct nt_stack {
    uint64_t refs;
    nt_hold hold;
    size_t count;
    uint64_t frames[];
} nt_stack;

/* The frames are left for the caller to fill. Returns NULL when out of memory. */
static inline nt_stack *nt_stack_new(size_t count) {
    nt_stack *stack = malloc(sizeof(*stack) + count * sizeof(stack->frames[0]));

    if (stack)
        *stack = (nt_stack){.refs = 1, .count = count};
    return stack;
}

static inline nt_stack *nt_stack_ref(nt_stack *stack) {
    if (stack)
        stack->refs++;
    return stack;
}

static inline void nt_stack_unref(nt_stack *stack) {
    if (stack && --stack->refs == 0)
        free(stack);
}

static inline size_t nt_stack_memory(const nt_stack *stack) {
    return sizeof(*stack) + stack->count * sizeof(stack->frames[0]);
}

/* Finds the entry for `stack` in a side table, or adds one. Returns NULL when out of memory. */
static inline nt_side_entry *nt_stack_entry(nt_side_table *table, nt_stack *stack) {
    return nt_side_table_find(table, stack)
               ?: nt_side_table_keep(table, stack, nt_stack_memory(stack), free);
}

/* A row belongs to the parser, which announces its end. Before v6 the parser makes rows up. */
typedef struct nt_thread_row {
    uint64_t pid;
    uint64_t tid;      /* It is zero in the row of a whole process. */
    nt_span info;      /* This is the v6 row after its index. See nt_thread_row_get(). */
    uint32_t sequence; /* The thread is known to have tried to write this many events. */
    bool active;       /* It has written since the last sequence point. */
    size_t number;     /* It is small enough to index an array, and is reused once the row ends. */
} nt_thread_row;

/*
 * Returns the value of a key-value, or the thread's name for a NULL key. The text is empty if it is
 * absent, and has not been cleaned.
 */
nt_span nt_thread_row_get(const nt_thread_row *row, const char *key);

typedef struct nt_event {
    int64_t time; /* This is the stored time, in nanoseconds. */
    nt_metadata *metadata;
    nt_thread_row *thread;  /* The event is about this thread. */
    nt_thread_row *capture; /* This thread wrote it, which is another one for samples. */
    nt_stack *stack;        /* This and `labels` are NULL if there is none. */
    nt_event_labels *labels;
    nt_span payload;
    uint32_t processor;
    bool sorted; /* No later event in the stream is older. */
} nt_event;

/*
 * Returns when the event really happened, which for a late one is before its place in the stream.
 */
static inline int64_t nt_event_true_time(const nt_event *event) {
    return event->labels && event->labels->late ? event->labels->original_time : event->time;
}
