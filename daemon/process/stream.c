#include "daemon/process/stream.h"

#include <assert.h>
#include <strings.h>

#include "conf/profile.h"
#include "lib/decode/ids.h"

/* EventSource keeps its own sessions in these bits, and sets them on every event. */
#define EVENT_SOURCE_SESSION_KEYWORDS UINT64_C(0xf00000000000)

static const struct {
    enum session_omission omission;
    uint32_t first, last;
} omitted_ids[] = {
    {OMIT_HANDLING, NT_CLR_CATCH_STOP, 256},
    {OMIT_THREADS, NT_CLR_THREAD_CREATING, NT_CLR_THREAD_RUNNING},
    {OMIT_THREADS, NT_CLR_THREAD_CREATED, NT_CLR_THREAD_DOMAIN_ENTER},
    {OMIT_THREADS, NT_CLR_POOL_WORKER_WAIT, NT_CLR_POOL_WORKER_WAIT},
    {OMIT_THREADS, 90, 90},   /* A lock is created. */
    {OMIT_VERBOSE, 10, 10},   /* Allocation ticks. */
    {OMIT_VERBOSE, 29, 29},   /* An object is finalized. */
    {OMIT_VERBOSE, 33, 33},   /* An object is pinned. */
    {OMIT_VERBOSE, 56, 56},   /* The thread pool's statistics. */
    {OMIT_VERBOSE, 60, 65},   /* The thread pool's work items. */
    {OMIT_VERBOSE, 145, 146}, /* A compilation begins, and gets its memory. */
    {OMIT_VERBOSE, 200, 201}, /* Memory pressure. */
    {OMIT_VERBOSE, 203, 203}, /* The threads of the server GC meet. */
    {OMIT_VERBOSE, 209, 209}, /* The GC's free lists. */
};

/* This is OMIT_REQUEST_DETAILS. */
static const struct {
    const char *provider;
    uint32_t first, last;
} request_details[] = {
    {"System.Net.Http", 7, 14},   /* The headers and the body of a call begin and end. */
    {"System.Net.Sockets", 4, 6}, /* A server waits for its next connection. */
};

struct stream *stream_new(struct session *const *sessions, size_t count) {
    struct stream *stream = calloc(1, sizeof(*stream));
    int r = 0;

    assert(count > 0 && count <= STREAM_SESSIONS_MAX);
    if (!stream)
        return NULL;
    nt_list_init(&stream->link);
    stream->kind = sessions[0]->plan.kind;
    for (size_t i = 0; i < count && r >= 0; i++) {
        const struct session_plan *plan = &sessions[i]->plan;

        stream->sessions[stream->session_count++] = sessions[i];
        stream->names |= plan->kind == SESSION_NAMES;
        stream->omissions |= plan->omissions;
        stream->priced_requests |= plan->priced_requests;
        r = conf_providers_merge(&stream->asked, &plan->providers);
        if (r >= 0 && session_records(sessions[i]))
            r = conf_providers_merge(&stream->recorded, &plan->providers);
    }
    if (r < 0) {
        stream_free(stream);
        return NULL;
    }
    stream->stacks = stream->kind == SESSION_STACKS;
    for (size_t i = 0; i < stream->recorded.count; i++)
        stream->stacks |= !stream->recorded.items[i].no_stacks;

    /* Names raise the level to 5. What that adds is left out, unless it was asked for anyway. */
    const conf_provider *runtime = conf_providers_find(&stream->recorded, NT_NAME_RUNTIME);
    if (stream->names && (!runtime || runtime->level < NT_LEVEL_VERBOSE))
        stream->omissions |= OMIT_VERBOSE;
    return stream;
}

void stream_free(struct stream *stream) {
    nt_list_remove(&stream->link);
    conf_providers_deinit(&stream->recorded);
    conf_providers_deinit(&stream->asked);
    free(stream);
}

bool stream_carries(const struct stream *stream, const struct session *session) {
    for (size_t i = 0; i < stream->session_count; i++)
        if (stream->sessions[i] == session)
            return true;
    return false;
}

bool stream_shares_state(const struct stream *stream, const conf_providers *others) {
    for (size_t i = 0; i < others->count; i++)
        if (conf_provider_is_shared(&others->items[i]) &&
            conf_providers_find(&stream->asked, others->items[i].name))
            return true;
    return false;
}

bool stream_can_hand_over(const struct stream *stream) {
    for (size_t i = 0; !(stream->omissions & OMIT_REQUEST_DETAILS) && i < stream->asked.count; i++)
        if (strcasecmp(stream->asked.items[i].name, NT_NAME_RUNTIME) != 0)
            return false;
    return true;
}

size_t stream_omitted_ids(const struct stream *stream, const char *provider,
                          uint32_t ids[STREAM_OMITTED_MAX]) {
    size_t count = 0;

    for (size_t i = 0; i < NT_COUNT(request_details); i++) {
        if (!(stream->omissions & OMIT_REQUEST_DETAILS) ||
            strcmp(provider, request_details[i].provider) != 0)
            continue;
        for (uint32_t id = request_details[i].first; id <= request_details[i].last; id++)
            ids[count++] = id;
    }
    if (strcasecmp(provider, NT_NAME_RUNTIME) != 0)
        return count;
    for (size_t i = 0; i < NT_COUNT(omitted_ids); i++) {
        if (!(stream->omissions & omitted_ids[i].omission))
            continue;
        for (uint32_t id = omitted_ids[i].first; id <= omitted_ids[i].last; id++) {
            assert(count < STREAM_OMITTED_MAX);
            ids[count++] = id;
        }
    }
    return count;
}

bool stream_is_request_event(const struct stream *stream, const nt_metadata *metadata) {
    return (stream->omissions & OMIT_REQUEST_DETAILS) &&
           conf_profile_is_request_provider(metadata->provider);
}

/* Counters reach every session of their provider, whoever has asked for them. */
static bool is_request_detail(const struct stream *stream, const nt_metadata *metadata) {
    if (!stream_is_request_event(stream, metadata))
        return false;
    for (size_t i = 0; i < NT_COUNT(request_details); i++)
        if (metadata->event_id >= request_details[i].first &&
            metadata->event_id <= request_details[i].last &&
            strcmp(metadata->provider, request_details[i].provider) == 0)
            return true;
    return strcmp(metadata->name, NT_NAME_EVENT_COUNTERS) == 0;
}

/* These are not stored even where the runtime cannot filter, since they come with every request. */
static bool is_dropped(const struct stream *stream, const nt_metadata *metadata) {
    if (metadata->known_provider == NT_PROVIDER_RUNTIME)
        return (stream->omissions & OMIT_THREADS) && metadata->event_id == NT_CLR_POOL_WORKER_WAIT;
    return is_request_detail(stream, metadata);
}

static bool omits(const struct stream *stream, const nt_metadata *metadata) {
    if (is_dropped(stream, metadata))
        return true;
    if (!stream->filtered || metadata->known_provider != NT_PROVIDER_RUNTIME)
        return false;
    for (size_t i = 0; i < NT_COUNT(omitted_ids); i++)
        if ((stream->omissions & omitted_ids[i].omission) &&
            metadata->event_id >= omitted_ids[i].first && metadata->event_id <= omitted_ids[i].last)
            return true;
    return false;
}

/* This is the runtime's own rule for which sessions get an event. */
static bool selects(const conf_providers *providers, const nt_metadata *metadata) {
    const conf_provider *provider = conf_providers_find(providers, metadata->provider);
    uint64_t keywords = metadata->keywords;

    if (metadata->known_provider == NT_PROVIDER_OTHER)
        keywords &= ~EVENT_SOURCE_SESSION_KEYWORDS;
    return provider && metadata->level <= provider->level &&
           (!keywords || (keywords & provider->keywords));
}

size_t stream_session_for(const struct stream *stream, const nt_metadata *metadata) {
    for (size_t i = 0; i < stream->session_count; i++)
        if (selects(&stream->sessions[i]->plan.providers, metadata))
            return i;
    return 0;
}

bool stream_any_wants_stacks(const nt_list *streams, const nt_metadata *metadata) {
    NT_LIST_FOR_EACH (struct stream, stream, streams, link)
        if (stream->state != STREAM_ENDED && selects(&stream->recorded, metadata) &&
            !conf_providers_find(&stream->recorded, metadata->provider)->no_stacks)
            return true;
    return false;
}

bool stream_asks_for(const struct stream *stream, const nt_metadata *metadata) {
    if (stream->names && metadata->known_provider == NT_PROVIDER_RUNTIME)
        return selects(&stream->recorded, metadata);
    return stream->recorded.count > 0;
}

bool stream_records(const struct stream *stream, const nt_metadata *metadata) {
    return stream_asks_for(stream, metadata) && !is_dropped(stream, metadata);
}

/*
 * Each stream stamps its copy of an event with a time of its own, so copies cannot be matched. An
 * event belongs to the first stream that covers its time. One that is being stopped covers no more
 * time, and so yields to all the others.
 */
void stream_duplicated(const struct stream *stream, const nt_list *streams,
                       const nt_metadata *metadata, nt_interval times[2]) {
    bool outranked = true;

    times[0] = times[1] = (nt_interval){0};
    NT_LIST_FOR_EACH (struct stream, other, streams, link) {
        nt_interval covered = other->covered;

        outranked &= other != stream;
        if (!outranked)
            covered.from = NT_MAX(covered.from, stream->covered.until);
        if (covered.from >= covered.until || !selects(&other->recorded, metadata) ||
            omits(other, metadata))
            continue;

        nt_interval *all = &times[outranked ? 0 : 1];
        if (covered.from <= all->until && all->from <= covered.until)
            *all =
                (nt_interval){NT_MIN(all->from, covered.from), NT_MAX(all->until, covered.until)};
        else if (covered.until > all->until)
            *all = covered;
    }
}
