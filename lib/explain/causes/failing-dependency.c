/* Its calls to a database or to another service failed. */
#include "lib/explain/cause.h"

#define FAILURES_MIN 5

/* Not every runtime gives a call's status, but code that checks it throws one of these. */
static const char *const callers_exceptions[] = {
    "System.Net.Http.", "System.Net.Sockets.SocketException", "Npgsql.",
    "Microsoft.Data.SqlClient.", "Grpc.Core.RpcException"};

/* At this rate of failure, the normal would have had a few too, if it had been the same. */
static bool is_news(const nt_scene *scene, const nt_tally *failing) {
    double share = nt_ratio(failing->flagged, failing->count);

    return share >= 0.5 ||
           share * nt_sum_find(&scene->normal, failing->subject, failing->name)->count >= 3;
}

static const nt_tally *find_failing(const nt_scene *scene, nt_subject subject) {
    const nt_tally *worst = NULL;

    for (const nt_tally *each = NULL; (each = nt_sum_next(&scene->during, subject, each));)
        if (each->flagged >= FAILURES_MIN && nt_signs_is_failing(each, &scene->normal) &&
            is_news(scene, each) && (!worst || each->flagged > worst->flagged))
            worst = each;
    return worst;
}

/* Returns the call to a dependency that failed most, or else the commonest that a route made. */
static const nt_tally *find_call(const nt_scene *scene, const char *dependency, const char *route) {
    const nt_tally *best = NULL;

    for (size_t i = 0; i < scene->during.count; i++) {
        const nt_tally *call = &scene->during.tallies[i];

        if ((call->subject != NT_BY_HTTP && call->subject != NT_BY_SQL) ||
            (dependency ? !nt_span_starts_with(nt_span_of(call->name), dependency)
                        : call->route != route))
            continue;
        if (!best || (dependency ? call->flagged > best->flagged : call->count > best->count))
            best = call;
    }
    return best;
}

static bool judge_exceptions(const nt_scene *scene, nt_case *found, const nt_tally *thrown) {
    size_t i = 0;

    while (thrown && i < NT_COUNT(callers_exceptions) &&
           !nt_span_starts_with(nt_span_of(thrown->name), callers_exceptions[i]))
        i++;
    if (!thrown || thrown->count < FAILURES_MIN || i == NT_COUNT(callers_exceptions))
        return false;

    const nt_tally *call = find_call(scene, NULL, thrown->route);
    nt_case_blame(found, thrown);
    found->incident.stack = NULL;
    found->call = call ? call->name : "";
    nt_case_say(found, "Calls failed with %s%s%s.", thrown->name,
                call ? ", probably those to " : "", found->call);
    nt_case_compare(found, scene, NT_THROWN);
    return true;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *thrown = nt_scene_riser(scene, NT_BY_EXCEPTION, NT_ON_EXCEPTIONS, NULL);
    const nt_tally *failing = find_failing(scene, NT_BY_DEPENDENCY);

    /* A client tries each of a host's addresses, so a failed connect alone means little. */
    if (!failing && !scene->absolute && nt_scene_rise(scene, NT_THROWN) > 0)
        failing = find_failing(scene, NT_BY_CONNECT);
    if (!failing)
        return scene->sign != NT_SIGN_FAILED_CONNECTS && judge_exceptions(scene, found, thrown);

    const nt_tally *usual = nt_sum_find(&scene->normal, failing->subject, failing->name);
    const nt_tally *call = find_call(scene, failing->name, NULL);
    nt_case_blame(found, failing);
    found->call = call && call->flagged > 0 ? call->name : failing->name;
    nt_case_say(found, "%.0f of %.0f %s to %s failed", failing->flagged, failing->count,
                failing->subject == NT_BY_CONNECT ? "attempts to connect" : "calls", failing->name);
    if (found->call != failing->name)
        nt_case_say(found, ", above all %s", found->call);
    nt_case_say(found, ".");
    if (usual->name)
        nt_case_note(found, "Normally %.0f of %.0f failed.", usual->flagged, usual->count);
    if (thrown && thrown->count >= failing->flagged / 2) {
        found->incident.stack = thrown->stack;
        nt_case_note(found, "It threw %s %.0f times meanwhile.", thrown->name, thrown->count);
    }

    if (call && nt_signs_slowness(call, &scene->normal, false) > 0)
        nt_case_note(found, "They took %s on average, so they may have timed out.",
                     nt_say_time(nt_tally_mean(call)).text);
    if (thrown && thrown->count > 20 * failing->flagged)
        found->explains &= ~NT_KIND(exception_storm);
    return true;
}

const nt_cause nt_cause_failing_dependency = {
    .view = "requests",
    .gravity = 50,
    .explains =
        NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(exception_storm) | NT_KIND(n_plus_one),
    .signs = NT_SIGN(NT_SIGN_FAILED_CALLS) | NT_SIGN(NT_SIGN_FAILED_CONNECTS) |
             NT_SIGN(NT_SIGN_EXCEPTIONS) | NT_SIGN(NT_SIGN_FAILED_REQUESTS),
    .judge = judge,
};
