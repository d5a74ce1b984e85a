/* Objects of 85,000 bytes and more, which only a full collection frees, kept coming. */
#include "lib/explain/cause.h"

#define COLLECTIONS_MIN 3

/* They must be this part of the rise in allocation, or of what the samples show. */
#define SHARE_MIN 0.25

/* A large heap has a large budget, and so few collections. They must then be this part. */
#define SHARE_ALONE 0.7

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *objects = nt_scene_riser(scene, NT_BY_LARGE, NT_ON_GC, NULL);
    double collections = scene->during.figures[NT_COLLECTED_FOR_LARGE];
    double sampled = nt_ratio(nt_sum_total(&scene->during, NT_BY_LARGE).amount,
                              nt_sum_total(&scene->during, NT_BY_OBJECT).amount);
    double share = NT_MAX(sampled, nt_ratio(nt_scene_rise(scene, NT_LARGE_BYTES),
                                            nt_scene_rise(scene, NT_ALLOCATED)));

    if (share < (collections < COLLECTIONS_MIN ? SHARE_ALONE : SHARE_MIN))
        return false;
    if (collections < COLLECTIONS_MIN)
        nt_case_say(found, "It allocated %s of large objects a second",
                    nt_say_size(nt_scene_rate(scene, NT_LARGE_BYTES)).text);
    else
        nt_case_say(found, "Large objects caused %.0f full collections", collections);
    if (objects) {
        nt_case_blame(found, objects);
        nt_case_say(found, ", above all %s", objects->name);
    } else {
        nt_case_doubt(found, "None of them was sampled. The profile 'allocations' names them.");
    }
    nt_case_say(found, ".");
    nt_case_compare(found, scene, NT_COLLECTED_FOR_LARGE);
    nt_case_compare(found, scene, NT_LARGE_BYTES);
    nt_case_compare(found, scene, NT_PAUSED);
    return true;
}

const nt_cause nt_cause_large_objects = {
    .view = "memory",
    .gravity = 48,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU | NT_KINDS_OF_GARBAGE |
                NT_KIND(memory_growth) | NT_KIND(throttling),
    .may_be_routine = true,
    .signs = NT_SIGN(NT_SIGN_LARGE_OBJECTS) | NT_SIGN(NT_SIGN_FULL_COLLECTIONS),
    .judge = judge,
};
