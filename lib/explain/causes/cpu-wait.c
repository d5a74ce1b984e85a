/* Its threads were ready to run, but others had the CPUs. */
#include "lib/explain/cause.h"

/* A neighbour is to blame if it used this many cores more than before. */
#define NEIGHBOUR_CORES 0.3

/* Where no request was slower, it must have waited this much, or got this much less done. */
#define UNFELT_THREADS 1.5
#define UNFELT_PART 0.7

/* Processes that start together make each other wait for a while. */
#define ABSOLUTE_MIN (15 * NT_SECOND)

/* Sets the neighbour, and returns how many cores that used. */
static double find_neighbour(const nt_scene *scene, nt_case *found) {
    const nt_host *host = scene->observed->host;
    const char *boot_id = nt_observed_process(scene->observed)->identity.boot_id;
    double most = NEIGHBOUR_CORES;
    double cores = 0;

    for (size_t i = 0; i < host->processes.count; i++) {
        const nt_observed *other = host->processes.items[i];
        nt_sum during = {0};
        nt_sum before = {0};

        if (other == scene->observed || nt_overlap(other->reported->span, scene->span) <= 0 ||
            strcmp(nt_observed_process(other)->identity.boot_id, boot_id) != 0)
            continue;

        /* Sums without subjects need no memory. */
        nt_timeline_sum(&other->timeline, scene->span, false, 0, &during);
        if (nt_scene_has_normal(scene))
            nt_timeline_sum(&other->timeline,
                            (nt_interval){scene->span.from - NT_NORMAL_MAX, scene->span.from}, true,
                            0, &before);

        double used = during.figures[NT_USED] / nt_seconds(nt_length(scene->span));
        /* One that has only just begun has nothing but its start-up before. */
        double rise =
            used - nt_ratio(before.figures[NT_USED],
                            NT_MAX(before.figures[NT_ON_CPU], scene->normal.figures[NT_ON_ANY]));
        if (rise > most) {
            most = rise;
            cores = used;
            found->neighbour = other;
        }
    }
    return cores;
}

static bool judge(const nt_scene *scene, nt_case *found) {
    double waiting = nt_scene_rise(scene, NT_RUNNABLE) - nt_scene_rise(scene, NT_THROTTLED);
    double used = nt_scene_rate(scene, NT_USED);
    double usual = nt_sum_rate(&scene->normal, NT_USED);
    bool gets_less = usual >= 0.3 && used <= UNFELT_PART * usual;

    /* Threads that outnumber the CPUs wait for each other, so its own use must not have risen. */
    if (waiting < 0.2 || waiting < used / 2 ||
        (scene->absolute ? used > 0.5 || nt_length(scene->span) < ABSOLUTE_MIN
                         : used > 1.5 * usual + 0.1))
        return false;
    if (scene->slowness <= 0 && !gets_less && waiting < UNFELT_THREADS)
        return false;

    double cores = find_neighbour(scene, found);
    found->incident.may_lie_elsewhere = true;
    nt_case_say(found, "Its threads waited for a CPU");
    if (found->neighbour) {
        const nt_process *neighbour = nt_observed_process(found->neighbour);

        found->incident.culprit = nt_process_name(neighbour);
        nt_case_say(found, ", while its neighbour ");
        nt_incident_put_process(&found->incident.summary, neighbour);
        nt_case_say(found, " used %s cores.", nt_say_number(cores).text);
    } else {
        nt_case_say(found, ", and its own use does not account for that.");
        nt_case_doubt(found, "None of the processes that were read used much more CPU. A program "
                             "that is not recorded may have: see the host's own monitoring.");
    }
    nt_case_compare(found, scene, NT_RUNNABLE);
    nt_case_compare(found, scene, NT_USED);
    return true;
}

const nt_cause nt_cause_cpu_wait = {
    .view = "threads",
    .gravity = 40,
    .explains =
        NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KIND(gc_pause) | NT_KIND(lock_convoy),
    .signs = NT_SIGN(NT_SIGN_RUNNABLE),
    .judge = judge,
};
