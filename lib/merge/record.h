/* What comes out of the merger: one event, or one count of lost events, on the common timeline. */
#pragma once

#include "lib/merge/process.h"
#include "lib/nettrace/event.h"

typedef struct nt_record {
    int64_t time;          /* the true time, so a late record is older than the one before it */
    nt_metadata *metadata; /* NULL if this is a count of lost events */
    nt_thread *thread;     /* the thread that the event is about, and through it the process */
    nt_thread *capture;    /* the thread that wrote, or lost, the event */
    nt_stack *stack;       /* NULL if none; thread->process->symbols names it, during the call */
    nt_labels *labels;     /* NULL if none. Activity ids go with the process's identity.pid */
    const uint8_t *payload;
    uint32_t size;
    union {
        uint32_t processor;
        uint32_t lost;
    };
    bool hidden; /* only for the merger's own tables; never reaches a consumer */
} nt_record;

/* The record is borrowed for the call. A negative result stops the merger and is passed on. */
typedef struct nt_consumer {
    int (*take)(void *context, const nt_record *record, nt_error *error);
    void *context;
} nt_consumer;

static inline nt_span nt_record_payload(const nt_record *record) {
    return (nt_span){record->payload, record->size};
}

static inline nt_process *nt_record_process(const nt_record *record) {
    return record->thread->process;
}

static inline bool nt_record_is_story(const nt_record *record) {
    return record->metadata && record->metadata->known_provider == NT_PROVIDER_NETTRACED;
}

/* Whether it is an event of a provider that nettraced knows nothing of. */
static inline bool nt_record_is_custom(const nt_record *record) {
    return record->metadata && record->metadata->known_provider == NT_PROVIDER_OTHER;
}
