/*
 * What stands out in one process. Most findings are episodes: a run of seconds that each pass a
 * threshold, with breaks of at most NT_EPISODE_BREAK. An episode is dated at its onset, and its
 * figures are its own. Times are UTC.
 */
#pragma once

#include "lib/analysis/derived.h"
#include "lib/base/clock.h"

#define NT_FINDINGS_PER_KIND_MAX 10
#define NT_EPISODE_BREAK (5 * NT_SECOND)

typedef struct nt_finding {
    const char *kind; /* This is a fixed word for programs, such as "gc_pause". */
    nt_interval span;
    uint64_t weight; /* The heaviest of a kind are kept, and the first among equals. */
    bool routine;    /* It is no sign of trouble, as with a clean exit. */
    char *text;
} nt_finding;

/* Zeroed, it is ready. */
typedef struct nt_findings {
    NT_ARRAY(nt_finding) list;
    uint64_t omitted;
} nt_findings;

/* This is one thing that happened, or the sum of several. */
typedef struct nt_episode {
    nt_interval span;
    uint64_t count, sum, max;
    uint64_t busiest; /* This is the greatest sum of any one second. */
    bool open;        /* One of them had not ended. */
    union {
        const void *about; /* These two describe the one with the greatest value. */
        nt_gc gc;
    };
    const void *commonest; /* If more than half of them have the same `about`, this is it. */
    uint64_t lead;         /* At least this many have that `about`. */
} nt_episode;

typedef struct nt_episode_kind {
    const char *name;
    uint64_t threshold; /* A second is part of an episode if its values add up to this. */

    /* Appends the sentence, or returns false if this episode does not stand out after all. */
    bool (*describe)(const nt_episode *episode, nt_buf *text);
} nt_episode_kind;

/* This is the episode of one kind that is under way. Zeroed, there is none. */
typedef struct nt_episodes {
    nt_episode second, current;
    int64_t second_ends;
    int64_t onset; /* This is the earliest start in `second` of anything that is not trifling. */
} nt_episodes;

void nt_findings_deinit(nt_findings *findings);

/* Takes a finding without its text, and keeps a cleaned and bounded copy of `text`. */
int nt_findings_add(nt_findings *findings, nt_finding finding, const nt_buf *text);

/* Appends more to a finding's text, within the same bound. */
int nt_finding_extend(nt_finding *finding, const nt_buf *more);

/* Adds one thing, which has `span`, `max`, and perhaps `open` and a description. */
int nt_episodes_add(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings,
                    nt_episode item);

/*
 * Whether a thing of this age should be in episodes of its own. One that hangs, or lasts very long,
 * overlaps all that comes after it, and would make one episode of that.
 */
static inline bool nt_episodes_is_lasting(int64_t age, bool open) {
    return age > (open ? NT_EPISODE_BREAK : NT_MINUTE);
}

/* Nothing more will be added. */
int nt_episodes_finish(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings);
