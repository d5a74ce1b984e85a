/*
 * When to ask a process for a rundown, in which the runtime lists its methods. A rundown can crash
 * a process that unloads code, and freezes a large one for seconds. So it is only for a process
 * whose memory the inspector cannot read, and only as the setting `rundown` allows. It reads no
 * clock.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/process/scheduler.h"

/* A process that is older than this has compiled too much, and may be serving already. */
#define RUNDOWN_AGE_MAX (10 * NT_SECOND)

/* It lasts as long as the process is known. A zeroed one is ready. */
struct rundowns {
    unsigned count; /* How many have begun. */
    bool needed;    /* Some method may be unnamed. */
    bool failed;    /* The last one did not come whole. */
    bool under_way;
    int64_t began;   /* The last one began then. */
    int64_t allowed; /* The next one may begin then. */
};

/* `age` is the process's, or INT64_MAX if unknown. `ending` says that its recording has stopped. */
bool rundown_is_due(const struct rundowns *rundowns, conf_rundown setting, int64_t age, bool ending,
                    int64_t time);

/* Whether one waits for its turn, or the process is so young that it could miss its only one. */
bool rundown_is_near(const struct rundowns *rundowns, conf_rundown setting, int64_t age,
                     int64_t time);

/* Adds the session that takes one. -ENOMEM. */
int rundown_begin(struct rundowns *rundowns, struct scheduler *scheduler, int64_t time);

/* `whole` says that none of it was lost. */
void rundown_end(struct rundowns *rundowns, bool whole, int64_t time);
