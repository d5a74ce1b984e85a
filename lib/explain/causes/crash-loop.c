/* A service kept dying in the same way, and being started again. */
#include "lib/explain/deaths.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    struct nt_crash_loop loop;

    if (!nt_deaths_ends_loop(scene->observed, &loop))
        return false;
    found->incident.span.from = NT_MIN(loop.first->end.fact.span.until, found->incident.span.until);
    nt_case_say(found, "It died %zu times in %s, and was started again in between. ", loop.deaths,
                nt_say_time(nt_seconds(nt_length(found->incident.span))).text);
    nt_deaths_describe(scene, found);
    found->origin = loop.first;
    return true;
}

const nt_cause nt_cause_crash_loop = {
    .view = "processes",
    .gravity = 110,
    .explains = NT_KINDS_BEFORE_DEATH | NT_KIND(exception_storm),
    .find = nt_deaths_find,
    .judge = judge,
};
