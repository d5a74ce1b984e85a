#include "daemon/daemon.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/base/privileges.h"
#include "daemon/control/control.h"
#include "daemon/core/core.h"
#include "daemon/metrics/textfile.h"
#include "daemon/notifier.h"

#define TICK_MS 100
#define STOPPING_TICK_MS 10

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

struct daemon {
    const struct options *options;
    int status;

    struct core core;
    uv_timer_t tick;
    uv_signal_t signals[NT_COUNT(handled_signals)];
    int inherited_socket; /* until the control socket takes it over */
    struct control control;
    struct notifier notifier;
    struct textfile textfile;
};

static void mask_signals(int how) {
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++)
        sigaddset(&set, handled_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static void on_kept(void *context) {
    uv_stop(&((struct daemon *)context)->core.loop);
}

static void on_finished(void *context) {
    struct daemon *daemon = context;

    if (daemon->core.recorder.spool.failing)
        daemon->status = EXIT_FAILURE;
    keeper_finish(&daemon->core.keeper, on_kept, daemon);
}

/* Threads that are stuck in the kernel cannot be joined. The sessions have all ended by now. */
static void on_disk_overdue(uv_timer_t *timer) {
    struct daemon *daemon = NT_CONTAINER_OF(timer, struct daemon, tick);

    log_error("the disk has stalled for [limits] stall_timeout, so the daemon stops without it; "
              "the next start recovers what was written");
    control_close(&daemon->control);
    link_close(&daemon->core.link);
    link_reap(&daemon->core.link);
    _exit(EXIT_FAILURE);
}

static void advance(struct daemon *daemon, int64_t watermark) {
    recorder_advance(&daemon->core.recorder, watermark);
    triggers_act(&daemon->core.watch.triggers, &daemon->core.apps, &daemon->core.keeper);
}

static void on_tick(uv_timer_t *timer) {
    struct daemon *daemon = NT_CONTAINER_OF(timer, struct daemon, tick);

    advance(daemon, apps_tick(&daemon->core.apps));
    if (!apps_empty(&daemon->core.apps))
        return;
    if (daemon->core.phase == CORE_DETACHING) {
        /* The exits that this tick told of lie past its watermark, and may fire triggers too. */
        advance(daemon, now());
        daemon->core.phase = CORE_FINISHING;
        uv_timer_start(timer, on_disk_overdue,
                       (uint64_t)(daemon->core.config->limits->stall_timeout / NT_MILLISECOND), 0);
        recorder_finish(&daemon->core.recorder, on_finished, daemon);
    } else if (recorder_idle(&daemon->core.recorder)) {
        uv_timer_stop(timer);
    }
}

static void wake(struct core *core) {
    struct daemon *daemon = NT_CONTAINER_OF(core, struct daemon, core);

    if (core->phase <= CORE_RUNNING && !uv_is_active((uv_handle_t *)&daemon->tick))
        uv_timer_start(&daemon->tick, on_tick, 0, TICK_MS);
}

static void stop(struct daemon *daemon, int status) {
    daemon->status = NT_MAX(daemon->status, status);
    if (daemon->core.phase > CORE_RUNNING)
        return;
    daemon->core.phase = CORE_DETACHING;
    notifier_stopping(daemon->core.config->limits);
    apps_stop(&daemon->core.apps);
    uv_timer_start(&daemon->tick, on_tick, 0, STOPPING_TICK_MS);
}

static int rotate(struct core *core, spool_finished_fn *done, void *context) {
    if (core->phase > CORE_RUNNING)
        return -ESHUTDOWN;
    wake(core);
    return recorder_cut(&core->recorder, now(), done, context);
}

static int reconfigure(struct daemon *daemon, nt_error *error) {
    struct core *core = &daemon->core;
    conf *config;
    int r = options_load(daemon->options, &config, error);

    if (r < 0) {
        log_error("the old configuration stays: %s", error->message);
        return r;
    }
    core->needs_restart = conf_keep_fixed(config, core->config);
    for (size_t i = 0; i < core->needs_restart.count; i++)
        log_warning("the change to %s needs a restart", core->needs_restart.keys[i]);
    recorder_configure(&core->recorder, config);
    apps_configure(&core->apps, config);
    if (watch_configure(&core->watch, config) < 0)
        log_error("out of memory for the triggers and forwards, which are off");
    conf_free(core->config);
    core->config = config;
    control_configure(&daemon->control);
    textfile_configure(&daemon->textfile);
    link_watch(&core->link, config->limits->stall_timeout);
    keeper_poke(&core->keeper);
    log_info("the configuration was reloaded");
    return 0;
}

static int reload(struct core *core, nt_error *error) {
    struct daemon *daemon = NT_CONTAINER_OF(core, struct daemon, core);
    bool running = core->phase == CORE_RUNNING;

    /* It could start a round of chores behind the last one, which nothing would wait for. */
    if (core->phase > CORE_RUNNING)
        return nt_fail(error, -ESHUTDOWN, "the daemon is stopping");
    if (running)
        notifier_reloading();

    int r = reconfigure(daemon, error);
    if (running)
        notifier_ready(&daemon->notifier);
    return r;
}

static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    nt_error error;

    if (number == SIGHUP)
        reload(&daemon->core, &error);
    else if (number == SIGUSR1)
        rotate(&daemon->core, NULL, NULL);
    else
        stop(daemon, EXIT_SUCCESS);
}

static void on_message(struct link *link, const struct message *message) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, core.link);

    if (message->type == MESSAGE_READY && daemon->core.phase == CORE_STARTING) {
        daemon->core.phase = CORE_RUNNING;
        notifier_ready(&daemon->notifier);
        textfile_open(&daemon->textfile, &daemon->core);
        log_info("ready, and writing to %s", daemon->core.config->output->directory);
    }
    control_handle(&daemon->control, message);
    apps_handle(&daemon->core.apps, message);
    wake(&daemon->core);
}

static void on_broken(struct link *link) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, core.link);

    /* One that cannot start has said why itself. */
    if (link->hung)
        log_error("the connector has hung for [limits] stall_timeout, so the daemon stops");
    else if (daemon->core.phase != CORE_STARTING)
        log_error("the connector has died, so the daemon stops");
    stop(daemon, EXIT_FAILURE);
}

static void open_handles(struct daemon *daemon) {
    uv_timer_init(&daemon->core.loop, &daemon->tick);
    notifier_init(&daemon->notifier, &daemon->core.loop, &daemon->core.apps);
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++) {
        uv_signal_init(&daemon->core.loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, handled_signals[i]);
    }
}

static void close_handles(struct daemon *daemon) {
    uv_close((uv_handle_t *)&daemon->tick, NULL);
    notifier_close(&daemon->notifier);
    for (size_t i = 0; i < NT_COUNT(handled_signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

static int start(struct daemon *daemon, nt_error *error) {
    struct core *core = &daemon->core;
    int r = folder_open(&core->recorder.spool.disk.folder, core->config->output->directory, error);

    if (r == 0)
        r = control_open(&daemon->control, core, &daemon->textfile, daemon->inherited_socket,
                         error);
    if (r == 0)
        r = privileges_drop(error);
    if (r == 0)
        r = recorder_init(&core->recorder, &core->loop, core->config, error);
    if (r < 0)
        return r;
    keeper_init(&core->keeper, &core->loop, &core->recorder);
    r = apps_init(&core->apps, &core->loop, core->config, &core->link, &core->recorder);
    if (r == 0)
        r = watch_init(&core->watch, &core->recorder, core->config);
    if (r == 0)
        r = link_open(&core->link, &core->loop, on_message, on_broken);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    link_watch(&core->link, core->config->limits->stall_timeout);
    link_ask(&core->link, MESSAGE_START, 0);
    return 0;
}

static int run_main(struct daemon *daemon, nt_error *error) {
    struct core *core = &daemon->core;
    int r = uv_loop_init(&core->loop);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    host_init();
    open_handles(daemon);
    r = start(daemon, error);
    if (r == 0) {
        mask_signals(SIG_UNBLOCK);
        uv_run(&core->loop, UV_RUN_DEFAULT);
        mask_signals(SIG_BLOCK);
    }
    control_close(&daemon->control);
    textfile_close(&daemon->textfile);
    apps_deinit(&core->apps);
    link_close(&core->link);
    watch_deinit(&core->watch);
    keeper_deinit(&core->keeper);
    recorder_deinit(&core->recorder);
    close_handles(daemon);
    uv_run(&core->loop, UV_RUN_DEFAULT);
    uv_loop_close(&core->loop);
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
    daemon->options = options;
    daemon->core =
        (struct core){.config = config, .reload = reload, .rotate = rotate, .wake = wake};
    /* A signal that comes before the loop runs waits for it. The disk's thread gets none. */
    mask_signals(SIG_BLOCK);

    daemon->inherited_socket = control_inherited_socket();

    int r = link_fork(&daemon->core.link, config->discovery, options->only_pid,
                      daemon->inherited_socket, &status, &error);
    if (r == 0)
        r = run_main(daemon, &error);
    if (r < 0)
        log_error("%s", error.message);
    if (r <= 0) {
        link_close(&daemon->core.link);
        status = link_reap(&daemon->core.link) && r == 0 ? daemon->status : EXIT_FAILURE;
    }
    conf_free(daemon->core.config);
    free(daemon);
    return status;
}
