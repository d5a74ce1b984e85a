/* Clients of the control socket that come, wait and leave at awkward moments, on a real core. */
#include <grp.h>
#include <unistd.h>

#include "daemon/control/client.h"
#include "daemon/control/control.h"
#include "daemon/core/core.h"
#include "daemon/metrics/textfile.h"
#include "os/now.h"
#include "tests/unit/daemon/hold.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define OTHER_UID 54321
#define OTHER_GID 54321

struct rig {
    scratch folder;
    char path[PATH_MAX + 16];
    struct core core;
    struct control control;
    struct textfile textfile;
    struct hold lookup;
};

static void write_config(struct rig *rig, const char *group) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(&text, "[output]\ndirectory = %s\n[control]\nsocket = %s/socket\ngroup = %s\n",
                  rig->folder.path, rig->folder.path, group);
    scratch_write(&rig->folder, "test.conf", nt_buf_span(&text));
}

/* Lookups of the group hang until rig->lookup is released. */
static struct rig *rig_new(const char *group) {
    struct rig *rig = calloc(1, sizeof(*rig));
    nt_error error;

    if (!rig)
        abort();

    struct core *core = &rig->core;
    rig->folder = scratch_make();
    snprintf(rig->path, sizeof(rig->path), "%s/test.conf", rig->folder.path);
    write_config(rig, group);
    core->config_path = rig->path;
    core->link.fd = core->link.wire.fd = -1;
    CHECK_INT(conf_load(&core->config, rig->path, NULL, 0, &error), 0);
    CHECK_INT(core_init(core, &error), 0);
    CHECK_INT(recorder_open(&core->recorder, core->config, &error), 0);
    CHECK_INT(control_open(&rig->control, core, &rig->textfile, -1, &error), 0);
    CHECK_INT(core_start(core, &error), 0);
    CHECK_INT(worker_open(&rig->control.state.access.worker, &core->loop, 1), 0);
    hold_begin(&rig->lookup, &rig->control.state.access.worker);
    return rig;
}

static void rig_free(struct rig **pointer) {
    struct rig *rig = *pointer;

    core_stop(&rig->core);
    uv_run(&rig->core.loop, UV_RUN_DEFAULT);
    control_close(&rig->control);
    control_deinit(&rig->control);
    core_deinit(&rig->core);
    conf_free(rig->core.config);
    scratch_remove(&rig->folder);
    free(rig);
}

/* Returns the far end of a new client, which has sent `request`. */
static int connect_as(struct rig *rig, uid_t uid, gid_t gid, const char *request) {
    int fds[2];

    CHECK_INT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds), 0);
    CHECK_INT(write(fds[1], request, strlen(request)), strlen(request));
    CHECK_INT(client_start(&rig->control.state, &rig->control.clients,
                           &(struct access_claim){.fd = fds[0], .peer = {1, uid, gid}}),
              0);
    return fds[1];
}

/* Runs the loop until the client has its answer, and hangs up. */
static const char *answer_to(struct rig *rig, int fd) {
    static char line[4096];
    int64_t limit = now() + NT_MINUTE;
    ssize_t size;

    while ((size = read(fd, line, sizeof(line) - 1)) < 0) {
        CHECK(now() < limit);
        uv_run(&rig->core.loop, UV_RUN_ONCE);
    }
    line[size] = 0;
    close(fd);
    return line;
}

static void become_ready(struct rig *rig) {
    core_handle(&rig->core, &(struct message){.type = MESSAGE_READY});
}

#define RELOAD "{\"command\": \"reload\"}\n"
#define ROTATE "{\"command\": \"rotate\"}\n"

TEST(control, a_reload_that_empties_the_group_refuses_those_who_waited_for_it) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("admins");

    /* While the daemon starts, clients line up: these two come right behind the reload. */
    int reloader = connect_as(rig, 0, 0, RELOAD);
    int first = connect_as(rig, OTHER_UID, OTHER_GID, ROTATE);
    int second = connect_as(rig, OTHER_UID, OTHER_GID, ROTATE);
    write_config(rig, "");
    become_ready(rig);
    CHECK_CONTAINS(answer_to(rig, reloader), "\"ok\":true");
    CHECK_CONTAINS(answer_to(rig, first), "obeys only root and its own user\"");
    CHECK_CONTAINS(answer_to(rig, second), "\"error\":\"denied\"");
    hold_release(&rig->lookup);
    CHECK_CONTAINS(answer_to(rig, connect_as(rig, 0, 0, ROTATE)), "\"ok\":true");
}

TEST(control, a_client_that_waited_through_a_reload_is_judged_by_the_new_group) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("no-such-group");

    become_ready(rig);

    int member = connect_as(rig, OTHER_UID, 0, ROTATE);
    write_config(rig, getgrgid(0)->gr_name);
    CHECK_CONTAINS(answer_to(rig, connect_as(rig, 0, 0, RELOAD)), "\"ok\":true");
    hold_release(&rig->lookup);
    CHECK_CONTAINS(answer_to(rig, member), "\"ok\":true");
}

TEST(control, a_snapshot_outlives_its_client) {
    NT_CLEANUP(rig_free) struct rig *rig = rig_new("");

    hold_release(&rig->lookup);
    become_ready(rig);

    int fd = connect_as(rig, 0, 0, "{\"command\": \"snapshot\"}\n");
    client_dismiss(NT_LIST_FIRST(&rig->control.clients, struct client, link));
    CHECK_CONTAINS(answer_to(rig, fd), "\"error\":\"stopping\"");
    CHECK_INT(rig->control.state.snapshots, 1);
    CHECK_CONTAINS(answer_to(rig, connect_as(rig, 0, 0, "{\"command\": \"snapshot\"}\n")),
                   "\"files\":[]");
    CHECK_INT(rig->control.state.snapshots, 0);
}
