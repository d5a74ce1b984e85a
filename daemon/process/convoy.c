#include "daemon/process/convoy.h"

#include <stdio.h>

/* A runtime sends its events every 100 ms. The hold behind an older queue may be about to end. */
#define QUEUE_AGE_MAX (250 * NT_MILLISECOND)

/* After this long, the snapshot is taken as things are. */
#define DELAY_MAX (2 * NT_SECOND)

void convoy_see_wait(struct convoy *convoy, bool ends, int64_t time) {
    if (ends)
        convoy->last_end = NT_MAX(convoy->last_end, time);
    else if (time > convoy->last_end &&
             (convoy->queue_began <= convoy->last_end || time < convoy->queue_began))
        convoy->queue_began = time;
}

void convoy_note(struct convoy *convoy, const char *reason, int64_t time) {
    if (convoy->noticed)
        return;
    convoy->noticed = time;
    snprintf(convoy->reason, sizeof(convoy->reason), "%s", reason);
}

bool convoy_take_due(struct convoy *convoy, int64_t time) {
    bool queues = convoy->queue_began > convoy->last_end &&
                  convoy->queue_began >= convoy->noticed - QUEUE_AGE_MAX;

    if (!convoy->noticed || (!queues && time - convoy->noticed < DELAY_MAX))
        return false;
    convoy->noticed = 0;
    return true;
}
