/* Threads queued for a lock. */
#include "lib/explain/cause.h"

/* A holder burns one core at most, and its waiters spin a little. */
#define HOLDER_CORES 1.5

/* An event names only the last known holder, so one sight of it in unrelated code is no proof. */
#define SIGHTINGS_MIN 0.4

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *waiter = nt_scene_riser(scene, NT_BY_WAITER, NT_ON_LOCKS, NULL);
    const nt_tally *holder = nt_scene_riser(scene, NT_BY_HOLDER, NT_LOOKS, NULL);
    double waiting = nt_scene_rise(scene, NT_LOCKED);

    if (!waiter)
        return false;
    nt_case_blame(found, waiter);
    nt_case_say(found, "Threads queued for a lock in %s", waiter->name);
    if (holder && holder->amount >= SIGHTINGS_MIN) {
        found->incident.culprit = holder->name;
        found->incident.stack = holder->stack;
        nt_case_say(found, ", while its holder was %sin %s",
                    holder->flagged >= holder->count ? "probably " : "", holder->name);
        nt_case_note(
            found, "Stack snapshots that show the holder there: %.0f. Waiters in them: up to %.0f.",
            holder->count, holder->most);
    } else {
        if (holder)
            nt_case_note(found,
                         "Its last known holder was seen once in %s, and may have let go by then.",
                         holder->name);
        nt_case_doubt(found, "No stack snapshot surely shows the holder. Run 'nettrace stacks' "
                             "while it lasts, or add the profile 'sampling'.");
    }
    nt_case_say(found, ".");
    nt_case_compare(found, scene, NT_LOCKED);
    nt_case_note(found, "The longest wait there was %s.", nt_say_time(waiter->most).text);

    /* Any lock queues up while its holder is kept from running. */
    if (waiting <= nt_scene_rise(scene, NT_RUNNABLE) || nt_scene_rise(scene, NT_PAUSED) > 0.2)
        found->explains = NT_KINDS_OF_DELAY;
    else
        found->resists = NT_KINDS_OF_CPU | NT_KIND(gc_pause);
    if (nt_scene_rise(scene, NT_USED) > HOLDER_CORES)
        found->explains &= ~NT_KIND(cpu_burn);
    return true;
}

const nt_cause nt_cause_lock_convoy = {
    .view = "contention",
    .gravity = 50,
    .explains = NT_KINDS_OF_DELAY | NT_KINDS_OF_SLOW_CALLS | NT_KINDS_OF_CPU |
                NT_KIND(blocking_io) | NT_KIND(sync_over_async),
    .signs = NT_SIGN(NT_SIGN_LOCKS),
    .judge = judge,
};
