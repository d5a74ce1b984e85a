/*
 * What a CPU sample means: which part of the process was running, and for which of the
 * application's methods. Reports and summaries both go by this.
 *
 * The runtime's library is stripped, and holds the GC along with everything else. So GC time is
 * told by when and on which thread that library ran, and not by the names of its functions.
 */
#pragma once

#include "lib/analysis/collections.h"
#include "lib/analysis/stacks.h"

/* This is about what a sample stands for by default. */
#define NT_CPU_USUAL_PERIOD (50 * NT_MILLISECOND)

/* Takes a CPU sample, and publishes it unless it stands for no time. */
int nt_cpu_take(const nt_collections *collections, const nt_record *record, nt_observer observer);

/*
 * Returns the method that a sample with this stack is charged to: the innermost that is not the
 * framework's, or else the innermost managed one. A thread without any gives its native library's
 * function, or a frame such as "[GC]", which is not one of `stacks` and has no id.
 */
const nt_frame *nt_cpu_caller(const nt_stacks *stacks, const nt_named_stack *stack,
                              nt_cpu_part part);

/* Returns a word such as "gc". */
const char *nt_cpu_part_name(nt_cpu_part part);

nt_cpu_part nt_cpu_largest_part(const uint64_t times[NT_CPU_PARTS]);
