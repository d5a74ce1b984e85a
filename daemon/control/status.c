/* The commands that report on the daemon as a whole. */
#include <unistd.h>

#include "daemon/base/now.h"
#include "daemon/control/request.h"
#include "daemon/daemon.h"
#include "daemon/metrics/figures.h"

static void add_daemon(struct request *request) {
    const struct daemon *daemon = request->daemon;
    json_t *answer = request->answer;

    request_set(request, answer, "release", json_string(PACKAGE_VERSION));
    request_set(request, answer, "pid", json_integer(getpid()));
    request_set(request, answer, "state",
                json_string(daemon->phase == DAEMON_RUNNING ? "running" : "stopping"));
    request_set(request, answer, "started", request_json_time(daemon->apps.started));
    request_set(request, answer, "uptime_seconds",
                request_json_seconds(NT_MAX(now_utc() - daemon->apps.started, 0)));

    json_t *keys = request_set_array(request, answer, "needs_restart");
    for (size_t i = 0; i < daemon->needs_restart.count; i++)
        request_append(request, keys, json_string(daemon->needs_restart.keys[i]));
}

static void add_recording(struct request *request) {
    const struct spool_counts *counts = &request->daemon->recorder.spool.counts;
    struct figures figures = figures_gather(request->daemon);
    json_t *answer = request->answer;

    request_set(
        request, answer, "processes",
        json_pack("{s:i, s:i}", "found", (int)figures.found, "attached", (int)figures.attached));
    request_set(request, answer, "sessions",
                json_pack("{s:i, s:i, s:i, s:i, s:i}", "running", (int)figures.running, "starting",
                          (int)figures.starting, "waiting", (int)figures.idle, "shed",
                          (int)figures.shed, "failed", (int)figures.failed));
    request_set(request, answer, "events", request_json_count(counts->events));
    request_set(request, answer, "bytes", request_json_count(counts->bytes));
    request_set(request, answer, "files", request_json_count(counts->files));
    request_set(request, answer, "lost",
                json_pack("{s:I, s:I}", "runtime", (json_int_t)counts->lost, "discarded",
                          (json_int_t)counts->discarded));
    request_set(request, answer, "lag_seconds", request_json_seconds(figures.lag));
}

static json_t *describe_spool(struct request *request) {
    const struct spool *spool = &request->daemon->recorder.spool;
    char name[NT_SPOOL_NAME_SIZE];
    json_t *object = json_object();

    request_set(request, object, "directory", request_json_text(spool->disk.folder.path));
    request_set(
        request, object, "open_file",
        request_json_text(spool->open ? nt_spool_name(&spool->stem, NT_SPOOL_PART, name) : NULL));
    request_set(request, object, "error",
                request_json_text(spool->failing ? spool->discard_reason.message : NULL));
    return object;
}

static int status(struct request *request) {
    add_daemon(request);
    add_recording(request);
    request_set(request, request->answer, "spool", describe_spool(request));
    return 0;
}

const struct command command_status = {.name = "status", .run = status};
