#include "daemon/process/stream.h"

#include "daemon/base/now.h"

/* How far a stream's times may stray from ours before we stop believing it. */
#define CLOCK_SLACK (2 * NT_SECOND)
#define PAST_SLACK NT_MINUTE

/* EventSource keeps its own sessions in these bits, and sets them on every event. */
#define EVENT_SOURCE_SESSION_KEYWORDS UINT64_C(0xf00000000000)

static bool began_with(const struct session *session, int64_t time) {
    return time >= session->requested - CLOCK_SLACK && time <= now() + CLOCK_SLACK;
}

/*
 * A stream's clock is ours, shifted by its time namespace. Where we could not read that shift, UTC
 * gives it to a millisecond. Failing that too, the stream began when we asked for it.
 */
static int64_t align(void *context, const nt_header *header) {
    const struct session *session = context;
    int64_t shift = -session->app->facts.numbers.clock_offset;
    int64_t by_utc = nt_clock_from_utc(now_pair(), header->clock.utc);

    if (began_with(session, header->clock.time + shift))
        return shift;
    return (began_with(session, by_utc) ? by_utc : session->requested) - header->clock.time;
}

/* The runtime's own rule for which sessions get an event. */
static bool gets(const struct session *session, const nt_metadata *metadata) {
    const conf_provider *provider =
        conf_providers_find(&session->plan.providers, metadata->provider);
    uint64_t keywords = metadata->keywords;

    if (metadata->known_provider == NT_PROVIDER_OTHER)
        keywords &= ~EVENT_SOURCE_SESSION_KEYWORDS;
    if (session->filtered && metadata->event_id >= STREAM_HANDLING_FIRST &&
        metadata->event_id <= STREAM_HANDLING_LAST)
        return false;
    return provider && metadata->level <= provider->level &&
           (!keywords || (keywords & provider->keywords));
}

/* Each session stamps its copy of an event with a time of its own, so copies cannot be matched. */
static nt_interval duplicated(void *context, const nt_metadata *metadata) {
    const struct session *session = context;
    nt_interval covered = {0};

    NT_LIST_FOR_EACH (struct session, other, &session->app->sessions, link) {
        if (other == session)
            break;
        if (!session_records(other) || !gets(other, metadata))
            continue;
        if (other->covered.from <= covered.until && covered.from <= other->covered.until)
            covered = (nt_interval){NT_MIN(covered.from, other->covered.from),
                                    NT_MAX(covered.until, other->covered.until)};
        else if (other->covered.until > covered.until)
            covered = other->covered;
    }
    return covered;
}

static void unknown_thread(void *context, nt_thread *thread NT_UNUSED) {
    app_want_threads(((struct session *)context)->app);
}

int stream_open(struct session *session) {
    const struct apps *apps = session->app->apps;
    nt_source_options options = {
        .purpose = session->plan.kind == SESSION_NAMES ? NT_SOURCE_NAMES : NT_SOURCE_SNAPSHOT,
        .process = session->app->process,
        .memory_limit = (size_t)apps->config->limits->source_memory,
        .drop_exception_messages = apps->config->output->exception_messages == CONF_DROP,
        .context = session,
        .align = align,
    };

    if (session_records(session)) {
        options.purpose = NT_SOURCE_EVENTS;
        options.duplicated = duplicated;
    }
    options.unknown_thread = unknown_thread;
    session->source = nt_source_new(&apps->recorder->merger, &options);
    return session->source ? 0 : -ENOMEM;
}

static void count_since(struct session *session, nt_source_counts before) {
    const nt_source_counts *counts = nt_source_count(session->source);
    struct app *app = session->app;

    session->delivered =
        NT_MAX(session->delivered, NT_MIN(nt_source_watermark(session->source), now()));
    app->refresh.images_known &= counts->modules == before.modules;
    if (session_records(session)) {
        app->events += (counts->events - counts->duplicates) - (before.events - before.duplicates);
        app->lost += counts->lost - before.lost;
        app->bytes += counts->bytes - before.bytes;
    } else if (session->plan.kind == SESSION_NAMES && counts->lost > before.lost) {
        app->refresh.needed = true;
    }
}

int stream_feed(struct session *session, nt_span bytes, nt_error *error) {
    if (!session->source)
        return 0;

    nt_source_counts before = *nt_source_count(session->source);
    nt_source_expect(session->source,
                     (nt_interval){session->requested - PAST_SLACK, now() + CLOCK_SLACK});

    int r = nt_source_feed(session->source, bytes.data, bytes.size, error);
    count_since(session, before);
    recorder_relieve(session->app->apps->recorder);
    if (r < 0) {
        nt_source_free(session->source);
        session->source = NULL;
    }
    return r;
}

bool stream_close(struct session *session) {
    if (!session->source)
        return false;

    nt_source_counts before = *nt_source_count(session->source);
    bool whole = nt_source_finish(session->source, NULL) == 0 && !before.lost;

    count_since(session, before);
    nt_source_free(session->source);
    session->source = NULL;
    return whole;
}

void stream_configure(struct session *session) {
    const conf_output *output = session->app->apps->config->output;

    if (session->source)
        nt_source_drop_exception_messages(session->source, output->exception_messages == CONF_DROP);
}

void stream_revise_all(struct app *app) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (session->source)
            nt_source_revise(session->source);
}
