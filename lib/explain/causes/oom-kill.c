/* The kernel killed it for lack of memory. */
#include "lib/explain/deaths.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    return nt_deaths_judge_single(scene, found, NT_END_OUT_OF_MEMORY);
}

const nt_cause nt_cause_oom_kill = {
    .view = "memory",
    .gravity = 95,
    .explains = NT_KINDS_BEFORE_DEATH | NT_KIND(blocking_io),
    .find = nt_deaths_find,
    .judge = judge,
};
