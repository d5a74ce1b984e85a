#include "daemon/control/describe.h"

#include "conf/profile.h"
#include "daemon/core/core.h"
#include "daemon/metrics/figures.h"
#include "daemon/metrics/textfile.h"
#include "daemon/process/stderr-place.h"
#include "daemon/process/unsupported.h"
#include "os/now.h"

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

static struct cause why_not_attached(const struct process *process) {
    if (process->gone)
        return (struct cause){"ended", NULL};
    if (process->processes->stop_by)
        return (struct cause){"stopping", NULL};
    if (!process->probed)
        return (struct cause){"no_answer",
                              "It may be starting, stopped, or kept busy by another tool that has "
                              "connected and says nothing. The daemon keeps trying."};
    if (process->detached_by_operator)
        return (struct cause){"detached", "Run 'nettrace attach' to record it again."};
    if (process->decision.verdict != CONF_RECORD)
        return verdicts[process->decision.verdict];
    if (process_is_too_old(process))
        return (struct cause){"old_runtime", "Move it to .NET 6 or later, or accept the risk with "
                                             "old_runtimes = yes and 'nettrace reload'."};
    if (process->over_limit)
        return (struct cause){"limit", "Raise [limits] processes, and run 'nettrace reload'."};
    return (struct cause){"other", "Run 'nettrace reload' to have it considered again."};
}

static struct cause why_hindered(const struct session *session) {
    switch (session->hindrance) {
    case SESSION_OVER_RATE:
        return (struct cause){"rate", session->plan.has_exception_rate
                                          ? "To allow more, raise exception_rate."
                                          : "To allow more, raise rate."};
    case SESSION_OVER_BUDGET:
        return (struct cause){"budget",
                              "To allow more, raise that budget and run 'nettrace reload'."};
    case SESSION_OTHER_TOOL:
        return (struct cause){"other_tool", NULL};
    default:
        return (struct cause){"failed", NULL};
    }
}

static json_t *describe_session(struct request *request, const struct process *process,
                                const struct session *session) {
    NT_CLEANUP(nt_buf_deinit) nt_buf providers = {0};
    json_t *object = json_object();
    int64_t time = now();

    conf_providers_format(&session->plan.providers, &providers);
    request_set(request, object, "name", request_json_text(session->plan.name));
    request_set(request, object, "state",
                json_string(session_condition_name(session_condition(session))));
    request_set(request, object, "providers", request_json_text(nt_buf_text(&providers)));
    request_set(request, object, "shed", request_json_count(session->shed_count));
    if (session->hindrance != SESSION_UNHINDERED) {
        struct cause cause = why_hindered(session);

        request_set(request, object, "reason", request_json_text(session->reason));
        request_set(request, object, "cause", request_json_text(cause.word));
        request_set(request, object, "advice", request_json_text(cause.advice));
    }
    if (session->state == SESSION_WAITING && session->start_at != SESSION_NEVER)
        request_set(request, object, "starts_in_seconds",
                    request_json_seconds(NT_MAX(session->start_at - time, 0)));
    if (session_policy(session)->expires)
        request_set(request, object, "ends_in_seconds",
                    request_json_seconds(
                        NT_MIN(NT_MAX(session->stop_at - time, 0), session->plan.duration)));

    /* A runtime accepts any provider's name, so silence is the only sign of a misspelling. */
    json_t *silent = request_set_array(request, object, "silent_providers");
    for (size_t i = 0; session->has_run && i < session->plan.providers.count; i++) {
        const char *name = session->plan.providers.items[i].name;

        if (!conf_profile_knows_provider(name) &&
            !nt_dict_find(&process->recording->feeds.heard, nt_span_of(name)))
            request_append(request, silent, request_json_text(name));
    }
    return object;
}

static void add_state(struct request *request, json_t *object, const struct process *process) {
    bool attached = process_is_attached(process);
    struct cause cause = attached ? (struct cause){0} : why_not_attached(process);
    const char *reason = process->reason;

    if (attached)
        reason = process->decision.verdict == CONF_RECORD && !process->detached_by_operator
                     ? process->decision.reason
                     : "recorded on request";
    request_set(request, object, "attached", json_boolean(attached));
    request_set(request, object, "reason", request_json_text(reason));
    request_set(request, object, "cause", request_json_text(cause.word));
    request_set(request, object, "advice", request_json_text(cause.advice));
    request_set(request, object, "warning", request_json_text(process->decision.warning));
}

static void add_counts(struct request *request, json_t *object, const struct process *process) {
    request_set(request, object, "events", request_json_count(process->history.totals.events));
    request_set(request, object, "bytes", request_json_count(process->history.totals.bytes));
    request_set(request, object, "lost", request_json_count(process->history.totals.lost));
    request_set(request, object, "events_per_second",
                request_json_count(process->send_rate.event_rate));
    request_set(request, object, "bytes_per_second",
                request_json_count(process->send_rate.byte_rate));
}

static json_t *describe_names(struct request *request, const struct process *process) {
    struct naming_status status = naming_status(process->recording->feeds.naming);
    json_t *object = json_object();

    request_set(request, object, "way", json_string(recording_names_way(process->recording)));
    request_set(request, object, "rundowns", request_json_count(process->history.rundowns.count));
    request_set(request, object, "cause", request_json_text(status.cause));
    request_set(request, object, "reason", request_json_text(status.reason));
    request_set(request, object, "advice", request_json_text(status.advice));
    return object;
}

static json_t *describe_cost(struct request *request, const struct process *process) {
    struct cost_figures cost = cost_figures(&process->history.cost, now());
    json_t *object = json_object();

    request_set(request, object, "cpu", json_real(cost.cpu));
    request_set(request, object, "cpu_budget",
                cost.cpu_budget > 0 ? json_real(cost.cpu_budget) : json_null());
    request_set(request, object, "memory_bytes", request_json_count(cost.memory));
    request_set(request, object, "memory_budget_bytes",
                cost.memory_budget ? request_json_count(cost.memory_budget) : json_null());
    request_set(request, object, "writing_threads", request_json_count(cost.writing_threads));
    return object;
}

static json_t *describe_cpu(struct request *request, const struct process *process) {
    const struct totals *totals = &process->history.totals;
    int64_t period = process->recording ? cpu_feed_period(&process->recording->cpu) : 0;
    json_t *object = json_object();

    request_set(request, object, "period_seconds",
                period ? request_json_seconds(period) : json_null());
    request_set(request, object, "samples", request_json_count(totals->samples));
    request_set(request, object, "lost", request_json_count(totals->lost_samples));
    return object;
}

static json_t *describe_stderr(struct request *request, const struct stderr_place *place) {
    const struct stderr_traits *traits = stderr_place_traits(place);
    json_t *object = json_object();

    request_set(request, object, "source", json_string(traits->word));
    request_set(request, object, "reason", request_json_text(traits->problem));
    request_set(request, object, "advice", request_json_text(traits->cure));
    return object;
}

/* Says why a kill for lack of memory could not be confirmed. Both texts are null if it could. */
static json_t *describe_oom_kills(struct request *request, const struct facts *facts) {
    static const struct {
        const char *reason, *advice;
    } lacks[KERNEL_LOG_ACCESSES] = {
        [KERNEL_LOG_DENIED] =
            {"the daemon may not read the kernel's log",
             "Give it CAP_SYSLOG and allow syslog(), as the packaged service does."},
        [KERNEL_LOG_OTHER_PIDS] =
            {"the kernel's log has the host's pids, which the daemon cannot see",
             "Run the daemon in the host's PID namespace."},
    };
    uint32_t access = facts->numbers.pid ? facts->numbers.kernel_log : KERNEL_LOG_OTHER_PIDS;
    json_t *object = json_object();

    access = access < KERNEL_LOG_ACCESSES ? access : KERNEL_LOG_DENIED;
    request_set(request, object, "reason", request_json_text(lacks[access].reason));
    request_set(request, object, "advice", request_json_text(lacks[access].advice));
    return object;
}

static void add_unsupported(struct request *request, json_t *list, const struct unsupported *lack) {
    if (lack->feature)
        request_append(request, list,
                       json_pack("{s:s, s:s, s:s}", "feature", lack->feature, "reason",
                                 lack->reason, "advice", lack->advice));
}

const nt_namesakes *describe_namesakes(struct request *request) {
    nt_namesakes *namesakes = &request->namesakes;

    if (namesakes->by_name.count)
        return namesakes;
    namesakes->scope = NT_PLACE_OF_PROCESS;
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        nt_namesakes_add(namesakes, &process->labels);
    return namesakes;
}

void describe_place(struct request *request, json_t *object, const struct process *process) {
    NT_CLEANUP(nt_buf_deinit) nt_buf place = {0};

    nt_namesakes_put_place(describe_namesakes(request), &place, "", &process->labels);
    request_set(request, object, "place",
                request_json_text(place.size ? nt_buf_text(&place) : NULL));
}

json_t *describe_briefly(struct request *request, const struct process *process) {
    json_t *object = json_object();

    request_set(request, object, "pid", request_json_count(process->pid));
    request_set(request, object, "name", request_json_text(process_name(process)));
    describe_place(request, object, process);
    return object;
}

json_t *describe_process(struct request *request, const struct process *process) {
    json_t *object = describe_briefly(request, process);

    add_state(request, object, process);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        request_set(request, object, nt_process_label_table[label].key,
                    request_json_text(process->labels.values[label]));
    request_set(request, object, "uid", request_json_count(process->facts.numbers.uid));
    add_counts(request, object, process);
    request_set(request, object, "names",
                process_is_attached(process) ? describe_names(request, process) : json_null());
    request_set(request, object, "cost",
                process_is_attached(process) ? describe_cost(request, process) : json_null());
    request_set(request, object, "cpu", describe_cpu(request, process));
    request_set(request, object, "stderr", describe_stderr(request, &process->stderr_place));
    request_set(request, object, "oom_kills", describe_oom_kills(request, &process->facts));

    json_t *unsupported = request_set_array(request, object, "unsupported");
    for (const struct unsupported *lack = NULL;
         (lack = unsupported_next(&process->facts, process->major, lack));)
        add_unsupported(request, unsupported, lack);
    if (process->recording)
        add_unsupported(request, unsupported,
                        (struct unsupported[]){recording_cpu_lack(process->recording)});

    json_t *sessions = request_set_array(request, object, "sessions");
    NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link)
        if (session_records(session) && !session->retired)
            request_append(request, sessions, describe_session(request, process, session));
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
    const char *disk_error = recorder_status(&core->recorder).error;
    struct unsupported cpu = cpu_sampler_lack(&core->processes.cpu, NULL);

    if (disk_error)
        add_problem(request, problems,
                    (struct cause){"disk", "Make room or repair the folder; writing then goes on."},
                    "events are being discarded", disk_error);
    for (size_t i = 0; i < core->maintenance.inventory.destinations.count; i++)
        check_destination(request, problems, &core->maintenance.inventory.destinations.items[i]);
    if (!core->namer.running && core->namer.restarts)
        add_problem(request, problems,
                    (struct cause){"inspector", "It is started again; the daemon's log says more."},
                    "the inspector is not running", "some methods stay unnamed meanwhile");
    if (cpu.feature && conf_asks_for_cpu(core->config))
        add_problem(request, problems, (struct cause){"cpu_samples", cpu.advice},
                    cpu_lack_is_total(cpu) ? "no CPU samples are recorded"
                                           : "CPU samples are incomplete",
                    cpu.reason);
    if (request->control->textfile->failing)
        add_problem(request, problems,
                    (struct cause){"metrics", "Let the daemon write to its folder."},
                    "the metrics file cannot be written", "see the daemon's log");
    for (size_t i = 0; i < core->needs_restart.count; i++)
        add_problem(request, problems, (struct cause){"needs_restart", "Restart the daemon."},
                    "a reload could not change", core->needs_restart.keys[i]);
}
