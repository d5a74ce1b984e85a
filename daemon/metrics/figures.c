#include "daemon/metrics/figures.h"

#include "daemon/base/now.h"
#include "daemon/daemon.h"
#include "daemon/process/session.h"

static size_t *counter_for(struct figures *figures, const struct session *session) {
    size_t *counters[] = {
        [SESSION_IS_RUNNING] = &figures->running, [SESSION_IS_STARTING] = &figures->starting,
        [SESSION_IS_SHED] = &figures->shed,       [SESSION_IS_FAILED] = &figures->failed,
        [SESSION_IS_WAITING] = &figures->idle,
    };
    return counters[session_condition(session)];
}

struct figures figures_gather(const struct daemon *daemon) {
    const struct recorder *recorder = &daemon->recorder;
    struct figures figures = {0};

    NT_LIST_FOR_EACH (struct app, app, &daemon->apps.list, link) {
        figures.found += !app->gone;
        figures.attached += app_is_attached(app);
        NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
            if (session_records(session) && !session->retired)
                ++*counter_for(&figures, session);
    }
    /* With no process the tick sleeps, and the watermark with it. */
    if (uv_is_active((const uv_handle_t *)&daemon->tick) && recorder->watermark)
        figures.lag = NT_MAX(now() - recorder->watermark, 0);
    return figures;
}
