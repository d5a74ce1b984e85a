/* The commands that do what a signal does, but answer: rotate and reload. */
#include "daemon/control/request.h"
#include "daemon/core/core.h"

/* They pile up only while the disk is stuck. */
#define ROTATIONS_WAITING_MAX 64

static void on_rotated(void *context) {
    struct control *control = context;

    control->rotations_done++;
    control_wake(control);
}

static int await_rotation(struct request *request) {
    const struct spool *spool = &request->core->recorder.spool;

    if (request->control->rotations_done < request->ticket)
        return REQUEST_WAIT;
    if (spool->failing)
        return nt_fail(&request->error, -EIO, "%s", spool->discard_reason.message);
    return 0;
}

static int rotate(struct request *request) {
    struct control *control = request->control;

    if (control->rotations_asked - control->rotations_done >= ROTATIONS_WAITING_MAX)
        return nt_fail(&request->error, -EBUSY, "earlier rotations still wait for the disk");

    int r = request->core->rotate(request->core, on_rotated, control);
    if (r < 0)
        return r == -ESHUTDOWN ? nt_fail(&request->error, r, "the daemon is stopping")
                               : nt_fail_memory(&request->error);
    request_log(request, "rotate");
    request->ticket = ++control->rotations_asked;
    return request_then(request, await_rotation);
}

static int reload(struct request *request) {
    const struct core *core = request->core;

    request_log(request, "reload");
    if (request->core->reload(request->core, &request->error) < 0)
        return nt_error_prefix(&request->error, -EBADMSG, "the old configuration stays");

    json_t *files = request_set_array(request, request->answer, "files");
    for (size_t i = 0; i < core->config->files.count; i++)
        request_append(request, files, request_json_text(core->config->files.items[i]));

    json_t *keys = request_set_array(request, request->answer, "needs_restart");
    for (size_t i = 0; i < core->needs_restart.count; i++)
        request_append(request, keys, json_string(core->needs_restart.keys[i]));
    return 0;
}

const struct command command_rotate = {.name = "rotate", .run = rotate};
const struct command command_reload = {.name = "reload", .run = reload};
