#include "daemon/process/pace.h"

/*
 * The pause after each snapshot of one stall doubles, until the stall has been absent for a while.
 */
#define PAUSE_FIRST (10 * NT_SECOND)
#define PAUSE_MAX (15 * NT_MINUTE)
#define DOUBLINGS_MAX 7
#define FORGOTTEN_AFTER (30 * NT_SECOND)

/* One incident often shows in several ways at once, and one snapshot serves them all. */
#define GAP_MIN (2 * NT_SECOND)

/* The bucket gains one token a second. */
#define TOKENS_EACH 300
#define TOKENS_MAX (12 * TOKENS_EACH)

/* A process stands still for at most one part in this many of the time. */
#define PAUSE_PER_STALL 500

/* A snapshot has new threads in the runtime, which leaks up to this much for them. */
#define LEAK_EACH 1400
#define BUDGET_SHARE 4

bool pace_is_spent(const struct pace *pace, uint64_t memory_budget) {
    return memory_budget && pace->taken * LEAK_EACH >= memory_budget / BUDGET_SHARE;
}

bool pace_allows(struct pace *pace, unsigned cause, uint64_t memory_budget, int64_t time) {
    typeof(*pace->causes) *own = &pace->causes[cause];

    if (time - own->seen > FORGOTTEN_AFTER)
        own->allowed = own->taken = 0;
    own->seen = time;
    if (time < own->allowed || time < pace->allowed || pace_is_spent(pace, memory_budget) ||
        !nt_bucket_take(&pace->allowance, time, TOKENS_EACH, 1, TOKENS_MAX))
        return false;
    own->allowed = time + NT_MIN(PAUSE_FIRST << NT_MIN(own->taken, DOUBLINGS_MAX), PAUSE_MAX);
    own->taken++;
    pace->allowed = time + GAP_MIN;
    pace->taken++;
    return true;
}

void pace_note_cost(struct pace *pace, int64_t stalled, int64_t pause, int64_t time) {
    int64_t for_stall = NT_MIN(NT_MAX(stalled, 0), PAUSE_MAX / PAUSE_PER_STALL) * PAUSE_PER_STALL;

    pace->allowed = NT_MAX(pace->allowed, time + NT_MAX(pause, for_stall));
}
