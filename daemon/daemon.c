#include "daemon/daemon.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/base/privileges.h"

#define TICK_MS 100
#define STOPPING_TICK_MS 10

static const int handled_signals[DAEMON_SIGNALS] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

static void mask_signals(int how) {
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < DAEMON_SIGNALS; i++)
        sigaddset(&set, handled_signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static void on_kept(void *context) {
    uv_stop(&((struct daemon *)context)->loop);
}

static void on_finished(void *context) {
    struct daemon *daemon = context;

    if (daemon->recorder.spool.failing)
        daemon->status = EXIT_FAILURE;
    keeper_finish(&daemon->keeper, on_kept, daemon);
}

/* Threads that are stuck in the kernel cannot be joined. The sessions have all ended by now. */
static void on_disk_overdue(uv_timer_t *timer) {
    struct daemon *daemon = NT_CONTAINER_OF(timer, struct daemon, tick);

    log_error("the disk has stalled for [limits] stall_timeout, so the daemon stops without it; "
              "the next start recovers what was written");
    control_close(&daemon->control);
    link_close(&daemon->link);
    link_reap(&daemon->link);
    _exit(EXIT_FAILURE);
}

static void advance(struct daemon *daemon, int64_t watermark) {
    recorder_advance(&daemon->recorder, watermark);
    triggers_act(&daemon->watch.triggers, &daemon->apps, &daemon->keeper);
}

static void on_tick(uv_timer_t *timer) {
    struct daemon *daemon = NT_CONTAINER_OF(timer, struct daemon, tick);

    advance(daemon, apps_tick(&daemon->apps));
    if (!apps_empty(&daemon->apps))
        return;
    if (daemon->phase == DAEMON_DETACHING) {
        /* The exits that this tick told of lie past its watermark, and may fire triggers too. */
        advance(daemon, now());
        daemon->phase = DAEMON_FINISHING;
        uv_timer_start(timer, on_disk_overdue,
                       (uint64_t)(daemon->config->limits->stall_timeout / NT_MILLISECOND), 0);
        recorder_finish(&daemon->recorder, on_finished, daemon);
    } else if (recorder_idle(&daemon->recorder)) {
        uv_timer_stop(timer);
    }
}

void daemon_wake(struct daemon *daemon) {
    if (daemon->phase <= DAEMON_RUNNING && !uv_is_active((uv_handle_t *)&daemon->tick))
        uv_timer_start(&daemon->tick, on_tick, 0, TICK_MS);
}

static void stop(struct daemon *daemon, int status) {
    daemon->status = NT_MAX(daemon->status, status);
    if (daemon->phase > DAEMON_RUNNING)
        return;
    daemon->phase = DAEMON_DETACHING;
    notifier_stopping(daemon->config->limits);
    apps_stop(&daemon->apps);
    uv_timer_start(&daemon->tick, on_tick, 0, STOPPING_TICK_MS);
}

int daemon_rotate(struct daemon *daemon, spool_finished_fn *done, void *context) {
    if (daemon->phase > DAEMON_RUNNING)
        return -ESHUTDOWN;
    daemon_wake(daemon);
    return recorder_cut(&daemon->recorder, now(), done, context);
}

static int reload(struct daemon *daemon, nt_error *error) {
    conf *config;
    int r = options_load(daemon->options, &config, error);

    if (r < 0) {
        log_error("the old configuration stays: %s", error->message);
        return r;
    }
    daemon->needs_restart = conf_keep_fixed(config, daemon->config);
    for (size_t i = 0; i < daemon->needs_restart.count; i++)
        log_warning("the change to %s needs a restart", daemon->needs_restart.keys[i]);
    recorder_configure(&daemon->recorder, config);
    apps_configure(&daemon->apps, config);
    if (watch_configure(&daemon->watch, config) < 0)
        log_error("out of memory for the triggers and forwards, which are off");
    conf_free(daemon->config);
    daemon->config = config;
    control_configure(&daemon->control);
    textfile_configure(&daemon->textfile);
    link_watch(&daemon->link, config->limits->stall_timeout);
    keeper_poke(&daemon->keeper);
    log_info("the configuration was reloaded");
    return 0;
}

int daemon_reload(struct daemon *daemon, nt_error *error) {
    bool running = daemon->phase == DAEMON_RUNNING;

    /* It could start a round of chores behind the last one, which nothing would wait for. */
    if (daemon->phase > DAEMON_RUNNING)
        return nt_fail(error, -ESHUTDOWN, "the daemon is stopping");
    if (running)
        notifier_reloading();

    int r = reload(daemon, error);
    if (running)
        notifier_ready(&daemon->notifier);
    return r;
}

static void on_signal(uv_signal_t *handle, int number) {
    struct daemon *daemon = handle->data;
    nt_error error;

    if (number == SIGHUP)
        daemon_reload(daemon, &error);
    else if (number == SIGUSR1)
        daemon_rotate(daemon, NULL, NULL);
    else
        stop(daemon, EXIT_SUCCESS);
}

static void on_message(struct link *link, const struct message *message) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, link);

    if (message->type == MESSAGE_READY && daemon->phase == DAEMON_STARTING) {
        daemon->phase = DAEMON_RUNNING;
        notifier_ready(&daemon->notifier);
        textfile_open(&daemon->textfile, daemon);
        log_info("ready, and writing to %s", daemon->config->output->directory);
    }
    control_handle(&daemon->control, message);
    apps_handle(&daemon->apps, message);
    daemon_wake(daemon);
}

static void on_broken(struct link *link) {
    struct daemon *daemon = NT_CONTAINER_OF(link, struct daemon, link);

    /* One that cannot start has said why itself. */
    if (link->hung)
        log_error("the connector has hung for [limits] stall_timeout, so the daemon stops");
    else if (daemon->phase != DAEMON_STARTING)
        log_error("the connector has died, so the daemon stops");
    stop(daemon, EXIT_FAILURE);
}

static void open_handles(struct daemon *daemon) {
    uv_timer_init(&daemon->loop, &daemon->tick);
    notifier_init(&daemon->notifier, &daemon->loop, &daemon->apps);
    for (size_t i = 0; i < DAEMON_SIGNALS; i++) {
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, handled_signals[i]);
    }
}

static void close_handles(struct daemon *daemon) {
    uv_close((uv_handle_t *)&daemon->tick, NULL);
    notifier_close(&daemon->notifier);
    for (size_t i = 0; i < DAEMON_SIGNALS; i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

static int start(struct daemon *daemon, nt_error *error) {
    int r =
        folder_open(&daemon->recorder.spool.disk.folder, daemon->config->output->directory, error);

    if (r == 0)
        r = control_open(&daemon->control, daemon, daemon->inherited_socket, error);
    if (r == 0)
        r = privileges_drop(error);
    if (r == 0)
        r = recorder_init(&daemon->recorder, &daemon->loop, daemon->config, error);
    if (r < 0)
        return r;
    keeper_init(&daemon->keeper, &daemon->loop, &daemon->recorder);
    r = apps_init(&daemon->apps, &daemon->loop, daemon->config, &daemon->link, &daemon->recorder);
    if (r == 0)
        r = watch_init(&daemon->watch, &daemon->recorder, daemon->config);
    if (r == 0)
        r = link_open(&daemon->link, &daemon->loop, on_message, on_broken);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    link_watch(&daemon->link, daemon->config->limits->stall_timeout);
    link_ask(&daemon->link, MESSAGE_START, 0);
    return 0;
}

static int run_main(struct daemon *daemon, nt_error *error) {
    int r = uv_loop_init(&daemon->loop);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    host_init();
    open_handles(daemon);
    r = start(daemon, error);
    if (r == 0) {
        mask_signals(SIG_UNBLOCK);
        uv_run(&daemon->loop, UV_RUN_DEFAULT);
        mask_signals(SIG_BLOCK);
    }
    control_close(&daemon->control);
    textfile_close(&daemon->textfile);
    apps_deinit(&daemon->apps);
    link_close(&daemon->link);
    watch_deinit(&daemon->watch);
    keeper_deinit(&daemon->keeper);
    recorder_deinit(&daemon->recorder);
    close_handles(daemon);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    uv_loop_close(&daemon->loop);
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
    daemon->config = config;
    /* A signal that comes before the loop runs waits for it. The disk's thread gets none. */
    mask_signals(SIG_BLOCK);

    daemon->inherited_socket = control_inherited_socket();

    int r = link_fork(&daemon->link, config->discovery, options->only_pid, daemon->inherited_socket,
                      &status, &error);
    if (r == 0)
        r = run_main(daemon, &error);
    if (r < 0)
        log_error("%s", error.message);
    if (r <= 0) {
        link_close(&daemon->link);
        status = link_reap(&daemon->link) && r == 0 ? daemon->status : EXIT_FAILURE;
    }
    conf_free(daemon->config);
    free(daemon);
    return status;
}
