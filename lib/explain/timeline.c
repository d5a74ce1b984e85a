#include "lib/explain/timeline.h"

/* Readings of the usage tell of the last 10 s, so that much of a silence gets slots of its own. */
#define FINE_SECONDS 16

void nt_timeline_deinit(nt_timeline *timeline) {
    for (size_t i = 0; i < timeline->slots.count; i++)
        nt_sum_deinit(&timeline->slots.items[i].sum);
    free(timeline->slots.items);
    *timeline = (nt_timeline){0};
}

/* This is Ward's criterion. The constant makes short slots go first among equal ones. */
static double cost_of_merging(const nt_slot *first, const nt_slot *second) {
    double a = nt_seconds(nt_length(first->span));
    double b = nt_seconds(nt_length(second->span));

    return a * b / (a + b) * (nt_sum_distance(&first->sum, &second->sum) + 0.001);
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
        costs[i] = costs[pairs + i] = cost_of_merging(&slots[i], &slots[i + 1]);
    qsort(costs + pairs, pairs, sizeof(*costs), by_value);
    for (size_t i = 0; i < timeline->slots.count; i++) {
        nt_slot *slot = &slots[kept++];

        *slot = slots[i];
        if (r < 0 || i >= pairs || costs[i] > costs[pairs + pairs / 2])
            continue;
        slot->span.until = slots[++i].span.until;
        r = nt_sum_add(&slot->sum, &slots[i].sum, 1, NT_ALL_SUBJECTS, NT_NAMES_IN_SLOT);
        nt_sum_deinit(&slots[i].sum);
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

int nt_timeline_reach(nt_timeline *timeline, int64_t time, size_t limit) {
    typeof(timeline->slots) *slots = &timeline->slots;
    int64_t second = time - nt_time_past(time, NT_SECOND);
    int64_t from = slots->count ? slots->items[slots->count - 1].span.until : second;

    if (from <= time && slots->count > limit && nt_timeline_shrink(timeline, limit) < 0)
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

void nt_timeline_count(nt_timeline *timeline, nt_interval span, nt_figure figure, double value) {
    double share;

    for (size_t i = find(timeline, span.from); (share = share_in(timeline, i, span)) > 0; i++)
        timeline->slots.items[i].sum.figures[figure] += value * share;
}

int nt_timeline_tally(nt_timeline *timeline, nt_interval span, const nt_tally *tally) {
    double share;

    for (size_t i = find(timeline, span.from); (share = share_in(timeline, i, span)) > 0; i++)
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
