/*
 * Happenings of one kind, added up by stack: what `top`, a flame graph and a pprof file show.
 *
 *     Kind             Weight        Label
 *     NT_SAMPLE        thread time
 *     NT_LOCK_WAIT     time waited
 *     NT_HANDLE_WAIT   time waited
 *     NT_ALLOCATION    bytes         the type allocated
 *     NT_EXCEPTION     one each      the type thrown
 */
#pragma once

#include "lib/analysis/happening.h"
#include "lib/analysis/stacks.h"

/* Past this, a new entry has no label and no stack. */
#define NT_PROFILE_MEMORY_MAX (64 * NT_MIB)

#define NT_PROFILE_RECENT 64

typedef struct nt_profile_entry {
    uint64_t owner;
    const nt_named_stack *stack;
    const char *label; /* empty if none; from a traced process */
    uint64_t count;
    uint64_t weight;
    uint64_t managed; /* the part of thread time that was spent running managed code */
    uint64_t largest; /* the greatest single weight */
    int64_t largest_at;
    int64_t first, last;
} nt_profile_entry;

/* Zeroed, it is ready. Its entries point into the nt_stacks that it is used with. */
typedef struct nt_profile {
    nt_dict entries;
    uint64_t count, weight;
    uint64_t frames, unnamed_frames;             /* over all happenings */
    nt_profile_entry *recent[NT_PROFILE_RECENT]; /* most samples repeat their thread's last */
    nt_buf key;
} nt_profile;

void nt_profile_deinit(nt_profile *profile);

/* `owner` keeps apart what the caller wants apart, such as processes or threads. */
int nt_profile_add(nt_profile *profile, nt_stacks *stacks, uint64_t owner,
                   const nt_happening *happening);

/* The entry made after `entry`, the first for NULL, or NULL at the end. */
static inline const nt_profile_entry *nt_profile_next(const nt_profile *profile,
                                                      const nt_profile_entry *entry) {
    return nt_dict_next(&profile->entries, entry);
}
