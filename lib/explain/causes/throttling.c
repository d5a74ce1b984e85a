/* Its cgroup, or one above it, had used up its quota of CPU time, and the kernel held it back. */
#include "lib/explain/cause.h"
#include "lib/report/history.h"

/* Less than this may be a mere consequence of a burn, under a limit that is nearly enough. */
#define SEVERE 0.2

/* Less than this is an incident only if it shows in something else. */
#define MILD 0.12

/* Returns the cgroup above its own that had last throttled it by the scene's end, or NULL. */
static const nt_throttler *find_throttler(const nt_scene *scene) {
    for (size_t i = scene->observed->throttlers.count; i--;) {
        const nt_throttler *throttler = &scene->observed->throttlers.items[i];

        if (throttler->since <= scene->span.until + NT_SECOND)
            return *throttler->cgroup ? throttler : NULL;
    }
    return NULL;
}

/* Returns the cores that its own cgroup had by the scene's end, or else when it was first read. */
static double find_limit(const nt_scene *scene) {
    const typeof(scene->observed->cpu_limits) *limits = &scene->observed->cpu_limits;

    for (size_t i = limits->count; i--;)
        if (i == 0 || limits->items[i].since <= scene->span.until)
            return (double)limits->items[i].millicores / 1000;
    return 0;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    double throttled = nt_scene_rate(scene, NT_THROTTLED);
    double used = nt_scene_rate(scene, NT_USED);
    double cores = find_limit(scene);
    double rise;
    const nt_tally *method = nt_scene_riser(scene, NT_BY_METHOD, NT_ON_SAMPLES, &rise);

    if (throttled < MILD && scene->new_slowness <= 0 &&
        nt_scene_rise(scene, NT_PAUSED) < throttled / 2)
        return false;

    /* The figure is the whole cgroup's, whose idle members lose nothing. */
    if (nt_scene_rate(scene, NT_RUNNABLE) < throttled / 10 && used < 0.02 &&
        scene->new_slowness <= 0)
        return false;

    /* Limits may be a minute old, so one of its own that it stayed far below is out of date. */
    const nt_throttler *above = find_throttler(scene);
    if (above)
        nt_case_say(found,
                    "It was throttled at the CPU limit of %s cores on %s, above its own cgroup",
                    nt_say_number((double)above->millicores / 1000).text,
                    nt_history_group_name(above->cgroup));
    else if (cores > 0 && used >= cores / 2)
        nt_case_say(found, "Its cgroup was throttled at its CPU limit of %s cores",
                    nt_say_number(cores).text);
    else
        nt_case_say(found, "Its cgroup was throttled at its CPU limit");
    nt_case_say(found, ", while it got %s cores.", nt_say_number(used).text);
    if (method && rise >= used / 3) {
        nt_case_blame(found, method);
        nt_case_say(found, " %s used %.0f%% of that.", method->name,
                    100 * nt_ratio(method->amount, scene->during.figures[NT_SAMPLED]));
    }
    nt_case_compare(found, scene, NT_THROTTLED);
    nt_case_compare(found, scene, NT_RUNNABLE);
    nt_case_compare(found, scene, NT_USED);
    if (throttled < SEVERE)
        found->explains &= ~(NT_KINDS_OF_GARBAGE | NT_KIND(cpu_burn) | NT_KIND(lock_convoy));
    if (nt_scene_rise(scene, NT_THROTTLED) >= nt_scene_rise(scene, NT_PAUSED) / 2)
        found->explains |= NT_KIND(gc_pause);
    return true;
}

const nt_cause nt_cause_throttling = {
    .view = "threads",
    .gravity = 52,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU | NT_KINDS_OF_GARBAGE |
                NT_KIND(lock_convoy) | NT_KIND(sync_over_async),
    .signs = NT_SIGN(NT_SIGN_THROTTLED),
    .judge = judge,
};
