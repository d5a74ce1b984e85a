#include "daemon/process/request-ids.h"

#include "lib/decode/ids.h"

#define TPL_PROVIDER "System.Threading.Tasks.TplEventSource"
#define TPL_KEYWORD_FLOW_IDS UINT64_C(0x80)

/* A runtime sends its events every 100 ms, and we read them every 50. */
#define FIRST_LOOK (170 * NT_MILLISECOND)
#define NEXT_LOOK NT_SECOND

/* A few events that come together say little about the rate. */
#define SPAN_MIN (50 * NT_MILLISECOND)

/* A try misses if the process has not made its TplEventSource yet. */
#define TRIES_MAX 4

/* An id costs this many nanoseconds at each Start event, for the rest of the process's life. */
#define ID_PRICE 1000

bool request_ids_is_start(const nt_metadata *metadata) {
    return nt_span_ends_with(nt_span_of(metadata->name), "Start") ||
           strcmp(metadata->name, "BeginExecute") == 0;
}

void request_ids_see_start(struct request_ids *ids, bool has_id, int64_t time) {
    ids->seen |= has_id;
    if (has_id || (ids->tries && time < ids->tried + FIRST_LOOK))
        return;
    if (!ids->starts++)
        ids->span = (nt_interval){time, time};
    ids->span = (nt_interval){NT_MIN(ids->span.from, time), NT_MAX(ids->span.until, time)};
}

static bool records_requests(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session_is_requests(session) && session->state == SESSION_RUNNING)
            return true;
    return false;
}

void request_ids_run(struct request_ids *ids, struct scheduler *scheduler, double budget,
                     int64_t time) {
    static char tpl[] = TPL_PROVIDER;
    conf_provider provider = {
        .name = tpl, .keywords = TPL_KEYWORD_FLOW_IDS, .level = NT_LEVEL_INFORMATIONAL};
    struct session_plan plan = {SESSION_IDS, "activity ids", .providers = {&provider, 1, 1}};

    if (ids->seen || ids->tries == TRIES_MAX || !records_requests(scheduler)) {
        ids->look_at = 0;
        ids->starts = 0;
        return;
    }
    if (!ids->look_at)
        ids->look_at = time + FIRST_LOOK;
    if (time < ids->look_at || (!ids->starts && (ids->tries || !ids->is_web_server)))
        return;

    int64_t span = NT_MAX(ids->span.until - ids->span.from, SPAN_MIN);
    ids->withheld = budget > 0 && (double)ids->starts * ID_PRICE / (double)span > budget;
    ids->look_at = time + NEXT_LOOK;
    ids->starts = 0;
    if (!ids->withheld && scheduler_want(scheduler, &plan, time) == 0) {
        ids->tries++;
        ids->tried = time;
    }
}

bool request_ids_are_due(const struct request_ids *ids, const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->plan.kind == SESSION_IDS && !session->has_run && !session->retired)
            return true;
    return ids->is_web_server && ids->look_at && !ids->tries && !ids->withheld;
}
