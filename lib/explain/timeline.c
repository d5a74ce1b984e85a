#include "lib/explain/timeline.h"

/* Readings of the usage tell of the last 10 s, so that much of a silence gets slots of its own. */
#define FINE_SECONDS 16

/* These are for cost_of_merging(), when a timeline is shrunk and when it is condensed. */
#define SHRINKING_BIAS 1e-3
#define CONDENSING_BIAS 1e-6

/* Two seconds of the least change that can be a sign cost about this much to merge away. */
#define NEGLIGIBLE_COST 0.08

void nt_timeline_deinit(nt_timeline *timeline) {
    for (size_t i = 0; i < timeline->slots.count; i++)
        nt_sum_deinit(&timeline->slots.items[i].sum);
    free(timeline->slots.items);
    *timeline = (nt_timeline){0};
}

/* This is Ward's criterion. `bias` makes short slots go first among equal ones. */
static double cost_of_merging(const nt_slot *pair, double bias) {
    double a = nt_seconds(nt_length(pair[0].span));
    double b = nt_seconds(nt_length(pair[1].span));

    return a * b / (a + b) * (nt_sum_distance(&pair[0].sum, &pair[1].sum) + bias);
}

/* Makes `slot` stand for `next` too, and releases that. */
static int absorb(nt_slot *slot, nt_slot *next) {
    int r = nt_sum_add(&slot->sum, &next->sum, 1, NT_ALL_SUBJECTS, NT_NAMES_IN_SLOT);

    slot->span.until = next->span.until;
    nt_sum_deinit(&next->sum);
    return r;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Merges the cheaper half of all pairs of neighbours, as far as they do not share a slot. */
static int merge_some(nt_timeline *timeline) {
    nt_slot *slots = timeline->slots.items;
    size_t pairs = timeline->slots.count - FINE_SECONDS;
    double *costs = calloc(2 * pairs, sizeof(*costs));
    size_t kept = 0;
    int r = 0;

    if (!costs)
        return -ENOMEM;
    for (size_t i = 0; i < pairs; i++)
        costs[i] = costs[pairs + i] = cost_of_merging(&slots[i], SHRINKING_BIAS);
    qsort(costs + pairs, pairs, sizeof(*costs), by_value);
    for (size_t i = 0; i < timeline->slots.count; i++) {
        nt_slot *slot = &slots[kept++];

        *slot = slots[i];
        if (r < 0 || i >= pairs || costs[i] > costs[pairs + pairs / 2])
            continue;
        r = absorb(slot, &slots[++i]);
    }
    timeline->slots.count = kept;
    free(costs);
    return r;
}

int nt_timeline_shrink(nt_timeline *timeline, size_t limit) {
    typeof(timeline->slots) *slots = &timeline->slots;

    while (slots->count > NT_MAX(limit, NT_SLOTS_MIN))
        if (merge_some(timeline) < 0)
            return -ENOMEM;
    if (slots->count && slots->capacity > 2 * slots->count) {
        nt_slot *items = realloc(slots->items, slots->count * sizeof(*items));

        if (!items)
            return -ENOMEM;
        slots->items = items;
        slots->capacity = slots->count;
    }
    return 0;
}

int nt_timeline_shrink_if_over(nt_timeline *timeline, size_t limit) {
    return timeline->slots.count > limit ? nt_timeline_shrink(timeline, limit) : 0;
}

int nt_timeline_condense(nt_timeline *timeline, size_t limit) {
    double costs[NT_SLOTS_MIN];
    int r = nt_timeline_shrink(timeline, NT_SLOTS_MIN);
    nt_slot *slots = timeline->slots.items;

    for (size_t i = 0; r >= 0 && i + 1 < timeline->slots.count; i++)
        costs[i] = cost_of_merging(&slots[i], CONDENSING_BIAS);
    while (r >= 0 && timeline->slots.count > 1) {
        size_t pairs = timeline->slots.count - 1;
        size_t best = 0;

        for (size_t i = 1; i < pairs; i++)
            best = costs[i] < costs[best] ? i : best;
        if (pairs < limit && costs[best] > NEGLIGIBLE_COST)
            break;
        r = absorb(&slots[best], &slots[best + 1]);
        memmove(&slots[best + 1], &slots[best + 2], (pairs - best - 1) * sizeof(*slots));
        memmove(&costs[best], &costs[best + 1], (pairs - best - 1) * sizeof(*costs));
        timeline->slots.count--;
        for (size_t i = best ? best - 1 : 0; i <= best && i + 1 < pairs; i++)
            costs[i] = cost_of_merging(&slots[i], CONDENSING_BIAS);
    }
    return r;
}

int nt_timeline_reach(nt_timeline *timeline, int64_t time, size_t limit) {
    typeof(timeline->slots) *slots = &timeline->slots;
    int64_t second = time - nt_time_past(time, NT_SECOND);
    int64_t from = slots->count ? slots->items[slots->count - 1].span.until : second;

    if (from <= time && nt_timeline_shrink_if_over(timeline, limit) < 0)
        return -ENOMEM;
    while (from <= time) {
        int64_t until = NT_MAX(from + NT_SECOND, second - FINE_SECONDS * NT_SECOND);

        if (!NT_ARRAY_PUSH(slots, (nt_slot){.span = {from, until}}))
            return -ENOMEM;
        from = until;
    }
    return 0;
}

/* Returns the index of the first slot that ends after `time`. */
static size_t find(const nt_timeline *timeline, int64_t time) {
    size_t low = 0;
    size_t high = timeline->slots.count;

    if (high && time >= timeline->slots.items[high - 1].span.from)
        low = high - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (timeline->slots.items[middle].span.until > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Returns how much of `span` a slot has, which is zero for one past its end. */
static double share_in(const nt_timeline *timeline, size_t index, nt_interval span) {
    if (index >= timeline->slots.count)
        return 0;

    nt_interval own = timeline->slots.items[index].span;
    if (span.until <= span.from)
        return nt_interval_has(own, span.from);
    return (double)NT_MAX(nt_overlap(own, span), 0) / (double)nt_length(span);
}

/* Returns the index of the first slot that takes a share of `span`, if any does. */
static size_t find_open(const nt_timeline *timeline, nt_interval span) {
    bool is_early = timeline->whole_until && span.from < timeline->whole_until;

    return find(timeline, is_early ? timeline->whole_until : span.from);
}

int nt_timeline_append(nt_timeline *timeline, nt_slot *slot) {
    typeof(timeline->slots) *slots = &timeline->slots;
    nt_interval span = slot->span;
    int64_t end = slots->count ? slots->items[slots->count - 1].span.until : span.from;
    double share;

    /* Two traces share the second in which one follows the other, which is not worth a split. */
    if (span.until <= end || span.from < end - NT_SECOND) {
        for (size_t i = find(timeline, span.from); (share = share_in(timeline, i, span)) > 0; i++)
            if (nt_sum_add(&slots->items[i].sum, &slot->sum, share, NT_ALL_SUBJECTS,
                           NT_NAMES_IN_SLOT) < 0)
                return -ENOMEM;
        if (span.until <= end)
            return 0;
        nt_sum_scale(&slot->sum, (double)(span.until - end) / (double)nt_length(span));
    }
    if (span.until <= span.from)
        return 0;
    if ((span.from > end && !NT_ARRAY_PUSH(slots, (nt_slot){.span = {end, span.from}})) ||
        !NT_ARRAY_PUSH(slots, (nt_slot){.span = {NT_MAX(span.from, end), span.until}, slot->sum}))
        return -ENOMEM;
    slot->sum = (nt_sum){0};
    return 0;
}

int nt_timeline_move(nt_timeline *timeline, nt_timeline *source, nt_interval span) {
    int r = 0;

    for (size_t i = find(source, span.from); r >= 0 && i < source->slots.count; i++) {
        nt_slot *slot = &source->slots.items[i];
        nt_slot part = {
            .span = {NT_MAX(slot->span.from, span.from), NT_MIN(slot->span.until, span.until)}};

        if (nt_length(part.span) <= 0)
            break;
        if (nt_length(part.span) == nt_length(slot->span)) {
            r = nt_timeline_append(timeline, slot);
            continue;
        }
        r = nt_sum_add(&part.sum, &slot->sum,
                       (double)nt_length(part.span) / (double)nt_length(slot->span),
                       NT_ALL_SUBJECTS, NT_NAMES_IN_SLOT);

        /* The slots that follow must begin at whole seconds, as if all had been read. */
        part.span.until -= nt_time_past(part.span.until, NT_SECOND);
        part.span.until += part.span.until > part.span.from ? 0 : NT_SECOND;
        if (r >= 0)
            r = nt_timeline_append(timeline, &part);
        nt_sum_deinit(&part.sum);
    }
    if (timeline->slots.count)
        timeline->whole_until =
            NT_MIN(span.until, timeline->slots.items[timeline->slots.count - 1].span.until);
    return r;
}

void nt_timeline_count(nt_timeline *timeline, nt_interval span, nt_figure figure, double value) {
    double share;

    for (size_t i = find_open(timeline, span); (share = share_in(timeline, i, span)) > 0; i++)
        timeline->slots.items[i].sum.figures[figure] += value * share;
}

int nt_timeline_tally(nt_timeline *timeline, nt_interval span, const nt_tally *tally) {
    double share;

    for (size_t i = find_open(timeline, span); (share = share_in(timeline, i, span)) > 0; i++)
        if (nt_sum_tally(&timeline->slots.items[i].sum, tally, share, NT_NAMES_IN_SLOT) < 0)
            return -ENOMEM;
    return 0;
}

int nt_timeline_sum(const nt_timeline *timeline, nt_interval span, bool usual_only,
                    unsigned subjects, nt_sum *sum) {
    for (size_t i = find(timeline, span.from); i < timeline->slots.count; i++) {
        const nt_slot *slot = &timeline->slots.items[i];
        double share = (double)nt_overlap(slot->span, span) / (double)nt_length(slot->span);

        if (share <= 0)
            break;
        if (!(usual_only && slot->unusual) &&
            nt_sum_add(sum, &slot->sum, share, subjects, NT_NAMES_IN_SUM) < 0)
            return -ENOMEM;
    }
    return 0;
}
