/* Something that a [trigger] or a [forward] may react to. All of it is borrowed for one call. */
#pragma once

#include "conf/condition.h"
#include "lib/analysis/happening.h"
#include "lib/base/clock.h"

struct occurrence {
    conf_occasion on;
    const nt_record *record;       /* the one that completed it */
    const nt_happening *happening; /* for a pause, an exception or starvation; else NULL */
    const nt_story *exit;          /* for an exit; else NULL */
};

/* Whether the event is an ILogger message with its text. */
bool occurrence_is_log(const nt_metadata *metadata);

/* Whether `when` is for events, and its `provider` and `event` take these. */
bool occurrence_is_event_of(const nt_metadata *metadata, const conf_condition *when);

/* Checks the other keys of a condition that is for this occasion. */
bool occurrence_matches(const struct occurrence *occurrence, const conf_condition *when);

/* When it began, on the daemon's timeline. */
int64_t occurrence_start(const struct occurrence *occurrence);

/* Appends a line for people, such as "GC pause of 812 ms (generation 2)". Not escaped. */
void occurrence_describe(const struct occurrence *occurrence, nt_buf *out);
