#include "lib/explain/sum.h"

#include <math.h>

/* A rate that changes by less than `step` is of no interest. */
static const struct {
    nt_figure base;
    double step;
} figures[NT_FIGURES] = {
    [NT_USED] = {NT_ON_CPU, 0.3},
    [NT_THROTTLED] = {NT_ON_USAGE, 0.1},
    [NT_RUNNABLE] = {NT_ON_USAGE, 0.5},
    [NT_IN_IO] = {NT_ON_USAGE, 0.5},
    [NT_SAMPLED] = {NT_ON_SAMPLES},
    [NT_SAMPLED_IN_GC] = {NT_ON_SAMPLES},
    [NT_PAUSED] = {NT_ON_GC, 0.05},
    [NT_PAUSED_LONG] = {NT_ON_GC},
    [NT_ALLOCATED] = {NT_ON_GC, 100.0 * NT_MIB},
    [NT_LARGE_BYTES] = {NT_ON_GC, 30.0 * NT_MIB},
    [NT_COLLECTED_FOR_LARGE] = {NT_ON_GC, 1},
    [NT_THROWN] = {NT_ON_EXCEPTIONS, 20},
    [NT_LOCKED] = {NT_ON_LOCKS, 0.3},
    [NT_STARVED] = {NT_ON_POOL, 0.5},
    [NT_STARVED_BY_TASKS] = {NT_ON_POOL},
    [NT_REQUESTED] = {NT_ON_REQUESTS, 50},
    [NT_FAILED] = {NT_ON_REQUESTS, 1},
    [NT_SERVING] = {NT_ON_REQUESTS, 0.3},
    [NT_CALLED] = {NT_ON_CALLS, 50},
    [NT_CALLS_FAILED] = {NT_ON_CALLS, 1},
    [NT_CALLING] = {NT_ON_CALLS, 0.3},
    [NT_LOOKS] = {NT_ON_ANY, 1},
};

void nt_sum_deinit(nt_sum *sum) {
    free(sum->tallies);
    *sum = (nt_sum){0};
}

/* The vote is Boyer and Moore's, with weights. */
static void merge(nt_tally *tally, const nt_tally *more, float share) {
    float votes = more->votes * share;

    tally->count += more->count * share;
    tally->amount += more->amount * share;
    tally->squares += more->squares * share;
    tally->flagged += more->flagged * share;
    tally->most = NT_MAX(tally->most, more->most);
    tally->votes += tally->stack == more->stack && tally->route == more->route ? votes : -votes;
    if (tally->votes < 0 || (!tally->stack && !tally->route && tally->votes == 0)) {
        tally->stack = more->stack;
        tally->route = more->route;
        tally->votes = -tally->votes;
    }
}

static float weight_of(const nt_tally *tally) {
    return tally->amount + tally->flagged;
}

int nt_sum_tally(nt_sum *sum, const nt_tally *more, double share, size_t names) {
    nt_tally *place = NULL;
    size_t count = 0;

    for (size_t i = 0; i < sum->count; i++) {
        nt_tally *tally = &sum->tallies[i];

        if (tally->subject != more->subject)
            continue;
        if (tally->name == more->name) {
            merge(tally, more, (float)share);
            return 0;
        }
        if (!count++ || weight_of(tally) < weight_of(place))
            place = tally;
    }
    if (count < names || !place) {
        /* There are very many sums, so they grow in small steps. */
        if (sum->count == sum->capacity) {
            uint32_t capacity = sum->capacity + sum->capacity / 4 + 4;
            nt_tally *tallies = realloc(sum->tallies, capacity * sizeof(*tallies));

            if (!tallies)
                return -ENOMEM;
            sum->tallies = tallies;
            sum->capacity = capacity;
        }
        place = &sum->tallies[sum->count++];
    }
    *place = (nt_tally){.name = more->name, .subject = more->subject};
    merge(place, more, (float)share);
    return 0;
}

int nt_sum_add(nt_sum *sum, const nt_sum *more, double share, unsigned subjects, size_t names) {
    int r = 0;

    for (nt_figure figure = 0; figure < NT_FIGURES; figure++)
        sum->figures[figure] += more->figures[figure] * share;
    for (size_t i = 0, next = 0; r >= 0 && subjects && i < more->count; i++) {
        const nt_tally *tally = &more->tallies[i];

        if (!(subjects & NT_SUBJECT(tally->subject)))
            continue;

        /* Neighbouring sums mostly have the same tallies in the same order, which saves a search.
         */
        if (next < sum->count && sum->tallies[next].name == tally->name &&
            sum->tallies[next].subject == tally->subject)
            merge(&sum->tallies[next++], tally, (float)share);
        else
            r = nt_sum_tally(sum, tally, share, names);
    }
    return r;
}

void nt_sum_scale(nt_sum *sum, double factor) {
    for (nt_figure figure = 0; figure < NT_FIGURES; figure++)
        sum->figures[figure] *= factor;
    for (size_t i = 0; i < sum->count; i++) {
        const nt_tally whole = sum->tallies[i];

        sum->tallies[i] = (nt_tally){.name = whole.name, .subject = whole.subject};
        merge(&sum->tallies[i], &whole, (float)factor);
    }
}

const nt_tally *nt_sum_next(const nt_sum *sum, nt_subject subject, const nt_tally *tally) {
    for (size_t i = tally ? (size_t)(tally - sum->tallies) + 1 : 0; i < sum->count; i++)
        if (sum->tallies[i].subject == subject)
            return &sum->tallies[i];
    return NULL;
}

const nt_tally *nt_sum_find(const nt_sum *sum, nt_subject subject, const char *name) {
    static const nt_tally none = {0};

    for (size_t i = 0; i < sum->count; i++)
        if (sum->tallies[i].name == name && sum->tallies[i].subject == subject)
            return &sum->tallies[i];
    return &none;
}

nt_tally nt_sum_total(const nt_sum *sum, nt_subject subject) {
    nt_tally total = {.subject = subject};

    for (const nt_tally *tally = NULL; (tally = nt_sum_next(sum, subject, tally));)
        merge(&total, tally, 1);
    return total;
}

nt_figure nt_figure_base(nt_figure figure) {
    return figures[figure].base;
}

double nt_sum_rate(const nt_sum *sum, nt_figure figure) {
    return nt_ratio(NT_MAX(sum->figures[figure], 0), sum->figures[figures[figure].base]);
}

double nt_sum_distance(const nt_sum *a, const nt_sum *b) {
    double distance = 0;

    for (nt_figure figure = 0; figure < NT_FIGURES; figure++) {
        if (figures[figure].step <= 0 || a->figures[figures[figure].base] <= 0 ||
            b->figures[figures[figure].base] <= 0)
            continue;

        double first = nt_sum_rate(a, figure);
        double second = nt_sum_rate(b, figure);
        double steps = (first - second) / (figures[figure].step + NT_MIN(first, second));
        distance += steps * steps;
    }
    return distance;
}
