/* Something that a [trigger] or a [forward] may react to. All of it is borrowed for one call. */
#pragma once

#include "conf/condition.h"
#include "lib/analysis/derived.h"
#include "lib/base/clock.h"

struct occurrence {
    conf_occasion on;

    /* For an event or a log message, this is an instant of no kind, with the event as `record`. */
    const nt_derived *derived;

    const nt_crash *crash; /* This is what led to an exit, or NULL. */
};

/* Whether the event is an ILogger message with its text. */
bool occurrence_is_log(const nt_metadata *metadata);

#define RECENT_LOGS 256

/* This has a hash of each thread's last FormattedMessage, unless two threads share a slot. */
struct recent_logs {
    uint64_t hashes[RECENT_LOGS];
};

/*
 * With both their keywords on, ILogger writes each message as a FormattedMessage and then as a
 * MessageJson. Give this every message, and it says which are such a second form.
 */
bool occurrence_repeats_log(struct recent_logs *recent, const nt_record *record);

/* Whether `when` is for events, and its `provider` and `event` take these. */
bool occurrence_is_event_of(const nt_metadata *metadata, const conf_condition *when);

/*
 * This keeps track of whether a process is above the threshold of a condition. Zeroed, it is not.
 */
struct level {
    bool above;
    bool announced; /* The rule has fired since the process went above. */
    int64_t since;
};

/*
 * Takes each NT_USAGE for `cpu`, or NT_MEMORY for `memory`, and returns true once for each stay
 * above the threshold. It then dates `began` at the start of that stay.
 */
bool occurrence_reaches_level(nt_derived *reading, const conf_condition *when, struct level *level);

/* Checks the other keys of a condition that is for this occasion. */
bool occurrence_matches(const struct occurrence *occurrence, const conf_condition *when);

/* Appends a line for people, such as "GC pause of 812 ms (generation 2)". Not escaped. */
void occurrence_describe(const struct occurrence *occurrence, nt_buf *out);
