/*
 * Finds a feed's incidents by doing what `nettrace explain` does, on the last minutes of the spool.
 * On a busy host that is too costly to do often, so a lookout on the feed's records says when it is
 * urgent. The lookout also finds the leaks that are too slow for those minutes.
 *
 * It is urgent after a death, a freeze or a stack snapshot, and when a process's last 10 s show a
 * new sign. A slow leak is judged over all that was read since the shipper started, and is sent
 * again whenever it has lasted twice as long.
 */
#pragma once

#include "lib/base/bucket.h"
#include "lib/explain/lookout.h"
#include "lib/otlp/incidents.h"
#include "ship/feed.h"

/* Zeroed, it is ready. It must not move. */
typedef struct ship_incidents {
    nt_lookout lookout;
    nt_otlp_metrics *metrics;
    nt_otlp_incidents sent;
    int64_t looked;   /* This is when the last look ended, on the monotonic clock. */
    int64_t cost;     /* It took this much CPU time. */
    nt_bucket urgent; /* This has the microseconds of CPU time for looks after an alarm. */
} ship_incidents;

/* It borrows `metrics`, whose outbox gets the records. */
void ship_incidents_subscribe(ship_incidents *incidents, nt_analysis *analysis,
                              nt_otlp_metrics *metrics);

/*
 * Looks if that is due. The feed's records have reached `time`, and with `waiting` there are no
 * more for now. Fails with -ENOMEM.
 */
int ship_incidents_look(ship_incidents *incidents, const ship_feed_setup *setup, int64_t time,
                        bool waiting);
