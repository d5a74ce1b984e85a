/* The pool's threads were blocked in anything but a task, a file or a lock. */
#include "lib/explain/blocked.h"

static bool is_on_network(const nt_scene *scene, const nt_named_stack *stack) {
    for (size_t depth = 0; stack && depth < stack->count; depth++) {
        const nt_frame *frame =
            nt_stacks_frame(&scene->observed->host->shared.stacks, stack, depth);

        if (nt_span_starts_with(nt_span_of(frame->name), "System.Net."))
            return true;
    }
    return false;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    double threads;
    const nt_tally *site = nt_blocked_find(scene, NT_BY_OTHER_WAIT, 2, &threads);

    /* Long-running work on the pool makes it grow too, and hurts nobody. */
    if (!site || (scene->absolute && scene->during.figures[NT_REQUESTED] <= 0))
        return false;
    nt_case_say(found, "%s kept the pool's threads blocked", site->name);
    if (site->stack && site->stack->count) {
        const nt_stacks *stacks = &scene->observed->host->shared.stacks;
        size_t depth = 0;

        while (depth + 1 < site->stack->count &&
               nt_frame_is_framework(nt_stacks_frame(stacks, site->stack, depth + 1)))
            depth++;
        if (nt_frame_is_framework(nt_stacks_frame(stacks, site->stack, depth)))
            nt_case_say(found, ", in %s", nt_stacks_frame(stacks, site->stack, depth)->readable);
    }
    nt_case_say(found, ".");
    nt_blocked_note(scene, found, site, threads);

    /* Unless the threads wait for those very calls, a starved pool is what makes them seem slow. */
    if (scene->during.figures[NT_STARVED] > 0 && !is_on_network(scene, site->stack)) {
        found->resists = NT_KINDS_OF_SLOW_CALLS | NT_KIND(cpu_wait);
        found->explains |= found->resists;
    }
    return true;
}

const nt_cause nt_cause_blocked_pool = {
    .view = "threads",
    .gravity = 45,
    .explains = NT_KIND(unexplained),
    .signs = NT_SIGNS_OF_BLOCKING,
    .judge = judge,
};
