/* Single collections stopped all threads for long. */
#include "lib/explain/cause.h"

/* Pauses must add up to this, and either take this much more of the time or be this long. */
#define PAUSED_MIN 0.4
#define SHARE_MIN 0.03
#define LONGEST_MIN 0.25

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *pauses = nt_scene_riser(scene, NT_BY_PAUSE, NT_ON_GC, NULL);
    const nt_tally *objects = nt_scene_riser(scene, NT_BY_OBJECT, NT_ON_GC, NULL);
    const nt_tally all = nt_sum_total(&scene->during, NT_BY_PAUSE);
    double paused = scene->during.figures[NT_PAUSED];

    if (!pauses || paused < PAUSED_MIN)
        return false;
    if (nt_scene_rise(scene, NT_PAUSED) <
            NT_MAX(SHARE_MIN, nt_sum_rate(&scene->normal, NT_PAUSED)) &&
        all.most < NT_MAX(LONGEST_MIN, 2 * nt_sum_total(&scene->normal, NT_BY_PAUSE).most))
        return false;

    bool is_induced = pauses->flagged > pauses->count / 2;
    if (!is_induced && scene->during.figures[NT_PAUSED_LONG] < paused / 2)
        return false;
    nt_case_say(found,
                "The GC stopped all threads for up to %s at a time, and %s in all, mostly "
                "for %s.",
                nt_say_time(all.most).text, nt_say_time(paused).text, pauses->name);
    if (is_induced) {
        const nt_tally *caller = nt_scene_riser(scene, NT_BY_METHOD, NT_ON_SAMPLES, NULL);

        found->incident.variant = "induced";
        found->resists = NT_KINDS_OF_GROWTH | NT_KIND(large_objects);
        nt_case_say(found, " They were asked for, as by GC.Collect");
        if (caller && nt_scene_is_own(scene, caller)) {
            nt_case_blame(found, caller);
            nt_case_say(found, ", probably in %s", caller->name);
        }
        nt_case_say(found, ".");
    } else if (objects) {
        nt_case_blame(found, objects);
        nt_case_say(found, " It was allocating mostly %s.", objects->name);
    }
    nt_case_compare(found, scene, NT_PAUSED);
    if (!is_induced)
        nt_case_compare(found, scene, NT_ALLOCATED);
    if (scene->observed->growth.heap.survived)
        nt_case_note(found, "The last full collection kept %s, and pauses grow with that.",
                     nt_say_size((double)scene->observed->growth.heap.survived).text);

    /* If the collector got the CPU time that it needed, no other cause made it slow. */
    if (nt_scene_rise(scene, NT_USED) >= nt_scene_rise(scene, NT_PAUSED) / 2)
        found->resists |= NT_KIND(cpu_wait);
    else
        found->explains &= ~NT_KIND(cpu_wait);
    return true;
}

const nt_cause nt_cause_gc_pause = {
    .view = "gc",
    .gravity = 50,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU | NT_KINDS_OF_GARBAGE |
                NT_KIND(managed_leak) | NT_KIND(memory_growth) | NT_KIND(lock_convoy) |
                NT_KIND(throttling),
    .signs = NT_SIGN(NT_SIGN_PAUSES),
    .judge = judge,
};
