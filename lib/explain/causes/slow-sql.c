/* Its commands to a database took longer. */
#include "lib/explain/slow-calls.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    return nt_slow_calls_judge(scene, found, NT_BY_SQL);
}

const nt_cause nt_cause_slow_sql = {
    .view = "requests",
    .gravity = 46,
    .explains = NT_KINDS_OF_DELAY | NT_KIND(cpu_wait),
    .signs = NT_SIGN(NT_SIGN_SLOW_SQL),
    .judge = judge,
};
