/* One event as a stream holds it, and the stack and the thread row that it refers to. */
#pragma once

#include <stdlib.h>

#include "lib/nettrace/labels.h"
#include "lib/nettrace/metadata.h"

/* Reference-counted and unchanging. Frames are innermost first, widened to 64 bits. */
typedef struct nt_stack {
    size_t refs;
    nt_hold hold;
    nt_mark mark;
    uint64_t named_at; /* goes with `mark`: the consumer's note of when it last named the frames */
    size_t count;
    uint64_t frames[];
} nt_stack;

/* The frames are left for the caller to fill. NULL when out of memory. */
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

/* Belongs to the parser, which announces its end. Before v6 the parser makes these up. */
typedef struct nt_thread_row {
    uint64_t pid;
    uint64_t tid;      /* zero for a row that stands for a whole process */
    nt_span info;      /* the v6 row after its index; see nt_thread_row_get() */
    uint32_t sequence; /* of the last event that the thread is known to have tried to write */
    bool active;       /* has written since the last sequence point */
    void *user;        /* the handler's; NULL at first */
} nt_thread_row;

/* The value of a key-value, or the thread's name for a NULL key. Empty if absent; not cleaned. */
nt_span nt_thread_row_get(const nt_thread_row *row, const char *key);

typedef struct nt_event {
    int64_t time; /* as stored, in nanoseconds */
    nt_metadata *metadata;
    nt_thread_row *thread;  /* the thread that the event is about */
    nt_thread_row *capture; /* the thread that wrote it, which differs for samples */
    nt_stack *stack;        /* NULL if none */
    nt_labels *labels;      /* NULL if none */
    nt_span payload;
    uint32_t processor;
    bool sorted; /* no later event in the stream is older */
} nt_event;

/* When it really happened, which for a late event is before its place in the stream. */
static inline int64_t nt_event_true_time(const nt_event *event) {
    return event->labels && event->labels->late ? event->labels->original_time : event->time;
}
