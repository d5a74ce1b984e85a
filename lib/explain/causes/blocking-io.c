/* Threads were blocked in file I/O. */
#include "lib/explain/blocked.h"

static bool judge(const nt_scene *scene, nt_case *found) {
    double threads;
    const nt_tally *site = nt_blocked_find(scene, NT_BY_FILE_WAIT, 0.5, &threads);
    const nt_tally *user = nt_scene_riser(scene, NT_BY_FILE_USER, NT_ON_SAMPLES, NULL);

    if (!site && scene->sign != NT_SIGN_IO)
        return false;
    if (site) {
        nt_case_say(found, "%s kept threads blocked in file I/O.", site->name);
    } else if (user) {
        nt_case_blame(found, user);
        nt_case_say(found, "Threads were blocked in file I/O, probably under %s.", user->name);
        nt_case_note(found, "No stack snapshot caught them, but CPU samples show it using files.");
    } else {
        nt_case_say(found, "Threads were blocked in I/O, for a file or for swapped-out memory.");
        nt_blocked_doubt_place(found);
    }
    if (nt_scene_rate(scene, NT_IN_IO) >= 0.1)
        nt_case_compare(found, scene, NT_IN_IO);
    nt_blocked_note(scene, found, site, threads);
    if (nt_scene_rise(scene, NT_USED) > NT_MAX(threads, nt_scene_rise(scene, NT_IN_IO)) + 0.5)
        found->explains &= ~(NT_KIND(cpu_burn) | NT_KIND(allocation_churn));
    return true;
}

const nt_cause nt_cause_blocking_io = {
    .view = "threads",
    .gravity = 48,
    .explains =
        NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU | NT_KIND(allocation_churn),
    .signs = NT_SIGNS_OF_BLOCKING | NT_SIGN(NT_SIGN_IO),
    .judge = judge,
};
