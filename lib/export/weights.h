/*
 * What the profile formats share: derived events added up by stack, one profile for each weight.
 *
 * Weights are nanoseconds, bytes or a count of exceptions. Frames have the runtime's spelling, or
 * are `[unnamed]`, and a stack that was cut is rooted at `[stack cut]`. The frames in which the
 * runtime parks a thread for the sampler count towards their caller. The type that was allocated or
 * thrown is a label in pprof, and the innermost frame in the other formats. In folded stacks the
 * outermost frame is the process, as in `checkout (4242)`.
 */
#pragma once

#include "lib/analysis/profile.h"
#include "lib/export/exporter.h"

#define NT_WEIGHED_KINDS                                                                           \
    (NT_WANT(NT_SAMPLE) | NT_WANT(NT_ALLOCATION) | NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_EXCEPTION) | \
     NT_WANT(NT_CPU_SAMPLE))

/* Stands in for an empty stack, which viewers would not show. */
#define NT_FRAME_NO_STACK "[no stack]"

/* This is the first member of a profile format's state. */
typedef struct nt_weighing {
    nt_export export;
    nt_profile profiles[NT_WEIGHTS]; /* An entry's owner is a thread's position in the ids. */
    bool seen[NT_WEIGHTS];           /* This includes the weights that were not asked for. */
    bool undecided;                  /* None was asked for, and the format holds only one. */
} nt_weighing;

/* Returns "nanoseconds", "bytes" or "count". */
const char *nt_weight_unit(nt_weight weight);

/* Returns the kind of derived event that has this weight. */
nt_derived_kind nt_weight_kind(nt_weight weight);

/* This is the `begin` hook of formats that hold a single weight. */
int nt_weighing_choose_one(nt_export *export, const nt_record *first, nt_error *error);

/*
 * Where no weight was asked for, CPU samples stand in for thread time until the first of the
 * runtime's samples comes. Returns true if this is that one, and all before it has been forgotten.
 */
bool nt_weighing_decide(nt_weighing *weighing, const nt_derived *derived);

/* This is a `notice` hook that adds up each process under the thread with which it appeared. */
int nt_weighing_notice(nt_export *export, nt_export_thread *thread, const nt_derived *derived);

/* Adds the derived event under the thread at position `owner` of the export ids. */
int nt_weighing_add(nt_weighing *weighing, uint32_t owner, const nt_derived *derived);

/* Fills in the counts, or says what is missing and returns -ENODATA. */
int nt_weighing_close(nt_weighing *weighing, nt_error *error);

void nt_weighing_deinit(nt_export *export);

static inline const nt_export_thread *nt_weighing_owner(const nt_weighing *weighing,
                                                        const nt_profile_entry *entry) {
    return weighing->export.ids.threads.items[entry->owner];
}
