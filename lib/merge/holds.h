/*
 * Counts the references of queued records. A small record can keep a large stack or layout alive
 * after its stream has forgotten it, so their sizes are added up in `held`, each object once. All
 * holds on an object share one reference. Any object but a thread may be NULL.
 */
#pragma once

#include "lib/merge/record.h"

/* The allocator and the tables add about this much to an object. */
#define NT_HOLD_OVERHEAD 64

static inline void nt_hold_charge(size_t *held, nt_hold *hold, size_t bytes) {
    hold->bytes = (uint32_t)(bytes + NT_HOLD_OVERHEAD);
    *held += hold->bytes;
}

/* Returns whether that was the last hold. */
static inline bool nt_hold_drop(size_t *held, nt_hold *hold) {
    if (NT_LIKELY(--hold->count))
        return false;
    *held -= hold->bytes;
    return true;
}

static inline void nt_hold_metadata(size_t *held, nt_metadata *metadata) {
    if (metadata && NT_UNLIKELY(!metadata->hold.count++))
        nt_hold_charge(held, &nt_metadata_ref(metadata)->hold, nt_metadata_memory(metadata));
}

static inline void nt_unhold_metadata(size_t *held, nt_metadata *metadata) {
    if (metadata && nt_hold_drop(held, &metadata->hold))
        nt_metadata_unref(metadata);
}

static inline void nt_hold_thread(size_t *held, nt_thread *thread) {
    if (NT_UNLIKELY(!thread->hold.count++))
        nt_hold_charge(held, &nt_thread_ref(thread)->hold,
                       sizeof(*thread) + (thread->name ? strlen(thread->name) : 0));
}

static inline void nt_unhold_thread(size_t *held, nt_thread *thread) {
    if (nt_hold_drop(held, &thread->hold))
        nt_thread_unref(thread);
}

static inline void nt_hold_stack(size_t *held, nt_stack *stack) {
    if (stack && NT_UNLIKELY(!stack->hold.count++))
        nt_hold_charge(held, &nt_stack_ref(stack)->hold, nt_stack_memory(stack));
}

static inline void nt_unhold_stack(size_t *held, nt_stack *stack) {
    if (stack && nt_hold_drop(held, &stack->hold))
        nt_stack_unref(stack);
}

static inline void nt_hold_labels(size_t *held, nt_event_labels *labels) {
    if (labels && !labels->hold.count++)
        nt_hold_charge(held, &nt_event_labels_ref(labels)->hold, nt_event_labels_memory(labels));
}

static inline void nt_unhold_labels(size_t *held, nt_event_labels *labels) {
    if (labels && nt_hold_drop(held, &labels->hold))
        nt_event_labels_unref(labels);
}
