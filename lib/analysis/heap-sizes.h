/*
 * The part of a tracker that gathers what a collection says about the heap, and publishes NT_HEAP.
 *
 * A collection sends the committed memory (from .NET 8 on), a history for each of its heaps, the
 * committed memory again, its stop, and last the sizes of the generations. What was allocated is
 * the difference between the objects that one collection left and those that the next one found.
 *
 * That leaves out what came after the last collection, and the large objects that were allocated
 * during a background one.
 */
#pragma once

#include "lib/analysis/derived.h"

/* Zeroed, it is ready. */
typedef struct nt_heap_sizes {
    nt_gc started[2]; /* These are the latest blocking and the latest background collection. */
    struct {
        nt_gc gc;
        bool has_history;
        uint64_t before, free, committed_most, committed;
        uint64_t found[NT_HEAP_PARTS], left[NT_HEAP_PARTS], budget[NT_HEAP_PARTS];
    } current;
    struct {
        uint32_t number; /* It is zero if there is no earlier collection to compare with. */
        int64_t time;
        uint64_t left[NT_HEAP_PARTS];
    } earlier;
    uint64_t budget[NT_HEAP_PARTS]; /* A part gets a new one only when it is collected. */
} nt_heap_sizes;

/* Takes any event of the runtime's provider. */
int nt_heap_sizes_take(nt_heap_sizes *sizes, const nt_record *record, nt_observer observer);
