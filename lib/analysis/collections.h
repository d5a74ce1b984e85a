/*
 * The part of a tracker that follows the garbage collector.
 *
 * A pause lasts from a thread's request to suspend all others until it has restarted them. The
 * request is logged before it gets its turn, so the sampler's and the collector's overlap, and are
 * told apart by thread.
 *
 * Collections are counted, and given their pauses, as PerfView does it. That leaves out those not
 * seen whole, pauses with no collection in them, and most of a background collection's first pause
 * if it ends there or a blocking one begins there. NT_GC_PAUSE leaves out nothing.
 */
#pragma once

#include "lib/analysis/happening.h"

#define NT_SUSPENSIONS_MAX 4

/* A background collection may begin with a blocking one, and a blocking one may need a second. */
#define NT_BLOCKING_PER_PAUSE_MAX 2

typedef struct nt_collection {
    nt_gc gc;
    int64_t start;
    bool stopped;
} nt_collection;

typedef struct nt_suspension {
    bool open;
    bool for_gc;
    uint64_t thread;
    int64_t start;
    int64_t suspended; /* how long it took all threads to stop */
    nt_gc cause;
    nt_collection blocking[NT_BLOCKING_PER_PAUSE_MAX];
    size_t blocking_count;
} nt_suspension;

/* Zeroed, it is ready. It owns nothing. */
typedef struct nt_collections {
    nt_suspension suspensions[NT_SUSPENSIONS_MAX];
    nt_collection background; /* under way if gc.known */
} nt_collections;

/* Takes any event of the runtime's provider. */
int nt_collections_take(nt_collections *collections, const nt_record *record, nt_observer observer);

/* The thread lost events. */
void nt_collections_interrupt(nt_collections *collections, uint64_t local_tid);

/* The GC pause that has begun and not ended, or NULL. */
const nt_suspension *nt_collections_pausing(const nt_collections *collections);
