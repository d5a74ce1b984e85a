/* The command that pins the files around now. */
#include "daemon/base/now.h"
#include "daemon/control/client.h"
#include "daemon/core/core.h"
#include "lib/base/units.h"

#define BEFORE_DEFAULT (10 * NT_MINUTE)
#define AFTER_MAX NT_HOUR

/* Each holds a client's place until it is done. */
#define SNAPSHOTS_MAX 16

/* What the keeper calls back with. The request may be gone by then. */
struct pinning {
    struct control *control;
    uint64_t ticket;
};

static int succeed(struct request *request NT_UNUSED) {
    return 0;
}

static int fail(struct request *request NT_UNUSED) {
    return -EIO;
}

static int await_keeper(struct request *request NT_UNUSED) {
    return REQUEST_WAIT;
}

static void fill_in(struct request *request, const struct pin_window *window,
                    const nt_error *error) {
    json_t *files = request_set_array(request, request->answer, "files");

    for (size_t i = 0; i < window->files.count; i++)
        request_append(request, files, request_json_text(window->files.items[i]));
    request_set(request, request->answer, "not_pinned", request_json_count(window->dropped));
    request_set(request, request->answer, "since", request_json_time(window->utc.from));
    request_set(request, request->answer, "until", request_json_time(window->utc.until));
    if (error)
        request->error = *error;
    request->step = error ? fail : succeed;
}

static void on_pinned(void *context, const struct pin_window *window, const nt_error *error) {
    struct pinning *pinning = context;
    struct control *control = pinning->control;

    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        if (client->request.command == &command_snapshot &&
            client->request.ticket == pinning->ticket)
            fill_in(&client->request, window, error);
    control->snapshots_done++;
    control_wake(control);
    free(pinning);
}

static int begin(struct request *request, int64_t before, int64_t after, const char *reason) {
    struct control *control = request->control;
    struct pinning *pinning = malloc(sizeof(*pinning));
    char note[CHORES_REASON_SIZE];
    int r = -EBUSY;

    snprintf(note, sizeof(note), "uid %lu: %s", (unsigned long)request->uid, reason);
    if (pinning && control->snapshots_asked - control->snapshots_done < SNAPSHOTS_MAX)
        r = keeper_snapshot(&request->core->keeper, request->began - before, request->began + after,
                            note, on_pinned, pinning);
    if (r < 0) {
        free(pinning);
        return nt_fail(&request->error, -EBUSY, "too many snapshots are under way");
    }
    request->ticket = ++control->snapshots_asked;
    request->deadline += after;
    *pinning = (struct pinning){control, request->ticket};
    request->core->wake(request->core);
    return request_then(request, await_keeper);
}

static int snapshot(struct request *request) {
    char texts[2][NT_UNITS_TEXT_SIZE];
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
    return begin(request, before, after, reason);
}

const struct command command_snapshot = {
    .name = "snapshot",
    .keys = (const char *const[]){"before", "after", "reason", NULL},
    .run = snapshot,
};
