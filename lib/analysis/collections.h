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

#include "lib/analysis/open.h"

#define NT_SUSPENSIONS_MAX 4

/* A background collection may begin with a blocking one, and a blocking one may need a second. */
#define NT_BLOCKING_PER_PAUSE_MAX 2

typedef struct nt_collection {
    nt_gc gc;
    int64_t start;
    bool stopped;
} nt_collection;

typedef struct nt_suspension {
    nt_open open; /* Its thread is NULL if this place is free. */
    bool for_gc;
    int64_t suspended; /* It took this long for all threads to stop. */
    nt_gc cause;
    nt_collection blocking[NT_BLOCKING_PER_PAUSE_MAX];
    size_t blocking_count;
} nt_suspension;

/* Zeroed, it is ready. */
typedef struct nt_collections {
    nt_suspension suspensions[NT_SUSPENSIONS_MAX];
    nt_collection background; /* It is under way if gc.known is set. */
    int64_t paused;           /* The GC pauses that have ended took this long in all. */
    bool in_heap_snapshot;    /* The owner sets this while the recorder takes one. */
} nt_collections;

void nt_collections_deinit(nt_collections *collections);

/* Takes any event of the runtime's provider. */
int nt_collections_take(nt_collections *collections, const nt_record *record, nt_observer observer);

/* Takes over `open`, a suspension by its thread. */
int nt_collections_suspend(nt_collections *collections, nt_open open, bool for_gc,
                           nt_observer observer);

/* Returns the thread that asked for the GC pause that is under way, or NULL if none is. */
const nt_thread *nt_collections_pauser(const nt_collections *collections);

/* Returns a total of the GC pauses up to `time`, of which only differences mean anything. */
int64_t nt_collections_paused(const nt_collections *collections, int64_t time);

/* The thread lost events. */
int nt_collections_interrupt(nt_collections *collections, uint64_t local_tid, nt_observer observer);

int nt_collections_sweep(nt_collections *collections, const nt_sweep *sweep);
