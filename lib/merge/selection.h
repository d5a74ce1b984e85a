/*
 * Which events a reader wants. Within one list any entry may match; the lists must all match, and
 * an empty one matches everything. Names are shell patterns that ignore case. A zeroed selection
 * takes everything.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/strings.h"
#include "lib/nettrace/metadata.h"

typedef nt_strings nt_patterns;

typedef struct nt_selection {
    bool has_since, has_until;
    int64_t since, until; /* true times in UTC, from `since` up to but not including `until` */
    NT_ARRAY(uint64_t) pids;
    nt_patterns services; /* a process's name, or its systemd unit */
    nt_patterns providers;
    nt_patterns events;

    /*
     * For consumers that must know what was being recorded. The story events of the selected
     * processes then pass whatever `providers` and `events` say, and those that stand at `since`
     * are repeated there, as they are at the start of a file.
     */
    bool with_story;
} nt_selection;

void nt_selection_deinit(nt_selection *selection);

typedef bool nt_matcher(const nt_patterns *patterns, const char *name);

bool nt_patterns_match(const nt_patterns *patterns, const char *name);

/*
 * Whether `match` takes any name of this type, or its id is listed. An event goes by its name, with
 * or without the slash or its provider; by the runtime's own name for it; or by the part before the
 * slash. This is too slow to ask for each event.
 */
bool nt_patterns_take_event(const nt_patterns *events, nt_matcher *match,
                            const nt_metadata *metadata);

/* Whether it leaves out any provider or event, and whether it leaves out anything at all. */
bool nt_selection_limits_events(const nt_selection *selection);
bool nt_selection_limits(const nt_selection *selection);

/* Its times on the timeline of `clock`. */
nt_interval nt_selection_range(const nt_selection *selection, nt_clock clock);

/* Whether `providers` and `events` take this type. */
bool nt_selection_takes_type(const nt_selection *selection, const nt_metadata *metadata);
