/* The command that pins the files around now. */
#include "daemon/control/request.h"
#include "daemon/core/core.h"
#include "lib/base/units.h"
#include "os/now.h"

#define BEFORE_DEFAULT (10 * NT_MINUTE)
#define AFTER_MAX NT_HOUR

/* Each holds a client's place until it is done. */
#define SNAPSHOTS_MAX 16

/* A snapshot outlives its request if the client leaves. */
struct pending_snapshot {
    struct control_state *control;
    struct request *request; /* NULL once it has ended */
};

static void on_pinned(void *context, const struct pin_window *window, const nt_error *error) {
    struct pending_snapshot *pending = context;
    struct request *request = pending->request;

    pending->control->snapshots--;
    free(pending);
    if (!request)
        return;
    request->referrer = NULL;
    request->error = error ? *error : (nt_error){0};

    json_t *files = request_set_array(request, request->answer, "files");
    for (size_t i = 0; i < window->files.count; i++)
        request_append(request, files, request_json_text(window->files.items[i]));
    request_set(request, request->answer, "not_pinned", request_json_count(window->dropped));
    request_set(request, request->answer, "since", request_json_time(window->utc.from));
    request_set(request, request->answer, "until", request_json_time(window->utc.until));
}

static int await_pinned(struct request *request) {
    if (request->referrer)
        return REQUEST_WAIT;
    return *request->error.message ? -EIO : 0;
}

static int snapshot(struct request *request) {
    struct control_state *control = request->control;
    char texts[2][NT_UNITS_TEXT_SIZE];
    char note[ROUND_REASON_SIZE];
    const char *reason = "on request";
    int64_t before = BEFORE_DEFAULT;
    int64_t after = 0;
    int r = request_duration(request, "before", &before);

    if (r == 0)
        r = request_duration(request, "after", &after);
    if (r == 0)
        r = request_text(request, "reason", &reason);
    if (r < 0)
        return r;
    if (after > AFTER_MAX)
        return nt_fail(&request->error, -EINVAL, "'after' may be at most an hour");
    if (request->core->phase > CORE_RUNNING)
        return nt_fail(&request->error, -ESHUTDOWN, "the daemon is stopping");
    request_log(request, "take a snapshot from %s before to %s after: %s",
                nt_format_duration(before, texts[0]), nt_format_duration(after, texts[1]), reason);
    snprintf(note, sizeof(note), "uid %lu: %s", (unsigned long)request->uid, reason);

    struct pending_snapshot *pending = malloc(sizeof(*pending));
    if (!pending || control->snapshots >= SNAPSHOTS_MAX ||
        maintenance_snapshot(&request->core->maintenance, request->began - before,
                             request->began + after, note, on_pinned, pending) < 0) {
        free(pending);
        return nt_fail(&request->error, -EBUSY, "too many snapshots are under way");
    }
    *pending = (struct pending_snapshot){control, request};
    control->snapshots++;
    request->referrer = &pending->request;
    request->deadline += after;
    core_wake(request->core);
    return request_then(request, await_pinned);
}

const struct command command_snapshot = {
    .name = "snapshot",
    .keys = (const char *const[]){"before", "after", "reason", NULL},
    .run = snapshot,
};
