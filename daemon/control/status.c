/* The commands that report on the daemon as a whole. */
#include <unistd.h>

#include "daemon/base/now.h"
#include "daemon/control/request.h"
#include "daemon/core/core.h"
#include "daemon/metrics/figures.h"
#include "daemon/metrics/prometheus.h"

/* A disk that hangs must not keep anyone from asking about it. */
#define STOCK_WAIT (2 * NT_SECOND)

static void add_daemon(struct request *request) {
    const struct core *core = request->core;
    json_t *answer = request->answer;

    request_set(request, answer, "release", json_string(PACKAGE_VERSION));
    request_set(request, answer, "pid", json_integer(getpid()));
    request_set(request, answer, "state",
                json_string(core->phase == CORE_RUNNING ? "running" : "stopping"));
    request_set(request, answer, "started", request_json_time(core->apps.started));
    request_set(request, answer, "uptime_seconds",
                request_json_seconds(NT_MAX(now_utc() - core->apps.started, 0)));

    json_t *keys = request_set_array(request, answer, "needs_restart");
    for (size_t i = 0; i < core->needs_restart.count; i++)
        request_append(request, keys, json_string(core->needs_restart.keys[i]));
}

static json_t *describe_sessions(struct request *request, const struct figures *figures) {
    json_t *object = json_object();

    for (enum session_condition i = 0; i < SESSION_CONDITIONS; i++)
        request_set(request, object, session_condition_name(i),
                    request_json_count(figures->sessions[i]));
    return object;
}

static void add_recording(struct request *request) {
    const struct spool_counts *counts = &request->core->recorder.spool.counts;
    struct figures figures = figures_gather(request->core);
    json_t *answer = request->answer;

    request_set(
        request, answer, "processes",
        json_pack("{s:i, s:i}", "found", (int)figures.found, "attached", (int)figures.attached));
    request_set(request, answer, "sessions", describe_sessions(request, &figures));
    request_set(request, answer, "events", request_json_count(counts->events));
    request_set(request, answer, "bytes", request_json_count(counts->bytes));
    request_set(request, answer, "files", request_json_count(counts->files));
    request_set(request, answer, "lost",
                json_pack("{s:I, s:I}", "runtime", (json_int_t)counts->lost, "discarded",
                          (json_int_t)counts->discarded));
    request_set(request, answer, "lag_seconds", request_json_seconds(figures.lag));
}

static json_t *describe_spool(struct request *request) {
    const struct spool *spool = &request->core->recorder.spool;
    const struct keeper *keeper = &request->core->keeper;
    char name[NT_SPOOL_NAME_SIZE];
    json_t *object = json_object();

    request_set(request, object, "directory", request_json_text(spool->disk.folder.full_path));
    request_set(
        request, object, "open_file",
        request_json_text(spool->open ? nt_spool_name(&spool->stem, NT_SPOOL_PART, name) : NULL));
    request_set(request, object, "error",
                request_json_text(spool->failing ? spool->discard_reason.message : NULL));
    request_set(request, object, "files", request_json_count(keeper->stock.files));
    request_set(request, object, "bytes", request_json_count(keeper->stock.bytes));
    request_set(request, object, "pinned_files", request_json_count(keeper->stock.pinned_files));
    request_set(request, object, "pinned_bytes", request_json_count(keeper->stock.pinned_bytes));
    request_set(request, object, "free_bytes", request_json_count(keeper->stock.free_bytes));
    request_set(request, object, "oldest", request_json_time(keeper->stock.oldest));
    request_set(request, object, "deleted", request_json_count(keeper->deleted));
    request_set(request, object, "deleted_unshipped",
                request_json_count(keeper->deleted_unshipped));
    return object;
}

static json_t *describe_destination(struct request *request, const struct destination *to) {
    const nt_ship_status *status = &to->status;
    json_t *object = json_object();

    request_set(request, object, "name", request_json_text(to->name));
    request_set(request, object, "shipper_running", json_boolean(figures_shipper_runs(status)));
    request_set(request, object, "backlog_files", json_integer(status->backlog_files));
    request_set(request, object, "backlog_bytes", json_integer(status->backlog_bytes));
    request_set(request, object, "backlog_age_seconds",
                request_json_seconds(figures_backlog_age(status)));
    request_set(request, object, "shipped_files", json_integer(status->shipped_files));
    request_set(request, object, "shipped_bytes", json_integer(status->shipped_bytes));
    request_set(request, object, "failures", json_integer(status->failures));
    request_set(request, object, "failures_in_a_row", json_integer(status->failures_in_a_row));
    request_set(request, object, "last_success", request_json_time(status->last_success));
    request_set(request, object, "last_failure", request_json_time(status->last_failure));
    request_set(request, object, "last_error",
                request_json_text(*status->last_error ? status->last_error : NULL));
    return object;
}

static bool awaits_stock(const struct request *request) {
    return request->core->keeper.busy && now() - request->began < STOCK_WAIT;
}

static int answer_status(struct request *request) {
    const struct stock *stock = &request->core->keeper.stock;

    if (awaits_stock(request))
        return REQUEST_WAIT;
    add_daemon(request);
    add_recording(request);
    request_set(request, request->answer, "spool", describe_spool(request));

    json_t *shipping = request_set_array(request, request->answer, "shipping");
    for (size_t i = 0; i < stock->destinations.count; i++)
        request_append(request, shipping,
                       describe_destination(request, &stock->destinations.items[i]));
    return 0;
}

static int answer_metrics(struct request *request) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (awaits_stock(request))
        return REQUEST_WAIT;
    prometheus_write(request->core, &text);
    request_set(request, request->answer, "text", json_string(nt_buf_text(&text)));
    return text.failed ? nt_fail_memory(&request->error) : 0;
}

static int take_stock(struct request *request, int (*answer)(struct request *)) {
    if (request->core->phase == CORE_RUNNING)
        keeper_poke(&request->core->keeper);
    return request_then(request, answer);
}

static int status(struct request *request) {
    return take_stock(request, answer_status);
}

static int metrics(struct request *request) {
    return take_stock(request, answer_metrics);
}

const struct command command_status = {.name = "status", .run = status};
const struct command command_metrics = {.name = "metrics", .run = metrics};
