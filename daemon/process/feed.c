#include "daemon/process/feed.h"

#include <sys/resource.h>

#include "daemon/names/naming.h"
#include "lib/base/units.h"
#include "lib/decode/catch.h"
#include "lib/decode/ids.h"
#include "os/now.h"

/* A process can make up any number of threads, and the connector serves all processes. */
#define NAMES_PER_SECOND 50
#define NAMES_AT_ONCE 500

/* How far a stream's times may stray from ours before we stop believing it. */
#define CLOCK_SLACK (2 * NT_SECOND)
#define PAST_SLACK NT_MINUTE

/* Up to .NET 5 a stream slows down with each thread that it has ever seen. This is about 4,000. */
#define OLD_RUNTIME_MAJOR 5
#define OLD_RUNTIME_MEMORY_MAX NT_MIB

/* These are kept for the spool, the control socket's clients and the daemon's own sockets. */
#define DESCRIPTORS_SPARE 96

/* An event takes about this much of a stream besides its payload. */
#define EVENT_HEADER_SIZE 8

/* Past this many, bytes that no event accounts for are charged to the first session. */
#define UNCHARGED_MAX NT_MIB

struct feed {
    struct feeds *feeds;
    struct stream *stream;
    ipc_session *ipc;
    nt_stream_source *source;    /* It is NULL once the stream has been cut off. */
    struct heap_file *heap_file; /* Unless it is NULL, it gets the records in the trace's place. */
    bool counted;                /* It counts among its user's streams. */
    bool has_end_mark;
    int64_t empty_at;  /* When its socket was last known to be empty. */
    int64_t delivered; /* The stream has promised that nothing older is to come. */

    /* The bytes that no session has been charged for, and each one's share of the events since. */
    size_t uncharged;
    size_t shares[STREAM_SESSIONS_MAX];
};

/* This says what to do about each event of one type. It travels through the source as a tag. */
union event_traits {
    struct {
        uint8_t session; /* The index of the session to charge. */
        uint8_t source;  /* An enum cost_source. */
        uint8_t sign;    /* An enum tools_sign. */
        bool names_code : 1;
        bool is_for_snapshot : 1;
        bool takes_id : 1;
        bool is_filtered_call : 1;
        bool is_sifted_catch : 1; /* It is stored only if it tells of a failed request. */
        bool is_lock_wait : 1;
    };
    uint32_t tag;
};

static bool is_credible_start(const struct feed *feed, int64_t time) {
    return time >= feed->stream->requested - CLOCK_SLACK && time <= now() + CLOCK_SLACK;
}

/*
 * A stream's clock is ours, shifted by its time namespace. Where we could not read that shift, UTC
 * gives it to a millisecond. Failing that too, the stream began when we asked for it.
 */
static int64_t align(void *context, const nt_header *header) {
    const struct feed *feed = context;
    int64_t shift = -feed->feeds->facts->numbers.clock_offset;
    int64_t by_utc = nt_clock_from_utc(now_pair(), header->clock.utc);

    if (is_credible_start(feed, header->clock.time + shift))
        return shift;
    return (is_credible_start(feed, by_utc) ? by_utc : feed->stream->requested) -
           header->clock.time;
}

/* Only the events of the default profile and of names are priced. Others give COST_SOURCES. */
static enum cost_source priced_source(const struct feed *feed, const nt_metadata *metadata) {
    /* Counters are written for another tool that asked for them, so they are not our cost. */
    if (feed->stream->priced_requests && stream_is_request_event(feed->stream, metadata))
        return tools_sign_of(metadata) == TOOLS_COUNTERS ? COST_SOURCES : COST_REQUESTS;
    if (metadata->known_provider != NT_PROVIDER_RUNTIME)
        return COST_SOURCES;
    if (feed->stream->kind == SESSION_ALLOCATIONS)
        return COST_BURSTS;
    if (!stream_asks_for(feed->stream, metadata) && !feed->stream->names)
        return COST_SOURCES;
    if (!stream_asks_for(feed->stream, metadata))
        return cost_source_of(metadata) < COST_NAMES ? COST_UNWANTED : COST_NAMES;
    if (feed->stream->kind != SESSION_BASELINE || metadata->level > NT_LEVEL_INFORMATIONAL ||
        !(metadata->keywords & feed->feeds->cost->limits.priced))
        return COST_SOURCES;
    return cost_source_of(metadata);
}

static nt_handling classify(void *context, const nt_metadata *metadata) {
    const struct feed *feed = context;
    const struct stream *stream = feed->stream;
    nt_role role = nt_role_of(metadata);
    bool of_request = stream_is_request_event(stream, metadata);
    uint32_t id = metadata->known_provider == NT_PROVIDER_RUNTIME ? metadata->event_id : 0;
    union event_traits traits = {
        .session = (uint8_t)stream_session_for(stream, metadata),
        .source = (uint8_t)priced_source(feed, metadata),
        .sign = (uint8_t)tools_sign_of(metadata),
        .names_code = stream->names && role >= NT_ROLE_METHOD_LOAD && role <= NT_ROLE_MODULE_UNLOAD,
        .is_for_snapshot =
            stream->kind == SESSION_STACKS && metadata->known_provider == NT_PROVIDER_SAMPLER,
        .takes_id = of_request && request_ids_is_start(metadata),
        .is_filtered_call = stream->priced_requests && stream->filtered &&
                            strcmp(metadata->provider, "System.Net.Http") == 0 &&
                            strcmp(metadata->name, "RequestStart") == 0,
        .is_sifted_catch =
            id == NT_CLR_CATCH_START && stream->filtered && (stream->omissions & OMIT_HANDLING),
        .is_lock_wait = id == NT_CLR_CONTENTION_START || id == NT_CLR_CONTENTION_STOP,
    };
    nt_handling handling = {
        .hidden = !stream_records(stream, metadata),
        .stackless =
            traits.is_sifted_catch ||
            (of_request && !stream_any_wants_stacks(&feed->feeds->scheduler->streams, metadata)),
        .observed = stream->session_count > 1 || traits.source != COST_SOURCES || traits.sign ||
                    traits.names_code || traits.takes_id || traits.is_for_snapshot ||
                    traits.is_sifted_catch || traits.is_lock_wait,
        .tag = traits.tag,
    };

    /* A runtime describes a type only when it sends the first event of it. */
    const conf_provider *asked = conf_providers_find(&stream->asked, metadata->provider);
    if (asked)
        nt_dict_insert(&feed->feeds->heard, nt_span_of(asked->name), 0);
    stream_duplicated(stream, &feed->feeds->scheduler->streams, metadata, handling.duplicated);
    return handling;
}

static bool observe(void *context, const nt_event *event, int64_t time, uint32_t tag) {
    struct feed *feed = context;
    struct feeds *feeds = feed->feeds;
    union event_traits traits = {.tag = tag};

    feed->shares[traits.session] += event->payload.size + EVENT_HEADER_SIZE;
    if (traits.source != COST_SOURCES)
        cost_count(feeds->cost, traits.source, event, time);
    if (traits.is_filtered_call)
        cost_count_filtered_call(feeds->cost);
    if (traits.names_code)
        naming_see_event(feeds->naming, event->metadata, event->payload);
    if (traits.is_for_snapshot && stack_snapshot_take_sample(feeds->snapshot, event, time))
        naming_see_stack(feeds->naming, event->stack);
    if (traits.takes_id)
        request_ids_see_start(
            feeds->ids,
            event->labels && nt_guid_is_activity_of(&event->labels->activity, event->thread->pid),
            time);
    if (traits.sign)
        tools_see(feeds->tools, feeds->scheduler, feed->stream, traits.sign, event->capture->tid,
                  time, now());
    if (traits.is_lock_wait)
        convoy_see_wait(&feeds->convoy, event->metadata->event_id == NT_CLR_CONTENTION_STOP, time);
    return !traits.is_sifted_catch || nt_catch_is_by_middleware(event->metadata, event->payload);
}

static void on_stack(void *context, const nt_stack *stack) {
    const struct feed *feed = context;
    bool only_requests = feed->stream->omissions == OMIT_REQUEST_DETAILS && !feed->stream->stacks;

    if (feed->stream->recorded.count && !only_requests)
        naming_see_stack(feed->feeds->naming, stack);
}

void feeds_ask_for_name(struct feeds *feeds, const nt_thread *thread) {
    uint32_t tid = (uint32_t)thread->tid;

    if (!thread->name && tid == thread->tid &&
        nt_bucket_take(&feeds->name_questions, now(), 1, NAMES_PER_SECOND, NAMES_AT_ONCE))
        wire_send(&feeds->processes->link->wire,
                  &(struct message){MESSAGE_ASK_THREAD_NAME, feeds->number, thread->local_tid,
                                    BODY_OF(tid)},
                  -1);
}

static void on_unknown_thread(void *context, nt_thread *thread) {
    struct feeds *feeds = ((struct feed *)context)->feeds;

    if (thread->tid)
        feeds_ask_for_name(feeds, thread);
    else
        feeds->threads_unknown = true;
}

static void count_since(struct feed *feed, nt_source before) {
    const nt_source *counts = nt_stream_source_base(feed->source);
    struct totals *totals = feed->feeds->totals;

    feed->delivered = NT_MAX(feed->delivered, NT_MIN(counts->watermark, now()));
    feed->stream->last_event = nt_stream_source_latest(feed->source);
    feed->feeds->loads_missed |= feed->stream->names && counts->lost > before.lost;
    if (!feed->stream->recorded.count)
        return;
    totals->events += counts->events - before.events;
    totals->lost += counts->lost - before.lost;
    totals->bytes += counts->bytes - before.bytes;
}

/* Keeps the whole events of a torn last block. Returns whether the stream ended with none lost. */
static bool close_source(struct feed *feed) {
    if (!feed->source)
        return false;

    nt_source before = *nt_stream_source_base(feed->source);
    feed->has_end_mark = nt_stream_source_finish(feed->source, NULL) == 0;

    if (feed->heap_file)
        feed->heap_file->has_end_mark = feed->has_end_mark;
    count_since(feed, before);
    nt_stream_source_free(feed->source);
    feed->source = NULL;
    return feed->has_end_mark && !before.lost;
}

void feed_cut_off(struct feed *feed, const char *reason) {
    close_source(feed);
    scheduler_cut_off(feed->feeds->scheduler, feed->stream,
                      (struct stream_end){.failure = reason, .delivered = feed->delivered}, now());
}

/* Sessions that share a stream pay for its bytes in proportion to their events. */
static void charge(struct feed *feed, size_t bytes, int64_t time) {
    const struct stream *stream = feed->stream;
    size_t all = 0;

    feed->uncharged += bytes;
    for (size_t i = 0; i < stream->session_count; i++)
        all += feed->shares[i];
    if (!all && stream->session_count > 1 && feed->uncharged < UNCHARGED_MAX)
        return;
    if (!all)
        all = feed->shares[0] = 1;
    for (size_t i = 0; i < stream->session_count; i++) {
        scheduler_spend(feed->feeds->scheduler, stream->sessions[i],
                        feed->uncharged * feed->shares[i] / all, time);
        feed->shares[i] = 0;
    }
    feed->uncharged = 0;
}

/* A quiet stream has no sequence points, and no stream forgets metadata, so tables only grow. */
static bool has_outgrown(const struct feed *feed) {
    const nt_parser *parser = nt_stream_source_parser(feed->source);

    if (feed->feeds->major <= OLD_RUNTIME_MAJOR &&
        nt_parser_thread_memory(parser) > OLD_RUNTIME_MEMORY_MAX)
        return true;
    return nt_parser_memory(parser) > feed->feeds->processes->config->limits->source_memory / 2;
}

static void on_data(void *context, nt_span bytes) {
    struct feed *feed = context;
    struct feeds *feeds = feed->feeds;
    struct stream *stream = feed->stream;
    nt_error error;

    if (!feed->source)
        return;

    int64_t time = now();
    nt_source before = *nt_stream_source_base(feed->source);
    nt_stream_source_expect(feed->source,
                            (nt_interval){stream->requested - PAST_SLACK, time + CLOCK_SLACK});

    int r = nt_stream_source_feed(feed->source, bytes.data, bytes.size, &error);
    count_since(feed, before);
    if (feed->heap_file)
        heap_file_advance(feed->heap_file, nt_stream_source_base(feed->source));
    recorder_relieve(feeds->processes->recorder);
    if (r < 0) {
        nt_stream_source_free(feed->source);
        feed->source = NULL;
        nt_error_prefix(&error, 0, "its stream was bad");
        feed_cut_off(feed, error.message);
    } else if (stream->kind == SESSION_RUNDOWN && before.bytes > 2 * stream->buffer_size) {
        /* A real rundown fits its buffer, where events take more room than in the stream. */
        feed_cut_off(feed, "its rundown does not end");
    } else if (stream->state == STREAM_RUNNING) {
        charge(feed, bytes.size, time);
        if (has_outgrown(feed))
            scheduler_recycle(feeds->scheduler, stream, time);
    }
    feeds->changed(feeds);
}

static void on_started(void *context, unsigned version) {
    struct feed *feed = context;
    struct feeds *feeds = feed->feeds;

    if (feed->stream->recorded.count)
        feeds->cut_short = false;
    feed->stream->filtered = version >= IPC_COLLECT_EVENT_FILTER;
    feeds->loads_missed |= scheduler_started(feeds->scheduler, feed->stream, now());
    feeds->changed(feeds);
}

static void on_ended(void *context, const ipc_end *end) {
    struct feed *feed = context;
    struct feeds *feeds = feed->feeds;
    struct stream *stream = feed->stream;
    bool whole = close_source(feed);

    feeds->cut_short |= end->started && stream->recorded.count && !feed->has_end_mark;
    scheduler_ended(feeds->scheduler, stream,
                    (struct stream_end){
                        .failure = stream->state == STREAM_STOPPING ? NULL : end->message,
                        .truncated = end->started && end->reason == IPC_END_TIMEOUT && !whole,
                        .delivered = feed->delivered,
                    },
                    now());
    feed_free(feed);
    feeds->ended(feeds, stream, whole);
}

static int request(struct feed *feed, nt_error *error) {
    static const ipc_session_callbacks callbacks = {on_started, on_data, on_ended};
    const struct stream *stream = feed->stream;
    ipc_provider *providers = calloc(stream->asked.count, sizeof(*providers));
    uint32_t(*omitted)[STREAM_OMITTED_MAX] = calloc(stream->asked.count, sizeof(*omitted));
    ipc_config config = {
        .buffer_mb = (uint32_t)(stream->buffer_size / NT_MIB),
        .stacks = stream->stacks,
        .rundown_keywords = session_policies[stream->kind].rundown_keywords,
        .providers = providers,
        .provider_count = stream->asked.count,
    };

    if (!providers || !omitted) {
        free(omitted);
        free(providers);
        return nt_fail_memory(error);
    }
    for (size_t i = 0; i < stream->asked.count; i++) {
        const conf_provider *asked = &stream->asked.items[i];

        providers[i] = (ipc_provider){
            .name = asked->name,
            .keywords = asked->keywords,
            .level = asked->level,
            .arguments = asked->arguments,
            .event_ids = omitted[i],
            .event_id_count = stream_omitted_ids(stream, asked->name, omitted[i]),
        };
    }

    int r = ipc_session_start(&feed->ipc, feed->feeds->client, &config, &callbacks, feed, error);
    free(omitted);
    free(providers);
    return r;
}

/*
 * The connector sends the command before it hands the connection over. If we then had no descriptor
 * for it, it would be closed while the runtime starts the stream. So room is checked first, for the
 * streams and for one command for each process.
 */
static bool has_descriptor(const struct processes *processes) {
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
           processes->streams + processes->by_number.count + DESCRIPTORS_SPARE < limit.rlim_cur;
}

static int reserve_stream(struct feed *feed, nt_error *error) {
    struct processes *processes = feed->feeds->processes;
    nt_map_entry *count =
        nt_map_insert(&processes->streams_by_uid, feed->feeds->facts->numbers.uid);

    if (!count)
        return nt_fail_memory(error);
    if (count->number >= processes->config->limits->sessions_per_user)
        return nt_fail(error, -EUSERS, "its user has %lu %s; raise [limits] sessions_per_user",
                       (unsigned long)count->number,
                       nt_plural(count->number, "session", "sessions"));
    if (!has_descriptor(processes))
        return nt_fail(error, -EMFILE, "too few descriptors; raise the limit on open files");
    count->number++;
    processes->streams++;
    feed->counted = true;
    return 0;
}

int feed_open(struct feeds *feeds, struct stream *stream, nt_error *error) {
    struct feed *feed = stream->feed = malloc(sizeof(*feed));
    struct heap_file *heap_file = stream->kind == SESSION_HEAP ? feeds->heap_file : NULL;
    nt_merger *merger = heap_file ? &heap_file->merger : &feeds->processes->recorder->merger;
    nt_stream_source_options options = {
        .purpose = stream->recorded.count ? NT_STREAM_EVENTS : NT_STREAM_NAMES,
        .process = feeds->process,
        .memory_limit = (size_t)feeds->processes->config->limits->source_memory,
        .context = feed,
        .align = align,
        .classify = classify,
        .observe = observe,
        .stack = on_stack,
        .unknown_thread = on_unknown_thread,
    };

    if (!feed)
        return nt_fail_memory(error);
    if (stream->kind == SESSION_RUNDOWN)
        options.purpose = NT_STREAM_RUNDOWN;
    if (heap_file)
        options = (nt_stream_source_options){NT_STREAM_EVENTS, heap_file->process,
                                             .memory_limit = options.memory_limit, .context = feed,
                                             .align = align};
    *feed = (struct feed){
        .feeds = feeds,
        .stream = stream,
        .source = nt_stream_source_new(merger, &options),
        .heap_file = heap_file,
        .empty_at = stream->requested,
        .delivered = stream->requested,
    };
    feed_revise(feed);

    int r = feed->source ? reserve_stream(feed, error) : nt_fail_memory(error);
    if (r == 0)
        r = request(feed, error);
    if (r < 0)
        feed_free(feed);
    return r;
}

void feed_free(struct feed *feed) {
    if (!feed)
        return;

    struct processes *processes = feed->feeds->processes;
    nt_map_entry *count = nt_map_find(&processes->streams_by_uid, feed->feeds->facts->numbers.uid);
    processes->streams -= feed->counted;
    if (count && (count->number -= feed->counted) == 0)
        nt_map_remove(&processes->streams_by_uid, count->key);
    ipc_session_free(feed->ipc);
    nt_stream_source_free(feed->source);
    feed->stream->feed = NULL;
    free(feed);
}

void feed_stop(struct feed *feed, int64_t timeout) {
    ipc_session_stop(feed->ipc, timeout);
}

void feed_hold(struct feed *feed, bool hold) {
    ipc_session_hold(feed->ipc, hold);
}

void feed_revise(struct feed *feed) {
    if (feed->source)
        nt_stream_source_revise(
            feed->source, feed->feeds->processes->config->output->exception_messages == CONF_DROP,
            feed->feeds->decision->request_privacy);
}

int64_t feed_watermark(struct feed *feed, int64_t swept) {
    if (!feed->source || session_policies[feed->stream->kind].momentary)
        return INT64_MAX;
    if (feed->stream->state == STREAM_STARTING || feed_is_drained(feed))
        feed->empty_at = NT_MAX(feed->empty_at, swept);

    /* The SessionOff events of a stream that is stopping will be dated back. */
    int64_t promised = nt_stream_source_base(feed->source)->watermark;
    if (feed->stream->state == STREAM_STOPPING)
        promised = NT_MIN(promised, stream_on_until(feed->stream) - 1);
    return NT_MAX(promised, feed->empty_at - feed->feeds->processes->config->limits->hold_back);
}

bool feed_is_drained(const struct feed *feed) {
    return ipc_session_drained(feed->ipc);
}

size_t feed_memory(const struct feed *feed) {
    return feed->source ? nt_parser_memory(nt_stream_source_parser(feed->source)) : 0;
}
