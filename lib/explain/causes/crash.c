/* It crashed. */
#include "lib/explain/deaths.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    return nt_deaths_judge_single(scene, found, NT_END_CRASHED);
}

const nt_cause nt_cause_crash = {
    .view = "exceptions",
    .gravity = 90,
    .explains = NT_KINDS_BEFORE_DEATH | NT_KIND(exception_storm),
    .find = nt_deaths_find,
    .judge = judge,
};
