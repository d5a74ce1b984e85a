/*
 * A selection says which events a reader wants. Within one list any entry may match; the lists must
 * all match, and an empty one matches everything. Names are shell patterns that ignore case. A
 * zeroed selection takes everything.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/strings.h"
#include "lib/merge/process-labels.h"
#include "lib/nettrace/metadata.h"

/* The daemon writes each process's usage every 10 s, so this reaches a reading on either side. */
#define NT_SELECTION_MARGIN (15 * NT_SECOND)

struct nt_process;

typedef nt_strings nt_patterns;

typedef struct nt_selection {
    bool has_since, has_until;
    int64_t since, until; /* These are true times in UTC. The range leaves out `until`. */
    NT_ARRAY(uint64_t) pids;
    nt_patterns services;                  /* These match a process's name or its systemd unit. */
    nt_patterns labels[NT_PROCESS_LABELS]; /* No pattern matches a label that is unknown. */
    nt_patterns providers;
    nt_patterns events;

    /*
     * This is for consumers that must know what was being recorded. The recorder events of the
     * selected processes then pass whatever `providers` and `events` say.
     */
    bool with_context;

    /*
     * This is for the analysis stage, which clips to the range itself. It gets what lies before
     * `since` in the files that are read, and NT_SELECTION_MARGIN beyond `until`.
     */
    bool with_margins;

    /*
     * This narrows the processes further, as for threads that share them out. It may be NULL. It is
     * asked once about each process, and returns 1 to take it, 0 to leave it, or -ENOMEM.
     */
    int (*owns)(void *owner, const struct nt_process *process);
    void *owner;
} nt_selection;

void nt_selection_deinit(nt_selection *selection);

typedef bool nt_matcher(const nt_patterns *patterns, const char *name);

bool nt_patterns_match(const nt_patterns *patterns, const char *name);

/* Returns a unit's name without ".service", which a pattern may leave out as for systemctl. */
nt_span nt_unit_stem(const char *unit);

/* Returns whether they match a unit's name, or its stem. */
bool nt_patterns_take_unit(const nt_patterns *services, const char *unit);

/*
 * Returns whether `match` takes any name of this type, or its id is listed. An event goes by its
 * name, with or without the slash or its provider; by the runtime's own name for it; or by the part
 * before the slash. This is too slow to ask for each event.
 */
bool nt_patterns_take_event(const nt_patterns *events, nt_matcher *match,
                            const nt_metadata *metadata);

/*
 * These say whether it selects by any label, and whether it leaves out any process, any type of
 * event, or anything at all.
 */
bool nt_selection_limits_labels(const nt_selection *selection);
bool nt_selection_limits_processes(const nt_selection *selection);
bool nt_selection_limits_events(const nt_selection *selection);
bool nt_selection_limits(const nt_selection *selection);

/* Its times on the timeline of `clock`. */
nt_interval nt_selection_range(const nt_selection *selection, nt_clock clock);

/* Returns whether `providers` and `events` take this type. */
bool nt_selection_takes_type(const nt_selection *selection, const nt_metadata *metadata);

/* Returns whether `pids` takes this one. */
bool nt_selection_takes_pid(const nt_selection *selection, uint64_t pid);

/* Returns whether it takes a process with this pid and these labels, which are NULL if unknown. */
bool nt_selection_takes_process(const nt_selection *selection, uint64_t pid,
                                const char *const labels[NT_PROCESS_LABELS]);
