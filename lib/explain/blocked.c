#include "lib/explain/blocked.h"

const nt_tally *nt_blocked_find(const nt_scene *scene, nt_subject subject, double least,
                                double *threads) {
    const nt_tally *site = nt_scene_riser(scene, subject, NT_LOOKS, threads);
    double all = 0;

    for (nt_subject each = NT_BY_TASK_WAIT; each <= NT_BY_OTHER_WAIT; each++)
        all += nt_ratio(nt_sum_total(&scene->during, each).amount, scene->during.figures[NT_LOOKS]);

    /* A starved pool has few threads to block, but otherwise each slow request must have one. */
    if (scene->during.figures[NT_STARVED] <= 0 && scene->sign != NT_SIGN_IO)
        least = NT_MAX(least, scene->new_slowness / 4);
    return *threads >= NT_MAX(least, all / 4) ? site : NULL;
}

/*
 * Returns the most threads that a look saw there, since one from after the fault would halve a
 * mean. A pool that has grown enough no longer starves, so it lasts while looks go on showing them.
 */
static double follow_looks(const nt_scene *scene, nt_case *found, const nt_tally *site,
                           double mean) {
    const nt_timeline *timeline = &scene->observed->timeline;
    const nt_interval span = scene->span;
    double most = mean;

    for (size_t i = 0; i < timeline->slots.count; i++) {
        const nt_slot *slot = &timeline->slots.items[i];
        double threads = nt_ratio(nt_sum_find(&slot->sum, site->subject, site->name)->amount,
                                  slot->sum.figures[NT_LOOKS]);

        if (nt_overlap(slot->span, span) > -NT_LOOK_MARGIN)
            most = NT_MAX(most, threads);
        if (slot->span.until > span.until && threads >= NT_MAX(mean / 2, 1) &&
            slot->span.from < found->incident.span.until + NT_LOOK_MARGIN)
            nt_case_extend(found, slot->span.until);
    }
    return most;
}

void nt_blocked_note(const nt_scene *scene, nt_case *found, const nt_tally *site, double threads) {
    if (site) {
        nt_case_blame(found, site);
        nt_case_note(found, "Threads blocked there, by the stacks that were taken: up to %.0f.",
                     NT_MAX(follow_looks(scene, found, site, threads), 1));
    }
    if (scene->during.figures[NT_STARVED] > 0)
        nt_case_note(found, "The thread pool starved. Threads added: %.0f.",
                     scene->during.figures[NT_STARVED]);
}

void nt_blocked_doubt_place(nt_case *found) {
    nt_case_doubt(found, "No stack shows where. Leave stack_snapshots on, run 'nettrace stacks' "
                         "while it lasts, or add the profile 'sampling'.");
}
