#include "daemon/metrics/figures.h"

#include <math.h>
#include <unistd.h>

#include "daemon/process/process.h"
#include "os/now.h"

#define HEARTBEATS_MISSED_MAX 3

/* Begins a figure, to which put() adds the values. */
static void define(struct figures *figures, enum figure_unit unit, const char *key,
                   const char *metric, const char *label, const char *help) {
    struct figure figure = {unit, key, metric, help, label, {0}};

    figures->failed |= !NT_ARRAY_PUSH(&figures->list, figure);
}

static void put_value(struct figures *figures, struct figure_value value) {
    if (!figures->failed)
        figures->failed =
            !NT_ARRAY_PUSH(&figures->list.items[figures->list.count - 1].values, value);
}

static void put(struct figures *figures, const char *label, uint64_t number) {
    put_value(figures, (struct figure_value){label, (int64_t)number, NULL});
}

static void add(struct figures *figures, enum figure_unit unit, const char *key, const char *metric,
                uint64_t number, const char *help) {
    define(figures, unit, key, metric, NULL, help);
    put(figures, NULL, number);
}

static void add_text(struct figures *figures, const char *key, const char *text) {
    define(figures, FIGURE_TEXT, key, NULL, NULL, NULL);
    put_value(figures, (struct figure_value){.text = text});
}

static uint64_t age_of(int64_t utc) {
    return utc ? (uint64_t)NT_MAX(now_utc() - utc, 0) : 0;
}

static void gather_daemon(struct figures *figures, const struct core *core) {
    bool up = core->phase <= CORE_RUNNING;

    add_text(figures, "release", PACKAGE_VERSION);
    add(figures, FIGURE_COUNT, "pid", NULL, (uint64_t)getpid(), NULL);
    add_text(figures, "state", up ? "running" : "stopping");
    add(figures, FIGURE_FLAG, NULL, "up", up, "1, or 0 once the daemon has stopped.");
    add(figures, FIGURE_TIME, "started", "start_time_seconds", (uint64_t)core->processes.started,
        "When it started.");
    add(figures, FIGURE_DURATION, "uptime_seconds", NULL, age_of(core->processes.started), NULL);
}

static void gather_processes(struct figures *figures, const struct core *core) {
    static const char *const ways[] = {"memory", "rundown", "files", "events", "pending"};
    size_t named[NT_COUNT(ways)] = {0};
    size_t sessions[SESSION_CONDITIONS] = {0};
    size_t found = 0, attached = 0;

    NT_LIST_FOR_EACH (struct process, process, &core->processes.list, link) {
        found += !process->gone;
        attached += process_is_attached(process);
        for (size_t i = 0; process_is_attached(process) && i < NT_COUNT(ways); i++)
            named[i] += strcmp(recording_names_way(process->recording), ways[i]) == 0;
        NT_LIST_FOR_EACH (struct session, session, process_sessions(process), link)
            if (session_records(session) && !session->retired)
                sessions[session_condition(session)]++;
    }

    add(figures, FIGURE_COUNT, "processes.found", NULL, found, NULL);
    add(figures, FIGURE_COUNT, "processes.attached", NULL, attached, NULL);
    define(figures, FIGURE_COUNT, NULL, "processes", "state",
           ".NET processes whose socket the daemon can use.");
    put(figures, "attached", attached);
    put(figures, "not_attached", found - attached);

    define(figures, FIGURE_COUNT, "sessions.", "sessions", "state", "Sessions that record events.");
    for (enum session_condition i = 0; i < SESSION_CONDITIONS; i++)
        put(figures, session_condition_name(i), sessions[i]);
    add(figures, FIGURE_COUNT, NULL, "sessions_shed_total", core->processes.sheds,
        "Times that a session was stopped for sending or costing too much.");

    define(figures, FIGURE_COUNT, NULL, "named_processes", "way",
           "Attached processes, by the way that they get method names.");
    for (size_t i = 0; i < NT_COUNT(ways); i++)
        put(figures, ways[i], named[i]);
    add(figures, FIGURE_COUNT, NULL, "inspector_restarts_total", core->namer.restarts,
        "Times that the inspector has died or hung.");

    /* With no process the tick sleeps, and the watermark with it. */
    int64_t watermark = attached ? core->recorder.watermark : 0;
    add(figures, FIGURE_DURATION, "lag_seconds", "lag_seconds",
        watermark ? (uint64_t)NT_MAX(now() - watermark, 0) : 0,
        "How old an event can be that has not gone to the file.");
}

/* A share of a core is kept as the CPU time that it takes in a second. */
static uint64_t time_per_second(double cores) {
    return (uint64_t)llround(cores * NT_SECOND);
}

static void gather_costs(struct figures *figures, const struct core *core) {
    static const struct figure costs[] = {
        {FIGURE_DURATION, .metric = "cost_cpu_cores",
         .help =
             "The estimate of what the default profile has lately cost the service's processes."},
        {FIGURE_DURATION, .metric = "cost_cpu_budget_cores",
         .help = "What it may cost them, or 0 for no limit."},
        {FIGURE_COUNT, .metric = "cost_memory_bytes",
         .help = "The estimate of what their runtimes have leaked for threads that wrote events."},
        {FIGURE_COUNT, .metric = "cost_memory_budget_bytes",
         .help = "What they may leak, or 0 for no limit."},
    };
    struct service {
        const char *name;
        uint64_t sums[NT_COUNT(costs)];
    };
    NT_CLEANUP(nt_dict_deinit) nt_dict services = {0};

    NT_LIST_FOR_EACH (struct process, process, &core->processes.list, link) {
        if (!process_is_attached(process))
            continue;

        struct cost_figures cost = cost_figures(&process->history.cost, now());
        const uint64_t values[NT_COUNT(costs)] = {time_per_second(cost.cpu),
                                                  time_per_second(cost.cpu_budget), cost.memory,
                                                  cost.memory_budget};
        struct service *service =
            nt_dict_insert(&services, nt_span_of(process_name(process)), sizeof(*service));
        if (!service) {
            figures->failed = true;
            return;
        }
        service->name = process_name(process);
        for (size_t i = 0; i < NT_COUNT(costs); i++)
            service->sums[i] += values[i];
    }
    for (size_t i = 0; i < NT_COUNT(costs); i++) {
        define(figures, costs[i].unit, NULL, costs[i].metric, "service", costs[i].help);
        for (const struct service *service = NULL; (service = nt_dict_next(&services, service));)
            put(figures, service->name, service->sums[i]);
    }
}

static void gather_cpu(struct figures *figures, const struct core *core) {
    const struct cpu_sampler *sampler = &core->processes.cpu;
    struct unsupported lack = cpu_sampler_lack(sampler, NULL);

    add(figures, FIGURE_FLAG, "cpu.available", "cpu_sampling_available", !cpu_lack_is_total(lack),
        "1 if the kernel lets the daemon take CPU samples.");
    add_text(figures, "cpu.cause", cpu_sampler_cause(sampler));
    add_text(figures, "cpu.reason", lack.reason);
    add(figures, FIGURE_COUNT, "cpu.processes", "cpu_sampled_processes", sampler->clients.count,
        "Processes that are being sampled.");
    add(figures, FIGURE_COUNT, "cpu.samples", "cpu_samples_total", sampler->samples,
        "CPU samples received.");
    add(figures, FIGURE_COUNT, "cpu.lost", "cpu_samples_lost_total", sampler->lost,
        "CPU samples that the kernel took, and that never arrived.");
    add(figures, FIGURE_COUNT, "cpu.missing_cpus", "cpu_unsampled_cpus",
        sampler->status.missing_cpus, "CPUs that are not sampled until the daemon restarts.");
}

static void gather_events(struct figures *figures, const struct core *core) {
    const struct spool_status *spool = &figures->spool;

    add(figures, FIGURE_COUNT, "events", "events_total", spool->counts.events,
        "Events taken into files.");
    define(figures, FIGURE_COUNT, "lost.", "lost_events_total", "cause",
           "Events lost. The runtimes' share is a lower bound.");
    put(figures, "runtime", spool->counts.lost);
    put(figures, "discarded", spool->counts.discarded);
    add(figures, FIGURE_COUNT, NULL, "late_events_total", spool->late,
        "Events that came after newer ones had been written.");
    add(figures, FIGURE_COUNT, "bytes", "written_bytes_total", spool->counts.bytes,
        "Bytes of traces, before compression.");
    add(figures, FIGURE_COUNT, "files", "finished_files_total", spool->counts.files,
        "Files finished.");
    add(figures, FIGURE_COUNT, NULL, "triggers_fired_total", core->watch.triggers.fired,
        "Times that a [trigger] fired.");
    add(figures, FIGURE_COUNT, NULL, "forwarded_events_total", core->watch.forwards.sent,
        "Events that a [forward] sent to the journal.");
    add(figures, FIGURE_COUNT, NULL, "forward_suppressed_events_total",
        core->watch.forwards.suppressed, "Events that a [forward] left out.");
}

/* The metrics have the same totals by service and route. */
static void gather_traffic(struct figures *figures, const nt_totals *totals) {
    const nt_latencies *requests = &totals->all[NT_TRAFFIC_REQUESTS];
    const nt_latencies *calls = &totals->all[NT_TRAFFIC_CALLS];

    add(figures, FIGURE_COUNT, "requests.ended", NULL, requests->count, NULL);
    add(figures, FIGURE_COUNT, "requests.failed", NULL, requests->failed, NULL);
    add(figures, FIGURE_COUNT, "calls.ended", NULL, calls->count, NULL);
    add(figures, FIGURE_COUNT, "calls.failed", NULL, calls->failed, NULL);
}

static void gather_spool(struct figures *figures, const struct maintenance *maintenance) {
    const struct spool_status *spool = &figures->spool;
    const struct inventory *inventory = &maintenance->inventory;

    add_text(figures, "spool.directory", spool->directory);
    add_text(figures, "spool.open_file", *spool->open_file ? spool->open_file : NULL);
    add_text(figures, "spool.error", spool->error);
    add(figures, FIGURE_FLAG, NULL, "write_failing", spool->error != NULL,
        "1 while the spool cannot be written.");
    add(figures, FIGURE_COUNT, "spool.files", "spool_files", inventory->files,
        "Traces in the spool.");
    add(figures, FIGURE_COUNT, "spool.bytes", "spool_bytes", inventory->bytes,
        "Their size, with their summaries.");
    add(figures, FIGURE_COUNT, "spool.pinned_files", NULL, inventory->pinned_files, NULL);
    add(figures, FIGURE_COUNT, "spool.pinned_bytes", "spool_pinned_bytes", inventory->pinned_bytes,
        "The part of that which snapshots hold.");
    add(figures, FIGURE_COUNT, "spool.free_bytes", "spool_free_bytes", inventory->free_bytes,
        "Room on its file system.");
    add(figures, FIGURE_TIME, "spool.oldest", "spool_oldest_timestamp_seconds",
        (uint64_t)inventory->oldest, "When its oldest trace began, or 0.");
    add(figures, FIGURE_COUNT, "spool.deleted", "deleted_files_total", maintenance->deleted,
        "Traces that retention deleted.");
    add(figures, FIGURE_COUNT, "spool.deleted_unshipped", "deleted_unshipped_files_total",
        maintenance->deleted_unshipped, "Those of them that some destination still lacked.");
}

bool figures_shipper_runs(const nt_ship_status *status) {
    return now_utc() - status->updated <
           NT_SECOND * NT_RECEIPTS_HEARTBEAT_SECONDS * HEARTBEATS_MISSED_MAX;
}

/* Each row is a figure, and the value that it has for this destination. */
static void gather_destination(struct figures *figures, const struct destination *to,
                               size_t first) {
    const nt_ship_status *status = &to->status;
    const struct {
        enum figure_unit unit;
        const char *key, *metric;
        int64_t number;
        const char *help, *text;
    } rows[] = {
        {FIGURE_TEXT, "shipping.name", .text = to->name},
        {FIGURE_FLAG, "shipping.shipper_running", .number = figures_shipper_runs(status)},
        {FIGURE_COUNT, "shipping.backlog_files", "ship_backlog_files", status->backlog_files,
         .help = "Traces and summaries still to send."},
        {FIGURE_COUNT, "shipping.backlog_bytes", "ship_backlog_bytes", status->backlog_bytes,
         .help = "Their size in the spool."},
        {FIGURE_DURATION, "shipping.backlog_age_seconds", "ship_backlog_age_seconds",
         (int64_t)age_of(status->backlog_oldest),
         .help = "How long the oldest unsent file has waited."},
        {FIGURE_COUNT, "shipping.shipped_files", "ship_files_total", status->shipped_files,
         .help = "Files sent."},
        {FIGURE_COUNT, "shipping.shipped_bytes", "ship_bytes_total", status->shipped_bytes,
         .help = "Bytes sent."},
        {FIGURE_COUNT, "shipping.failures", "ship_failures_total", status->failures,
         .help = "Attempts that failed."},
        {FIGURE_COUNT, "shipping.failures_in_a_row", "ship_consecutive_failures",
         status->failures_in_a_row, .help = "Attempts that failed since the last success."},
        {FIGURE_TIME, "shipping.last_success", "ship_last_success_timestamp_seconds",
         status->last_success, .help = "When a file was last sent, or 0."},
        {FIGURE_TIME, "shipping.last_failure", .number = status->last_failure},
        {FIGURE_TEXT, "shipping.last_error",
         .text = *status->last_error ? status->last_error : NULL},
        {FIGURE_TIME, NULL, "ship_heartbeat_timestamp_seconds", status->updated,
         .help = "When the shipper last reported, or 0."},
    };

    for (size_t i = 0; i < NT_COUNT(rows); i++) {
        struct figure_value value = {to->name, rows[i].number, rows[i].text};

        if (first + i == figures->list.count)
            define(figures, rows[i].unit, rows[i].key, rows[i].metric, "destination", rows[i].help);
        if (!figures->failed)
            figures->failed = !NT_ARRAY_PUSH(&figures->list.items[first + i].values, value);
    }
}

int figures_gather(struct figures *figures, const struct core *core) {
    const struct inventory *inventory = &core->maintenance.inventory;

    figures->spool = recorder_status(&core->recorder);
    gather_daemon(figures, core);
    gather_processes(figures, core);
    gather_costs(figures, core);
    gather_events(figures, core);
    gather_traffic(figures, &core->recorder.totals);
    gather_cpu(figures, core);
    gather_spool(figures, &core->maintenance);
    for (size_t i = 0, first = figures->list.count; i < inventory->destinations.count; i++)
        gather_destination(figures, &inventory->destinations.items[i], first);
    return figures->failed ? -ENOMEM : 0;
}

void figures_deinit(struct figures *figures) {
    for (size_t i = 0; i < figures->list.count; i++)
        free(figures->list.items[i].values.items);
    free(figures->list.items);
}
