/*
 * The subjects that a trace may or may not have been listening to. They let a reader tell "none
 * happened" from "not recorded". Sets of them are masks of NT_TOPIC().
 */
#pragma once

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
    NT_TOPIC_ACTIVITIES, /* any EventSource at a level that Start and Stop events may have */
    NT_TOPICS,
} nt_topic;

#define NT_TOPIC(topic) (1U << (topic))

#define NT_NAME_METRICS "System.Diagnostics.Metrics"
#define NT_NAME_EVENT_COUNTERS "EventCounters"

/* What a session with these providers, in dotnet-trace's syntax, records. */
unsigned nt_topics_of_providers(const char *providers);

/* What must have been on for this event to be recorded. */
unsigned nt_topics_of_event(const nt_metadata *metadata);
