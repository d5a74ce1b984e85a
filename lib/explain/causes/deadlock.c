/* Threads waited for each other's locks. */
#include "lib/explain/cause.h"

#define LASTS_MIN NT_SECOND

static bool find(const nt_observed *observed, size_t index, nt_interval *span) {
    if (index < observed->deadlocks.count)
        *span = observed->deadlocks.items[index].span;
    return index < observed->deadlocks.count;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_fact *fact = &scene->observed->deadlocks.items[scene->index];
    const char *who = strstr(fact->text, ": ");

    if (nt_length(fact->span) < LASTS_MIN)
        return false;
    found->incident.culprit = fact->culprit;
    found->incident.stack = fact->stack;
    found->incident.route = nt_sum_find(&scene->during, NT_BY_WAITER, fact->culprit)->route;
    nt_case_say(found, "Threads deadlocked: %s.", who ? who + 2 : fact->text);
    nt_case_compare(found, scene, NT_LOCKED);
    return true;
}

const nt_cause nt_cause_deadlock = {
    .view = "contention",
    .gravity = 75,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(lock_convoy) |
                NT_KIND(sync_over_async),
    .find = find,
    .judge = judge,
};
