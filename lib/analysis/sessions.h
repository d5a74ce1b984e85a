/*
 * What is being recorded of one process right now, as the recorder's events say, and which of that
 * its runtime is able to send.
 */
#pragma once

#include "lib/analysis/topics.h"
#include "lib/base/dict.h"
#include "lib/merge/recorder-event.h"

/* Zeroed, it has none. */
typedef struct nt_sessions {
    nt_dict providers; /* This has each session's list as a string, by the session's name. */
    unsigned asked;    /* These are the topics of all those lists, as NT_TOPIC() bits. */
    unsigned unable;   /* The runtime cannot send these. */
} nt_sessions;

void nt_sessions_deinit(nt_sessions *sessions);

/* Takes any recorder event that is no repetition. */
int nt_sessions_take(nt_sessions *sessions, const nt_recorder_event *event);

/* Returns whether any session has asked for this provider. */
bool nt_sessions_include(const nt_sessions *sessions, const char *provider);

/* Does the same, but NT_REQUESTS_SESSION does not count. */
bool nt_sessions_include_activities(const nt_sessions *sessions, const char *provider);

static inline unsigned nt_sessions_topics(const nt_sessions *sessions) {
    return sessions->asked & ~sessions->unable;
}
