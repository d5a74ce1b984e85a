#include "daemon/core/core.h"

#include "daemon/base/log.h"
#include "daemon/core/actions.h"
#include "daemon/core/slow-start.h"
#include "os/now.h"

#define TICK_MS 100
#define STOPPING_TICK_MS 10
#define SLOW_START_INTERVAL (5 * NT_SECOND)

static void on_last_round(void *context) {
    struct core *core = context;

    core->stalled = heap_snapshots_stalled(&core->heap_snapshots);
    uv_stop(&core->loop);
}

static void on_last_file(void *context) {
    struct core *core = context;

    core->failed = recorder_status(&core->recorder).error != NULL;
    maintenance_finish(&core->maintenance, on_last_round, core);
}

static void on_disk_overdue(uv_timer_t *timer) {
    struct core *core = NT_CONTAINER_OF(timer, struct core, tick);

    log_error("the disk has stalled for [limits] stall_timeout, so the daemon stops without it; "
              "the next start recovers what was written");
    core->stalled = true;
    uv_stop(&core->loop);
}

static void advance(struct core *core, int64_t watermark) {
    recorder_advance(&core->recorder, watermark, now_pair());
    actions_run(core);
}

static void on_tick(uv_timer_t *timer) {
    struct core *core = NT_CONTAINER_OF(timer, struct core, tick);

    heap_snapshots_tick(&core->heap_snapshots, now());
    advance(core, processes_tick(&core->processes));
    if (!processes_empty(&core->processes) || !heap_snapshots_idle(&core->heap_snapshots))
        return;
    if (core->phase == CORE_DETACHING) {
        /* The exits that this tick recorded lie past its watermark, and may fire triggers too. */
        advance(core, now());
        core->phase = CORE_FINISHING;
        uv_timer_start(timer, on_disk_overdue,
                       (uint64_t)(core->config->limits->stall_timeout / NT_MILLISECOND), 0);
        recorder_finish(&core->recorder, now_pair(), on_last_file, core);
    } else if (recorder_idle(&core->recorder)) {
        uv_timer_stop(timer);
    }
}

void core_wake(struct core *core) {
    if (core->phase <= CORE_RUNNING && !uv_is_active((uv_handle_t *)&core->tick))
        uv_timer_start(&core->tick, on_tick, 0, TICK_MS);
}

void core_handle(struct core *core, const struct message *message) {
    if (message->type == MESSAGE_READY && core->phase == CORE_STARTING) {
        core->phase = CORE_RUNNING;
        notifier_ready(&core->notifier);
        log_info("ready, and writing to %s", core->config->output->directory);
    }
    processes_handle(&core->processes, message);
    core_wake(core);
}

int core_rotate(struct core *core, spool_finished_fn *done, void *context) {
    if (core->phase > CORE_RUNNING)
        return -ESHUTDOWN;
    core_wake(core);
    return recorder_cut(&core->recorder, now(), done, context);
}

static void configure(struct core *core, conf *config) {
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
    core->needs_restart = conf_keep_fixed(config, core->config);
    for (size_t i = 0; i < core->needs_restart.count; i++)
        log_warning("the change to %s needs a restart", core->needs_restart.keys[i]);
    recorder_configure(&core->recorder, config);
    processes_configure(&core->processes, config);
    if (watch_configure(&core->watch, config) < 0)
        log_error("out of memory for the triggers and forwards, which are off");
    conf_free(core->config);
    core->config = config;
    link_watch(&core->link, config->limits->stall_timeout);
    maintenance_run_soon(&core->maintenance);
    log_info("the configuration was reloaded");
}

int core_reload(struct core *core, nt_error *error) {
    bool running = core->phase == CORE_RUNNING;
    conf *config;

    /* A reload starts a round of maintenance, and a daemon that stops would not wait for it. */
    if (core->phase > CORE_RUNNING)
        return nt_fail(error, -ESHUTDOWN, "the daemon is stopping");
    if (running)
        notifier_reloading();

    int r = conf_load(&config, core->config_path, core->overrides, core->override_count, error);
    if (r < 0)
        log_error("the old configuration stays: %s", error->message);
    else
        configure(core, config);
    if (running)
        notifier_ready(&core->notifier);
    return NT_MIN(r, 0);
}

void core_stop(struct core *core) {
    if (core->phase > CORE_RUNNING)
        return;
    core->phase = CORE_DETACHING;
    notifier_stopping(core->config->limits);
    processes_stop(&core->processes);
    uv_timer_start(&core->tick, on_tick, 0, STOPPING_TICK_MS);
}

int core_init(struct core *core, nt_error *error) {
    int r = uv_loop_init(&core->loop);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    uv_timer_init(&core->loop, &core->tick);
    notifier_init(&core->notifier, &core->loop, &core->processes);
    return 0;
}

int core_start(struct core *core, nt_error *error) {
    struct slow_start slow_start;

    slow_start_begin(&slow_start, SLOW_START_INTERVAL);

    int r = recorder_start(&core->recorder, &core->loop, now_pair(), error);
    slow_start_end(&slow_start);
    /* Timers count from the loop's time, which is still that from before the recovery. */
    uv_update_time(&core->loop);
    if (r < 0)
        return r;
    r = maintenance_init(&core->maintenance, &core->loop, &core->recorder);
    if (r == 0)
        r = namer_init(&core->namer, &core->loop, &core->link, &core->recorder);
    if (r == 0)
        r = processes_init(&core->processes, &core->loop, core->config, &core->link,
                           &core->recorder, &core->namer);
    if (r == 0)
        r = watch_init(&core->watch, &core->recorder.analysis, core->config);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot start");
    heap_snapshots_init(&core->heap_snapshots, &core->loop, &core->processes, &core->maintenance);
    return 0;
}

void core_deinit(struct core *core) {
    processes_deinit(&core->processes);
    namer_deinit(&core->namer);
    link_close(&core->link);
    watch_deinit(&core->watch);
    maintenance_deinit(&core->maintenance);
    recorder_deinit(&core->recorder);
    heap_snapshots_deinit(&core->heap_snapshots);
    notifier_close(&core->notifier);
    uv_close((uv_handle_t *)&core->tick, NULL);
    uv_run(&core->loop, UV_RUN_DEFAULT);
    uv_loop_close(&core->loop);
}
