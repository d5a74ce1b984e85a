#include "lib/analysis/sessions.h"

#include <errno.h>
#include <stdlib.h>

/* The daemon has a handful for each process. This bounds what a forged file can claim. */
#define SESSIONS_MAX 128

static void end_session(nt_sessions *sessions, char **providers) {
    if (providers) {
        free(*providers);
        nt_dict_remove(&sessions->providers, providers);
    }
}

void nt_sessions_deinit(nt_sessions *sessions) {
    while (sessions->providers.count)
        end_session(sessions, nt_dict_next(&sessions->providers, NULL));
    nt_dict_deinit(&sessions->providers);
    *sessions = (nt_sessions){0};
}

static int begin_session(nt_sessions *sessions, const nt_recorder_event *event) {
    if (sessions->providers.count >= SESSIONS_MAX)
        return 0;

    char *copy = strdup(event->providers);
    char **providers =
        copy ? nt_dict_insert(&sessions->providers, nt_span_of(event->session), sizeof(copy))
             : NULL;
    if (!providers) {
        free(copy);
        return -ENOMEM;
    }
    *providers = copy;
    return 0;
}

int nt_sessions_take(nt_sessions *sessions, const nt_recorder_event *event) {
    int r = 0;

    switch (event->kind) {
    case NT_RECORDER_ATTACH: {
        long major = strtol(event->labels[NT_PROCESS_RUNTIME], NULL, 10);

        if (major > 0 && major < NT_HANDLE_WAITS_SINCE)
            sessions->unable |= NT_TOPIC(NT_TOPIC_HANDLE_WAITS);
        return 0;
    }
    case NT_RECORDER_UNSUPPORTED:
        /* CPU samples depend on the recorder, so they may yet begin. Their session says when. */
        sessions->unable |= nt_topics_of_feature(event->feature) & ~NT_TOPIC(NT_TOPIC_CPU);
        return 0;
    case NT_RECORDER_SESSION_START:
    case NT_RECORDER_SESSION_STOP:
    case NT_RECORDER_SHED:
        end_session(sessions, nt_dict_find(&sessions->providers, nt_span_of(event->session)));
        if (event->kind == NT_RECORDER_SESSION_START)
            r = begin_session(sessions, event);
        sessions->asked = 0;
        for (char **providers = NULL; (providers = nt_dict_next(&sessions->providers, providers));)
            sessions->asked |= nt_topics_of_session(nt_dict_key(providers), *providers);
        return r;
    default:
        return 0;
    }
}

bool nt_sessions_include(const nt_sessions *sessions, const char *provider) {
    for (char **providers = NULL; (providers = nt_dict_next(&sessions->providers, providers));)
        if (nt_topics_has_provider(*providers, provider))
            return true;
    return false;
}

bool nt_sessions_include_activities(const nt_sessions *sessions, const char *provider) {
    for (char **providers = NULL; (providers = nt_dict_next(&sessions->providers, providers));)
        if (!nt_span_is(nt_dict_key(providers), NT_REQUESTS_SESSION) &&
            nt_topics_has_provider(*providers, provider))
            return true;
    return false;
}
