/*
 * Picks the one walk of the heap out of the records of a heap snapshot as it is taken, and tells
 * whether all of it came. A runtime walks its heap again whenever a session starts meanwhile, and
 * also in the collections of other threads that get in ahead of the forced one.
 */
#pragma once

#include "lib/merge/record.h"

/* A zeroed one is ready. */
typedef struct nt_heap_walk {
    bool under_way;
    bool ended;
    uint32_t number; /* This is the collection's. */
    nt_interval span;
    uint64_t objects;
    uint64_t lost; /* A loss shows late, so this counts those of the whole stream. */
} nt_heap_walk;

/* Takes the records in time order. Returns false for those that are part of another walk. */
bool nt_heap_walk_take(nt_heap_walk *walk, const nt_record *record);
