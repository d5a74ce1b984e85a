/* Some code took much more CPU time than the process's load accounts for. */
#include "lib/explain/cause.h"

/* A method is to blame if it has this part of the rise. */
#define LEAD_SHARE 0.3

/* Without a normal, a burn is this many cores, in a process whose pool it starves. */
#define STARVING_CORES 0.8

/* A shorter burn that nobody feels is only work. */
#define UNFELT_MIN (4 * NT_SECOND)

/* A burn that slows requests down is one from this many cores on. */
#define FELT_CORES 0.12

/* Whether the method has risen by little more than the requests have. */
static bool is_only_load(const nt_scene *scene, const nt_tally *method) {
    const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_METHOD, method->name);

    return !nt_scene_has_normal(scene) ||
           nt_ratio(method->amount,
                    scene->during.figures[NT_ON_SAMPLES] * nt_scene_rate(scene, NT_REQUESTED)) <
               2 * nt_ratio(usual->amount, scene->normal.figures[NT_ON_SAMPLES] *
                                               nt_sum_rate(&scene->normal, NT_REQUESTED));
}

static void blame(const nt_scene *scene, nt_case *found, const nt_tally *method, double rise) {
    bool is_native = method->flagged > method->amount / 2;
    double in_library;
    const nt_tally *library = nt_scene_riser(scene, NT_BY_LIBRARY, NT_ON_SAMPLES, &in_library);
    double share = nt_ratio(method->amount, scene->during.figures[NT_SAMPLED]);

    nt_case_blame(found, method);
    found->incident.variant = is_native ? "native" : "managed";
    nt_case_say(found, "%s burned CPU", method->name);
    if (is_native && library && in_library >= rise / 3) {
        nt_case_say(found, " in native code, above all in %s", library->name);
        found->incident.stack = library->stack;
    } else if (is_native) {
        nt_case_say(found, " in native code or the kernel");
    }
    nt_case_say(found, ": about %s cores%s.", nt_say_number(rise).text,
                nt_scene_has_normal(scene) ? " more than normal" : "");
    nt_case_note(found, "That method and what it calls had %.0f%% of the samples.", 100 * share);
}

static bool judge(const nt_scene *scene, nt_case *found) {
    double used = nt_scene_rate(scene, NT_USED);
    double requests = nt_scene_rate(scene, NT_REQUESTED);
    double rise = used - nt_signs_expected(&scene->normal, NT_SIGN_CPU, requests);
    double method_rise;
    const nt_tally *method = nt_scene_riser(scene, NT_BY_METHOD, NT_ON_SAMPLES, &method_rise);
    bool leads = method && method_rise >= LEAD_SHARE * rise;
    bool is_felt = scene->new_slowness > 0 || scene->during.figures[NT_STARVED] > 0;

    if (scene->sign == NT_SIGN_STARVATION) {
        if (used < STARVING_CORES || rise < used / 2 || !leads)
            return false;
    } else if (scene->sign != NT_SIGN_CPU) {
        /* A process that was busy already may have had no more CPU to take. */
        if (!method || method_rise < NT_MAX(FELT_CORES, used / 3) ||
            method_rise < scene->new_slowness / 50 || is_only_load(scene, method))
            return false;
        leads = true;
    } else if (!is_felt && (nt_length(scene->span) < UNFELT_MIN ||
                            (method && !leads && scene->during.figures[NT_REQUESTED] > 0))) {
        return false;
    }

    if (leads) {
        blame(scene, found, method, method_rise);
    } else {
        nt_case_say(found, "It used %s cores more than normal%s.", nt_say_number(rise).text,
                    method ? ", spread over many methods" : "");
        if (!method)
            nt_case_doubt(found, "No CPU sample says in which code. 'nettrace doctor' says why, "
                                 "and the profile 'cpu' asks for them.");
    }
    nt_case_compare(found, scene, NT_USED);
    if (requests > 0)
        nt_case_compare(found, scene, NT_REQUESTED);
    if (scene->during.figures[NT_STARVED] > 0)
        nt_case_note(found, "The thread pool starved meanwhile. Threads added: %.0f.",
                     scene->during.figures[NT_STARVED]);
    if (!scene->observed->reported->coverage.stated)
        nt_case_note(found, "CPU time is estimated from the threads that were in managed code.");
    return true;
}

const nt_cause nt_cause_cpu_burn = {
    .view = "cpu",
    .gravity = 50,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(cpu_wait) |
                NT_KIND(throttling) | NT_KIND(allocation_churn) | NT_KIND(sync_over_async) |
                NT_KIND(lock_convoy),
    .may_be_routine = true,
    .signs = NT_SIGN(NT_SIGN_CPU) | NT_SIGN(NT_SIGN_STARVATION) | NT_SIGN(NT_SIGN_SLOW_ROUTE) |
             NT_SIGN(NT_SIGN_SLOW_NEW_ROUTE),
    .judge = judge,
};
