#include "daemon/metrics/figures.h"

#include "daemon/base/now.h"
#include "daemon/core/core.h"

#define HEARTBEATS_MISSED_MAX 3

struct figures figures_gather(const struct core *core) {
    const struct recorder *recorder = &core->recorder;
    struct figures figures = {0};

    NT_LIST_FOR_EACH (struct app, app, &core->apps.list, link) {
        figures.found += !app->gone;
        figures.attached += app_is_attached(app);
        NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
            if (session_records(session) && !session->retired)
                figures.sessions[session_condition(session)]++;
    }
    /* With no process the tick sleeps, and the watermark with it. */
    if (figures.attached && recorder->watermark)
        figures.lag = NT_MAX(now() - recorder->watermark, 0);
    return figures;
}

int64_t figures_backlog_age(const nt_ship_status *status) {
    return status->backlog_oldest ? NT_MAX(now_utc() - status->backlog_oldest, 0) : 0;
}

bool figures_shipper_runs(const nt_ship_status *status) {
    return now_utc() - status->updated <
           NT_SECOND * NT_RECEIPTS_HEARTBEAT_SECONDS * HEARTBEATS_MISSED_MAX;
}
