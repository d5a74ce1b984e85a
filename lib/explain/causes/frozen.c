/* None of its threads could run. */
#include "lib/explain/cause.h"

static bool find(const nt_observed *observed, size_t index, nt_interval *span) {
    if (index < observed->freezes.count)
        *span = observed->freezes.items[index].span;
    return index < observed->freezes.count;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    const char *by = scene->observed->freezes.items[scene->index].culprit;
    bool by_cgroup = strcmp(by, NT_FROZEN_BY_CGROUP) == 0;
    double requests = nt_sum_rate(&scene->normal, NT_REQUESTED);

    found->incident.variant = by_cgroup ? NT_FROZEN_BY_CGROUP : NT_FROZEN_BY_SIGNAL;
    nt_case_say(found, "It was frozen for at least %s: %s.",
                nt_say_time(nt_seconds(nt_length(scene->span))).text,
                by_cgroup ? "its cgroup's freezer held it, as when a container is paused"
                          : "a signal such as SIGSTOP, or a debugger, had stopped it");
    nt_case_note(found, "It used no CPU time, and the kernel showed it as %s.",
                 by_cgroup ? "frozen" : "stopped");
    nt_buf_put_text(&found->incident.felt, "It did nothing");
    if (requests > 0)
        nt_buf_printf(&found->incident.felt, ", and normally takes %s requests a second",
                      nt_say_number(requests).text);
    nt_buf_put_u8(&found->incident.felt, '.');
    found->harm = requests > 0 ? 1 : 0.5;
    return true;
}

const nt_cause nt_cause_frozen = {
    .view = "processes",
    .gravity = 65,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(gc_pause) |
                NT_KIND(lock_convoy) | NT_KIND(cpu_wait) | NT_KIND(failing_dependency) |
                NT_KIND(exception_storm),
    .find = find,
    .judge = judge,
};
