/* Requests made the same call over and over, as from a loop. */
#include "lib/explain/cause.h"

#define REQUESTS_MIN 2.5

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *call = nt_scene_riser(scene, NT_BY_REPEAT, NT_ON_CALLS, NULL);

    if (!call || call->count < REQUESTS_MIN || !nt_signs_is_repeating(call, &scene->normal))
        return false;

    const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_REPEAT, call->name);
    nt_case_blame(found, call);
    nt_case_say(found, "%s made the same call about %.0f times in each request: %s",
                call->route ?: "It", nt_tally_mean(call), call->name);
    nt_case_end_sentence(found);
    nt_case_note(found, "%.0f recorded requests did so, one of them %.0f times.", call->count,
                 call->most);
    if (usual->name)
        nt_case_note(found, "Normally none made it more than %.0f times.", usual->most);
    else if (nt_scene_has_normal(scene))
        nt_case_note(found, "Normally none made it even %d times.", NT_REPEATS_MIN);
    nt_case_compare(found, scene, NT_CALLED);
    return true;
}

const nt_cause nt_cause_n_plus_one = {
    .view = "requests",
    .gravity = 48,
    .explains =
        NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU | NT_KIND(allocation_churn),
    .signs = NT_SIGN(NT_SIGN_REPEATS),
    .judge = judge,
};
