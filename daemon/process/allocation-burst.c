#include "daemon/process/allocation-burst.h"

#include <stdio.h>

#include "lib/decode/ids.h"

#define SESSION_NAME "allocation burst"

#define DURATION (2 * NT_SECOND)

/* One incident often has several causes. This gap keeps each from getting a burst at once. */
#define GAP_MIN (8 * NT_SECOND)

/* The session ends by itself after this, even if a heap dump seems to go on. */
#define DURATION_MAX (90 * NT_SECOND)

/* Many short sessions have crashed older runtimes. */
#define BURSTS_SINCE 6

/*
 * Older runtimes have only allocation ticks, which cannot be had without the GC's verbose events.
 */
#define RANDOM_SAMPLES_SINCE 10

_Static_assert(BURST_CAUSES <= PACE_CAUSES_MAX, "each cause backs off by itself");

static const char *const cause_words[BURST_CAUSES] = {
    [BURST_LARGE_OBJECTS] = NT_CAUSE_LARGE_OBJECTS,
    [BURST_COST] = NT_CAUSE_GC_COST,
    [BURST_GROWTH] = NT_CAUSE_GROWTH,
};

/* Whether the configuration has the process recorded, and no session samples its allocations. */
static bool is_needed(const struct scheduler *scheduler) {
    bool configured = false;

    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link) {
        const conf_provider *runtime =
            conf_providers_find(&session->plan.providers, NT_NAME_RUNTIME);

        configured |= session->plan.kind == SESSION_BASELINE && !session->retired;
        if (runtime && session->state != SESSION_WAITING &&
            ((runtime->keywords & NT_KEYWORD_ALLOCATION_SAMPLING) ||
             ((runtime->keywords & NT_KEYWORD_GC) && runtime->level >= NT_LEVEL_VERBOSE)))
            return false;
    }
    return configured;
}

bool allocation_burst_begin(struct allocation_burst *burst, enum burst_cause cause,
                            const char *reason, int64_t time) {
    static char runtime[] = NT_NAME_RUNTIME;
    const conf_decision *decision = burst->decision;
    conf_provider provider = {
        .name = runtime, .keywords = NT_KEYWORD_GC, .level = NT_LEVEL_VERBOSE};
    struct session_plan plan = {SESSION_ALLOCATIONS,    SESSION_NAME,
                                SESSION_NAME,           {&provider, 1, 1},
                                .rate = decision->rate, .duration = DURATION_MAX};

    if (burst->major >= RANDOM_SAMPLES_SINCE) {
        provider.keywords = NT_KEYWORD_ALLOCATION_SAMPLING;
        provider.level = NT_LEVEL_INFORMATIONAL;
    }
    if (!decision->allocation_bursts || burst->major < BURSTS_SINCE || burst->under_way ||
        !is_needed(burst->scheduler) || time < burst->scheduler->held_until ||
        tools_may_dump_soon(burst->tools, time) ||
        !pace_allows(burst->pace, cause, decision->memory_budget, time) ||
        scheduler_want(burst->scheduler, &plan, time) < 0)
        return false;
    burst->under_way = true;
    burst->began = 0;
    burst->cause = cause;
    snprintf(burst->reason, sizeof(burst->reason), "%s", reason);
    return true;
}

/* Returns why it must end now, or NULL. */
static const char *find_end(const struct allocation_burst *burst, const struct session *session,
                            int64_t time) {
    /* One that has failed or was shed is not tried again. */
    if (session->hindrance != SESSION_UNHINDERED)
        return "it was hindered";
    if (!burst->began || time < burst->scheduler->held_until)
        return NULL;
    if (cost_burst_is_spent(burst->cost))
        return "it had cost its share of cpu_budget";
    if (time - burst->began < DURATION || tools_may_dump_soon(burst->tools, time))
        return NULL;
    return "its time was up";
}

void allocation_burst_run(struct allocation_burst *burst, int64_t time) {
    struct scheduler *scheduler = burst->scheduler;

    if (!burst->under_way)
        return;

    struct session *session = scheduler_find(scheduler, SESSION_NAME);
    if (session && session->has_run && !burst->began) {
        burst->began = time;
        scheduler->ops->emit(scheduler,
                             &(nt_recorder_event){.kind = NT_RECORDER_ALLOCATION_BURST,
                                                  .session = SESSION_NAME,
                                                  .what = cause_words[burst->cause],
                                                  .reason = burst->reason},
                             time);
    }

    const char *end = session ? find_end(burst, session, time) : NULL;
    if (end) {
        /*
         * Samples stop at once, and the stream up to 100 ms later. Rates must not count that time.
         */
        if (session->hindrance == SESSION_UNHINDERED)
            scheduler_silenced(scheduler, session, end, time);
        scheduler_retire(scheduler, session, end, time);
    }

    /* Its price is known once its last events have come. */
    if (scheduler_has(scheduler, SESSION_ALLOCATIONS))
        return;

    int64_t pause = cost_end_burst(burst->cost, time);
    pace_note_cost(burst->pace, 0, NT_MAX(pause, GAP_MIN), time);
    burst->under_way = false;
}
