/*
 * Derived events of one kind, added up by stack: what `top`, a flame graph and a pprof file show.
 *
 *     Kind             Weight        Label
 *     NT_SAMPLE        thread time
 *     NT_CPU_SAMPLE    CPU time
 *     NT_LOCK_WAIT     time waited
 *     NT_HANDLE_WAIT   time waited
 *     NT_ALLOCATION    bytes         the type allocated
 *     NT_EXCEPTION     one each      the type thrown
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/analysis/stacks.h"

/* Past this, a new entry has no label and no stack. */
#define NT_PROFILE_MEMORY_MAX (64 * NT_MIB)

#define NT_PROFILE_RECENT 64

typedef struct nt_profile_entry {
    uint64_t owner;
    const nt_named_stack *stack;
    const char *label; /* It comes from a traced process, and may be empty. */
    uint64_t count;
    uint64_t weight;
    uint64_t managed; /* So much of the thread or CPU time was spent in managed code. */
    uint64_t largest; /* This is the greatest single weight. */
    int64_t largest_at;
    int64_t first, last;
} nt_profile_entry;

/* Zeroed, it is ready. Its entries point into the nt_stacks that it is used with. */
typedef struct nt_profile {
    nt_dict entries;
    uint64_t count, weight;
    uint64_t frames, unnamed_frames;             /* These count over all that was added. */
    nt_profile_entry *recent[NT_PROFILE_RECENT]; /* Most samples repeat their thread's last. */
    const nt_profile_entry *latest;              /* nt_profile_add() last added to this one. */
    nt_buf key;
} nt_profile;

typedef struct nt_frame_weight {
    uint64_t own, managed; /* These are of the stacks in which it is innermost. */
    uint64_t total;        /* This is of all that hold it. Recursion counts once. */
    size_t counted;
} nt_frame_weight;

/* Entries added up by frame, once all stacks have been named. Zeroed, it is ready. */
typedef struct nt_frame_weights {
    nt_frame_weight *by_id; /* It is NULL until something is added. */
    size_t added;
} nt_frame_weights;

void nt_profile_deinit(nt_profile *profile);

/* `owner` keeps apart what the caller wants apart, such as processes or threads. */
int nt_profile_add(nt_profile *profile, nt_stacks *stacks, uint64_t owner,
                   const nt_derived *derived);

/* Fills a zeroed profile with one entry for each site, for a table. Release it also on failure. */
int nt_profile_by_site(nt_profile *sites, const nt_profile *profile);

void nt_frame_weights_deinit(nt_frame_weights *weights);
int nt_frame_weights_add(nt_frame_weights *weights, const nt_stacks *stacks,
                         const nt_profile_entry *entry);

/* The entry made after `entry`, the first for NULL, or NULL at the end. */
static inline const nt_profile_entry *nt_profile_next(const nt_profile *profile,
                                                      const nt_profile_entry *entry) {
    return nt_dict_next(&profile->entries, entry);
}
