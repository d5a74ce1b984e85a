#include "lib/explain/join.h"

#include "lib/explain/deaths.h"
#include "lib/explain/observe.h"

/* All outlines together have about this many slots. */
#define SLOTS_IN_ALL 16000

/* So much is read before an incident, for its normal, and at each end of a long one. */
#define LEAD (2 * NT_MINUTE)

/* So much is read after an incident, to see that it is over. */
#define TAIL (30 * NT_SECOND)

/* A file begins only with its first record. The analysis stage bridges the same silence. */
#define SILENCE_MAX (35 * NT_SECOND)

/* This says when one trace holds a process. */
struct part {
    size_t trace;
    nt_interval span;
};

struct nt_joined {
    nt_observed *observed;
    NT_ARRAY(struct part) parts;
    nt_suspects suspects;

    /* These are the `since` of its last Attach, and the last NT_COVERAGE since then. */
    int64_t attached;
    nt_derived coverage;
    bool is_continued; /* A trace has repeated that Attach, and has not said yet what was on. */

    nt_timeline outline;
    NT_ARRAY(nt_interval) unread;
    size_t filled; /* So many of `unread` are on the process's timeline. */
};

void nt_join_deinit(nt_join *join) {
    for (struct nt_joined *joined = NULL; (joined = nt_dict_next(&join->by_identity, joined));) {
        free(joined->parts.items);
        free(joined->suspects.items);
        free(joined->unread.items);
        nt_timeline_deinit(&joined->outline);
    }
    free(join->chosen.items);
    nt_dict_deinit(&join->by_identity);
    nt_dict_deinit(&join->registry);
    *join = (nt_join){0};
}

static struct nt_joined *find(const nt_join *join, const nt_identity *identity) {
    char key[NT_IDENTITY_KEY_SIZE];

    return nt_dict_find(&join->by_identity, nt_identity_key(identity, key));
}

nt_observed *nt_join_find(const nt_join *join, const nt_process *process) {
    const struct nt_joined *joined = find(join, &process->identity);

    return joined ? joined->observed : NULL;
}

/* Returns NULL when out of memory. */
static struct nt_joined *add_process(nt_join *join, const nt_digest_process *digested) {
    char room[NT_IDENTITY_KEY_SIZE];
    nt_span key = nt_identity_key(&digested->identity, room);
    nt_process *process = nt_process_obtain(&join->registry, key, &join->pool);

    if (!process)
        return NULL;
    process->identity = digested->identity;

    nt_observed *observed = nt_host_add(join->host, process, digested->span.from);
    struct nt_joined *joined =
        observed ? nt_dict_insert(&join->by_identity, key, sizeof(*joined)) : NULL;
    nt_process_unref(process);
    if (!joined)
        return NULL;
    joined->observed = observed;
    joined->attached = -1;
    observed->joined = joined;
    nt_timeline_deinit(&observed->timeline);
    return joined;
}

/* Plays a reading back, without what the end of one trace and the start of the next added. */
static int play(void *context, const nt_derived *derived) {
    struct nt_joined *joined = context;
    nt_observed *observed = joined->observed;

    if (derived->kind == NT_RECORDER) {
        joined->is_continued = derived->recorder->since == joined->attached &&
                               derived->start - nt_derived_end(&joined->coverage) < SILENCE_MAX;
        joined->attached = derived->recorder->since;
        return joined->is_continued ? 0 : nt_observe_reading(observed, derived);
    }
    if (derived->kind != NT_COVERAGE)
        return nt_observe_reading(observed, derived);

    nt_derived gap = joined->coverage;
    bool has_gap = joined->is_continued && derived->start > nt_derived_end(&gap);
    joined->is_continued = false;
    joined->coverage = *derived;
    if (has_gap) {
        gap.start = nt_derived_end(&gap);
        gap.duration = derived->start - gap.start;
        nt_observe_coverage(observed, &gap, (nt_interval){gap.start, derived->start});
        if (nt_observe_reading(observed, &gap) < 0)
            return -ENOMEM;
    }
    return nt_observe_reading(observed, derived);
}

static int add_part(struct nt_joined *joined, nt_digest_process *digested, size_t trace) {
    nt_observed *observed = joined->observed;
    nt_reported *reported = observed->reported;
    nt_process_labels *labels = &reported->process->labels;

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const char *value = digested->labels[label];

        if (value && strcmp(value, nt_process_labels_get(labels, label)) != 0 &&
            nt_process_labels_set(labels, label, nt_span_of(value)) < 0)
            return -ENOMEM;
    }
    reported->span.from = NT_MIN(reported->span.from, digested->span.from);
    reported->span.until = NT_MAX(reported->span.until, digested->span.until);
    reported->coverage.seen |= digested->seen;
    reported->exited |= digested->exited;
    observed->has_served |= digested->has_served;
    observed->memory.peak = NT_MAX(observed->memory.peak, digested->peak_memory);
    if (digested->peak_memory)
        observed->memory.limit = digested->memory_limit;
    if (digested->exited_with_error) {
        observed->end.how = NT_END_FAILED;
        observed->end.fact = (nt_fact){{digested->span.until, digested->span.until}, .text = ""};
    }

    if (!NT_ARRAY_PUSH(&joined->parts, (struct part){trace, digested->span}) ||
        nt_timeline_shrink_if_over(&observed->timeline, nt_host_slots(observed->host)) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < digested->suspects.count; i++)
        if (!NT_ARRAY_PUSH(&joined->suspects, digested->suspects.items[i]))
            return -ENOMEM;
    for (size_t i = 0; i < digested->timeline.slots.count; i++)
        if (nt_timeline_append(&observed->timeline, &digested->timeline.slots.items[i]) < 0)
            return -ENOMEM;
    for (size_t i = 0; i < digested->readings.list.count; i++)
        if (nt_reading_play(&digested->readings.list.items[i], (nt_observer){play, joined}) < 0)
            return -ENOMEM;
    return 0;
}

int nt_join_add(nt_join *join, nt_digest *digest, const nt_selection *selection) {
    size_t trace = join->chosen.count;

    join->host->by_digests = true;
    join->host->slots_in_all = SLOTS_IN_ALL;
    join->host->shared.filtered |= digest->filtered;
    if (!NT_ARRAY_PUSH(&join->chosen, digest->is_partial))
        return -ENOMEM;
    for (size_t i = 0; i < digest->processes.count; i++) {
        nt_digest_process *digested = &digest->processes.items[i];
        struct nt_joined *joined = find(join, &digested->identity);

        if (!joined &&
            !nt_selection_takes_process(selection, digested->identity.pid, digested->labels))
            continue;
        if ((!joined && !(joined = add_process(join, digested))) ||
            add_part(joined, digested, trace) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void choose_around(nt_join *join, const struct nt_joined *joined, int64_t from,
                          int64_t until) {
    for (size_t i = 0; i < joined->parts.count; i++)
        if (nt_overlap(joined->parts.items[i].span, (nt_interval){from, until}) >= 0)
            join->chosen.items[joined->parts.items[i].trace] = true;
}

static bool is_within_any(nt_interval span, const nt_suspects *others) {
    for (size_t i = 0; i < others->count; i++) {
        const nt_suspect *other = &others->items[i];

        if (!other->is_growth && span.from >= other->span.from - TAIL &&
            span.until <= other->span.until + TAIL)
            return true;
    }
    return false;
}

static int choose_for(nt_join *join, const struct nt_joined *joined) {
    const nt_interval end = joined->observed->end.fact.span;
    nt_suspects outlined = {0};

    /* What ended before the range can be the cause of something in it, or part of a crash loop. */
    int64_t reach = joined->observed->reported->exited ? NT_LOOP_GAP : LEAD;
    int r = nt_judge_alone(joined->observed, &outlined);

    for (size_t i = 0; i < outlined.count; i++) {
        nt_interval span = outlined.items[i].span;

        choose_around(join, joined, span.from - LEAD, NT_MIN(span.from + LEAD, span.until));
        choose_around(join, joined, NT_MAX(span.until - LEAD, span.from), span.until + TAIL);
    }
    if (nt_deaths_may_be_in_loop(joined->observed))
        choose_around(join, joined, end.from - LEAD, end.until + TAIL);
    for (size_t i = 0; i < joined->suspects.count; i++) {
        const nt_suspect *suspect = &joined->suspects.items[i];

        if (nt_overlap(suspect->span, join->host->range) >= -reach &&
            !(suspect->is_steady && is_within_any(suspect->span, &outlined)))
            choose_around(join, joined, suspect->span.from - LEAD, suspect->span.until + TAIL);
    }
    free(outlined.items);
    return r;
}

/* Puts the timeline aside as the outline, and lists the times for which that will stand in. */
static int set_outline_aside(const nt_join *join, struct nt_joined *joined) {
    int64_t from = -NT_TIME_MAX;
    bool is_unread = false;

    joined->outline = joined->observed->timeline;
    joined->observed->timeline = (nt_timeline){0};
    for (size_t i = 0; i < joined->parts.count; i++) {
        const struct part *part = &joined->parts.items[i];

        if (!join->chosen.items[part->trace]) {
            is_unread = true;
            continue;
        }
        if (is_unread && !NT_ARRAY_PUSH(&joined->unread, (nt_interval){from, part->span.from}))
            return -ENOMEM;
        from = part->span.until;
        is_unread = false;
    }
    if (is_unread && !NT_ARRAY_PUSH(&joined->unread, (nt_interval){from, NT_TIME_MAX}))
        return -ENOMEM;
    return 0;
}

int nt_join_choose(nt_join *join) {
    struct nt_joined *joined = NULL;
    int r = nt_observe_finish(join->host);

    for (size_t i = 0; r >= 0 && i < join->host->processes.count; i++)
        r = choose_for(join, join->host->processes.items[i]->joined);
    while (r >= 0 && (joined = nt_dict_next(&join->by_identity, joined))) {
        /* Wherever an exit matters, its trace has been chosen, and will say more about it. */
        memset(&joined->observed->end, 0, sizeof(joined->observed->end));
        r = set_outline_aside(join, joined);
    }
    join->host->slots_in_all = 0;
    return r;
}

int nt_join_catch_up(nt_observed *observed, int64_t time) {
    struct nt_joined *joined = observed->joined;

    /* A trace that is read with others can be a moment off from the same trace read alone. */
    while (joined->filled < joined->unread.count &&
           joined->unread.items[joined->filled].until - NT_SECOND <= time)
        if (nt_timeline_move(&observed->timeline, &joined->outline,
                             joined->unread.items[joined->filled++]) < 0)
            return -ENOMEM;
    return 0;
}
