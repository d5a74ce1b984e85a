/* Says what the users of a service felt during an episode, as far as its requests show that. */
#include "lib/explain/cause.h"

/* Requests have fallen off if there are at most this part of the normal number. */
#define FALLEN_PART 0.5
#define FALLEN_COUNT_MIN 20

/* Each of these appends a sentence if it has something to say, and returns the harm. */

static double describe_failed(nt_buf *out, const nt_scene *scene) {
    const nt_sum *during = &scene->during;
    double failed = during->figures[NT_FAILED];
    double share = nt_ratio(failed, NT_MAX(during->figures[NT_REQUESTED], failed));
    double usual = nt_ratio(scene->normal.figures[NT_FAILED], scene->normal.figures[NT_REQUESTED]);

    if (failed < 1 || share < 2 * usual)
        return 0;
    nt_buf_printf(out, "%.0f of %.0f recorded requests failed", failed,
                  NT_MAX(during->figures[NT_REQUESTED], failed));

    const nt_tally *worst = NULL;
    for (const nt_tally *route = NULL; (route = nt_sum_next(during, NT_BY_ROUTE, route));)
        if (route->flagged >= 1 && (!worst || route->flagged > worst->flagged))
            worst = route;
    if (worst)
        nt_buf_printf(out, ", most often for %s: %.0f%% of those", worst->name,
                      100 * nt_ratio(worst->flagged, worst->count));
    nt_buf_put_text(out, ". ");
    return NT_MIN(0.4 + 2 * share, 1);
}

static double describe_hung(nt_buf *out, const nt_scene *scene) {
    const nt_tally *worst = NULL;

    for (const nt_tally *hung = NULL; (hung = nt_sum_next(&scene->during, NT_BY_HUNG, hung));)
        if (nt_scene_has_normal(scene) && nt_signs_is_hanging(hung, &scene->normal) &&
            hung->flagged >= 1 && (!worst || hung->flagged > worst->flagged))
            worst = hung;
    if (!worst)
        return 0;
    nt_buf_printf(out, "%.0f %s for %s had no answer when last seen, after up to %s. ",
                  worst->flagged, worst->flagged < 1.5 ? "request" : "requests", worst->name,
                  nt_say_time(worst->most).text);
    return NT_MIN(0.5 + worst->flagged / 20, 1);
}

static double describe_slow(nt_buf *out, const nt_scene *scene, const nt_tally *slowest) {
    size_t others = 0;

    if (!slowest)
        return 0;
    for (const nt_tally *route = NULL; (route = nt_sum_next(&scene->during, NT_BY_ROUTE, route));)
        others += route != slowest && nt_signs_slowness(route, &scene->normal, false) > 0;
    nt_buf_printf(out, "%s ", slowest->name);
    nt_scene_put_latency(out, scene, slowest);
    if (others)
        nt_buf_printf(out, "; %zu more %s slow", others,
                      nt_plural(others, "route was", "routes were"));
    nt_buf_put_text(out, ". ");
    return 0.2 + 0.6 * scene->new_slowness / (scene->new_slowness + 1);
}

/* A request that is still queued has no event, so a stall may show only as fewer requests. */
static double describe_fallen(nt_buf *out, const nt_scene *scene) {
    double usual = nt_sum_rate(&scene->normal, NT_REQUESTED);
    double rate = nt_scene_rate(scene, NT_REQUESTED);

    if (rate > FALLEN_PART * usual ||
        usual * scene->during.figures[NT_ON_REQUESTS] < FALLEN_COUNT_MIN)
        return 0;
    nt_buf_printf(out, "Throughput fell to %s requests a second, from %s. ",
                  nt_say_number(rate).text, nt_say_number(usual).text);
    return 0.5 * (1 - rate / usual);
}

static bool serves_nothing(const nt_scene *scene) {
    const nt_observed *observed = scene->observed;

    return !observed->has_served && scene->during.figures[NT_ON_REQUESTS] > 0 &&
           observed->reported->coverage.stated && !observed->host->shared.filtered;
}

void nt_case_describe_felt(nt_case *found, const nt_scene *scene) {
    const nt_tally *slowest = nt_scene_slowest(scene, NT_BY_ROUTE, true);
    const nt_tally all = nt_sum_total(&scene->during, NT_BY_ROUTE);
    const nt_tally earlier = nt_sum_total(&scene->earlier, NT_BY_ROUTE);
    nt_buf *out = &found->incident.felt;
    double harms[4];

    if (out->size)
        return;
    harms[0] = describe_failed(out, scene);
    harms[1] = describe_hung(out, scene);
    harms[2] = describe_slow(out, scene, slowest);
    harms[3] = describe_fallen(out, scene);
    for (size_t i = 0; i < NT_COUNT(harms); i++)
        found->harm = NT_MAX(found->harm, harms[i]);
    if (out->size)
        out->size--;
    else if (serves_nothing(scene))
        nt_buf_put_text(out, "It served no requests, then or at any other time that was read.");
    else if (all.count < 1)
        nt_buf_put_text(out, "Unknown: no request was recorded in this time.");
    else if (earlier.count >= 1)
        nt_buf_printf(out, "Requests took %s on average, against %s before.",
                      nt_say_time(nt_tally_mean(&all)).text,
                      nt_say_time(nt_tally_mean(&earlier)).text);
    else if (!nt_scene_has_normal(scene))
        nt_buf_printf(out, "Requests took %s on average. There is no earlier time to compare with.",
                      nt_say_time(nt_tally_mean(&all)).text);
    else
        nt_buf_put_text(out, "No route was seen to be clearly slower, or to fail more.");
}
