/* Short-lived objects were made so fast that allocating and collecting them was the cost. */
#include "lib/explain/cause.h"

#define RISE_MIN (50.0 * NT_MIB)

/* Code that burns CPU allocates too. It is the allocating that costs from one of these on. */
#define BYTES_PER_CPU_SECOND (1000.0 * NT_MIB)
#define GC_SHARE 0.3

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *objects = nt_scene_riser(scene, NT_BY_OBJECT, NT_ON_GC, NULL);
    double rise = nt_scene_rise(scene, NT_ALLOCATED);
    double cores = nt_scene_rise(scene, NT_USED);
    double in_gc = NT_MAX(nt_scene_rise(scene, NT_SAMPLED_IN_GC), nt_scene_rise(scene, NT_PAUSED));

    if (rise < RISE_MIN || rise < nt_sum_rate(&scene->normal, NT_ALLOCATED) / 2)
        return false;
    nt_case_say(found, "It allocated %s a second",
                nt_say_size(nt_scene_rate(scene, NT_ALLOCATED)).text);
    if (objects) {
        nt_case_blame(found, objects);
        nt_case_say(found, ", above all %s", objects->name);
    } else {
        nt_case_doubt(found,
                      "No allocation was sampled. The profile 'allocations' names the types.");
    }
    nt_case_say(found, ".");
    nt_case_compare(found, scene, NT_ALLOCATED);
    nt_case_compare(found, scene, NT_PAUSED);
    nt_case_compare(found, scene, NT_USED);
    if (rise < BYTES_PER_CPU_SECOND * cores && in_gc < GC_SHARE * cores)
        found->explains &= ~NT_KIND(cpu_burn);
    return true;
}

const nt_cause nt_cause_allocation_churn = {
    .view = "allocations",
    .gravity = 47,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU |
                NT_KIND(memory_growth) | NT_KIND(throttling),
    .may_be_routine = true,
    .signs = NT_SIGN(NT_SIGN_ALLOCATION) | NT_SIGN(NT_SIGN_PAUSES),
    .judge = judge,
};
