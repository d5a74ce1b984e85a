#include "daemon/daemon.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/privileges.h"
#include "daemon/control/control.h"
#include "daemon/control/steer.h"
#include "daemon/core/core.h"
#include "daemon/metrics/textfile.h"

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

struct daemon {
    struct core core;
    struct control control;
    struct textfile textfile;
    uv_signal_t signals[NT_COUNT(handled_signals)];
    bool lost_connector;
};

static void mask_signals(int how) {
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++)
        sigaddset(&set, handled_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    nt_error error;

    if (number == SIGHUP)
        steer_reload(&daemon->control.state, &error);
    else if (number == SIGUSR1)
        core_rotate(&daemon->core, NULL, NULL);
    else
        core_stop(&daemon->core);
}

static void on_message(struct link *link, const struct message *message) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, core.link);

    if (message->type == MESSAGE_READY && daemon->core.phase == CORE_STARTING)
        textfile_open(&daemon->textfile, &daemon->core);
    control_handle(&daemon->control, message);
    core_handle(&daemon->core, message);
}

static void on_broken(struct link *link) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, core.link);

    /* A connector that cannot start has said why itself. */
    if (link->hung)
        log_error("the connector has hung for [limits] stall_timeout, so the daemon stops");
    else if (daemon->core.phase != CORE_STARTING)
        log_error("the connector has died, so the daemon stops");
    daemon->lost_connector = true;
    core_stop(&daemon->core);
}

static int start(struct daemon *daemon, int inherited_socket, nt_error *error) {
    struct core *core = &daemon->core;

    /* Making the folder and the socket may take privileges, and no thread may keep any. */
    int r = recorder_open(&core->recorder, core->config, error);
    if (r == 0)
        r = control_open(&daemon->control, core, &daemon->textfile, inherited_socket, error);
    if (r == 0)
        r = privileges_drop(error);
    if (r == 0)
        r = core_start(core, error);
    if (r < 0)
        return r;
    r = link_open(&core->link, &core->loop, on_message, on_broken);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    link_watch(&core->link, core->config->limits->stall_timeout);
    link_ask(&core->link, MESSAGE_START, 0);
    return 0;
}

static int run_main(struct daemon *daemon, int inherited_socket, nt_error *error) {
    struct core *core = &daemon->core;
    int r = privileges_drop_sampling(false);

    /* The spool is opened with the other capabilities, but these were only for the connector. */
    if (r < 0)
        return nt_fail_errno(error, r, "cannot drop capabilities");
    r = core_init(core, error);
    if (r < 0)
        return r;
    host_init();
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++) {
        uv_signal_init(&core->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, handled_signals[i]);
    }

    r = start(daemon, inherited_socket, error);
    if (r == 0) {
        mask_signals(SIG_UNBLOCK);
        uv_run(&core->loop, UV_RUN_DEFAULT);
        mask_signals(SIG_BLOCK);
    }

    control_close(&daemon->control);
    /* A thread that is stuck in the kernel cannot be joined. The sessions have all ended by now. */
    if (core->stalled) {
        link_close(&core->link);
        link_reap(&core->link);
        _exit(EXIT_FAILURE);
    }
    textfile_close(&daemon->textfile);
    control_deinit(&daemon->control);
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    core_deinit(core);
    return r;
}

int daemon_run(const struct options *options, conf *config) {
    struct daemon *daemon = calloc(1, sizeof(*daemon));
    int status = EXIT_FAILURE;
    nt_error error;

    if (!daemon) {
        log_error("out of memory");
        conf_free(config);
        return status;
    }

    struct core *core = &daemon->core;
    core->config = config;
    core->config_path = options->config_path;
    core->overrides = options->overrides.items;
    core->override_count = options->overrides.count;
    /* A signal that comes before the loop runs waits for it. */
    mask_signals(SIG_BLOCK);
    /* libuv 1.45 to 1.48 would give each loop a kernel thread that keeps every capability. */
    setenv("UV_USE_IO_URING", "0", true);

    int inherited_socket = control_inherited_socket();
    int r = link_fork(&core->link, config, options->only_pid, inherited_socket, &status, &error);
    if (r == 0)
        r = run_main(daemon, inherited_socket, &error);
    if (r < 0)
        log_error("%s", error.message);
    if (r <= 0) {
        link_close(&core->link);
        if (link_reap(&core->link) && r == 0 && !core->failed && !daemon->lost_connector)
            status = EXIT_SUCCESS;
    }
    conf_free(core->config);
    free(daemon);
    return status;
}
