/* Its calls to another service took longer. */
#include "lib/explain/slow-calls.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    return nt_slow_calls_judge(scene, found, NT_BY_HTTP);
}

const nt_cause nt_cause_slow_dependency = {
    .view = "requests",
    .gravity = 45,
    .explains = NT_KINDS_OF_DELAY | NT_KIND(cpu_wait),
    .signs = NT_SIGN(NT_SIGN_SLOW_HTTP),
    .judge = judge,
};
