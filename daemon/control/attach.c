/* The commands that start and stop recording on request: attach and detach. */
#include <inttypes.h>
#include <strings.h>

#include "conf/profile.h"
#include "daemon/base/now.h"
#include "daemon/control/describe.h"
#include "daemon/core/core.h"
#include "lib/base/units.h"

#define DURATION_DEFAULT (10 * NT_MINUTE)
#define DURATION_MIN (100 * NT_MILLISECOND)

/* A runtime has room for 64 sessions, and other tools want some. */
#define OVERLAYS_MAX 8
#define OVERLAY_PREFIX "attach "

/* A process that has only just started may not have been found yet, or not have answered. */
#define DISCOVERY_WAIT (1500 * NT_MILLISECOND)
#define ANSWER_WAIT (30 * NT_SECOND)

struct choice {
    uint64_t pid;
    const char *name;
};

struct wish {
    const char *profiles;
    const char *providers;
    bool force;
    int64_t duration;
    bool has_duration;
    conf_providers resolved; /* empty for what the configuration says */
};

static int read_choice(struct request *request, struct choice *choice) {
    int r = request_pid(request, &choice->pid);

    if (r == 0)
        r = request_text(request, "name", &choice->name);
    if (r == 0 && !choice->pid == !choice->name)
        return nt_fail(&request->error, -EINVAL, "give either 'pid' or 'name'");
    if (r == 0 && request->core->phase > CORE_RUNNING)
        return nt_fail(&request->error, -ESHUTDOWN, "the daemon is stopping");
    return r;
}

static bool is_chosen(const struct choice *choice, const struct app *app) {
    if (app->gone || choice->pid)
        return !app->gone && app->pid == choice->pid;
    return strcasecmp(choice->name, app_name(app)) == 0 ||
           (app->name && strcasecmp(choice->name, app->name) == 0);
}

static int fail_none(struct request *request, const struct choice *choice) {
    conf_guess guess = {.word = choice->name};

    if (choice->pid)
        return nt_fail(&request->error, -ESRCH,
                       "the daemon has found no .NET process with pid %" PRIu64
                       "; 'nettrace doctor %" PRIu64 "' says why",
                       choice->pid, choice->pid);
    NT_LIST_FOR_EACH (struct app, app, &request->core->apps.list, link)
        conf_guess_offer(&guess, app_name(app));
    if (guess.best)
        return nt_fail(&request->error, -ESRCH,
                       "no .NET process is called '%.100s'; did you mean '%.100s'?", choice->name,
                       guess.best);
    return nt_fail(&request->error, -ESRCH,
                   "no .NET process is called '%.100s'; 'nettrace ps' lists them", choice->name);
}

static int read_wish(struct request *request, struct wish *wish) {
    int r = request_text(request, "profile", &wish->profiles);

    wish->duration = -1;
    if (r == 0)
        r = request_text(request, "providers", &wish->providers);
    if (r == 0)
        r = request_flag(request, "force", &wish->force);
    if (r == 0)
        r = request_duration(request, "duration", &wish->duration);
    wish->has_duration = wish->duration >= 0;
    if (!wish->has_duration)
        wish->duration = DURATION_DEFAULT;
    if (r == 0 && wish->duration < DURATION_MIN)
        return nt_fail(&request->error, -EINVAL, "the duration must be at least 100ms");
    if (r < 0 || (!wish->profiles && !wish->providers))
        return r;
    r = conf_profile_resolve(request->core->config, wish->profiles, wish->providers, wish->force,
                             &wish->resolved, &request->error);
    if (r >= 0 && !wish->resolved.count)
        return nt_fail(&request->error, -EINVAL, "name at least one profile or provider");
    return r >= 0 ? 0 : -EINVAL;
}

static bool is_requested(const struct session *session) {
    return session->plan.kind == SESSION_OVERLAY &&
           strncmp(session->name, OVERLAY_PREFIX, strlen(OVERLAY_PREFIX)) == 0;
}

/* Whether it is one of the two sessions of that overlay. */
static bool is_part_of(const struct session *session, const char *name) {
    const char *rest = session->name + strnlen(session->name, strlen(name));

    return strncmp(session->name, name, strlen(name)) == 0 &&
           (!*rest || strcmp(rest, APP_EXCEPTIONS_SUFFIX) == 0);
}

static bool overlay_has(const struct app *app, const char *name, const conf_providers *providers) {
    NT_CLEANUP(conf_providers_deinit) conf_providers all = {0};

    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (!session->retired && is_part_of(session, name) &&
            conf_providers_merge(&all, &session->plan.providers) < 0)
            return false;
    return conf_providers_equal(&all, providers);
}

/* Asking again for the same providers renews their overlay. */
static int name_overlay(struct request *request, const struct app *app,
                        const conf_providers *providers, char name[SESSION_NAME_SIZE]) {
    size_t count = 0;

    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link) {
        if (!is_requested(session) || session->retired)
            continue;
        memcpy(name, session->name, SESSION_NAME_SIZE);
        if (session->plan.exceptions)
            name[strlen(name) - strlen(APP_EXCEPTIONS_SUFFIX)] = 0;
        if (overlay_has(app, name, providers))
            return 0;
        count++;
    }
    if (count >= OVERLAYS_MAX)
        return nt_fail(&request->error, -EBUSY,
                       "it has %zu sessions on request already; end them with 'nettrace detach'",
                       count);
    snprintf(name, SESSION_NAME_SIZE, OVERLAY_PREFIX "%" PRIu64, ++request->control->attach_count);
    return 0;
}

static int add_overlay(struct request *request, struct app *app, const struct wish *wish,
                       char name[SESSION_NAME_SIZE]) {
    NT_CLEANUP(conf_providers_deinit) conf_providers configured = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const conf_providers *providers = wish->resolved.count ? &wish->resolved : &configured;
    char duration[NT_UNITS_TEXT_SIZE];
    int r = conf_providers_merge(&configured, &app->decision.providers);

    for (size_t i = 0; r >= 0 && !app->decision.providers.count && i < app->decision.cycles.count;
         i++)
        r = conf_providers_merge(&configured, &app->decision.cycles.items[i].providers);
    if (r < 0)
        return nt_fail_memory(&request->error);
    conf_providers_format(providers, &text);
    request_log(request, "attach %s (pid %" PRIu64 ") for %s: %s", app_name(app), app->pid,
                nt_format_duration(wish->duration, duration), nt_buf_text(&text));
    r = name_overlay(request, app, providers, name);
    return r < 0 ? r : app_overlay(app, name, providers, wish->duration, &request->error);
}

/* With no providers named, a process that the configuration records just gets that back. */
static int attach_one(struct request *request, struct app *app, const struct wish *wish,
                      char name[SESSION_NAME_SIZE]) {
    if (wish->resolved.count || !app->probed || app->decision.verdict != CONF_RECORD)
        return add_overlay(request, app, wish, name);
    request_log(request, "attach %s (pid %" PRIu64 ") as configured", app_name(app), app->pid);
    app->held_off = false;
    app_decide(app);
    return app_is_attached(app) ? 0 : nt_fail(&request->error, -EPERM, "%s", app->reason);
}

/* A note is the answer's entry for one process. Its "app" says that the outcome is still open. */
static struct app *app_of(struct request *request, const json_t *note) {
    return nt_map_get(&request->core->apps.by_number,
                      (uint64_t)json_integer_value(json_object_get(note, "app")));
}

static void close_note(struct request *request, json_t *note, const char *failure) {
    json_object_del(note, "app");
    request_set(request, note, "ok", json_boolean(!failure));
    if (failure)
        request_set(request, note, "message", request_json_text(failure));
}

/* `overlay` is NULL where the configured sessions were asked for. */
static bool is_awaited(const struct session *session, const char *overlay) {
    if (overlay)
        return is_part_of(session, overlay);
    return !session->retired &&
           (session->plan.kind == SESSION_BASELINE || session->plan.kind == SESSION_EXCEPTIONS);
}

/* An overlay that could not be had is withdrawn, so that it does not start later by surprise. */
static void fail_note(struct request *request, json_t *note, struct app *app, const char *why) {
    const char *overlay = json_string_value(json_object_get(note, "session"));

    close_note(request, note, why);
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (overlay && is_part_of(session, overlay))
            session_retire(session, "it could not be started");
}

static void check_started(struct request *request, json_t *note) {
    const char *overlay = json_string_value(json_object_get(note, "session"));
    struct app *app = app_of(request, note);
    size_t started = 0, waiting = 0;

    if (!app || app->gone) {
        close_note(request, note, "the process ended");
        return;
    }
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link) {
        if (is_awaited(session, overlay) && !session->covered.from && session->failed) {
            fail_note(request, note, app, session->reason);
            return;
        }
        if (is_awaited(session, overlay))
            ++*(session->covered.from ? &started : &waiting);
    }
    if (!waiting)
        close_note(request, note, started || !overlay ? NULL : "it was ended before it began");
    else if (now() - request->began > ANSWER_WAIT)
        fail_note(request, note, app, "it does not answer; is it stopped?");
}

/* One failure fails the request, whose answer still says what became of each process. */
static int sum_up(struct request *request) {
    const json_t *note;
    size_t i;

    request_set(request, request->answer, "processes", json_incref(request->notes));
    json_array_foreach (request->notes, i, note)
        if (json_is_false(json_object_get(note, "ok")))
            return nt_fail(&request->error, -EIO, "%s (pid %lld): %s",
                           json_string_value(json_object_get(note, "name")),
                           json_integer_value(json_object_get(note, "pid")),
                           json_string_value(json_object_get(note, "message")));
    return 0;
}

static int await_each(struct request *request, void (*check)(struct request *, json_t *)) {
    bool waiting = false;
    json_t *note;
    size_t i;

    json_array_foreach (request->notes, i, note) {
        if (json_object_get(note, "app"))
            check(request, note);
        waiting |= json_object_get(note, "app") != NULL;
    }
    if (request->incomplete)
        return -ENOMEM;
    return waiting ? REQUEST_WAIT : sum_up(request);
}

static int await_started(struct request *request) {
    return await_each(request, check_started);
}

static json_t *open_note(struct request *request, const struct app *app) {
    json_t *note = describe_briefly(request, app);

    request_set(request, note, "app", request_json_count(app->number));
    return note;
}

static json_t *begin_attach(struct request *request, struct app *app, const struct wish *wish) {
    char name[SESSION_NAME_SIZE] = "";
    json_t *note = open_note(request, app);

    if (attach_one(request, app, wish, name) < 0) {
        close_note(request, note, request->error.message);
    } else if (*name) {
        request_set(request, note, "session", json_string(name));
        request_set(request, note, "duration_seconds", request_json_seconds(wish->duration));
    } else if (wish->has_duration) {
        request_set(request, note, "duration_ignored", json_true());
    }
    return note;
}

static int await_chosen(struct request *request, const struct choice *choice) {
    int64_t waited = now() - request->began;
    size_t count = 0;

    NT_LIST_FOR_EACH (struct app, app, &request->core->apps.list, link) {
        if (is_chosen(choice, app) && !app->probed && waited < ANSWER_WAIT / 2)
            return REQUEST_WAIT;
        count += is_chosen(choice, app);
    }
    if (count)
        return 0;
    return waited < DISCOVERY_WAIT ? REQUEST_WAIT : fail_none(request, choice);
}

/* Runs again while it waits for the process, so a reload meanwhile leaves it nothing stale. */
static int attach(struct request *request) {
    struct choice choice = {0};
    struct wish wish = {0};
    int r = read_choice(request, &choice);

    if (r == 0)
        r = read_wish(request, &wish);
    if (r == 0)
        r = await_chosen(request, &choice);
    if (r == 0) {
        request->notes = json_array();
        NT_LIST_FOR_EACH (struct app, app, &request->core->apps.list, link)
            if (is_chosen(&choice, app))
                request_append(request, request->notes, begin_attach(request, app, &wish));
    }
    conf_providers_deinit(&wish.resolved);
    return r == 0 ? request_then(request, await_started) : r;
}

static void check_stopped(struct request *request, json_t *note) {
    const struct app *app = app_of(request, note);

    if (app)
        NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
            if (session->retired && session_records(session))
                return;
    request_set(request, note, "attached", json_boolean(app && app_is_attached(app)));
    close_note(request, note, NULL);
}

static int await_stopped(struct request *request) {
    return await_each(request, check_stopped);
}

static bool has_requested(const struct app *app) {
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (is_requested(session) && !session->retired)
            return true;
    return false;
}

static json_t *begin_detach(struct request *request, struct app *app, const char *scope) {
    bool all = scope ? strcmp(scope, "all") == 0 : !has_requested(app);
    json_t *note = open_note(request, app);
    json_t *stopped = request_set_array(request, note, "stopped");
    char reason[APP_REASON_SIZE];

    snprintf(reason, sizeof(reason), "detached by uid %lu", (unsigned long)request->uid);
    request_log(request, "detach %s%s (pid %" PRIu64 ")", all ? "" : "what was added to ",
                app_name(app), app->pid);
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link) {
        if (!session->retired && (all ? session_records(session) : is_requested(session))) {
            request_append(request, stopped, request_json_text(session->name));
            session_retire(session, reason);
        }
    }
    if (all && app->decision.verdict == CONF_RECORD && json_array_size(stopped)) {
        app->held_off = true;
        app_detach(app, reason);
    }
    return note;
}

static int detach(struct request *request) {
    struct choice choice = {0};
    const char *scope = NULL;
    int r = read_choice(request, &choice);

    if (r == 0)
        r = request_text(request, "scope", &scope);
    if (r < 0)
        return r;
    if (scope && strcmp(scope, "added") != 0 && strcmp(scope, "all") != 0)
        return nt_fail(&request->error, -EINVAL, "'scope' must be \"added\" or \"all\"");
    request->notes = json_array();
    NT_LIST_FOR_EACH (struct app, app, &request->core->apps.list, link)
        if (is_chosen(&choice, app))
            request_append(request, request->notes, begin_detach(request, app, scope));
    if (!json_array_size(request->notes))
        return fail_none(request, &choice);
    return request_then(request, await_stopped);
}

const struct command command_attach = {
    .name = "attach",
    .keys = (const char *const[]){"pid", "name", "profile", "providers", "force", "duration", NULL},
    .run = attach,
};

const struct command command_detach = {
    .name = "detach",
    .keys = (const char *const[]){"pid", "name", "scope", NULL},
    .run = detach,
};
