/*
 * Finds the stretches in which a process's memory grew, and says where it went. Its owner passes on
 * the derived events of one process, and asks at the end. Its memory is bounded.
 *
 * Nothing measures the live objects or the native memory directly, so it keeps a lower and an upper
 * bound of each over time. A growth is a later lower bound less an earlier upper one.
 *
 *  - Live objects are at most what any collection leaves, and at least what a full one keeps.
 *  - Native memory is the resident memory that no file backs, less what the GC had committed at
 *    the collections before and after the reading.
 *  - After the last collection, the heap can have grown by no more than its budget. Allocation
 *    samples, where there are some, give an estimate of how much it did.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/base/array.h"
#include "lib/base/clock.h"

#define NT_GROWTH_WANTED                                                                           \
    (NT_WANT(NT_HEAP) | NT_WANT(NT_MEMORY) | NT_WANT(NT_ALLOCATION) | NT_WANT(NT_COVERAGE) |       \
     NT_WANT(NT_LOSS) | NT_WANT(NT_RECORDER))

typedef enum nt_growth_kind {
    NT_GROWTH_MANAGED,   /* Objects piled up that full collections could not free. */
    NT_GROWTH_NATIVE,    /* Resident memory grew outside the managed heap. */
    NT_GROWTH_PROMOTED,  /* Objects outlived young collections, and await a full one. */
    NT_GROWTH_YOUNG,     /* Resident memory grew, samples account for it, and no collection ran. */
    NT_GROWTH_UNDECIDED, /* Resident memory grew, no collection ran, and no samples tell. */
    NT_GROWTH_KINDS,
} nt_growth_kind;

typedef struct nt_growth {
    nt_growth_kind kind;
    nt_interval span;   /* This is on the records' timeline. */
    uint64_t from, to;  /* For NT_GROWTH_NATIVE, only their difference means anything. */
    uint64_t unchecked; /* So much of a managed growth came after the last full collection. */
    bool estimated;     /* It rests on allocation samples. */
    bool given_back;    /* More than half of it was freed later. */
    bool warm_up;       /* It began with the process, and was not seen to go on. */
    bool usual;         /* The heap has been this high before, or is within its budget. */
} nt_growth;

typedef struct nt_bound {
    int64_t time;
    uint64_t low, high;
} nt_bound;

/* These are bounds of some number of bytes over time. Neighbours are merged as it fills. */
typedef struct nt_bounds {
    NT_ARRAY(nt_bound) points;
    int64_t spacing;
} nt_bounds;

/* Zeroed, it is ready. */
typedef struct nt_growth_log {
    NT_ARRAY(nt_growth) found; /* It is whole after nt_growth_log_finish(). */

    int64_t started, end; /* These are the process's start, or zero, and the last time covered. */
    nt_bounds managed, native;
    nt_bounds resident; /* These are the readings since the last collection. */
    struct {
        int64_t time;
        uint64_t bytes;
    } reading; /* This is the latest. */
    struct {
        bool seen;    /* There has been a collection. */
        bool current; /* No other can have come since the last that was seen. */
        int64_t first, last;
        uint64_t least, most, budget; /* These say how much memory the last one held. */
        uint64_t peak;
        int64_t checked;   /* This is the time of the last full one. */
        uint64_t survived; /* That one kept so much. */
    } heap;
    struct {
        uint64_t resident, bytes; /* Native memory was at least `bytes` at this reading. */
    } held;
    struct {
        nt_interval on;      /* This is the latest stretch in which they were taken. */
        nt_interval decided; /* This is the latest for which they have told where a growth went. */
        uint64_t allocated, grown; /* These are since the last collection, while they were on. */
        uint64_t unread;           /* So much was allocated since the latest reading. */
    } samples;
} nt_growth_log;

void nt_growth_log_deinit(nt_growth_log *log);

/* Takes any of NT_GROWTH_WANTED. `clock` leads from their timeline to UTC. Fails with -ENOMEM. */
int nt_growth_log_take(nt_growth_log *log, const nt_derived *derived, nt_clock clock);

/* Overwrites `copy`, which needs its deinit also on failure. Fails with -ENOMEM. */
int nt_growth_log_copy(nt_growth_log *copy, const nt_growth_log *log);

/* Nothing more will be taken. Fails with -ENOMEM. */
int nt_growth_log_finish(nt_growth_log *log);

/* Returns the most known to have been resident outside the heap during `span`, or else zero. */
uint64_t nt_growth_log_native(const nt_growth_log *log, nt_interval span);

/* Returns whether it is no sign of trouble. */
static inline bool nt_growth_is_routine(const nt_growth *growth) {
    return growth->given_back || growth->warm_up || growth->usual;
}
