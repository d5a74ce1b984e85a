#include "lib/explain/chain.h"

#include <math.h>

/* An effect can seem to begin this much before its cause, and can outlast it by this much. */
#define LEAD (3 * NT_SECOND)
#define LAG (10 * NT_SECOND)

/* The same thing is one incident if it comes back within this time. */
#define RECURRENCE (2 * NT_MINUTE)

/* What comes back this often and is never longer than this is a job, if nobody feels it. */
#define JOB_RUNS_MIN 3
#define JOB_MAX (20 * NT_SECOND)

/* An incident that began earlier must reach this far into the range. */
#define REACH_MIN (2 * NT_SECOND)

/* What began with a deploy can be undone, even where its cause is not known. */
#define DEPLOY_GRAVITY 45

#define EFFECTS_MAX 8

#define KINDS_OF_ENDS (NT_KIND(crash_loop) | NT_KIND(oom_kill) | NT_KIND(crash) | NT_KIND(killed))
#define KINDS_OF_CALLERS (NT_KIND(slow_dependency) | NT_KIND(failing_dependency))

/* These say too little to be the cause of another process's trouble. */
#define KINDS_OF_SYMPTOMS (NT_KIND(unexplained) | NT_KIND(hung_requests) | NT_KIND(memory_growth))

struct link {
    nt_case *found;
    struct link *cause; /* It is NULL for an incident. */
    bool joined;        /* It is the same thing as its cause. */
    size_t runs;
    int64_t longest;
    double seriousness;
};

void nt_cases_deinit(nt_cases *cases) {
    for (size_t i = 0; i < cases->count; i++)
        nt_incident_deinit(&cases->items[i].incident);
    free(cases->items);
}

static bool is_of(const nt_case *found, unsigned kinds) {
    return kinds & (1U << found->kind);
}

static struct link *root_of(struct link *link) {
    while (link->cause)
        link = link->cause;
    return link;
}

static bool coincides(const nt_case *cause, const nt_case *effect) {
    const nt_interval reach = {cause->incident.span.from - LEAD, cause->incident.span.until + LAG};
    const nt_interval span = effect->incident.span;

    /* What ends a process is the last step of what led up to it. */
    if (is_of(cause, KINDS_OF_ENDS) && cause->observed == effect->observed)
        return span.until >= cause->incident.span.until - LAG;
    if (nt_interval_has(reach, span.from) &&
        (cause->may_go_on || is_of(cause, KINDS_OF_ENDS) || is_of(effect, NT_KINDS_OF_DELAY)))
        return true;
    return nt_overlap(cause->incident.span, span) >= 0 &&
           nt_overlap((nt_interval){reach.from, cause->incident.span.until + LEAD}, span) >=
               nt_length(span) / 2;
}

/*
 * A process that takes the CPU from another is the incident if its own users feel it, or if the
 * other's do not. Otherwise the wait is, and it names that neighbour.
 */
static bool explains_across(const nt_case *cause, const nt_case *effect) {
    if (is_of(cause, NT_KIND(cpu_wait)) && cause->neighbour == effect->observed)
        return is_of(effect, NT_KIND(cpu_burn)) && effect->harm <= 0;
    if (is_of(effect, NT_KIND(cpu_wait)) && effect->neighbour == cause->observed)
        return cause->explains & NT_KIND(cpu_wait) && (cause->harm > 0 || effect->harm <= 0);
    if (is_of(cause, KINDS_OF_CALLERS) && is_of(effect, KINDS_OF_SYMPTOMS))
        return nt_observed_answers(effect->observed, cause->call);

    /* A callee is to blame for its caller's wait only if it was itself seen to be held up. */
    return is_of(effect, KINDS_OF_CALLERS) && !is_of(cause, KINDS_OF_SYMPTOMS) &&
           (cause->harm > 0 ||
            is_of(cause, NT_KIND(throttling) | NT_KIND(cpu_burn) | NT_KIND(frozen) |
                             NT_KIND(exception_storm) | NT_KIND(gc_pause) |
                             NT_KIND(sync_over_async) | KINDS_OF_ENDS)) &&
           nt_observed_answers(cause->observed, effect->call);
}

static bool explains(const nt_case *cause, const nt_case *effect) {
    if (!coincides(cause, effect))
        return false;
    if (cause->observed != effect->observed)
        return explains_across(cause, effect);

    /* What had been going on all along does not account for a change. */
    if (cause->absolute && !effect->absolute &&
        cause->incident.span.from < effect->incident.span.from - LAG)
        return false;
    if (effect->is_symptom && cause->explains & NT_KIND(hung_requests))
        return true;
    return is_of(effect, cause->explains) && !is_of(cause, effect->resists);
}

/*
 * Joins the cases that are one thing, as when several signs show it, or it comes back after up to
 * `gap`. The first in order stands for them all. What lies outside `range` stays apart.
 */
static void join(struct link *links, size_t count, int64_t gap, nt_interval range) {
    for (struct link *link = links; link < links + count; link++) {
        for (struct link *first = links; !link->cause && first < link; first++) {
            nt_incident *a = &first->found->incident;
            const nt_incident *b = &link->found->incident;
            int64_t overlap = nt_overlap(a->span, b->span);

            if (first->cause || first->found->kind != link->found->kind ||
                a->process != b->process || overlap < (a->culprit == b->culprit ? -gap : 1) ||
                (overlap < 0 && (nt_overlap(a->span, range) < 0 || nt_overlap(b->span, range) < 0)))
                continue;
            first->runs += overlap < -LEAD;
            first->longest = NT_MAX(first->longest, link->longest);
            first->found->harm = NT_MAX(first->found->harm, link->found->harm);
            a->span = (nt_interval){NT_MIN(a->span.from, b->span.from),
                                    NT_MAX(a->span.until, b->span.until)};
            a->ongoing |= b->ongoing;
            first->found->lasted_until =
                NT_MAX(first->found->lasted_until, link->found->lasted_until);
            link->cause = first;
            link->joined = true;
        }
    }
}

/* The links are in the order of NT_CAUSES. */
static void hang_effects(struct link *links, size_t count) {
    for (struct link *cause = links; cause < links + count; cause++)
        for (struct link *effect = links; !cause->joined && effect < links + count; effect++)
            if (!effect->cause && root_of(cause) != effect && explains(cause->found, effect->found))
                effect->cause = cause;
}

/* Some effects say nothing new, or would blame the wrong thing if they stood alone. */
static bool is_worth_listing(const nt_case *root, const nt_case *effect) {
    const nt_incident *incident = &root->incident;

    for (size_t i = 0; i < incident->effects.count; i++)
        if (incident->effects.items[i].process == effect->incident.process &&
            incident->effects.items[i].kind == effect->incident.kind)
            return false;
    if (incident->effects.count == EFFECTS_MAX ||
        (is_of(effect, NT_KIND(unexplained) | NT_KIND(cpu_wait)) &&
         effect->neighbour != root->observed))
        return false;
    if (effect->observed != root->observed)
        return true;
    if (is_of(root, NT_KIND(deadlock)) && is_of(effect, NT_KIND(lock_convoy)))
        return false;
    return !is_of(effect, NT_KIND(hung_requests)) &&
           (!effect->incident.culprit || effect->incident.culprit != incident->culprit);
}

static int add_effect(nt_case *root, nt_case *effect) {
    nt_incident *incident = &root->incident;

    /* If an effect in the same process did more harm, it says better what the users felt. */
    if (effect->harm > root->harm && effect->observed == root->observed &&
        !is_of(root, KINDS_OF_ENDS)) {
        const nt_buf felt = incident->felt;

        incident->felt = effect->incident.felt;
        effect->incident.felt = felt;
    }
    root->harm = NT_MAX(root->harm, effect->harm);
    root->is_asked_about |= effect->is_asked_about;

    /* Running out of memory is only the end of a leak, which is what there is to mend. */
    if (is_of(root, KINDS_OF_ENDS) && is_of(effect, NT_KINDS_OF_GROWTH)) {
        nt_case_say(root, " %s", nt_buf_text(&effect->incident.summary));
        incident->span.from = NT_MIN(incident->span.from, effect->incident.span.from);
        incident->culprit = incident->culprit ?: effect->incident.culprit;
        incident->stack =
            incident->stack && incident->stack->count ? incident->stack : effect->incident.stack;
        return 0;
    }
    if (!is_worth_listing(root, effect))
        return 0;
    if (effect->observed != root->observed && effect->harm > 0)
        nt_case_say(effect, " %s", nt_buf_text(&effect->incident.felt));
    if (effect->observed != root->observed && effect->call)
        nt_case_note(root, "That this service answers %s is inferred from the host or the path.",
                     effect->call);

    const nt_effect listed = {effect->incident.process, effect->incident.kind,
                              nt_buf_steal_text(&effect->incident.summary)};
    if (listed.summary && NT_ARRAY_PUSH(&incident->effects, listed))
        return 0;
    free(listed.summary);
    return -ENOMEM;
}

/* Returns a negative number for a case that is not to be reported. */
static double seriousness_of(const struct link *link, nt_interval range) {
    const nt_case *found = link->found;
    const nt_cause *cause = nt_cause_of(found->kind);
    int64_t reach = nt_overlap(found->incident.span, range);

    /* The file repeats only every few seconds that a process is frozen, so that reaches further. */
    int64_t least = is_of(found, NT_KIND(frozen)) ? 0 : REACH_MIN;
    if (link->cause || !found->is_asked_about ||
        reach < NT_MIN(nt_length(found->incident.span), least) ||
        (cause->may_be_routine && found->harm <= 0 && link->runs >= JOB_RUNS_MIN &&
         link->longest <= JOB_MAX))
        return -1;

    int gravity = NT_MAX(cause->gravity, found->incident.version ? DEPLOY_GRAVITY : 0);
    double seriousness = gravity + 30 * found->harm + 5 * log10(1 + nt_seconds(reach));
    return seriousness * (found->absolute ? 0.6 : 1);
}

static int compare_numbers(double a, double b) {
    return (a > b) - (a < b);
}

static int by_precedence(const void *a, const void *b) {
    const nt_case *first = ((const struct link *)a)->found;
    const nt_case *second = ((const struct link *)b)->found;

    return compare_numbers(first->kind, second->kind)
               ?: compare_numbers(!first->incident.stack, !second->incident.stack)
               ?: compare_numbers(first->absolute, second->absolute)
               ?: compare_numbers((double)nt_length(second->incident.span),
                                  (double)nt_length(first->incident.span))
               ?: (first > second) - (first < second);
}

static int by_seriousness(const void *a, const void *b) {
    return compare_numbers(((const struct link *)b)->seriousness,
                           ((const struct link *)a)->seriousness)
               ?: by_precedence(a, b);
}

int nt_chain_cases(nt_cases *cases, nt_interval range, nt_explanation *explanation) {
    struct link *links = calloc(cases->count + 1, sizeof(*links));
    int r = links ? 0 : -ENOMEM;

    if (!links)
        return r;
    for (size_t i = 0; i < cases->count; i++)
        links[i] = (struct link){&cases->items[i], .runs = 1,
                                 .longest = nt_length(cases->items[i].incident.span)};
    qsort(links, cases->count, sizeof(*links), by_precedence);
    join(links, cases->count, LEAD, range);
    hang_effects(links, cases->count);
    join(links, cases->count, RECURRENCE, range);
    for (struct link *link = links; r >= 0 && link < links + cases->count; link++)
        if (link->cause && !link->joined)
            r = add_effect(root_of(link)->found, link->found);
    for (struct link *link = links; link < links + cases->count; link++) {
        if (link->found->lasted_until)
            nt_case_extend(link->found, link->found->lasted_until);
        link->seriousness = seriousness_of(link, range);
    }
    qsort(links, cases->count, sizeof(*links), by_seriousness);
    for (struct link *link = links; r >= 0 && link < links + cases->count; link++) {
        nt_incident *incident = &link->found->incident;

        if (link->seriousness < 0)
            break;
        if (link->runs > 1)
            nt_case_note(link->found,
                         "It came and went %zu times. The figures are of one of those.",
                         link->runs);
        if (incident->summary.failed || !NT_ARRAY_PUSH(&explanation->incidents, *incident))
            r = -ENOMEM;
        else
            *incident = (nt_incident){0};
    }
    free(links);
    return r;
}
