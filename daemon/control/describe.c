#include "daemon/control/describe.h"

#include "daemon/base/now.h"
#include "daemon/core/core.h"
#include "daemon/metrics/figures.h"
#include "daemon/metrics/textfile.h"
#include "daemon/process/attachment.h"

/* `word` is for scripts, and never changes. */
struct cause {
    const char *word;
    const char *advice;
};

static const struct cause verdicts[] = {
    [CONF_SKIP_OPTED_OUT] = {"opted_out", "Restart it without " CONF_PROFILE_VARIABLE
                                          "=off, or record it for a while with 'nettrace attach'."},
    [CONF_SKIP_TARGET] = {"opted_out", "Remove 'record = no' from that target and run 'nettrace "
                                       "reload', or record it for a while with 'nettrace attach'."},
    [CONF_SKIP_NO_AUTO_ATTACH] = {"not_asked", "Run 'nettrace attach', or set auto_attach = yes."},
};

static struct cause why_not_attached(const struct app *app) {
    if (app->gone)
        return (struct cause){"ended", NULL};
    if (app->apps->stop_by)
        return (struct cause){"stopping", NULL};
    if (!app->probed)
        return (struct cause){"no_answer",
                              "It may be starting, stopped, or kept busy by another tool that has "
                              "connected and says nothing. The daemon keeps trying."};
    if (app->held_off)
        return (struct cause){"detached", "Run 'nettrace attach' to record it again."};
    if (app->decision.verdict != CONF_RECORD)
        return verdicts[app->decision.verdict];
    if (attachment_too_old(app))
        return (struct cause){"old_runtime", "Move it to .NET 6 or later, or accept the risk with "
                                             "old_runtimes = yes and 'nettrace reload'."};
    if (app->crowded_out)
        return (struct cause){"limit", "Raise [limits] processes, and run 'nettrace reload'."};
    return (struct cause){"other", "Run 'nettrace reload' to have it considered again."};
}

static json_t *describe_session(struct request *request, const struct session *session) {
    NT_CLEANUP(nt_buf_deinit) nt_buf providers = {0};
    json_t *object = json_object();
    int64_t time = now();

    conf_providers_format(&session->plan.providers, &providers);
    request_set(request, object, "name", request_json_text(session->name));
    request_set(request, object, "state",
                json_string(session_condition_name(session_condition(session))));
    request_set(request, object, "providers", request_json_text(nt_buf_text(&providers)));
    request_set(request, object, "shed", request_json_count(session->shed_count));
    if (session->failed || session->shed_rate)
        request_set(request, object, "reason", request_json_text(session->reason));
    if (session->state == SESSION_WAITING)
        request_set(request, object, "starts_in_seconds",
                    request_json_seconds(NT_MAX(session->start_at - time, 0)));
    if (session->plan.kind == SESSION_OVERLAY)
        request_set(request, object, "ends_in_seconds",
                    request_json_seconds(
                        NT_MIN(NT_MAX(session->stop_at - time, 0), session->plan.duration)));
    return object;
}

static void add_state(struct request *request, json_t *object, const struct app *app) {
    bool attached = app_is_attached(app);
    struct cause cause = attached ? (struct cause){0} : why_not_attached(app);
    const char *reason = app->reason;

    if (attached)
        reason = app->decision.verdict == CONF_RECORD && !app->held_off ? app->decision.reason
                                                                        : "recorded on request";
    request_set(request, object, "attached", json_boolean(attached));
    request_set(request, object, "reason", request_json_text(reason));
    request_set(request, object, "cause", request_json_text(cause.word));
    request_set(request, object, "advice", request_json_text(cause.advice));
    request_set(request, object, "warning", request_json_text(app->decision.warning));
}

static void add_counts(struct request *request, json_t *object, const struct app *app) {
    request_set(request, object, "events", request_json_count(app->events));
    request_set(request, object, "bytes", request_json_count(app->bytes));
    request_set(request, object, "lost", request_json_count(app->lost));
    request_set(request, object, "events_per_second", request_json_count(app->meter.event_rate));
    request_set(request, object, "bytes_per_second", request_json_count(app->meter.byte_rate));
}

json_t *describe_briefly(struct request *request, const struct app *app) {
    json_t *object = json_object();

    request_set(request, object, "pid", request_json_count(app->pid));
    request_set(request, object, "name", request_json_text(app_name(app)));
    return object;
}

json_t *describe_app(struct request *request, const struct app *app) {
    json_t *object = describe_briefly(request, app);

    add_state(request, object, app);
    request_set(request, object, "assembly", request_json_text(app->name));
    request_set(request, object, "runtime", request_json_text(app->runtime));
    request_set(request, object, "uid", request_json_count(app->facts.numbers.uid));
    request_set(request, object, "user", request_json_text(app->facts.texts[FACT_USER]));
    request_set(request, object, "unit", request_json_text(app->facts.texts[FACT_UNIT]));
    request_set(request, object, "container", request_json_text(app->facts.texts[FACT_CONTAINER]));
    add_counts(request, object, app);

    json_t *sessions = request_set_array(request, object, "sessions");
    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        if (session_records(session) && !session->retired)
            request_append(request, sessions, describe_session(request, session));
    return object;
}

static void add_problem(struct request *request, json_t *problems, struct cause cause,
                        const char *subject, const char *detail) {
    char reason[1024];

    snprintf(reason, sizeof(reason), "%s: %s", subject, detail);
    request_append(request, problems,
                   json_pack("{s:s, s:o, s:s}", "cause", cause.word, "reason",
                             request_json_text(reason), "advice", cause.advice));
}

static void check_destination(struct request *request, json_t *problems,
                              const struct destination *to) {
    char subject[sizeof(to->name) + sizeof("[ship ]")];

    snprintf(subject, sizeof(subject), "[ship %s]", to->name);
    if (!figures_shipper_runs(&to->status))
        add_problem(request, problems,
                    (struct cause){"no_shipper", "Run 'systemctl enable --now nettrace-ship'."},
                    subject, "no shipper is running");
    else if (to->status.failures_in_a_row)
        add_problem(request, problems,
                    (struct cause){"shipping", "The shipper keeps trying; its log says more."},
                    subject, to->status.last_error);
}

void describe_problems(struct request *request, json_t *problems) {
    const struct core *core = request->core;

    if (core->recorder.spool.failing)
        add_problem(request, problems,
                    (struct cause){"disk", "Make room or repair the folder; writing then goes on."},
                    "events are being discarded", core->recorder.spool.discard_reason.message);
    for (size_t i = 0; i < core->keeper.stock.destinations.count; i++)
        check_destination(request, problems, &core->keeper.stock.destinations.items[i]);
    if (request->control->textfile->failing)
        add_problem(request, problems,
                    (struct cause){"metrics", "Let the daemon write to its folder."},
                    "the metrics file cannot be written", "see the daemon's log");
    for (size_t i = 0; i < core->needs_restart.count; i++)
        add_problem(request, problems, (struct cause){"needs_restart", "Restart the daemon."},
                    "a reload could not change", core->needs_restart.keys[i]);
}
