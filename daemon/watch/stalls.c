#include "daemon/watch/stalls.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/units.h"

#define OPEN_WAIT_MIN NT_SECOND

/* Locks convoy when, within a second, this many waits end that add up to this much. */
#define CONVOY_WAITS_MIN 3
#define CONVOY_TIME_MIN (500 * NT_MILLISECOND)

/*
 * Requests have become slow when, within a second, this many have each spent SLOW_MIN on something
 * that sends no event, and together far more than is usual for the process. One that is still open
 * counts once, at SLOW_MAX.
 */
#define SLOW_COUNT_MIN 3
#define SLOW_MIN (100 * NT_MILLISECOND)
#define SLOW_MAX (2 * NT_SECOND)
#define SLOW_TIME_MIN NT_SECOND
#define SLOW_FACTOR 4

/* The usual is a mean over about this many seconds with requests, and needs the first few. */
#define USUAL_SECONDS 60
#define USUAL_SECONDS_MIN 5

/*
 * Long polls that time out together, and WebSockets that reconnect, look like that again and again.
 * They would use up the snapshots that a real stall needs. So only this many alarms, each of which
 * may last ALARM_LENGTH, are raised until one is twice as bad, or ALARMS_FORGOTTEN passes without
 * any.
 */
#define ALARMS_MAX 6
#define ALARM_LENGTH (10 * NT_SECOND)
#define ALARMS_FORGOTTEN NT_HOUR

struct alarms {
    int64_t latest; /* This is when the last one began. */
    int64_t worst;  /* This is the most waiting that one of their past seconds had. */
    unsigned count;
};

struct second {
    int64_t began;
    int64_t waited;
    uint64_t count;
};

/* This is kept for each process that has waited, starved or served a request. */
struct watched {
    nt_list link; /* It is on the list of those that are due, or on none. */
    const nt_process *process;
    char reasons[STALL_KINDS][96]; /* Each is empty unless that stall is due. */
    struct second second;          /* This adds up lock waits, and `slow` slow requests. */
    struct second slow;
    int64_t usually_slow, seconds;
    struct alarms alarms;
};

/* Returns where to write the reason, or NULL if the stall is due already. */
static char *make_due(struct stalls *stalls, struct watched *watched, enum stall stall) {
    if (nt_list_empty(&watched->link))
        nt_list_append(&stalls->due, &watched->link);
    return *watched->reasons[stall] ? NULL : watched->reasons[stall];
}

/* Counts an alarm, and returns whether it is still news. */
static bool is_news(struct alarms *alarms, const struct second *slow) {
    if (slow->began - alarms->latest > ALARMS_FORGOTTEN)
        *alarms = (struct alarms){0};
    if (!alarms->count || slow->began - alarms->latest >= ALARM_LENGTH) {
        alarms->latest = slow->began;
        alarms->count += alarms->count <= ALARMS_MAX;
    }
    return alarms->count <= ALARMS_MAX || slow->waited >= 2 * alarms->worst;
}

static void watch_request(struct stalls *stalls, struct watched *watched,
                          const nt_derived *request) {
    int64_t rest = NT_MIN(request->request.spent[NT_SPENT_REST], SLOW_MAX);
    struct second *slow = &watched->slow;
    char time[NT_UNITS_TEXT_SIZE];
    char *reason;

    if (nt_derived_end(request) - slow->began > NT_SECOND) {
        watched->seconds = NT_MIN(watched->seconds + 1, USUAL_SECONDS);
        watched->usually_slow += (slow->waited - watched->usually_slow) / watched->seconds;
        watched->alarms.worst = NT_MAX(watched->alarms.worst, slow->waited);
        *slow = (struct second){.began = nt_derived_end(request)};
    }
    if (!request->request.outcome.certain || request->peeked >= SLOW_MAX || rest < SLOW_MIN ||
        (request->ending != NT_ENDED && (request->ending != NT_ONGOING || rest < SLOW_MAX)))
        return;
    slow->waited += rest;
    if (++slow->count >= SLOW_COUNT_MIN && watched->seconds > USUAL_SECONDS_MIN &&
        slow->waited >= NT_MAX(SLOW_TIME_MIN, SLOW_FACTOR * watched->usually_slow) &&
        is_news(&watched->alarms, slow) &&
        (reason = make_due(stalls, watched, STALL_SLOW_REQUESTS)))
        snprintf(reason, sizeof(*watched->reasons),
                 "%" PRIu64 " requests were slow, by %s in all, within a second", slow->count,
                 nt_format_duration(slow->waited, time));
}

static void watch_process(struct stalls *stalls, struct watched *watched,
                          const nt_derived *derived) {
    size_t size = sizeof(*watched->reasons);
    char time[NT_UNITS_TEXT_SIZE];
    char *reason;

    if (derived->kind == NT_REQUEST) {
        watch_request(stalls, watched, derived);
    } else if (derived->kind == NT_STARVATION) {
        if (!derived->pool.routine && (reason = make_due(stalls, watched, STALL_STARVATION)))
            snprintf(reason, size, "the thread pool %s, and has grown to %" PRIu32 " threads",
                     derived->pool.reason == NT_POOL_COOPERATIVE_BLOCKING ? "is blocked on tasks"
                                                                          : "is starved",
                     derived->pool.threads);
    } else if (derived->ending == NT_ONGOING) {
        if (nt_derived_age(derived) >= OPEN_WAIT_MIN &&
            (reason = make_due(stalls, watched, STALL_OPEN_WAIT)))
            snprintf(reason, size, "thread %" PRIu64 " has waited %s for a lock",
                     nt_thread_id(derived->thread),
                     nt_format_duration(nt_derived_age(derived), time));
    } else if (derived->ending == NT_ENDED) {
        if (nt_derived_end(derived) - watched->second.began > NT_SECOND)
            watched->second = (typeof(watched->second)){.began = nt_derived_end(derived)};
        watched->second.waited += NT_MIN(derived->duration, NT_DAY);
        if (++watched->second.count < CONVOY_WAITS_MIN || watched->second.waited < CONVOY_TIME_MIN)
            return;
        if ((reason = make_due(stalls, watched, STALL_CONVOY)))
            snprintf(reason, size, "%" PRIu64 " lock waits of %s in all ended within a second",
                     watched->second.count, nt_format_duration(watched->second.waited, time));
        watched->second = (typeof(watched->second)){.began = nt_derived_end(derived)};
    }
}

static void hand_over(struct stack_listener *listener, const nt_derived *derived) {
    nt_stack_snapshot *snapshot = &listener->snapshot;
    int r;

    if (listener->state == LISTENER_WAITING && derived->kind == NT_RECORDER &&
        derived->recorder->kind == NT_RECORDER_STACK_SNAPSHOT && derived->start >= listener->since)
        r = nt_stack_snapshot_init(snapshot, derived);
    else if (listener->state == LISTENER_COLLECTING && derived->kind == NT_THREAD_STACK)
        r = nt_stack_snapshot_add(snapshot, &listener->stacks, derived);
    else
        return;
    listener->state = nt_stack_snapshot_is_whole(snapshot) ? LISTENER_DONE : LISTENER_COLLECTING;
    if (r >= 0 && listener->state == LISTENER_DONE)
        r = nt_stack_snapshot_finish(snapshot, &listener->stacks);
    if (r < 0)
        listener->state = LISTENER_OUT_OF_MEMORY;
}

static int notice(void *context, void **state, const nt_derived *derived) {
    struct stalls *stalls = context;
    struct watched *watched = *state;

    if (derived->kind == NT_RECORDER || derived->kind == NT_THREAD_STACK) {
        NT_LIST_FOR_EACH (struct stack_listener, listener, &stalls->listeners, link)
            if (listener->process == nt_derived_process(derived))
                hand_over(listener, derived);
        return 0;
    }
    if (!watched) {
        if (!(*state = watched = calloc(1, sizeof(*watched))))
            return -ENOMEM;
        watched->process = nt_derived_process(derived);
        nt_list_init(&watched->link);
    }
    watch_process(stalls, watched, derived);
    return 0;
}

static void forget(void *context NT_UNUSED, void *state) {
    nt_list_remove(&((struct watched *)state)->link);
    free(state);
}

void stalls_init(struct stalls *stalls, nt_analysis *analysis) {
    stalls->subscriber = (nt_subscriber){
        .wanted = NT_WANT(NT_STARVATION) | NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_RECORDER) |
                  NT_WANT(NT_THREAD_STACK) | NT_WANT(NT_REQUEST),
        .peeks = true,
        .context = stalls,
        .notice = notice,
        .forget = forget,
    };
    nt_list_init(&stalls->due);
    nt_list_init(&stalls->listeners);
    nt_analysis_subscribe(analysis, &stalls->subscriber);
}

void stalls_act(struct stalls *stalls, stalls_act_fn *act, void *context) {
    NT_LIST_FOR_EACH (struct watched, watched, &stalls->due, link) {
        nt_list_remove(&watched->link);
        for (enum stall stall = 0; stall < STALL_KINDS; stall++) {
            if (*watched->reasons[stall])
                act(context, watched->process, stall, watched->reasons[stall]);
            *watched->reasons[stall] = 0;
        }
    }
}

void stack_listener_init(struct stack_listener *listener, struct stalls *stalls,
                         nt_process *process, bool fold, int64_t since) {
    *listener = (struct stack_listener){.process = nt_process_ref(process),
                                        .since = since,
                                        .stacks = {.fold = fold, .locate = true}};
    nt_list_append(&stalls->listeners, &listener->link);
}

void stack_listener_deinit(struct stack_listener *listener) {
    if (!listener->process)
        return;
    nt_list_remove(&listener->link);
    nt_stack_snapshot_deinit(&listener->snapshot);
    nt_stacks_deinit(&listener->stacks);
    nt_process_unref(listener->process);
    listener->process = NULL;
}
