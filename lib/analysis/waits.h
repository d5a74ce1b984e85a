/*
 * The part of a tracker that follows what each thread is in the middle of: a wait for a lock or a
 * handle, or the compiling of a method.
 *
 * From .NET 8 on, the start of a lock wait names the lock and its holder. The holder changes when
 * a waiter gets the lock. A thread that takes it without waiting sends no event, so the holder is
 * only the last one known.
 */
#pragma once

#include "lib/analysis/underway.h"

/* Zeroed, it is ready. It must not move once it is in use. */
typedef struct nt_waits {
    nt_map threads; /* This has each thread's innermost wait. */
    nt_map locks;   /* This has those that threads wait for, by their id. */
    nt_list all;    /* The oldest comes first. */
} nt_waits;

void nt_waits_deinit(nt_waits *waits);

/* Takes over `open`. `lock`, `owner` and `request` are zero where unknown or beside the point. */
int nt_waits_begin(nt_waits *waits, nt_derived_kind kind, nt_open open, uint64_t lock,
                   uint64_t owner, nt_underway *request, nt_observer observer);

/*
 * Ends the wait of this kind on the record's thread. Returns 1 if there was one. `stated` is its
 * duration as the runtime gives it, or zero.
 */
int nt_waits_end(nt_waits *waits, nt_derived_kind kind, const nt_record *record, int64_t stated,
                 nt_observer observer);

/* These take the events with which the compiling of a method begins and ends. */
int nt_waits_begin_compiling(nt_waits *waits, const nt_record *record, nt_observer observer);
int nt_waits_end_compiling(nt_waits *waits, const nt_record *record, nt_buf *text,
                           nt_observer observer);

/* The thread's waits of these kinds, as NT_WANT() bits, have ended unseen. */
int nt_waits_interrupt(nt_waits *waits, uint64_t local_tid, unsigned kinds, nt_observer observer);

/* Describes the thread's open lock wait as it is at `time`. Returns false if it has none. */
bool nt_waits_find_lock(const nt_waits *waits, uint64_t local_tid, int64_t time, nt_derived *found);

/* Returns whether it seems open but may have timed out, of which the runtime says nothing. */
bool nt_waits_is_doubtful(const nt_derived *wait);

/* A sweep that peeks passes over the doubtful ones. */
int nt_waits_sweep(nt_waits *waits, const nt_sweep *sweep);
