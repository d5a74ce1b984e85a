/* Memory grew outside the managed heap. */
#include "lib/explain/leaks.h"

/* New native memory is touched as it is taken, and the samples of those page faults tell where. */
static const nt_tally *find_toucher(const nt_scene *scene) {
    const nt_tally *toucher = NULL;
    double most = 0;

    for (const nt_tally *each = NULL; (each = nt_sum_next(&scene->during, NT_BY_METHOD, each));) {
        const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_METHOD, each->name);
        double rise = nt_ratio(each->flagged, scene->during.figures[NT_ON_SAMPLES]) -
                      nt_ratio(usual->flagged, scene->normal.figures[NT_ON_SAMPLES]);

        if (rise > most && each->flagged > each->amount / 2 && nt_scene_is_own(scene, each)) {
            most = rise;
            toucher = each;
        }
    }
    return toucher;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_growth *growth = nt_leaks_growth(scene, NT_GROWTH_NATIVE, NT_GROWTH_NATIVE);
    const nt_tally *toucher = find_toucher(scene);

    if (!growth)
        return false;
    nt_leaks_describe(scene, found, "Native memory, outside the managed heap,", growth);
    nt_case_say(found, ".");
    if (toucher) {
        nt_case_blame(found, toucher);
        nt_case_say(found, " %s may be taking it.", toucher->name);
        nt_case_note(
            found,
            "Its time in native code and the kernel rose most, on the evidence of %.0f CPU %s.",
            toucher->count, toucher->count < 1.5 ? "sample" : "samples");
    }
    nt_case_doubt(found, "Native allocations are not recorded. Look at native libraries, "
                         "Marshal.AllocHGlobal, and objects that are not disposed.");
    return true;
}

const nt_cause nt_cause_native_leak = {
    .view = "memory",
    .gravity = 54,
    .explains = NT_KIND(memory_growth),
    .find = nt_leaks_find,
    .judge = judge,
};
