/* It threw far more exceptions than it used to, or enough to fail its requests. */
#include "lib/explain/cause.h"

#define THROWN_MIN 5

/* Throwing takes up to about this much CPU time, with its recording. */
#define CPU_EACH 0.0005

static bool judge(const nt_scene *scene, nt_case *found) {
    double rate;
    const nt_tally *thrown = nt_scene_riser(scene, NT_BY_EXCEPTION, NT_ON_EXCEPTIONS, &rate);

    if (!thrown || thrown->count < THROWN_MIN ||
        (scene->sign == NT_SIGN_FAILED_REQUESTS && rate < nt_scene_rise(scene, NT_FAILED) / 4))
        return false;

    const nt_frame *site =
        thrown->stack ? nt_stack_snapshot_site(&scene->observed->host->shared.stacks, thrown->stack)
                      : NULL;
    nt_case_blame(found, thrown);
    nt_case_say(
        found, "%s was thrown %s times a second%s%s.", thrown->name,
        nt_say_number(nt_ratio(thrown->count, scene->during.figures[NT_ON_EXCEPTIONS])).text,
        site ? ", mostly under " : "", site ? site->readable : "");

    const char *message = nt_observed_message(scene->observed, thrown);
    if (message)
        nt_case_note(found, "The first message from there was \"%s\".", message);
    nt_case_compare(found, scene, NT_THROWN);

    /* A storm that is shed goes on unseen, for at least as long as its CPU time does. */
    if (scene->observed->reported->coverage.broken & NT_TOPIC(NT_TOPIC_EXCEPTIONS)) {
        found->may_go_on = true;
        nt_case_doubt(found, "Exceptions were over their budget, so it may have lasted longer "
                             "than it was seen. 'exception_rate = off' records all.");
    }
    if (nt_scene_rise(scene, NT_USED) > 0.25 + CPU_EACH * nt_scene_rise(scene, NT_THROWN))
        found->explains &= ~(NT_KINDS_OF_CPU | NT_KIND(allocation_churn));

    /* Clients that give up cancel their requests, which is an effect of whatever made them wait. */
    if (strstr(thrown->name, "Cancel") || strstr(thrown->name, "Timeout")) {
        found->explains = NT_KIND(unexplained);
        found->is_symptom = true;
    }
    return true;
}

const nt_cause nt_cause_exception_storm = {
    .view = "exceptions",
    .gravity = 48,
    .explains = NT_KIND(unexplained) | NT_KINDS_OF_CPU | NT_KIND(allocation_churn),
    .signs = NT_SIGN(NT_SIGN_EXCEPTIONS) | NT_SIGN(NT_SIGN_FAILED_REQUESTS),
    .judge = judge,
};
