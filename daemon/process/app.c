#include "daemon/process/app.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/process/attachment.h"
#include "daemon/process/refresh.h"
#include "daemon/process/session.h"
#include "lib/base/text.h"
#include "lib/runtime/command-line.h"

#define USAGE_INTERVAL (10 * NT_SECOND)
#define METER_INTERVAL (2 * NT_SECOND)
#define PROBE_RETRY_MIN (100 * NT_MILLISECOND)
#define PROBE_DOUBLINGS_MAX 12

/* A runtime that is only starting or ending fails a probe or two, which is no news. */
#define PROBE_FAILURES_QUIET 4

/* Substitute pids of processes that we cannot see, clear of those that the composer hands out. */
#define HIDDEN_PID_FIRST (2 * NT_ID_LIMIT)

const char *app_name(const struct app *app) {
    if (app->decision.service)
        return app->decision.service;
    return app->name ? app->name : "unknown";
}

void app_log(const struct app *app, int priority, const char *format, ...) {
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_write(priority, app->pid, "%s (pid %lu): %s", app_name(app), (unsigned long)app->pid, text);
}

static void send_command(void *context, nt_span message, ipc_channel *channel) {
    const struct app *app = context;
    link_send(app->apps->link, app->number, message, channel);
}

const struct app *app_twin(const struct app *app) {
    static const uint8_t none[IPC_COOKIE_SIZE];

    if (app->facts.numbers.pid || memcmp(app->cookie, none, sizeof(none)) == 0)
        return NULL;
    NT_LIST_FOR_EACH (struct app, other, &app->apps->list, link)
        if (other != app && other->process && !other->facts.numbers.pid &&
            other->facts.numbers.uid == app->facts.numbers.uid &&
            memcmp(other->cookie, app->cookie, sizeof(none)) == 0)
            return other;
    return NULL;
}

/* This queues behind the sessions that are starting, so they see the first instruction. */
static void resume_if_owed(struct app *app) {
    if (!app->resume_owed || (!app->probed && !app->probe_failures))
        return;

    /* A twin's sessions are in another queue. */
    const struct app *twin = app_twin(app);
    if ((!twin || twin->announced) && ipc_client_resume(app->client, NULL, NULL) == 0)
        app->resume_owed = false;
}

static char *name_from(const char *command_line) {
    nt_span name = nt_command_line_application(command_line ? command_line : "");
    return name.size ? nt_text_copy(name) : NULL;
}

static int replace(char **member, const char *text) {
    return nt_process_set(member, nt_span_of(text));
}

/* Early in start-up a runtime knows no assembly yet, and the name from /proc stays. */
static int take_info(struct app *app, const ipc_process_info *info) {
    int r = *info->assembly ? replace(&app->name, info->assembly) : 0;

    if (!app->name)
        app->name = name_from(info->command_line);
    memcpy(app->cookie, info->cookie, sizeof(app->cookie));
    app->major = ipc_process_info_major(info);
    if (r == 0 && *info->runtime_version)
        r = nt_process_set(&app->runtime, (nt_span){(const uint8_t *)info->runtime_version,
                                                    strcspn(info->runtime_version, "+")});
    else if (r == 0)
        r = replace(&app->runtime, info->version ? "5.0" : "3.1");
    if (r == 0)
        r = replace(&app->os, info->os);
    return r < 0 ? r : replace(&app->architecture, info->architecture);
}

static void on_probed(void *context, int status, const ipc_process_info *info,
                      const nt_error *error) {
    struct app *app = context;

    if (status == 0 && take_info(app, info) == 0) {
        app->probed = true;
        app_decide(app);
    } else {
        snprintf(app->reason, sizeof(app->reason), "it does not answer: %.200s",
                 error ? error->message : "out of memory");
        app->probe_at =
            now() + (PROBE_RETRY_MIN << NT_MIN(app->probe_failures, PROBE_DOUBLINGS_MAX));
        if (app->probe_failures++ == PROBE_FAILURES_QUIET)
            app_log(app, LOG_WARNING, "%s", app->reason);
    }
    resume_if_owed(app);
}

static void probe(struct app *app) {
    app->probe_at = 0;
    ipc_client_probe(app->client, on_probed, app);
}

int app_new(struct apps *apps, uint64_t number, nt_span facts) {
    struct app *app = calloc(1, sizeof(*app));

    if (!app)
        return -ENOMEM;
    app->apps = apps;
    app->number = number;
    nt_list_append(&apps->list, &app->link);
    nt_list_init(&app->sessions);
    app->client = ipc_client_new(apps->hub, (ipc_transport){send_command, app});

    nt_map_entry *entry = nt_map_insert(&apps->by_number, number);
    if (!entry || !app->client || facts_decode(facts, &app->facts) < 0) {
        app_free(app);
        return -ENOMEM;
    }
    entry->pointer = app;
    app->pid = app->facts.numbers.pid ? app->facts.numbers.pid : HIDDEN_PID_FIRST + ++apps->hidden;
    app->started = app->facts.numbers.started;
    app->name = name_from(app->facts.texts[FACT_COMMAND_LINE]);
    snprintf(app->reason, sizeof(app->reason), "it has not answered yet");
    probe(app);
    return 0;
}

void app_free(struct app *app) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        session_free(session);
    attachment_end(app);
    nt_list_remove(&app->link);
    nt_map_remove(&app->apps->by_number, app->number);
    ipc_client_free(app->client);
    conf_decision_deinit(&app->decision);
    facts_deinit(&app->facts);
    free(app->name);
    free(app->runtime);
    free(app->os);
    free(app->architecture);
    free(app);
}

void app_detach(struct app *app, const char *reason) {
    if (reason != app->reason)
        snprintf(app->reason, sizeof(app->reason), "%s", reason);
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        session_retire(session, app->reason);
}

void app_on_waiting(struct app *app) {
    app->resume_owed = true;
    resume_if_owed(app);
}

void app_on_session_started(struct app *app) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (session->state == SESSION_STARTING && session->plan.kind != SESSION_SNAPSHOT)
            return;
    if (!app->announced)
        log_write(LOG_INFO, app->pid, "recording %s (pid %lu), .NET %s", app_name(app),
                  (unsigned long)app->pid, app->runtime);
    app->announced = true;
}

void app_want_threads(struct app *app) {
    app->threads_wanted = app->threads_asked;
    if (!app->threads_asked && app->facts.numbers.pid) {
        app->threads_asked = true;
        link_ask(app->apps->link, MESSAGE_ASK_THREADS, app->number);
    }
}

void app_on_threads(struct app *app, nt_span ids) {
    nt_cursor cursor = nt_cursor_over(ids.data, ids.size);

    app->threads_asked = false;
    while (app->process && nt_cursor_left(&cursor)) {
        struct thread_ids pair;

        nt_cursor_copy(&cursor, &pair, sizeof(pair));

        nt_thread *thread = pair.local ? nt_map_get(&app->process->threads, pair.local) : NULL;
        if (thread)
            thread->tid = pair.host;
    }
}

void app_on_usage(struct app *app, const struct usage *usage) {
    if (app->process)
        recorder_tell(app->apps->recorder, app->process,
                      &(nt_story){.kind = NT_STORY_USAGE,
                                  .cpu = usage->cpu,
                                  .rss = usage->rss,
                                  .throttled = usage->throttled,
                                  .throttled_periods = usage->throttled_periods});
}

void app_on_gone(struct app *app, const struct ending *ending) {
    app->gone = true;
    app->ending = *ending;
    ipc_client_exited(app->client);
    app_detach(app, "the process ended");
}

bool app_is_attached(const struct app *app) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (session_records(session) && !session->retired)
            return true;
    return false;
}

static void tick_attached(struct app *app, int64_t time) {
    if (!app_is_attached(app)) {
        app_detach(app, app->reason);
        return;
    }
    refresh_tick(app, time);
    if (app->threads_wanted)
        app_want_threads(app);
    if (time >= app->usage_at) {
        app->usage_at = time + USAGE_INTERVAL;
        link_ask(app->apps->link, MESSAGE_ASK_USAGE, app->number);
    }
}

static void tick_meter(struct app *app, int64_t time) {
    const struct meter *last = &app->meter;
    double seconds = (double)(time - last->since) / NT_SECOND;

    if (time - last->since >= METER_INTERVAL)
        app->meter = (struct meter){
            .since = time,
            .events = app->events,
            .bytes = app->bytes,
            .event_rate = (uint64_t)((double)(app->events - last->events) / seconds + 0.5),
            .byte_rate = (uint64_t)((double)(app->bytes - last->bytes) / seconds + 0.5),
        };
}

bool app_tick(struct app *app, int64_t time) {
    int64_t stop_by = app->apps->stop_by;

    tick_meter(app, time);
    if (app->probe_at && time >= app->probe_at && !app->gone && !stop_by)
        probe(app);
    if (app->crowded_out && attachment_has_room(app))
        app_decide(app);
    resume_if_owed(app);
    if (app->process)
        tick_attached(app, time);
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (!session_tick(session, time))
            session_free(session);
    if (!nt_list_empty(&app->sessions))
        return true;
    attachment_end(app);
    if (app->gone)
        return false;
    /* A probe that is never answered, as by a stopped process, is no reason to keep the daemon. */
    return !stop_by || (app->probed && time < stop_by && !ipc_client_idle(app->client));
}
