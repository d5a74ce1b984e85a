/*
 * The references of queued records. A small record can keep a large stack or layout alive after its
 * stream has forgotten it, so these count towards the merger's memory limit, each object once.
 */
#pragma once

#include "lib/merge/merger.h"

/* What the allocator and the tables add to an object, roughly. */
#define NT_HOLD_OVERHEAD 64

static inline void nt_hold_charge(nt_merger *merger, nt_hold *hold, size_t bytes) {
    hold->bytes = (uint32_t)(bytes + NT_HOLD_OVERHEAD);
    merger->held += hold->bytes;
}

/* Returns true if that was the last record. */
static inline bool nt_hold_drop(nt_merger *merger, nt_hold *hold) {
    if (NT_LIKELY(--hold->records))
        return false;
    merger->held -= hold->bytes;
    return true;
}

static inline void nt_hold_thread(nt_merger *merger, nt_thread *thread) {
    if (NT_UNLIKELY(!thread->hold.records++))
        nt_hold_charge(merger, &nt_thread_ref(thread)->hold,
                       sizeof(*thread) + (thread->name ? strlen(thread->name) : 0));
}

/* For a record that has just been pushed and filled in. All records share one reference. */
static NT_ALWAYS_INLINE void nt_holds_take(nt_merger *merger, const nt_record *record) {
    nt_metadata *metadata = record->metadata;
    nt_stack *stack = record->stack;
    nt_labels *labels = record->labels;

    if (metadata && !metadata->hold.records++)
        nt_hold_charge(merger, &nt_metadata_ref(metadata)->hold, nt_metadata_memory(metadata));
    if (stack && !stack->hold.records++)
        nt_hold_charge(merger, &nt_stack_ref(stack)->hold,
                       sizeof(*stack) + stack->count * sizeof(stack->frames[0]));
    if (labels && !labels->hold.records++)
        nt_hold_charge(merger, &nt_labels_ref(labels)->hold,
                       sizeof(*labels) + labels->others.capacity);
    nt_hold_thread(merger, record->thread);
    if (record->capture != record->thread)
        nt_hold_thread(merger, record->capture);
}

static NT_ALWAYS_INLINE void nt_holds_drop(nt_merger *merger, const nt_record *record) {
    if (record->metadata && nt_hold_drop(merger, &record->metadata->hold))
        nt_metadata_unref(record->metadata);
    if (record->stack && nt_hold_drop(merger, &record->stack->hold))
        nt_stack_unref(record->stack);
    if (record->labels && nt_hold_drop(merger, &record->labels->hold))
        nt_labels_unref(record->labels);
    if (record->capture != record->thread && nt_hold_drop(merger, &record->capture->hold))
        nt_thread_unref(record->capture);
    if (nt_hold_drop(merger, &record->thread->hold))
        nt_thread_unref(record->thread);
}
