/*
 * Decides when activity ids are switched on. It reads no clock.
 *
 * Ids tie a request's start to its end, its calls and its exceptions. A runtime gives them out from
 * the first session of TplEventSource on, and never stops. So that session waits until the rate is
 * known, and lasts only a moment, which spares every await the slower path of a traced one.
 */
#pragma once

#include "daemon/process/scheduler.h"

/* A zeroed one is ready. */
struct request_ids {
    bool is_web_server; /* The owner sets this. Such a one gets ids before its first request. */
    bool seen;          /* An event has had one, so there is nothing more to do. */
    bool withheld;      /* At the last look, they would have cost more than the budget. */
    unsigned tries;
    int64_t tried;   /* When they were last asked for. */
    int64_t look_at; /* When the rate is judged next. It is zero while requests are not recorded. */

    uint64_t starts; /* So many have had no id since the last look, within `span`. */
    nt_interval span;
};

/* Whether such an event of a session of requests would be given an id of its own. */
bool request_ids_is_start(const nt_metadata *metadata);

/* Takes such an event, which was written at `time`. */
void request_ids_see_start(struct request_ids *ids, bool has_id, int64_t time);

/*
 * Switches ids on once they are of use and would cost at most `budget` cores, where zero is no
 * limit. Call scheduler_run() afterwards.
 */
void request_ids_run(struct request_ids *ids, struct scheduler *scheduler, double budget,
                     int64_t time);

/* Whether they are about to be switched on. */
bool request_ids_are_due(const struct request_ids *ids, const struct scheduler *scheduler);
