#include "daemon/process/session.h"

#include <stdio.h>
#include <sys/resource.h>

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/process/refresh.h"
#include "daemon/process/stream.h"
#include "lib/base/units.h"

/* Loader, JIT, precompiled code, and "enumerate at the end". */
#define RUNDOWN_KEYWORDS UINT64_C(0x138)
#define RUNDOWN_TIMEOUT NT_MINUTE

/* Many short sessions have crashed older runtimes, so each setback doubles the pause. */
#define PAUSE_AFTER_FAILURE NT_SECOND
#define PAUSE_AFTER_SHEDDING (10 * NT_SECOND)
#define PAUSE_MAX (5 * NT_MINUTE)
#define DOUBLINGS_MAX 10
#define SETBACKS_FORGOTTEN_AFTER NT_MINUTE

/* An overlay's time counts from its start, unless that does not come. */
#define OVERLAY_START_MAX (30 * NT_SECOND)

#define TOO_LATE "its last events did not come in time"

/* Up to .NET 5 a session slows down with each thread that it has ever seen. This is about 4,000. */
#define OLD_RUNTIME_MAJOR 5
#define OLD_RUNTIME_MEMORY_MAX NT_MIB

/* For the spool, the control socket's clients and the daemon's own sockets. */
#define DESCRIPTORS_SPARE 96

static struct apps *apps_of(const struct session *session) {
    return session->app->apps;
}

static bool takes_rundown(const struct session *session) {
    return session->plan.kind == SESSION_SNAPSHOT && !session->plan.resets;
}

static void tell(const struct session *session, nt_story story) {
    NT_CLEANUP(nt_buf_deinit) nt_buf providers = {0};

    if (!session_records(session))
        return;
    conf_providers_format(&session->plan.providers, &providers);
    story.session = session->plan.name;
    story.providers = nt_buf_text(&providers);
    story.since = now_utc();
    recorder_tell(apps_of(session)->recorder, session->app->process, &story);
}

static int64_t set_back(struct session *session, int64_t first_pause) {
    if (now() - session->requested > SETBACKS_FORGOTTEN_AFTER)
        session->setbacks = 0;

    int64_t pause = first_pause << NT_MIN(session->setbacks, DOUBLINGS_MAX);
    session->setbacks++;
    return NT_MIN(pause, PAUSE_MAX);
}

static void uncover(struct session *session) {
    if (session->covered.until == INT64_MAX) {
        session->covered.until = now();
        stream_revise_all(session->app);
    }
}

/* It starts again after `pause`, unless it is retired. */
static void stop(struct session *session, int64_t pause, const char *reason) {
    if (session->state != SESSION_STARTING && session->state != SESSION_RUNNING)
        return;
    session->state = SESSION_STOPPING;
    session->pause = pause;
    snprintf(session->reason, sizeof(session->reason), "%s", reason);
    uncover(session);
    ipc_session_stop(session->ipc, apps_of(session)->config->limits->stop_timeout);
}

static void on_started(void *context, unsigned version) {
    struct session *session = context;

    session->filtered = session->plan.exceptions && version >= IPC_COLLECT_EVENT_FILTER;
    tell(session, (nt_story){.kind = NT_STORY_SESSION_START});
    if (session->state != SESSION_STARTING)
        return;
    if (session->plan.kind == SESSION_OVERLAY && !session->covered.from)
        session->stop_at = now() + session->plan.duration;
    session->state = SESSION_RUNNING;
    session->failed = false;
    session->covered = (nt_interval){now(), INT64_MAX};
    stream_revise_all(session->app);
    app_on_session_started(session->app);
    /* Only a rundown can tell what was loaded while this was off. */
    if (session->plan.kind == SESSION_NAMES)
        session->app->refresh.needed = true;
    if (session->plan.kind == SESSION_SNAPSHOT) {
        session->state = SESSION_STOPPING;
        ipc_session_stop(session->ipc, RUNDOWN_TIMEOUT);
    }
}

static void shed(struct session *session) {
    int64_t pause = set_back(session, PAUSE_AFTER_SHEDDING);
    char budget[NT_UNITS_TEXT_SIZE];
    char text[NT_UNITS_TEXT_SIZE];

    session->shed_rate = budget_burst_rate(&session->budget);
    session->shed_count++;
    apps_of(session)->sheds++;
    app_log(session->app, LOG_WARNING, "session '%s' is over its budget of %s/s, and is off for %s",
            session->plan.name, nt_format_size(session->plan.rate, budget),
            nt_format_duration(pause, text));
    stop(session, pause, "it was over its rate budget");
}

/* A quiet stream has no sequence points, and no stream forgets metadata, so tables only grow. */
static bool has_outgrown(const struct session *session) {
    const nt_parser *parser = nt_source_parser(session->source);

    if (session->app->major <= OLD_RUNTIME_MAJOR &&
        nt_parser_thread_memory(parser) > OLD_RUNTIME_MEMORY_MAX)
        return true;
    return nt_parser_memory(parser) > apps_of(session)->config->limits->source_memory / 2;
}

/* Only a stream's own sequence numbers can count its loss, so what follows them is unknown. */
static void tell_truncated(const struct session *session, const char *reason) {
    if (session_records(session))
        recorder_tell(apps_of(session)->recorder, session->app->process,
                      &(nt_story){.kind = NT_STORY_TRUNCATED,
                                  .session = session->plan.name,
                                  .since = nt_clock_to_utc(now_pair(), session->delivered),
                                  .reason = reason});
}

void session_cut_off(struct session *session, const char *reason) {
    app_log(session->app, LOG_WARNING, "session '%s' ends, since %s", session->plan.name, reason);
    stream_close(session);
    tell_truncated(session, reason);
    session->failed = session->cut_off = true;
    tell(session, (nt_story){.kind = NT_STORY_SESSION_STOP, .reason = reason});
    stop(session, set_back(session, PAUSE_AFTER_SHEDDING), reason);
    /* Not even a rundown is worth waiting for now. */
    ipc_session_stop(session->ipc, apps_of(session)->config->limits->stop_timeout);
}

/* A real one fits its buffer, where events take more room than in the stream. */
static bool is_endless_rundown(const struct session *session) {
    return session->plan.kind == SESSION_SNAPSHOT && session->source &&
           nt_source_count(session->source)->bytes > 2 * NT_MAX(session->plan.buffer_size, NT_MIB);
}

static void on_data(void *context, nt_span bytes) {
    struct session *session = context;
    nt_error error;

    if (stream_feed(session, bytes, &error) < 0) {
        nt_error_prefix(&error, 0, "its stream was bad");
        session_cut_off(session, error.message);
    } else if (is_endless_rundown(session)) {
        session_cut_off(session, "its rundown does not end");
    }
    if (session->state == SESSION_RUNNING && session->plan.rate &&
        !budget_spend(&session->budget, session->plan.rate, bytes.size, now()))
        shed(session);
    if (session->state == SESSION_RUNNING && has_outgrown(session)) {
        app_log(session->app, LOG_INFO,
                "session '%s' is recycled, since its tables have grown large", session->plan.name);
        stop(session, set_back(session, PAUSE_AFTER_FAILURE) - PAUSE_AFTER_FAILURE,
             "it was recycled");
    }
}

static void release(struct session *session) {
    nt_map *counts = &apps_of(session)->sessions_by_uid;
    nt_map_entry *count = nt_map_find(counts, session->app->facts.numbers.uid);

    if (session->state == SESSION_WAITING)
        return;
    ipc_session_free(session->ipc);
    nt_source_free(session->source);
    session->ipc = NULL;
    session->source = NULL;
    session->state = SESSION_WAITING;
    apps_of(session)->sessions--;
    if (count && --count->number == 0)
        nt_map_remove(counts, count->key);
}

static void note_failure(struct session *session, const char *message) {
    /* The first is most often just the process on its way out. */
    if (session->setbacks == 1)
        app_log(session->app, LOG_WARNING, "session '%s' is retried: %s", session->plan.name,
                message);
    session->failed = true;
    session->pause = set_back(session, PAUSE_AFTER_FAILURE);
    snprintf(session->reason, sizeof(session->reason), "%s", message);
}

static void tell_end(const struct session *session, const ipc_end *end, bool whole) {
    bool was_on = end->started && !session->cut_off;
    bool truncated = was_on && end->reason == IPC_END_TIMEOUT && !whole;
    char reason[sizeof(session->reason) + sizeof("; " TOO_LATE)];

    snprintf(reason, sizeof(reason), "%s%s", session->reason, truncated ? "; " TOO_LATE : "");
    if (truncated && session_records(session))
        app_log(session->app, LOG_WARNING,
                "session '%s' is truncated, since " TOO_LATE "; see [limits] stop_timeout",
                session->plan.name);
    if (truncated)
        tell_truncated(session, TOO_LATE);
    if (was_on)
        tell(session, (nt_story){.kind = NT_STORY_SESSION_STOP, .reason = reason});
    if (session->shed_rate && !session->retired)
        tell(session, (nt_story){.kind = NT_STORY_SHED,
                                 .rate = session->shed_rate,
                                 .budget = (int64_t)session->plan.rate});
}

static void on_ended(void *context, const ipc_end *end) {
    struct session *session = context;
    bool whole = stream_close(session);

    if (session->state != SESSION_STOPPING)
        note_failure(session, end->message);
    uncover(session);
    tell_end(session, end, whole);
    release(session);
    session->start_at = now() + session->pause;
    /* However its turn ended, a cycle gets only one in each period. */
    if (session->plan.kind == SESSION_CYCLE)
        session->start_at = NT_MAX(session->start_at, session->requested + session->plan.every);
    if (session->plan.kind == SESSION_SNAPSHOT)
        session->retired = true;
    if (takes_rundown(session))
        refresh_done(session->app, whole);
    if (session_records(session) && end->started)
        refresh_reset(session->app, &session->plan.providers);
}

static int request(struct session *session, nt_error *error) {
    static const ipc_session_callbacks callbacks = {on_started, on_data, on_ended};
    static const uint32_t handling[] = {250, 251, 252, 253, 254, 255, 256};
    const conf_providers *wanted = &session->plan.providers;
    ipc_provider *providers = calloc(wanted->count, sizeof(*providers));
    bool filters = session->plan.exceptions;
    ipc_config config = {
        .buffer_mb = (uint32_t)NT_MAX(session->plan.buffer_size / NT_MIB, 1),
        .stacks = session_records(session),
        .rundown_keywords = takes_rundown(session) ? RUNDOWN_KEYWORDS : 0,
        .providers = providers,
        .provider_count = wanted->count,
    };

    _Static_assert(NT_COUNT(handling) == STREAM_HANDLING_LAST - STREAM_HANDLING_FIRST + 1, "ids");
    if (!providers)
        return nt_fail_memory(error);
    for (size_t i = 0; i < wanted->count; i++)
        providers[i] = (ipc_provider){.name = wanted->items[i].name,
                                      .keywords = wanted->items[i].keywords,
                                      .level = wanted->items[i].level,
                                      .arguments = wanted->items[i].arguments,
                                      .event_ids = filters ? handling : NULL,
                                      .event_id_count = filters ? NT_COUNT(handling) : 0};

    int r =
        ipc_session_start(&session->ipc, session->app->client, &config, &callbacks, session, error);
    free(providers);
    return r;
}

/*
 * A connection arrives with its command sent, so one that we had no room for would be closed on a
 * runtime that is starting a session. Besides its sessions, each app may have a command under way.
 */
static bool has_descriptor(const struct apps *apps) {
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
           apps->sessions + apps->by_number.count + DESCRIPTORS_SPARE < limit.rlim_cur;
}

static int try_start(struct session *session, nt_error *error) {
    struct apps *apps = apps_of(session);
    nt_map_entry *count = nt_map_insert(&apps->sessions_by_uid, session->app->facts.numbers.uid);

    if (!count)
        return nt_fail_memory(error);
    if (count->number >= apps->config->limits->sessions_per_user)
        return nt_fail(error, -EUSERS, "its user has %lu %s; raise [limits] sessions_per_user",
                       (unsigned long)count->number,
                       nt_plural(count->number, "session", "sessions"));
    if (!has_descriptor(apps))
        return nt_fail(error, -EMFILE, "too few descriptors; raise the limit on open files");
    count->number++;
    apps->sessions++;
    session->state = SESSION_STARTING;
    return stream_open(session) < 0 ? nt_fail_memory(error) : request(session, error);
}

static void start(struct session *session) {
    nt_error error;

    session->requested = session->empty_at = session->delivered = now();
    budget_init(&session->budget, session->plan.rate, session->shed_rate != 0, session->requested);
    session->shed_rate = 0;
    session->cut_off = false;
    if (session->plan.kind == SESSION_CYCLE)
        session->stop_at = session->requested + session->plan.duration;
    if (try_start(session, &error) < 0)
        on_ended(session, &(ipc_end){.reason = IPC_END_FAILED, .message = error.message});
}

static void insert_by_rank(struct app *app, struct session *session) {
    nt_list *before = &app->sessions;

    while (before->previous != &app->sessions &&
           NT_CONTAINER_OF(before->previous, struct session, link)->plan.kind > session->plan.kind)
        before = before->previous;
    nt_list_append(before, &session->link);
}

/* Processes are spread over the period, so that forty of them are not sampled at once. */
static int64_t cycle_offset(const struct session *session) {
    uint32_t fraction = (uint32_t)session->app->number * UINT32_C(0x9e3779b9);
    return (int64_t)((double)(session->plan.every - session->plan.duration) * fraction /
                     UINT32_MAX);
}

int session_new(struct app *app, const struct session_plan *plan) {
    struct session *session = malloc(sizeof(*session));

    if (!session)
        return -ENOMEM;
    *session = (struct session){.app = app, .plan = *plan, .wanted = true, .stop_at = INT64_MAX};
    snprintf(session->name, sizeof(session->name), "%s", plan->name);
    session->plan.name = session->name;
    session->plan.providers = (conf_providers){0};
    insert_by_rank(app, session);
    if (conf_providers_merge(&session->plan.providers, &plan->providers) < 0) {
        session_free(session);
        return -ENOMEM;
    }
    if (plan->kind == SESSION_OVERLAY)
        session->stop_at = now() + NT_MAX(plan->duration, OVERLAY_START_MAX);
    if (plan->kind == SESSION_CYCLE)
        session->start_at = now() + cycle_offset(session);
    else
        session_tick(session, now());
    return 0;
}

void session_free(struct session *session) {
    release(session);
    nt_list_remove(&session->link);
    conf_providers_deinit(&session->plan.providers);
    free(session);
}

bool session_adopt(struct session *session, const struct session_plan *plan) {
    if (!conf_providers_equal(&session->plan.providers, &plan->providers) ||
        session->plan.buffer_size != plan->buffer_size || session->plan.every != plan->every)
        return false;
    /* A new budget deserves a new try. */
    if (session->shed_rate && session->plan.rate != plan->rate)
        session->start_at = session->pause = session->setbacks = 0;
    session->plan.rate = plan->rate;
    session->plan.duration = plan->duration;
    if (plan->kind == SESSION_OVERLAY)
        session->stop_at = now() + plan->duration;
    return true;
}

void session_retire(struct session *session, const char *reason) {
    if (session->retired)
        return;
    session->retired = true;
    if (session->state == SESSION_WAITING && session->shed_rate)
        tell(session, (nt_story){.kind = NT_STORY_SESSION_STOP, .reason = reason});
    stop(session, 0, reason);
    /* Nothing waits for a rundown. */
    if (session->plan.kind == SESSION_SNAPSHOT && session->ipc && !session->app->gone)
        ipc_session_stop(session->ipc, NT_SECOND);
}

/* A successor waits for the session that it replaces, so the story never has both on. */
static bool has_predecessor(const struct session *session) {
    NT_LIST_FOR_EACH (struct session, other, &session->app->sessions, link)
        if (other != session && other->ipc && strcmp(other->name, session->name) == 0)
            return true;
    return false;
}

bool session_tick(struct session *session, int64_t time) {
    if (time >= session->stop_at && session->plan.kind == SESSION_OVERLAY)
        session_retire(session, "its time was up");
    else if (time >= session->stop_at)
        stop(session, 0, "its turn was over");
    if (session->state == SESSION_WAITING && !session->retired && time >= session->start_at &&
        !has_predecessor(session))
        start(session);
    return !session->retired || session->state != SESSION_WAITING;
}

enum session_condition session_condition(const struct session *session) {
    if (session->state == SESSION_RUNNING)
        return SESSION_IS_RUNNING;
    if (session->failed)
        return SESSION_IS_FAILED;
    if (session->state == SESSION_STARTING)
        return SESSION_IS_STARTING;
    return session->shed_rate ? SESSION_IS_SHED : SESSION_IS_WAITING;
}

const char *session_condition_name(enum session_condition condition) {
    static const char *const names[] = {
        [SESSION_IS_RUNNING] = "running", [SESSION_IS_STARTING] = "starting",
        [SESSION_IS_WAITING] = "waiting", [SESSION_IS_SHED] = "shed",
        [SESSION_IS_FAILED] = "failed",
    };

    return names[condition];
}

int64_t session_watermark(struct session *session, int64_t swept) {
    if (!session->source || session->plan.kind == SESSION_SNAPSHOT)
        return INT64_MAX;
    if (session->state == SESSION_STARTING || ipc_session_drained(session->ipc))
        session->empty_at = NT_MAX(session->empty_at, swept);

    int64_t promised = nt_source_watermark(session->source);
    return NT_MAX(promised, session->empty_at - apps_of(session)->config->limits->hold_back);
}
