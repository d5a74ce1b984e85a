#include "lib/explain/deaths.h"

/* A loop has at least this many like deaths. */
#define LOOP_MIN 3

/* A service may have this many other processes between two deaths of a loop. */
#define BETWEEN_MAX 8

/* Any process allocates a little, so samples of less say nothing of what filled its memory. */
#define SAMPLED_MIN (8.0 * NT_MIB)

static int64_t death_of(const nt_observed *observed) {
    return observed->end.fact.span.until;
}

/* Returns the service's process before or after this one that died in the same way, or NULL. */
static const nt_observed *like_death(const nt_observed *observed, bool later) {
    const nt_observed *other = observed;

    for (size_t i = 0; i < BETWEEN_MAX && (other = later ? other->later : other->earlier); i++)
        if (other->end.how == observed->end.how && other->end.crash == observed->end.crash &&
            other->end.fact.culprit == observed->end.fact.culprit)
            return llabs(death_of(other) - death_of(observed)) <= NT_LOOP_GAP ? other : NULL;
    return NULL;
}

/*
 * Looks at up to `reach` deaths on either side. Replicas that die together are no loop, and nor is
 * one of which the range has a single death.
 */
static bool find_loop(const nt_observed *observed, size_t reach, struct nt_crash_loop *loop) {
    size_t before = 0;

    *loop = (struct nt_crash_loop){.first = observed};
    if (observed->end.how <= NT_END_CLEAN)
        return false;
    for (const nt_observed *earlier; before < reach && (earlier = like_death(loop->first, false));
         before++)
        loop->first = earlier;
    for (const nt_observed *each = loop->first; each && loop->deaths / 2 <= reach;
         each = like_death(each, true)) {
        loop->deaths++;
        loop->in_range += death_of(each) >= observed->host->range.from;
        loop->restarts +=
            each->reported->span.from >= death_of(loop->first) - NT_SECOND && each != loop->first;
    }
    return loop->restarts >= LOOP_MIN - 1 && loop->in_range > 1;
}

bool nt_deaths_ends_loop(const nt_observed *observed, struct nt_crash_loop *loop) {
    return !like_death(observed, true) && find_loop(observed, SIZE_MAX, loop);
}

bool nt_deaths_may_be_in_loop(const nt_observed *observed) {
    return observed->end.how > NT_END_CLEAN &&
           (like_death(observed, false) || like_death(observed, true));
}

bool nt_deaths_find(const nt_observed *observed, size_t index, nt_interval *span) {
    *span = observed->end.fact.span;
    return index == 0 && observed->end.how > NT_END_CLEAN;
}

/* A crash that left no stack has only its signal, and what ran before it. */
static void note_clues(const nt_scene *scene, nt_case *found) {
    const nt_tally *method = nt_scene_riser(scene, NT_BY_METHOD, NT_ON_SAMPLES, NULL);

    if (scene->observed->end.signal)
        nt_case_say(found, " %s.", scene->observed->end.signal);
    if (method && nt_scene_is_own(scene, method))
        nt_case_note(found,
                     "Its last CPU samples rose most in %s, which need not be where it crashed.",
                     method->name);
}

void nt_deaths_describe(const nt_scene *scene, nt_case *found) {
    const nt_observed *observed = scene->observed;
    const nt_fact *fact = &observed->end.fact;
    const nt_tally *objects = nt_scene_riser(scene, NT_BY_OBJECT, NT_ON_GC, NULL);
    double requests = nt_scene_rate(scene, NT_REQUESTED);
    bool lacked_memory =
        observed->end.how == NT_END_OUT_OF_MEMORY || observed->end.crash == NT_CRASH_OUT_OF_MEMORY;

    found->incident.culprit = fact->culprit && *fact->culprit ? fact->culprit : NULL;
    found->incident.stack = fact->stack;
    found->incident.ongoing = false;
    if (observed->end.how == NT_END_OUT_OF_MEMORY) {
        nt_case_say(found, "The kernel %skilled it for lack of memory%s",
                    observed->end.oom_kill == NT_OOM_LIKELY ? "most likely " : "",
                    observed->end.oom_limit);
        /* An Exit of the first release has no limit. */
        if (!*observed->end.oom_limit && observed->memory.limit)
            nt_case_say(found, ", under a limit of %s",
                        nt_say_size((double)observed->memory.limit).text);
    } else if (observed->end.how == NT_END_CRASHED) {
        found->incident.variant = nt_crash_kind_name(observed->end.crash);
        nt_case_say(found, "It crashed: %s", fact->text);
    } else {
        nt_case_say(found, "%s%s", observed->end.crash ? "It crashed or was killed: " : "",
                    fact->text);
    }
    nt_case_end_sentence(found);
    if (observed->end.how != NT_END_CRASHED &&
        (observed->end.oom_kill == NT_OOM_LIKELY || observed->end.oom_kill == NT_OOM_POSSIBLE))
        nt_case_doubt(found,
                      "The kernel killed a process for lack of memory around then. Only its log "
                      "says whether it was this one, and the recording lacks that: see 'dmesg'.");
    if (observed->end.how == NT_END_CRASHED && !(fact->stack && fact->stack->count))
        note_clues(scene, found);
    if (lacked_memory && objects && !found->incident.culprit && objects->amount >= SAMPLED_MIN) {
        nt_case_blame(found, objects);
        nt_case_say(found, " It had been allocating above all %s.", objects->name);
    }
    if (lacked_memory && observed->memory.peak)
        nt_case_note(found, "Resident memory was last seen to reach %s.%s",
                     nt_say_size((double)observed->memory.peak).text, nt_observed_excess(observed));
    if (observed->reported->started)
        nt_case_note(
            found, "It had run for %s.",
            nt_say_time(nt_seconds(death_of(observed) - observed->reported->started)).text);
    nt_buf_put_text(&found->incident.felt, "The process ended");
    if (requests > 0)
        nt_buf_printf(&found->incident.felt, ", while it was taking %s requests a second",
                      nt_say_number(requests).text);
    nt_buf_put_u8(&found->incident.felt, '.');
    found->harm = requests > 0 ? 1 : 0.5;
    if (!lacked_memory)
        found->explains &= ~(NT_KINDS_OF_GROWTH | NT_KINDS_OF_GARBAGE);
}

bool nt_deaths_judge_single(const nt_scene *scene, nt_case *found, nt_end how) {
    struct nt_crash_loop loop;

    /* A loop can have thousands of deaths, so each first looks only at those near it. */
    if (scene->observed->end.how != how || find_loop(scene->observed, BETWEEN_MAX, &loop) ||
        find_loop(scene->observed, SIZE_MAX, &loop))
        return false;
    nt_deaths_describe(scene, found);
    if (loop.first != scene->observed)
        nt_case_note(found, "An earlier process of the service had ended in the same way.");
    return true;
}
