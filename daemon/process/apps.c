#include "daemon/process/apps.h"

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/process/session.h"
#include "daemon/process/tables.h"

/* However far behind a session is, the others wait for it no longer than the hold-back and this. */
#define LAG_MAX (3 * NT_SECOND)

int apps_init(struct apps *apps, uv_loop_t *loop, const conf *config, struct link *link,
              struct recorder *recorder) {
    *apps = (struct apps){
        .config = config,
        .link = link,
        .recorder = recorder,
        .hub = ipc_hub_new(loop),
        .started = now_utc(),
        .last_recorded = recorder->spool.disk.folder.last_written,
    };
    nt_list_init(&apps->list);
    return apps->hub ? 0 : -ENOMEM;
}

void apps_deinit(struct apps *apps) {
    if (!apps->hub)
        return;
    NT_LIST_FOR_EACH (struct app, app, &apps->list, link)
        app_free(app);
    nt_map_deinit(&apps->by_number);
    nt_map_deinit(&apps->sessions_by_uid);
    nt_map_deinit(&apps->attached_by_uid);
    ipc_hub_free(apps->hub);
    apps->hub = NULL;
}

void apps_handle(struct apps *apps, const struct message *message) {
    struct app *app = nt_map_get(&apps->by_number, message->target);
    struct ending ending;
    struct usage usage;

    if (message->type == MESSAGE_FOUND && !app && !apps->stop_by &&
        app_new(apps, message->target, message->body) < 0)
        log_error("out of memory for a new process, which is not recorded");
    if (!app)
        return;
    if (message->type == MESSAGE_WAITING)
        app_on_waiting(app);
    else if (message->type == MESSAGE_THREADS)
        app_on_threads(app, message->body);
    else if (message->type == MESSAGE_IMAGES && app->process)
        nt_symbols_set_images(&app->process->symbols, message->body);
    else if (message->type == MESSAGE_USAGE && message_body(message, &usage, sizeof(usage)))
        app_on_usage(app, &usage);
    else if (message->type == MESSAGE_GONE && message_body(message, &ending, sizeof(ending)))
        app_on_gone(app, &ending);
}

int64_t apps_tick(struct apps *apps) {
    int64_t swept = ipc_hub_swept(apps->hub);
    int64_t time = now();
    int64_t watermark = time;

    tables_enforce(apps);
    NT_LIST_FOR_EACH (struct app, app, &apps->list, link) {
        if (!app_tick(app, time)) {
            app_free(app);
            continue;
        }
        /* A thread keeps the id under which it enters a file, so the host's must be there first. */
        if (app->threads_asked && !app->gone)
            watermark = NT_MIN(watermark, apps->recorder->watermark);
        NT_LIST_FOR_EACH (struct session, session, &app->sessions, link) {
            int64_t reached = session_watermark(session, swept);
            watermark = NT_MIN(watermark, reached);
        }
    }
    return NT_MAX(watermark, time - apps->config->limits->hold_back - LAG_MAX);
}

void apps_configure(struct apps *apps, const conf *config) {
    apps->config = config;
    NT_LIST_FOR_EACH (struct app, app, &apps->list, link)
        app_decide(app);
}

void apps_stop(struct apps *apps) {
    apps->stop_by = now() + apps->config->limits->stop_timeout;
    NT_LIST_FOR_EACH (struct app, app, &apps->list, link) {
        ipc_client_leave(app->client, apps->config->limits->stop_timeout);
        app_detach(app, "the daemon stopped");
    }
}
