/*
 * Subscribes to an analysis stage, and tells its owner of each occurrence that a rule asks for. A
 * rule is the condition of a [trigger] or a [forward]. The daemon and the shipper both use it, so
 * they choose the same events.
 */
#pragma once

#include "lib/analysis/analysis.h"
#include "rules/occurrence.h"

#define MATCHER_TYPES_KEPT 256

/* `section` is the one that the rule was added with. */
typedef void matcher_match_fn(void *context, const conf_section *section,
                              const struct occurrence *occurrence);

/* It must not move. */
struct matcher {
    nt_subscriber subscriber;
    nt_analysis *analysis;
    matcher_match_fn *on_match;
    void *context;
    uint64_t host_memory; /* This is the limit of a process whose cgroup has none below it. */
    int64_t peeked;       /* This is when it last looked at the open waits. */
    nt_recorder_event
        crash; /* This is the last Crash event. Its process has the serial `crashed`. */
    nt_buf crash_texts;
    uint64_t crashed;

    NT_ARRAY(struct rule) rules;
    uint64_t generation; /* It changes when the rules are cleared. */
    unsigned occasions;  /* This has a bit for each conf_occasion that some rule has. */
    struct {
        nt_metadata *metadata;
        uint64_t rules; /* This has a bit for each of the first rules that asks for the type. */
    } types[MATCHER_TYPES_KEPT];
    struct recent_logs recent_logs;
};

void matcher_init(struct matcher *matcher, nt_analysis *analysis, uint64_t host_memory,
                  matcher_match_fn *on_match, void *context);

/* No record may follow. Takes a zeroed one too. */
void matcher_deinit(struct matcher *matcher);

void matcher_clear(struct matcher *matcher);

/* Borrows both, and returns false when out of memory. No record may come between two of these. */
bool matcher_add(struct matcher *matcher, const conf_section *section, const conf_condition *when);

/* The analysis stage has taken all records up to `time`. Notices the waits that stay open. */
void matcher_advance(struct matcher *matcher, int64_t time);
