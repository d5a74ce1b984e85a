/* The daemon's state in numbers, gathered once for both `status` and the metrics. */
#pragma once

#include "daemon/process/session.h"
#include "lib/store/receipts.h"

struct core;

struct figures {
    size_t found, attached;              /* processes */
    size_t sessions[SESSION_CONDITIONS]; /* those that record */
    int64_t lag;                         /* how old an event can be that has not gone to the file */
};

struct figures figures_gather(const struct core *core);

/* Zero if there is no backlog. */
int64_t figures_backlog_age(const nt_ship_status *status);

/* Whether a shipper has reported lately. */
bool figures_shipper_runs(const nt_ship_status *status);
