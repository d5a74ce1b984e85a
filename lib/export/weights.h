/* What the profile formats share: happenings added up by stack, one profile for each weight. */
#pragma once

#include "lib/analysis/profile.h"
#include "lib/export/exporter.h"

#define NT_WEIGHED_KINDS                                                                           \
    (NT_WANT(NT_SAMPLE) | NT_WANT(NT_ALLOCATION) | NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_EXCEPTION))

/* Stands in for an empty stack, which viewers would not show. */
#define NT_FRAME_NO_STACK "[no stack]"

/* The first member of a profile format's state. */
typedef struct nt_weighing {
    nt_export export;
    nt_profile profiles[NT_WEIGHTS]; /* an entry's owner is a position in the roster's threads */
    bool seen[NT_WEIGHTS];           /* also those that were not asked for */
} nt_weighing;

/* "nanoseconds", "bytes" or "count". */
const char *nt_weight_unit(nt_weight weight);

/* A `begin` for formats that hold a single weight. */
int nt_weighing_choose_one(nt_export *export, const nt_record *first, nt_error *error);

/* A `notice` that keeps processes apart, each under the thread by which it first appeared. */
int nt_weighing_notice(nt_export *export, nt_roster_thread *thread, const nt_happening *happening);

/* The same, under the thread at `owner`. */
int nt_weighing_add(nt_weighing *weighing, uint32_t owner, const nt_happening *happening);

/* Fills in the counts, or says what is missing and returns -ENODATA. */
int nt_weighing_close(nt_weighing *weighing, nt_error *error);

void nt_weighing_deinit(nt_export *export);

static inline const nt_roster_thread *nt_weighing_owner(const nt_weighing *weighing,
                                                        const nt_profile_entry *entry) {
    return weighing->export.roster.threads.items[entry->owner];
}
