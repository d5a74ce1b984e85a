/* Users felt something, and no other cause accounts for it. */
#include "lib/explain/cause.h"

#define REQUESTS_MIN 5

/* Without a cause to show, a slowdown must be this plain: in each second, and for each request. */
#define SLOWNESS_MIN 0.3
#define DELAY_MIN 0.05

/* Or else a new version must take this many times as long as the one that it replaced. */
#define REGRESSION_FACTOR 10

#define STEPS_MIN 5

static bool judge_slow(const nt_scene *scene, nt_case *found) {
    const nt_tally *route = nt_scene_slowest(scene, NT_BY_ROUTE, false);

    if (!route || route->count < REQUESTS_MIN)
        return false;

    const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_ROUTE, route->name);
    double slowness = nt_signs_slowness(route, &scene->normal, false);
    bool regressed = scene->inherited && nt_signs_deployed_over(scene->observed) &&
                     nt_tally_mean(route) >= REGRESSION_FACTOR * nt_tally_mean(usual);
    if (!regressed && (scene->slowness < SLOWNESS_MIN || slowness < DELAY_MIN * route->count))
        return false;

    /* A busy host does not single out one route. */
    if (regressed &&
        nt_ratio(slowness, scene->during.figures[NT_ON_REQUESTS]) > 0.8 * scene->slowness)
        found->resists = NT_KIND(cpu_wait);
    found->incident.culprit = found->incident.route = route->name;
    nt_case_say(found, "%s was slow", route->name);
    return true;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    static const nt_figure ruled_out[] = {NT_USED, NT_RUNNABLE, NT_PAUSED, NT_LOCKED, NT_REQUESTED};
    const double *figures = scene->during.figures;

    if (scene->sign == NT_SIGN_FAILED_REQUESTS && figures[NT_FAILED] >= REQUESTS_MIN &&
        figures[NT_FAILED] >= (scene->absolute ? figures[NT_REQUESTED] / 4 : 0))
        nt_case_say(found, "Requests failed");
    else if (scene->sign == NT_SIGN_STARVATION && figures[NT_STARVED] >= STEPS_MIN)
        nt_case_say(found, "The thread pool starved");
    else if (scene->sign != NT_SIGN_SLOW_ROUTE || !judge_slow(scene, found))
        return false;
    nt_case_say(found, ", and the evidence does not decide why.");
    for (size_t i = 0; i < NT_COUNT(ruled_out); i++)
        nt_case_compare(found, scene, ruled_out[i]);
    if (scene->sign == NT_SIGN_FAILED_REQUESTS)
        nt_case_doubt(found, "No exception or failed call goes with them. The profile 'app-logs' "
                             "records what the application says.");
    else
        nt_case_doubt(found, "It may have waited for something that sends no event, such as a "
                             "timer, a semaphore, a cache or a driver. Add the profile 'sampling' "
                             "or 'waits' for blocked threads, and 'sql' for other databases.");
    return true;
}

const nt_cause nt_cause_unexplained = {
    .view = "requests",
    .gravity = 20,
    .signs = NT_SIGN(NT_SIGN_SLOW_ROUTE) | NT_SIGN(NT_SIGN_FAILED_REQUESTS) |
             NT_SIGN(NT_SIGN_STARVATION),
    .judge = judge,
};
