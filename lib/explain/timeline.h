/*
 * A process's sums over time, in bounded memory. Each slot begins as one second. When there are too
 * many, the neighbours that are most alike are merged. So steady hours become a few slots, and the
 * seconds in which something changed stay apart. Times are UTC. The only error is -ENOMEM.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/explain/sum.h"

#define NT_SLOTS_MIN 48
#define NT_SLOTS_MAX 2048

typedef struct nt_slot {
    nt_interval span;
    nt_sum sum;
    bool unusual;      /* It is part of an episode, and so of nobody's normal. */
    unsigned excesses; /* These signs keep it out of their normal. See mark_excesses(). */
} nt_slot;

/* Zeroed, it is ready. Its slots are in order, with no time between them. */
typedef struct nt_timeline {
    NT_ARRAY(nt_slot) slots;
    int64_t whole_until; /* Up to then it has come from another timeline, and takes no more. */
} nt_timeline;

void nt_timeline_deinit(nt_timeline *timeline);

/* Adds slots until one has `time`. It first makes room if there are `limit` or more. */
int nt_timeline_reach(nt_timeline *timeline, int64_t time, size_t limit);

/* Merges slots until there are at most `limit`. */
int nt_timeline_shrink(nt_timeline *timeline, size_t limit);

/* Does that only if there are more than `limit`. */
int nt_timeline_shrink_if_over(nt_timeline *timeline, size_t limit);

/* Merges the most alike, one pair at a time, until at most `limit` are left that clearly differ. */
int nt_timeline_condense(nt_timeline *timeline, size_t limit);

/* Takes over a slot's sum. What of its time the timeline has already is added to those slots. */
int nt_timeline_append(nt_timeline *timeline, nt_slot *slot);

/* Appends what `source` has in `span`. Slots that lie wholly in that are left empty there. */
int nt_timeline_move(nt_timeline *timeline, nt_timeline *source, nt_interval span);

/* These spread something evenly over `span`, which may be an instant. What has no slot is lost. */
void nt_timeline_count(nt_timeline *timeline, nt_interval span, nt_figure figure, double value);
int nt_timeline_tally(nt_timeline *timeline, nt_interval span, const nt_tally *tally);

/* Adds what lies in `span` to `sum`, with these subjects. */
int nt_timeline_sum(const nt_timeline *timeline, nt_interval span, bool usual_only,
                    unsigned subjects, nt_sum *sum);

static inline double nt_seconds(int64_t duration) {
    return (double)duration / NT_SECOND;
}

static inline int64_t nt_length(nt_interval span) {
    return span.until - span.from;
}

/* Where they do not overlap, this is negative by the time between them. */
static inline int64_t nt_overlap(nt_interval a, nt_interval b) {
    return NT_MIN(a.until, b.until) - NT_MAX(a.from, b.from);
}
