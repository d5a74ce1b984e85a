/* The recorder's events as sentences. */
#pragma once

#include "lib/report/findings.h"

/*
 * Replaces what `text` holds by the sentence for an event at `time`, in UTC. Returns all but the
 * text of a finding, whose kind is NULL if the event is not worth a sentence.
 */
nt_finding nt_history_describe(const nt_recorder_event *event, int64_t time, nt_buf *text);

/* Whether such an event belongs among the findings, and not only in the history. */
bool nt_history_stands_out(const nt_recorder_event *event);

/* Appends a clause such as ", at its limit of 200 MB" to a kill for lack of memory, or nothing. */
void nt_history_put_memory_limit(nt_buf *text, const nt_recorder_event *exit);

/* What a sentence calls a cgroup above a process: "its pod", or else the name that is given. */
const char *nt_history_group_name(const char *cgroup);

/* Whether the process exited with status 0, or was asked to stop by SIGTERM or SIGINT. */
bool nt_history_is_clean_exit(const nt_recorder_event *event);
