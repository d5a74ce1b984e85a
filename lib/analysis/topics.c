#include "lib/analysis/topics.h"

#include "lib/analysis/request-events.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/merge/recorder-event.h"

#define COUNTER_ARGUMENT "EventCounterIntervalSec"

static const struct {
    uint64_t keyword;
    unsigned level;
    nt_topic topic;
} runtime_topics[] = {
    {NT_KEYWORD_GC, NT_LEVEL_INFORMATIONAL, NT_TOPIC_GC},
    {NT_KEYWORD_GC, NT_LEVEL_VERBOSE, NT_TOPIC_ALLOCATIONS},
    {NT_KEYWORD_ALLOCATION_SAMPLING, NT_LEVEL_INFORMATIONAL, NT_TOPIC_ALLOCATIONS},
    {NT_KEYWORD_JIT, NT_LEVEL_VERBOSE, NT_TOPIC_JIT},
    {NT_KEYWORD_CONTENTION, NT_LEVEL_INFORMATIONAL, NT_TOPIC_LOCKS},
    {NT_KEYWORD_EXCEPTION, NT_LEVEL_ERROR, NT_TOPIC_EXCEPTIONS},
    {NT_KEYWORD_THREADING, NT_LEVEL_INFORMATIONAL, NT_TOPIC_THREAD_POOL},
    {NT_KEYWORD_WAIT_HANDLE, NT_LEVEL_VERBOSE, NT_TOPIC_HANDLE_WAITS},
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

/* Takes the text up to the next comma or `stop` outside quotes, and steps over a colon there. */
static nt_span next_part(const char **text, char stop) {
    const char *start = *text, *at = start;

    for (bool quoted = false; *at && (quoted || (*at != ',' && *at != stop)); at++)
        quoted ^= *at == '"';
    *text = at + (*at == ':');
    return (nt_span){(const uint8_t *)start, (size_t)(at - start)};
}

/* As a session's level, LogAlways lets everything through. */
static unsigned level_of(nt_span part) {
    int level = nt_level_parse(part);

    if (level < 0)
        return NT_LEVEL_INFORMATIONAL;
    return level == NT_LEVEL_LOG_ALWAYS ? NT_LEVEL_VERBOSE : (unsigned)level;
}

/* A lookup or a connect alone says little, so those providers stand for no topic. */
static unsigned topics_of_source(nt_span provider) {
    const nt_origin *origin = nt_origin_find(provider);
    unsigned topics = NT_TOPIC(NT_TOPIC_ACTIVITIES);

    if (!origin || origin->is_general)
        return topics;
    if (origin->kind == NT_REQUEST)
        return topics | NT_TOPIC(NT_TOPIC_REQUESTS);
    return origin->call_kind <= NT_CALL_DATABASE ? topics | NT_TOPIC(NT_TOPIC_CALLS) : topics;
}

static unsigned topics_of_provider(const char **text) {
    nt_span name = next_part(text, ':');
    uint64_t keywords = strtoull((const char *)next_part(text, ':').data, NULL, 16);
    unsigned level = level_of(next_part(text, ':'));
    nt_span arguments = next_part(text, ',');
    unsigned topics = 0;

    if (nt_text_is_caseless(name, NT_NAME_RUNTIME)) {
        for (size_t i = 0; i < NT_COUNT(runtime_topics); i++)
            if ((keywords & runtime_topics[i].keyword) && level >= runtime_topics[i].level)
                topics |= NT_TOPIC(runtime_topics[i].topic);
        return topics;
    }
    if (!name.size || nt_text_is_caseless(name, NT_NAME_PRIVATE) ||
        nt_text_is_caseless(name, NT_NAME_RUNDOWN))
        return 0;
    if (nt_text_is_caseless(name, NT_NAME_SAMPLER))
        return NT_TOPIC(NT_TOPIC_SAMPLES);
    if (nt_text_is_caseless(name, NT_NAME_UNIVERSAL_EVENTS))
        return NT_TOPIC(NT_TOPIC_CPU);
    if (nt_text_is_caseless(name, NT_NAME_REQUESTS))
        return NT_TOPIC(NT_TOPIC_REQUESTS) | NT_TOPIC(NT_TOPIC_CALLS);
    if (nt_text_is_caseless(name, NT_NAME_METRICS))
        return NT_TOPIC(NT_TOPIC_COUNTERS);
    if (memmem(arguments.data, arguments.size, COUNTER_ARGUMENT, strlen(COUNTER_ARGUMENT)))
        topics = NT_TOPIC(NT_TOPIC_COUNTERS);
    return topics | (level >= NT_LEVEL_INFORMATIONAL ? topics_of_source(name) : 0);
}

unsigned nt_topics_of_providers(const char *providers) {
    unsigned topics = 0;

    for (; *providers; providers += *providers == ',')
        topics |= topics_of_provider(&providers);
    return topics;
}

unsigned nt_topics_of_session(nt_span session, const char *providers) {
    unsigned topics = nt_topics_of_providers(providers);

    return nt_span_is(session, NT_REQUESTS_SESSION) ? topics & ~NT_TOPIC(NT_TOPIC_ACTIVITIES)
                                                    : topics;
}

unsigned nt_topics_of_feature(const char *feature) {
    /* The thread pool's events are written by managed code too, through an EventSource. */
    if (strcmp(feature, NT_FEATURE_EVENT_SOURCE) == 0)
        return NT_TOPIC(NT_TOPIC_THREAD_POOL) | NT_TOPIC(NT_TOPIC_COUNTERS) |
               NT_TOPIC(NT_TOPIC_ACTIVITIES) | NT_TOPIC(NT_TOPIC_REQUESTS) |
               NT_TOPIC(NT_TOPIC_CALLS);
    if (strcmp(feature, NT_FEATURE_CONTENTION) == 0)
        return NT_TOPIC(NT_TOPIC_LOCKS);
    if (strcmp(feature, NT_FEATURE_CPU) == 0)
        return NT_TOPIC(NT_TOPIC_CPU);
    return strcmp(feature, NT_FEATURE_STACKS) == 0 ? NT_TOPIC(NT_TOPIC_SAMPLES) : 0;
}

bool nt_topics_has_provider(const char *providers, const char *provider) {
    for (; *providers; providers += *providers == ',') {
        if (nt_text_is_caseless(next_part(&providers, ':'), provider))
            return true;
        next_part(&providers, ',');
    }
    return false;
}

unsigned nt_topics_of_event(const nt_metadata *metadata) {
    switch (metadata->known_provider) {
    case NT_PROVIDER_RUNTIME:
        return metadata->event_id < NT_COUNT(runtime_events) ? runtime_events[metadata->event_id]
                                                             : 0;
    case NT_PROVIDER_SAMPLER:
        return NT_TOPIC(NT_TOPIC_SAMPLES);
    case NT_PROVIDER_UNIVERSAL_CPU:
        return NT_TOPIC(NT_TOPIC_CPU);
    case NT_PROVIDER_OTHER:
        if (strcmp(metadata->name, NT_NAME_EVENT_COUNTERS) == 0 ||
            strcmp(metadata->provider, NT_NAME_METRICS) == 0)
            return NT_TOPIC(NT_TOPIC_COUNTERS);
        return topics_of_source(nt_span_of(metadata->provider));
    default:
        return 0;
    }
}
