#include "lib/explain/slow-calls.h"

#define CALLS_MIN 2.5

/* A process that is itself held up makes calls seem slower, but hardly by more than this. */
#define OWN_DELAY_MAX 0.15

/* Returns by how much most other calls were slower, or a negative number if there were too few. */
static double delay_of_others(const nt_scene *scene, const nt_tally *slow) {
    double least = -1;

    for (size_t i = 0; i < scene->during.count; i++) {
        const nt_tally *call = &scene->during.tallies[i];
        const nt_tally *usual = nt_sum_find(&scene->normal, call->subject, call->name);

        if ((call->subject == NT_BY_HTTP || call->subject == NT_BY_SQL) && call != slow &&
            call->count >= 5 && usual->count >= 5) {
            double delay = NT_MAX(nt_tally_mean(call) - nt_tally_mean(usual), 0);

            least = least < 0 ? delay : NT_MIN(least, delay);
        }
    }
    return least;
}

/* A call to the process itself is slow because of another, if that has lost half as much time. */
static const nt_tally *slowest_call(const nt_scene *scene, nt_subject subject) {
    const nt_tally *slowest = nt_scene_slowest(scene, subject, true);

    if (!slowest || subject != NT_BY_HTTP || !nt_observed_answers(scene->observed, slowest->name))
        return slowest;

    double most = nt_signs_slowness(slowest, &scene->normal, true) / 2;
    for (const nt_tally *call = NULL; (call = nt_sum_next(&scene->during, subject, call));) {
        double slowness = nt_signs_slowness(call, &scene->normal, true);

        if (slowness > most && call->route && !nt_observed_answers(scene->observed, call->name)) {
            most = slowness;
            slowest = call;
        }
    }
    return slowest;
}

bool nt_slow_calls_judge(const nt_scene *scene, nt_case *found, nt_subject subject) {
    const nt_tally *call = slowest_call(scene, subject);
    const nt_tally *usual = call ? nt_sum_find(&scene->normal, subject, call->name) : NULL;

    /* A new call that no request waits for may be a long poll. */
    if (!call || call->count < CALLS_MIN || (subject == NT_BY_HTTP && !usual->name && !call->route))
        return false;
    nt_case_blame(found, call);
    nt_case_say(found, subject == NT_BY_HTTP ? "Calls to %s " : "The command %s ", call->name);
    nt_scene_put_latency(&found->incident.summary, scene, call);
    nt_case_say(found, ".");
    nt_case_note(found, "There were %.0f of them, and the longest took %s.", call->count,
                 nt_say_time(call->most).text);
    if (subject == NT_BY_HTTP)
        found->call = call->name;

    double delay = nt_tally_mean(call) - nt_tally_mean(usual);
    double others = delay_of_others(scene, call);
    if (others >= 0 && others < delay / 10) {
        nt_case_note(found, "Other calls kept their pace, so the process itself was not slow.");
        found->resists = NT_KINDS_OF_CPU | NT_KINDS_OF_GARBAGE;
    } else if (delay > OWN_DELAY_MAX && nt_scene_rise(scene, NT_RUNNABLE) < 1) {
        found->resists = NT_KIND(cpu_wait);
    } else {
        found->explains &= ~NT_KIND(cpu_wait);
    }
    return true;
}
