/*
 * [trigger NAME]. A trigger counts and cools down for each service apart. It is noticed while the
 * merger hands out a record, when nothing may be queued, so it acts at the next tick.
 */
#pragma once

#include "conf/trigger.h"
#include "daemon/process/apps.h"
#include "daemon/spool/keeper.h"
#include "daemon/watch/occurrence.h"

/* Zeroed, it is ready. */
struct triggers {
    nt_dict states; /* by trigger and service, so they outlast a reload */
    NT_ARRAY(struct firing) due;
    uint64_t fired;
};

void triggers_deinit(struct triggers *triggers);

/* `occurrence` matches the trigger's condition. */
void triggers_notice(struct triggers *triggers, const conf_trigger *trigger,
                     const struct occurrence *occurrence);

void triggers_act(struct triggers *triggers, struct apps *apps, struct keeper *keeper);
