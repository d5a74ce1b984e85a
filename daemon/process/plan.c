/* Which sessions an app should have: those of its configuration, and those added on request. */
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/process/attachment.h"
#include "daemon/process/refresh.h"
#include "daemon/process/stream.h"

/* A session may fill its buffer, which counts against the application's own memory limit. */
#define BUFFER_SHARE_OF_ROOM 8

static uint64_t buffer_size(const struct app *app) {
    return NT_MIN(app->decision.buffer_size, app->facts.numbers.memory_room / BUFFER_SHARE_OF_ROOM);
}

static struct session *find_session(struct app *app, const char *name) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (!session->retired && strcmp(session->plan.name, name) == 0)
            return session;
    return NULL;
}

/* Keeps a session that already does this, and otherwise replaces it. */
static int want(struct app *app, const struct session_plan *plan) {
    struct session *session = find_session(app, plan->name);

    if (!plan->providers.count)
        return 0;
    if (session && session_adopt(session, plan)) {
        session->wanted = true;
        return 0;
    }
    if (session)
        session_retire(session, "its providers changed");
    return session_new(app, plan);
}

static int want_names(struct app *app) {
    struct session_plan plan = refresh_names_plan();

    plan.buffer_size = buffer_size(app);
    plan.rate = app->decision.rate;
    return want(app, &plan);
}

/* Exceptions have a session of their own, so that a storm of them can be shed alone. */
static int want_split(struct app *app, const conf_providers *providers, struct session_plan rest,
                      struct session_plan exceptions) {
    int r = conf_providers_merge(&rest.providers, providers);

    rest.buffer_size = exceptions.buffer_size = buffer_size(app);
    rest.rate = app->decision.rate;
    exceptions.rate = app->decision.exception_rate;
    exceptions.exceptions = true;
    if (r == 0)
        r = conf_providers_split_exceptions(&rest.providers, &exceptions.providers);
    if (r >= 0)
        r = want(app, &rest);
    if (r >= 0)
        r = want(app, &exceptions);
    conf_providers_deinit(&rest.providers);
    conf_providers_deinit(&exceptions.providers);
    return r;
}

static int want_always_on(struct app *app) {
    return want_split(app, &app->decision.providers,
                      (struct session_plan){.kind = SESSION_BASELINE, .name = "baseline"},
                      (struct session_plan){.kind = SESSION_EXCEPTIONS, .name = "exceptions"});
}

static int want_cycle(struct app *app, const conf_cycle *cycle) {
    char name[SESSION_NAME_SIZE];

    snprintf(name, sizeof(name), "profile %s", cycle->name);
    return want(app, &(struct session_plan){.kind = SESSION_CYCLE,
                                            .name = name,
                                            .providers = cycle->providers,
                                            .buffer_size = buffer_size(app),
                                            .rate = app->decision.rate,
                                            .duration = cycle->duration,
                                            .every = cycle->every});
}

static int want_configured(struct app *app, nt_error *error) {
    if (app->held_off)
        return nt_fail(error, -EPERM, "%s", app->reason);
    if (app->decision.verdict != CONF_RECORD)
        return nt_fail(error, -EPERM, "%s", app->decision.reason);

    int r = attachment_begin(app, &app->decision.providers, error);
    if (r < 0)
        return r;
    r = want_names(app);
    if (r >= 0)
        r = want_always_on(app);
    for (size_t i = 0; r >= 0 && i < app->decision.cycles.count; i++)
        r = want_cycle(app, &app->decision.cycles.items[i]);
    return r < 0 ? nt_fail_memory(error) : 0;
}

static int take_decision(struct app *app) {
    char uid[24];
    conf_decision decision;
    conf_process process = {
        .name = app->name,
        .unit = app->facts.texts[FACT_UNIT],
        .user = app->facts.texts[FACT_USER],
        .uid = uid,
        .container = app->facts.texts[FACT_CONTAINER],
        .command_line = app->facts.texts[FACT_COMMAND_LINE],
        .profile_variable = app->facts.texts[FACT_PROFILE],
    };

    snprintf(uid, sizeof(uid), "%lu", (unsigned long)app->facts.numbers.uid);
    if (conf_decide(app->apps->config, &process, &decision) < 0)
        return -ENOMEM;
    conf_decision_deinit(&app->decision);
    app->decision = decision;
    if (decision.warning)
        app_log(app, LOG_WARNING, "%s", decision.warning);
    /* A process that is let go keeps the name that it was recorded under. */
    if (!app->process || decision.verdict != CONF_RECORD)
        return 0;
    return nt_process_set(&app->process->name, nt_span_of(app_name(app)));
}

static bool is_configured(const struct session *session) {
    return session->plan.kind == SESSION_BASELINE || session->plan.kind == SESSION_EXCEPTIONS ||
           session->plan.kind == SESSION_CYCLE;
}

void app_decide(struct app *app) {
    nt_error error;

    if (!app->probed || app->gone || app->apps->stop_by)
        return;
    if (take_decision(app) < 0) {
        app_log(app, LOG_ERR, "out of memory while deciding what to record");
        return;
    }
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link) {
        session->wanted = false;
        stream_configure(session);
    }

    int r = want_configured(app, &error);
    app->crowded_out = r == -EUSERS;
    if (r < 0 && strncmp(app->reason, error.message, sizeof(app->reason) - 1) != 0)
        app_log(app, LOG_INFO, "not recorded: %s", error.message);
    snprintf(app->reason, sizeof(app->reason), "%.*s", (int)sizeof(app->reason) - 1,
             r < 0 ? error.message : "nothing is configured for it");
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (!session->wanted && is_configured(session))
            session_retire(session, "the configuration changed");
}

int app_overlay(struct app *app, const char *name, const conf_providers *providers,
                int64_t duration, nt_error *error) {
    struct session_plan rest = {.kind = SESSION_OVERLAY, .name = name, .duration = duration};
    struct session_plan exceptions = rest;
    char second_name[SESSION_NAME_SIZE];
    int r = attachment_begin(app, providers, error);

    if (r < 0)
        return r;
    snprintf(second_name, sizeof(second_name), "%.*s" APP_EXCEPTIONS_SUFFIX,
             (int)(sizeof(second_name) - sizeof(APP_EXCEPTIONS_SUFFIX)), name);
    exceptions.name = second_name;
    r = want_names(app);
    if (r >= 0)
        r = want_split(app, providers, rest, exceptions);
    return r < 0 ? nt_fail_memory(error) : 0;
}
