/* The command that lists processes. */
#include "daemon/control/describe.h"
#include "daemon/daemon.h"

static int ps(struct request *request) {
    json_t *processes = request_set_array(request, request->answer, "processes");

    NT_LIST_FOR_EACH (struct app, app, &request->daemon->apps.list, link)
        if (!app->gone)
            request_append(request, processes, describe_app(request, app));
    return 0;
}

const struct command command_ps = {.name = "ps", .run = ps};
