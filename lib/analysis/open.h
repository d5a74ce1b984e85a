/*
 * What pauses, waits and activities have in common while they are open, and the one rule for how
 * much of their time is published when.
 */
#pragma once

#include "lib/analysis/derived.h"

typedef struct nt_open {
    nt_thread *thread; /* It holds a reference on each of these two. */
    nt_stack *stack;
    int64_t began;
    int64_t start;     /* Its time counts from here, which is later if a StillOpen told of it. */
    int64_t published; /* This much of its time has been published in parts. */
    int64_t peeked;    /* See nt_derived. */
    bool counted;      /* Parts have counted it, here or in an earlier file. */
    bool repeated;     /* It was published whole once already, as NT_END_LOST. */
} nt_open;

/* Says which open things to publish, and how. */
typedef struct nt_sweep {
    unsigned kinds; /* NT_WANT() of each */
    nt_ending ending;
    int64_t time;
    bool keeps; /* They stay open. This is always so for NT_ONGOING. */
    nt_observer observer;
    int64_t pause_min; /* A GC pause that has lasted less than this is not published. */
    bool peeks;        /* They note how old they were, in `peeked`. */
    bool switched_off; /* Their provider was, while the process's recording goes on. */
} nt_sweep;

/* Makes one that begins with this record. */
nt_open nt_open_begin(const nt_record *record);

void nt_open_deinit(nt_open *open);

/* Describes it as ending at `time`, which NT_END_LOST ignores. The caller fills in the union. */
nt_derived nt_open_describe(const nt_open *open, nt_derived_kind kind, nt_ending ending,
                            int64_t time);

/*
 * Hands the description to the sweep's observer. Something that has been open for less than a
 * second is not published as NT_ONGOING, since its end may be on its way.
 */
int nt_open_publish(nt_open *open, const nt_derived *derived, const nt_sweep *sweep);
