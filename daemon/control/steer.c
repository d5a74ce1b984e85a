#include "daemon/control/steer.h"

#include "daemon/core/core.h"
#include "daemon/metrics/textfile.h"

/* Rotations pile up only while the disk is stuck. */
#define ROTATIONS_WAITING_MAX 64

static void on_rotated(void *context) {
    struct control_state *control = context;

    control->rotations_done++;
}

static int await_rotation(struct request *request) {
    const char *failure = recorder_status(&request->core->recorder).error;

    if (request->control->rotations_done < request->ticket)
        return REQUEST_WAIT;
    return failure ? nt_fail(&request->error, -EIO, "%s", failure) : 0;
}

static int rotate(struct request *request) {
    struct control_state *control = request->control;

    if (control->rotations_asked - control->rotations_done >= ROTATIONS_WAITING_MAX)
        return nt_fail(&request->error, -EBUSY, "earlier rotations still wait for the disk");

    int r = core_rotate(request->core, on_rotated, control);
    if (r < 0)
        return r == -ESHUTDOWN ? nt_fail(&request->error, r, "the daemon is stopping")
                               : nt_fail_memory(&request->error);
    request_log(request, "rotate");
    request->ticket = ++control->rotations_asked;
    return request_then(request, await_rotation);
}

int steer_reload(struct control_state *control, nt_error *error) {
    int r = core_reload(control->core, error);

    if (r == 0) {
        access_forget(&control->access);
        textfile_configure(control->textfile);
    }
    return r;
}

static int reload(struct request *request) {
    const struct core *core = request->core;

    request_log(request, "reload");
    if (steer_reload(request->control, &request->error) < 0)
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
