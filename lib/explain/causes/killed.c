/* A signal ended it, or it exited with an error while it served requests. */
#include "lib/explain/deaths.h"

/* A command may exit with any status, but a service is not meant to. */
static bool judge(const nt_scene *scene, nt_case *found) {
    if (!nt_deaths_judge_single(scene, found, NT_END_KILLED) &&
        !(scene->during.figures[NT_REQUESTED] > 0 &&
          nt_deaths_judge_single(scene, found, NT_END_FAILED)))
        return false;
    found->harm = 0;
    if (scene->observed->end.oom_kill != NT_OOM_POSSIBLE)
        nt_case_doubt(found, "Nothing says why. See its own log, and that of whoever runs it.");
    return true;
}

const nt_cause nt_cause_killed = {
    .view = "processes",
    .gravity = 25,
    .find = nt_deaths_find,
    .judge = judge,
};
