/* The pool's threads were blocked, waiting for tasks. */
#include "lib/explain/blocked.h"

/* The pool has said this often that its threads wait for tasks. */
#define STEPS_MIN 3

static bool judge(const nt_scene *scene, nt_case *found) {
    double threads;
    double steps = scene->during.figures[NT_STARVED_BY_TASKS];
    const nt_tally *site = nt_blocked_find(scene, NT_BY_TASK_WAIT, steps > 0 ? 0.5 : 2, &threads);

    if (!site && steps < STEPS_MIN)
        return false;
    nt_case_say(found, "%s%s waiting for tasks, as with .Result or .Wait().",
                site ? site->name : "The pool's threads were blocked",
                site ? " kept the pool's threads blocked," : ",");
    nt_blocked_note(scene, found, site, threads);
    if (!site)
        nt_blocked_doubt_place(found);

    /* Threads that spin before they block, and new ones, take some CPU time too. */
    if (site && threads >= 2 * nt_scene_rate(scene, NT_USED) + 2)
        found->resists = NT_KIND(cpu_burn);
    return true;
}

const nt_cause nt_cause_sync_over_async = {
    .view = "threads",
    .gravity = 50,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(cpu_wait),
    .signs = NT_SIGNS_OF_BLOCKING,
    .judge = judge,
};
