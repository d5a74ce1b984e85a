#include "daemon/process/rundown.h"

/* A runtime is left to finish starting first. */
#define AGE_MIN (500 * NT_MILLISECOND)

/* The pause doubles from PAUSE_FIRST, until rundowns take less than 1% of the time. */
#define PAUSE_FIRST NT_SECOND
#define PAUSE_SETTLED (30 * NT_SECOND)
#define PAUSE_PER_DURATION 100
#define PAUSE_MAX (10 * NT_MINUTE)
#define DOUBLINGS_MAX 10

bool rundown_is_due(const struct rundowns *rundowns, conf_rundown setting, int64_t age, bool ending,
                    int64_t time) {
    if (rundowns->under_way || ending != (setting == CONF_RUNDOWN_END))
        return false;
    switch (setting) {
    case CONF_RUNDOWN_START:
        return rundowns->needed && !rundowns->count && age >= AGE_MIN && age <= RUNDOWN_AGE_MAX;
    case CONF_RUNDOWN_REPEAT:
        return (rundowns->needed || rundowns->failed) && age >= AGE_MIN &&
               time >= rundowns->allowed;
    default:
        return rundowns->needed && ending;
    }
}

bool rundown_is_near(const struct rundowns *rundowns, conf_rundown setting, int64_t age,
                     int64_t time) {
    return age <= RUNDOWN_AGE_MAX || rundown_is_due(rundowns, setting, age, false, time);
}

int rundown_begin(struct rundowns *rundowns, struct scheduler *scheduler, int64_t time) {
    /* A session must have a provider. This one says next to nothing. */
    static char silent[] = NT_NAME_EVENTPIPE;
    conf_provider provider = {.name = silent};
    struct session_plan plan = {SESSION_RUNDOWN, "rundown", .providers = {&provider, 1, 1}};
    int r = scheduler_want(scheduler, &plan, time);

    if (r < 0)
        return r;
    rundowns->count++;
    rundowns->needed = false;
    rundowns->under_way = true;
    rundowns->began = time;
    return 0;
}

void rundown_end(struct rundowns *rundowns, bool whole, int64_t time) {
    int64_t took = NT_MIN(time - rundowns->began, PAUSE_MAX / PAUSE_PER_DURATION);
    int64_t settled = whole ? NT_MAX(took * PAUSE_PER_DURATION, PAUSE_SETTLED) : PAUSE_MAX;
    int64_t doubled = PAUSE_FIRST << NT_MIN(rundowns->count - 1, DOUBLINGS_MAX);

    rundowns->under_way = false;
    rundowns->failed = !whole;
    rundowns->allowed = time + NT_MIN(doubled, settled);
}
