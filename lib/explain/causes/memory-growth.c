/* Memory grew, and nothing tells whether in the managed heap. */
#include "lib/explain/leaks.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_growth *growth = nt_leaks_growth(scene, NT_GROWTH_UNDECIDED, NT_GROWTH_UNDECIDED);

    if (!growth)
        return false;
    nt_leaks_describe(scene, found, "Resident memory", growth);
    nt_case_say(found, ", and the evidence does not decide whether in the heap or outside it.");
    if (scene->observed->host->shared.filtered)
        nt_case_doubt(found, "Collections may have been cut out. Explain the whole trace.");
    else
        nt_case_doubt(found,
                      "No collection ran. Add the profile 'allocations', or see 'nettrace heap'.");
    return true;
}

const nt_cause nt_cause_memory_growth = {
    .view = "memory",
    .gravity = 30,
    .find = nt_leaks_find,
    .judge = judge,
};
