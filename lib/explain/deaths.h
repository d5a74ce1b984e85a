/* This is shared by the causes that are about the death of a process. */
#pragma once

#include "lib/explain/cause.h"

#define NT_KINDS_BEFORE_DEATH                                                                      \
    (NT_KINDS_OF_DELAY | NT_KINDS_OF_GROWTH | NT_KINDS_OF_GARBAGE | NT_KINDS_OF_CPU)

/* Each death of a loop comes at most this long after the one before. */
#define NT_LOOP_GAP (10 * NT_MINUTE)

struct nt_crash_loop {
    const nt_observed *first;
    size_t deaths, in_range, restarts;
};

/* Whether this is the last death of a loop, which it then describes. */
bool nt_deaths_ends_loop(const nt_observed *observed, struct nt_crash_loop *loop);

/* Returns whether another process of the service died in the same way soon before or after it. */
bool nt_deaths_may_be_in_loop(const nt_observed *observed);

/* This is a cause's `find`, for an end that was not clean. */
bool nt_deaths_find(const nt_observed *observed, size_t index, nt_interval *span);

/* Says how it died, and what its users felt. */
void nt_deaths_describe(const nt_scene *scene, nt_case *found);

/* Describes the death, and returns true, if it is of this sort and no part of a loop. */
bool nt_deaths_judge_single(const nt_scene *scene, nt_case *found, nt_end how);
