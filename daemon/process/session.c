#include "daemon/process/session.h"

#include "lib/base/clock.h"

/* These are the loader, the JIT, precompiled code, and "enumerate at the end". */
#define RUNDOWN_KEYWORDS UINT64_C(0x138)

/* The whole rundown must fit, and the runtime takes only as much as it fills. */
#define RUNDOWN_BUFFER_SIZE (256 * NT_MIB)

/* This holds one round of the sampler over the deepest stacks of the most threads that we list. */
#define STACKS_BUFFER_SIZE (8 * NT_MIB)

/* Each thread that allocates takes 100 KB of this, and a whole burst about a megabyte more. */
#define ALLOCATIONS_BUFFER_SIZE (16 * NT_MIB)

/* This is the most that a runtime accepts. It takes only as much as it is ahead of us. */
#define HEAP_BUFFER_SIZE (4095 * NT_MIB)

/* The walk takes memory besides the buffer, and the kernel's share of a cgroup looks free to us. */
#define HEAP_RESERVE (32 * NT_MIB)

/* Many short sessions have crashed older runtimes, so each setback doubles the pause. */
#define PAUSE_MAX (5 * NT_MINUTE)
#define DOUBLINGS_MAX 10
#define SETBACKS_FORGOTTEN_AFTER NT_MINUTE

/* A stream may fill its buffer, which counts against the application's own memory limit. */
const struct session_policy session_policies[SESSION_KINDS] = {
    [SESSION_BASELINE] = {.records = true, .configured = true, .room_share = 8},
    [SESSION_CYCLE] = {.records = true, .configured = true, .repeats = true, .room_share = 8},
    [SESSION_REQUEST] = {.records = true, .expires = true, .room_share = 8},
    [SESSION_TRIGGER] = {.records = true, .expires = true, .room_share = 8},
    [SESSION_ALLOCATIONS] = {.records = true,
                             .expires = true,
                             .buffer_size = ALLOCATIONS_BUFFER_SIZE,
                             .room_share = 8},
    [SESSION_NAMES] = {.room_share = 8},
    [SESSION_RUNDOWN] = {.momentary = true,
                         .rundown_keywords = RUNDOWN_KEYWORDS,
                         .buffer_size = RUNDOWN_BUFFER_SIZE,
                         .room_share = 4},
    [SESSION_RESET] = {.momentary = true, .buffer_size = NT_MIB, .room_share = 8},
    [SESSION_IDS] = {.momentary = true, .buffer_size = NT_MIB, .room_share = 8},
    [SESSION_STACKS] = {.momentary = true, .buffer_size = STACKS_BUFFER_SIZE, .room_share = 8},
    [SESSION_HEAP] = {.momentary = true,
                      .buffer_size = HEAP_BUFFER_SIZE,
                      .room_share = 4,
                      .room_parts = 3,
                      .room_reserve = HEAP_RESERVE},
    [SESSION_HEAP_WALK] = {.momentary = true, .buffer_size = NT_MIB, .room_share = 8},
};

struct session *session_new(const struct session_plan *plan) {
    struct session *session = malloc(sizeof(*session));

    if (!session)
        return NULL;
    *session = (struct session){.plan = *plan, .wanted = true, .stop_at = SESSION_NEVER};
    session->plan.providers = (conf_providers){0};
    nt_list_init(&session->link);
    if (conf_providers_merge(&session->plan.providers, &plan->providers) < 0) {
        session_free(session);
        return NULL;
    }
    return session;
}

void session_free(struct session *session) {
    nt_list_remove(&session->link);
    conf_providers_deinit(&session->plan.providers);
    free(session);
}

int64_t session_set_back(struct session *session, int64_t first, int64_t time) {
    if (time - session->requested > SETBACKS_FORGOTTEN_AFTER)
        session->setbacks = session->failures = 0;

    int64_t pause = first << NT_MIN(session->setbacks, DOUBLINGS_MAX);
    session->setbacks++;
    return NT_MIN(pause, PAUSE_MAX);
}

enum session_condition session_condition(const struct session *session) {
    if (session->state == SESSION_RUNNING && session->hindrance == SESSION_UNHINDERED)
        return SESSION_IS_RUNNING;
    if (session->hindrance == SESSION_FAILED)
        return SESSION_IS_FAILED;
    if (session->state == SESSION_STARTING)
        return SESSION_IS_STARTING;
    return session_is_shed(session) ? SESSION_IS_SHED : SESSION_IS_WAITING;
}

const char *session_condition_name(enum session_condition condition) {
    static const char *const names[] = {
        [SESSION_IS_RUNNING] = "running", [SESSION_IS_STARTING] = "starting",
        [SESSION_IS_WAITING] = "waiting", [SESSION_IS_SHED] = "shed",
        [SESSION_IS_FAILED] = "failed",
    };

    return names[condition];
}
