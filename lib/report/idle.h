/*
 * Tells which of the runtime's samples are of idle threads. They are most of a service's thread
 * time, and say nothing about its work. Two kinds of waiting are idle:
 *
 * - that of a thread with only the framework on its stack, such as a pool's worker without work;
 * - that of a thread outside the pool which spends nearly all its time in one wait, such as the
 * main thread of a web service.
 *
 * A work item of the pool is never idle, however long it waits: that is how a pool starves.
 */
#pragma once

#include "lib/analysis/profile.h"

/* Zeroed, it is ready. It goes with one profile of NT_SAMPLE, whose entries have one owner. */
typedef struct nt_idle {
    nt_map stacks;   /* This has what is known of each named stack, by its id. */
    nt_dict threads; /* This has where each has waited, by its local id. */
} nt_idle;

void nt_idle_deinit(nt_idle *idle);

int nt_idle_take(nt_idle *idle, nt_stacks *stacks, const nt_derived *sample);

/* Call it once, after the last sample. */
void nt_idle_finish(nt_idle *idle);

/* Returns how much of the entry's time was idle. None of that is in managed code. */
uint64_t nt_idle_time(const nt_idle *idle, const nt_profile_entry *entry);
