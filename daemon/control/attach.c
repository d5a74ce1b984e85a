/*
 * The commands that start and stop recording on request: attach and detach.
 *
 * An attach adds a group of sessions, and a process can have eight. An event that two sessions
 * would record is written once. A reload does not undo a detach.
 */
#include <inttypes.h>

#include "conf/profile.h"
#include "daemon/control/choice.h"
#include "daemon/control/describe.h"
#include "daemon/core/core.h"
#include "lib/base/units.h"
#include "os/now.h"

#define DURATION_DEFAULT (10 * NT_MINUTE)
#define DURATION_MIN (100 * NT_MILLISECOND)

/* A runtime has room for 64 sessions, and other tools want some. */
#define GROUPS_MAX 8
#define GROUP_PREFIX "attach "

#define ANSWER_WAIT (30 * NT_SECOND)

/* What an attach request asks to have recorded. */
struct attach_options {
    const char *profiles;
    const char *providers;
    bool force;
    int64_t duration;
    bool has_duration;
    conf_providers resolved; /* empty for what the configuration says */
};

static int read_options(struct request *request, struct attach_options *options) {
    int r = request_text(request, "profile", &options->profiles);

    options->duration = -1;
    if (r == 0)
        r = request_text(request, "providers", &options->providers);
    if (r == 0)
        r = request_flag(request, "force", &options->force);
    if (r == 0)
        r = request_duration(request, "duration", &options->duration);
    options->has_duration = options->duration >= 0;
    if (!options->has_duration)
        options->duration = DURATION_DEFAULT;
    if (r == 0 && options->duration < DURATION_MIN)
        return nt_fail(&request->error, -EINVAL, "the duration must be at least 100ms");
    if (r < 0 || (!options->profiles && !options->providers))
        return r;
    r = conf_profile_resolve(request->core->config, options->profiles, options->providers,
                             options->force, &options->resolved, &request->error);
    if (r >= 0 && !options->resolved.count)
        return nt_fail(&request->error, -EINVAL, "name at least one profile or provider");
    return r >= 0 ? 0 : -EINVAL;
}

static bool is_requested(const struct session *session) {
    return session->plan.kind == SESSION_REQUEST;
}

static bool is_part_of(const struct session *session, const char *name) {
    return strcmp(session->plan.group, name) == 0;
}

static bool group_has(const struct process *process, const char *name,
                      const conf_providers *providers) {
    NT_CLEANUP(conf_providers_deinit) conf_providers all = {0};
    conf_provider *requests = conf_providers_find(providers, CONF_REQUESTS_PROVIDER);
    bool has_requests = false;

    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link) {
        if (session->retired || !is_part_of(session, name))
            continue;
        if (session_is_requests(session))
            has_requests = true;
        else if (conf_providers_merge(&all, &session->plan.providers) < 0)
            return false;
    }
    if (has_requests != plan_has_requests(&process->recording->planner, providers) ||
        (requests && conf_providers_merge(&all, &(conf_providers){requests, 1, 1}) < 0))
        return false;
    return conf_providers_equal(&all, providers);
}

/* The sessions of one request are a group. Asking for the same providers again renews it. */
static int name_group(struct request *request, const struct process *process,
                      const conf_providers *providers, char name[SESSION_NAME_SIZE]) {
    size_t count = 0;

    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link) {
        if (!is_requested(session) || session->retired)
            continue;
        memcpy(name, session->plan.group, SESSION_NAME_SIZE);
        if (group_has(process, name, providers))
            return 0;
        count++;
    }
    if (count >= GROUPS_MAX)
        return nt_fail(&request->error, -EBUSY,
                       "it has %zu sessions on request already; end them with 'nettrace detach'",
                       count);
    snprintf(name, SESSION_NAME_SIZE, GROUP_PREFIX "%" PRIu64, ++request->control->attach_count);
    return 0;
}

static int add_group(struct request *request, struct process *process,
                     const struct attach_options *options, char name[SESSION_NAME_SIZE]) {
    NT_CLEANUP(conf_providers_deinit) conf_providers configured = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const conf_providers *providers = options->resolved.count ? &options->resolved : &configured;
    char duration[NT_UNITS_TEXT_SIZE];
    int r = conf_providers_merge(&configured, &process->decision.providers);

    for (size_t i = 0;
         r >= 0 && !process->decision.providers.count && i < process->decision.cycles.count; i++)
        r = conf_providers_merge(&configured, &process->decision.cycles.items[i].providers);
    if (r < 0)
        return nt_fail_memory(&request->error);
    conf_providers_format(providers, &text);
    request_log(request, "attach %s (pid %" PRIu64 ") for %s: %s", process_name(process),
                process->pid, nt_format_duration(options->duration, duration), nt_buf_text(&text));
    r = name_group(request, process, providers, name);
    return r < 0 ? r
                 : process_add(process, SESSION_REQUEST, name, providers, options->duration,
                               &request->error);
}

/* With no providers named, a process that the configuration records just gets that back. */
static int attach_one(struct request *request, struct process *process,
                      const struct attach_options *options, char name[SESSION_NAME_SIZE]) {
    if (options->resolved.count || !process->probed || process->decision.verdict != CONF_RECORD)
        return add_group(request, process, options, name);
    request_log(request, "attach %s (pid %" PRIu64 ") as configured", process_name(process),
                process->pid);
    process->detached_by_operator = false;
    process_decide(process);
    return process_is_attached(process) ? 0
                                        : nt_fail(&request->error, -EPERM, "%s", process->reason);
}

/* The answer has an entry for each process, with the key "process" until its outcome is known. */
static struct process *process_of(struct request *request, const json_t *entry) {
    return nt_map_get(&request->core->processes.by_number,
                      (uint64_t)json_integer_value(json_object_get(entry, "process")));
}

static void close_entry(struct request *request, json_t *entry, const char *failure) {
    json_object_del(entry, "process");
    request_set(request, entry, "ok", json_boolean(!failure));
    if (failure)
        request_set(request, entry, "message", request_json_text(failure));
}

/* `group` is NULL where the configured sessions were asked for. */
static bool is_awaited(const struct session *session, const char *group) {
    if (group)
        return is_part_of(session, group);
    return !session->retired && session->plan.kind == SESSION_BASELINE && !session_is_shed(session);
}

/* A group that could not be had is withdrawn, so that it does not start later by surprise. */
static void fail_entry(struct request *request, json_t *entry, struct process *process,
                       const char *why) {
    const char *group = json_string_value(json_object_get(entry, "session"));

    close_entry(request, entry, why);
    if (group)
        process_retire_group(process, group, "it could not be started");
}

static void check_started(struct request *request, json_t *entry) {
    const char *group = json_string_value(json_object_get(entry, "session"));
    struct process *process = process_of(request, entry);
    size_t started = 0, waiting = 0;

    if (!process || process->gone) {
        close_entry(request, entry, "the process ended");
        return;
    }
    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link) {
        if (is_awaited(session, group) && !session->has_run &&
            session->hindrance == SESSION_FAILED) {
            fail_entry(request, entry, process, session->reason);
            return;
        }
        if (is_awaited(session, group))
            ++*(session->has_run ? &started : &waiting);
    }
    if (!waiting)
        close_entry(request, entry, started || !group ? NULL : "it was ended before it began");
    else if (now() - request->began > ANSWER_WAIT)
        fail_entry(request, entry, process, "it does not answer; is it stopped?");
}

static int await_each(struct request *request, void (*check)(struct request *, json_t *)) {
    bool waiting = false;
    json_t *entry;
    size_t i;

    json_array_foreach (request->notes, i, entry) {
        if (json_object_get(entry, "process"))
            check(request, entry);
        waiting |= json_object_get(entry, "process") != NULL;
    }
    if (request->incomplete)
        return -ENOMEM;
    return waiting ? REQUEST_WAIT : request_answer_for_each(request);
}

static int await_started(struct request *request) {
    return await_each(request, check_started);
}

static json_t *open_entry(struct request *request, const struct process *process) {
    json_t *entry = describe_briefly(request, process);

    request_set(request, entry, "process", request_json_count(process->number));
    return entry;
}

static json_t *begin_attach(struct request *request, struct process *process,
                            const struct attach_options *options) {
    char name[SESSION_NAME_SIZE] = "";
    json_t *entry = open_entry(request, process);

    if (attach_one(request, process, options, name) < 0) {
        close_entry(request, entry, request->error.message);
    } else if (*name) {
        request_set(request, entry, "session", json_string(name));
        request_set(request, entry, "duration_seconds", request_json_seconds(options->duration));
    } else if (options->has_duration) {
        request_set(request, entry, "duration_ignored", json_true());
    }
    return entry;
}

/* Runs again while it waits for the process, so a reload meanwhile leaves it nothing stale. */
static int attach(struct request *request) {
    struct choice choice = {0};
    struct attach_options options = {0};
    int r = choice_read(request, &choice);

    if (r == 0)
        r = read_options(request, &options);
    if (r == 0)
        r = choice_await(request, &choice, ANSWER_WAIT / 2);
    if (r == 0) {
        request->notes = json_array();
        NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
            if (choice_has(&choice, process))
                request_append(request, request->notes, begin_attach(request, process, &options));
    }
    conf_providers_deinit(&options.resolved);
    return r == 0 ? request_then(request, await_started) : r;
}

static void check_stopped(struct request *request, json_t *entry) {
    const struct process *process = process_of(request, entry);

    if (process)
        NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link)
            if (session->retired && session_records(session))
                return;
    request_set(request, entry, "attached", json_boolean(process && process_is_attached(process)));
    close_entry(request, entry, NULL);
}

static int await_stopped(struct request *request) {
    return await_each(request, check_stopped);
}

static bool has_requested(const struct process *process) {
    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link)
        if (is_requested(session) && !session->retired)
            return true;
    return false;
}

static json_t *begin_detach(struct request *request, struct process *process, const char *scope) {
    bool all = scope ? strcmp(scope, "all") == 0 : !has_requested(process);
    json_t *entry = open_entry(request, process);
    json_t *stopped = request_set_array(request, entry, "stopped");
    char reason[PROCESS_REASON_SIZE];

    snprintf(reason, sizeof(reason), "detached by uid %lu", (unsigned long)request->uid);
    request_log(request, "detach %s%s (pid %" PRIu64 ")", all ? "" : "what was added to ",
                process_name(process), process->pid);
    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link) {
        if (!session->retired && (all ? session_records(session) : is_requested(session))) {
            request_append(request, stopped, request_json_text(session->plan.name));
            process_retire(process, session, reason);
        }
    }
    if (all && process->decision.verdict == CONF_RECORD && json_array_size(stopped)) {
        process->detached_by_operator = true;
        process_detach(process, reason);
    }
    process_run(process);
    return entry;
}

static int detach(struct request *request) {
    struct choice choice = {0};
    const char *scope = NULL;
    int r = choice_read(request, &choice);

    if (r == 0)
        r = request_text(request, "scope", &scope);
    if (r < 0)
        return r;
    if (scope && strcmp(scope, "added") != 0 && strcmp(scope, "all") != 0)
        return nt_fail(&request->error, -EINVAL, "'scope' must be \"added\" or \"all\"");
    request->notes = json_array();
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        if (choice_has(&choice, process))
            request_append(request, request->notes, begin_detach(request, process, scope));
    if (!json_array_size(request->notes))
        return choice_fail(request, &choice);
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
