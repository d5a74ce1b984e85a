#include "daemon/process/attachment.h"

#include <stdio.h>
#include <sys/wait.h>

#include "daemon/base/host.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/base/share.h"
#include "lib/base/units.h"

/* Older runtimes can deadlock when a collector dies without stopping its sessions. */
#define SAFE_MAJOR_MIN 6

static int set_if_known(char **member, const char *text) {
    return text ? nt_process_set(member, nt_span_of(text)) : 0;
}

static int describe(const struct app *app, nt_process *process) {
    const conf *config = app->apps->config;
    int r = set_if_known(&process->name, app_name(app));

    process->live = true;
    process->local_pid = app->facts.numbers.local_pid;
    process->symbols.memory_limit = NT_MAX((size_t)config->limits->source_memory, 64 * NT_MIB);
    if (r == 0 && config->output->command_lines == CONF_KEEP)
        r = set_if_known(&process->arguments, app->facts.texts[FACT_COMMAND_LINE]);
    if (r == 0)
        r = set_if_known(&process->os, app->os);
    if (r == 0)
        r = set_if_known(&process->architecture, app->architecture);
    if (r == 0 && !process->symbols.runtime_info.size)
        nt_runtime_info_write(&process->symbols.runtime_info, app->runtime);
    return r < 0 ? r : nt_buf_status(&process->symbols.runtime_info);
}

static void tell_attach(const struct app *app, const conf_providers *providers) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const struct apps *apps = app->apps;
    nt_clock clock = now_pair();
    int64_t started = app->facts.numbers.pid ? nt_clock_to_utc(clock, app->started) : 0;
    const char *user = app->facts.texts[FACT_USER];
    char uid[24];

    snprintf(uid, sizeof(uid), "%lu", (unsigned long)app->facts.numbers.uid);
    conf_providers_format(providers, &text);
    recorder_tell(apps->recorder, app->process,
                  &(nt_story){.kind = NT_STORY_ATTACH,
                              .service = app_name(app),
                              .assembly = app->name,
                              .unit = app->facts.texts[FACT_UNIT],
                              .container = app->facts.texts[FACT_CONTAINER],
                              .user = user ? user : uid,
                              .runtime = app->runtime,
                              .providers = nt_buf_text(&text),
                              .started = started,
                              .since = clock.utc});
    if (!app->was_attached && apps->last_recorded && started < apps->started)
        recorder_tell(apps->recorder, app->process,
                      &(nt_story){.kind = NT_STORY_GAP,
                                  .since = NT_MAX(apps->last_recorded, started),
                                  .until = clock.utc,
                                  .reason = "the daemon was not running"});
}

bool attachment_too_old(const struct app *app) {
    return app->major < SAFE_MAJOR_MIN && !app->decision.old_runtimes;
}

bool attachment_has_room(const struct app *app) {
    const struct apps *apps = app->apps;
    const nt_map_entry *own = nt_map_find(&apps->attached_by_uid, app->facts.numbers.uid);

    return share_allows(apps->attached, own ? own->number : 0, apps->config->limits->processes);
}

static int check_allowed(const struct app *app, nt_error *error) {
    const struct apps *apps = app->apps;
    const struct app *twin = app_twin(app);

    if (app->gone || apps->stop_by)
        return nt_fail(error, -ESRCH, app->gone ? "the process ended" : "the daemon is stopping");
    if (!app->probed)
        return nt_fail(error, -EAGAIN, "%s", app->reason);
    if (twin)
        return nt_fail(error, -EEXIST, "it is already known as pid %lu", (unsigned long)twin->pid);
    if (attachment_too_old(app))
        return nt_fail(error, -EPERM,
                       ".NET %s can deadlock if the daemon crashes; to record it anyway, use "
                       "--old-runtimes or set old_runtimes = yes",
                       app->runtime);
    if (app->process || attachment_has_room(app))
        return 0;
    if (apps->attached < apps->config->limits->processes)
        return nt_fail(error, -EUSERS,
                       "the room that is left is kept for other users; raise [limits] processes");
    return nt_fail(error, -EUSERS, "%zu %s recorded already; raise [limits] processes",
                   apps->attached, nt_plural(apps->attached, "process is", "processes are"));
}

int attachment_begin(struct app *app, const conf_providers *providers, nt_error *error) {
    nt_identity identity = {.pid = app->pid, .start_time = app->facts.numbers.start_time};
    int r = check_allowed(app, error);

    if (r < 0 || app->process)
        return r;
    snprintf(identity.boot_id, sizeof(identity.boot_id), "%s", host_boot_id());
    /* Substitute pids start afresh with each daemon, so they need something else to differ in. */
    if (!app->facts.numbers.pid && !identity.start_time)
        identity.start_time = (uint64_t)(app->started / (10 * NT_MILLISECOND));

    nt_process *process = nt_merger_process(&app->apps->recorder->merger, &identity);
    nt_map_entry *own = nt_map_insert(&app->apps->attached_by_uid, app->facts.numbers.uid);
    if (!process || !own || describe(app, process) < 0) {
        nt_process_unref(process);
        return nt_fail_memory(error);
    }
    app->process = process;
    own->number++;
    app->apps->attached++;
    app->apps->attached_ever++;
    app->refresh = (struct refresh){.needed = true};
    app->usage_at = 0;
    tell_attach(app, providers);
    app->was_attached = true;
    return 0;
}

static void tell_exit(const struct app *app) {
    int status = app->ending.status;
    nt_story story = {
        .kind = NT_STORY_EXIT, .reason = NT_EXIT_UNKNOWN, .oom_kills = app->ending.oom_kills};

    if (status < 0) {
        app_log(app, LOG_INFO, "ended");
    } else if (WIFSIGNALED(status)) {
        story.reason = NT_EXIT_KILLED;
        story.code = WTERMSIG(status);
        app_log(app, LOG_INFO, "ended by signal %d%s", WTERMSIG(status),
                story.oom_kills ? ", and its cgroup was out of memory" : "");
    } else {
        story.reason = NT_EXIT_EXITED;
        story.code = WEXITSTATUS(status);
        app_log(app, LOG_INFO, "ended with status %d", WEXITSTATUS(status));
    }
    recorder_tell(app->apps->recorder, app->process, &story);
}

void attachment_end(struct app *app) {
    if (!app->process)
        return;
    if (app->gone)
        tell_exit(app);
    else if (!app->apps->stop_by)
        app_log(app, LOG_INFO, "detached: %s", app->reason);
    recorder_tell(app->apps->recorder, app->process,
                  &(nt_story){.kind = NT_STORY_DETACH, .reason = app->reason});
    nt_process_unref(app->process);
    app->process = NULL;
    app->announced = false;
    app->apps->attached--;

    nt_map_entry *own = nt_map_find(&app->apps->attached_by_uid, app->facts.numbers.uid);
    if (own && --own->number == 0)
        nt_map_remove(&app->apps->attached_by_uid, own->key);
}
