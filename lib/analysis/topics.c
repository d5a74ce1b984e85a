#include "lib/analysis/topics.h"

#include <strings.h>

#include "lib/decode/layout.h"

#define LEVEL_ALWAYS 0 /* as a session's level, it lets everything through */
#define LEVEL_INFORMATIONAL 4
#define LEVEL_VERBOSE 5
#define COUNTER_ARGUMENT "EventCounterIntervalSec"

static const struct {
    uint64_t keyword;
    unsigned level;
    nt_topic topic;
} runtime_topics[] = {
    {0x1, LEVEL_INFORMATIONAL, NT_TOPIC_GC},
    {0x1, LEVEL_VERBOSE, NT_TOPIC_ALLOCATIONS},
    {0x80000000000, LEVEL_INFORMATIONAL, NT_TOPIC_ALLOCATIONS},
    {0x10, LEVEL_VERBOSE, NT_TOPIC_JIT},
    {0x4000, LEVEL_INFORMATIONAL, NT_TOPIC_LOCKS},
    {0x8000, 2, NT_TOPIC_EXCEPTIONS},
    {0x10000, LEVEL_INFORMATIONAL, NT_TOPIC_THREAD_POOL},
    {0x40000000000, LEVEL_VERBOSE, NT_TOPIC_HANDLE_WAITS},
};

static const unsigned runtime_events[] = {
    [NT_CLR_GC_START] = NT_TOPIC(NT_TOPIC_GC),
    [NT_CLR_GC_STOP] = NT_TOPIC(NT_TOPIC_GC),
    [NT_CLR_GC_SUSPEND_START] = NT_TOPIC(NT_TOPIC_GC),
    [NT_CLR_GC_ALLOCATION_TICK] = NT_TOPIC(NT_TOPIC_GC) | NT_TOPIC(NT_TOPIC_ALLOCATIONS),
    [NT_CLR_ALLOCATION_SAMPLED] = NT_TOPIC(NT_TOPIC_ALLOCATIONS),
    [NT_CLR_EXCEPTION_THROWN] = NT_TOPIC(NT_TOPIC_EXCEPTIONS),
    [NT_CLR_CONTENTION_START] = NT_TOPIC(NT_TOPIC_LOCKS),
    [NT_CLR_CONTENTION_STOP] = NT_TOPIC(NT_TOPIC_LOCKS),
    [NT_CLR_LOCK_CREATED] = NT_TOPIC(NT_TOPIC_LOCKS),
    [NT_CLR_WAIT_START] = NT_TOPIC(NT_TOPIC_HANDLE_WAITS),
    [NT_CLR_POOL_WORKER_START] = NT_TOPIC(NT_TOPIC_THREAD_POOL),
    [NT_CLR_POOL_WORKER_STOP] = NT_TOPIC(NT_TOPIC_THREAD_POOL),
    [NT_CLR_POOL_WORKER_WAIT] = NT_TOPIC(NT_TOPIC_THREAD_POOL),
    [NT_CLR_POOL_ADJUSTMENT] = NT_TOPIC(NT_TOPIC_THREAD_POOL),
    [NT_CLR_POOL_MIN_MAX] = NT_TOPIC(NT_TOPIC_THREAD_POOL),
    [NT_CLR_JIT_STARTED] = NT_TOPIC(NT_TOPIC_JIT),
};

/* The text up to the next of `stops` outside quotes. A colon there is stepped over. */
static nt_span next_part(const char **text, const char *stops) {
    nt_span part = {(const uint8_t *)*text, 0};

    for (bool quoted = false; **text && (quoted || !strchr(stops, **text)); ++*text, part.size++)
        quoted ^= **text == '"';
    *text += **text == ':';
    return part;
}

static bool is_named(nt_span part, const char *name) {
    return part.size == strlen(name) && strncasecmp((const char *)part.data, name, part.size) == 0;
}

static unsigned level_of(nt_span part) {
    static const char *const names[] = {"LogAlways", "Critical",      "Error",
                                        "Warning",   "Informational", "Verbose"};
    unsigned level = LEVEL_INFORMATIONAL;

    for (unsigned i = 0; i < NT_COUNT(names); i++)
        if (is_named(part, names[i]) || (part.size == 1 && part.data[0] == '0' + i))
            level = i;
    return level == LEVEL_ALWAYS ? LEVEL_VERBOSE : level;
}

static unsigned topics_of_provider(const char **text) {
    nt_span name = next_part(text, ":,");
    uint64_t keywords = strtoull((const char *)next_part(text, ":,").data, NULL, 16);
    unsigned level = level_of(next_part(text, ":,"));
    nt_span arguments = next_part(text, ",");
    unsigned topics = 0;

    if (is_named(name, NT_NAME_RUNTIME)) {
        for (size_t i = 0; i < NT_COUNT(runtime_topics); i++)
            if ((keywords & runtime_topics[i].keyword) && level >= runtime_topics[i].level)
                topics |= NT_TOPIC(runtime_topics[i].topic);
        return topics;
    }
    if (!name.size || is_named(name, NT_NAME_PRIVATE) || is_named(name, NT_NAME_RUNDOWN))
        return 0;
    if (is_named(name, NT_NAME_SAMPLER))
        return NT_TOPIC(NT_TOPIC_SAMPLES);
    if (is_named(name, NT_NAME_METRICS))
        return NT_TOPIC(NT_TOPIC_COUNTERS);
    if (memmem(arguments.data, arguments.size, COUNTER_ARGUMENT, strlen(COUNTER_ARGUMENT)))
        topics = NT_TOPIC(NT_TOPIC_COUNTERS);
    return topics | (level >= LEVEL_INFORMATIONAL ? NT_TOPIC(NT_TOPIC_ACTIVITIES) : 0);
}

unsigned nt_topics_of_providers(const char *providers) {
    unsigned topics = 0;

    for (; *providers; providers += *providers == ',')
        topics |= topics_of_provider(&providers);
    return topics;
}

unsigned nt_topics_of_event(const nt_metadata *metadata) {
    switch (metadata->known_provider) {
    case NT_PROVIDER_RUNTIME:
        return metadata->event_id < NT_COUNT(runtime_events) ? runtime_events[metadata->event_id]
                                                             : 0;
    case NT_PROVIDER_SAMPLER:
        return NT_TOPIC(NT_TOPIC_SAMPLES);
    case NT_PROVIDER_OTHER:
        if (strcmp(metadata->name, NT_NAME_EVENT_COUNTERS) == 0 ||
            strcmp(metadata->provider, NT_NAME_METRICS) == 0)
            return NT_TOPIC(NT_TOPIC_COUNTERS);
        return NT_TOPIC(NT_TOPIC_ACTIVITIES);
    default:
        return 0;
    }
}
