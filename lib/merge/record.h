/* A record is what passes through the merger: one event, or one count of lost events. */
#pragma once

#include "lib/merge/process.h"
#include "lib/nettrace/event.h"

typedef struct nt_record {
    int64_t time; /* This is the true time, so a late record is older than the one before it. */
    nt_metadata *metadata; /* It is NULL in a count of lost events. */
    nt_thread *thread;     /* The event is about this thread, and its process. */
    nt_thread *capture;    /* This thread wrote, or lost, the event. */
    nt_stack *stack; /* It may be NULL. The process's symbols name it, but only during the call. */
    nt_event_labels *labels; /* It may be NULL. Activity ids go with the process's identity.pid. */
    const uint8_t *payload;
    uint32_t size;
    union {
        uint32_t processor;
        uint32_t lost;
    };
    bool hidden; /* It only updates the merger's tables, and reaches no consumer. */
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

static inline bool nt_record_is_from_recorder(const nt_record *record) {
    return record->metadata && record->metadata->known_provider == NT_PROVIDER_NETTRACED;
}

/* Returns whether it is one of the kernel's CPU samples (lib/runtime/universal.h). */
static inline bool nt_record_is_cpu_sample(const nt_record *record) {
    return record->metadata && record->metadata->known_provider == NT_PROVIDER_UNIVERSAL_CPU;
}
