/*
 * A topic is something that a trace may or may not have been listening to. Topics let a reader tell
 * "none happened" from "not recorded". Sets of them are masks of NT_TOPIC().
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/nettrace/metadata.h"

typedef enum nt_topic {
    NT_TOPIC_GC,
    NT_TOPIC_ALLOCATIONS,
    NT_TOPIC_EXCEPTIONS,
    NT_TOPIC_LOCKS,
    NT_TOPIC_HANDLE_WAITS,
    NT_TOPIC_THREAD_POOL,
    NT_TOPIC_JIT,
    NT_TOPIC_SAMPLES,
    NT_TOPIC_COUNTERS,
    NT_TOPIC_ACTIVITIES, /* Some EventSource is on at a level that Start and Stop events have. */
    NT_TOPIC_CPU,        /* These are the kernel's samples, and NT_TOPIC_SAMPLES the runtime's. */
    NT_TOPIC_REQUESTS,   /* These are the requests that ASP.NET Core serves. */
    NT_TOPIC_CALLS,      /* These are outgoing HTTP calls and database commands. */
    NT_TOPICS,
} nt_topic;

#define NT_TOPIC(topic) (1U << (topic))

/* This is the first version of .NET that sends events for NT_TOPIC_HANDLE_WAITS. */
#define NT_HANDLE_WAITS_SINCE 9

/* Returns what a session with these providers, in dotnet-trace's syntax, records. */
unsigned nt_topics_of_providers(const char *providers);

/* Does the same for one of the recorder's sessions. */
unsigned nt_topics_of_session(nt_span session, const char *providers);

/* Returns what a process cannot send if it lacks this NT_FEATURE_. */
unsigned nt_topics_of_feature(const char *feature);

/* Returns whether such a list names this provider. */
bool nt_topics_has_provider(const char *providers, const char *provider);

/* Returns what must have been on for this event to be recorded. */
unsigned nt_topics_of_event(const nt_metadata *metadata);
