#include "lib/diff/diff.h"

#include <math.h>

#include "lib/diff/caveats.h"
#include "lib/diff/deploys.h"
#include "lib/diff/pairs.h"

/* This is the chance of any false change in a whole diff. All its figures share it. */
#define FALSE_ALARMS 0.01

/* However sure it is, a figure has changed only if one side has this many times the other's. */
#define FACTOR_MIN 1.3
#define UNSTEADY_FACTOR_MIN 3

/* The scheduler alone moves a latency by less than this from one minute to the next. */
#define LATENCY_CHANGE_MIN (2.0 * NT_MILLISECOND)

/* A figure with fewer events cannot show a change, so it takes no share of FALSE_ALARMS. */
#define EVENTS_MIN 6

/* A service with fewer requests, such as only health checks, is compared by the second. */
#define REQUESTS_MIN 30
#define LOAD_MIN 0.5

static const nt_measure nothing;

static nt_ratio ratio_of(const nt_side_service *side, const nt_measure *measure,
                         const nt_measure_info *info, nt_per per) {
    nt_ratio ratio = measure->ratio;

    if (info->form == NT_MEASURE_RATE)
        memcpy(ratio.exposures, side->recorded[info->topic], sizeof(ratio.exposures));
    for (int i = 0; per == NT_PER_REQUEST && i < NT_BLOCKS; i++)
        ratio.exposures[i] = nt_side_requests_in(side, i, ratio.exposures[i]);
    return ratio;
}

/* Sets the values, and the chances that they differ by noise alone. */
static void test(const nt_diff_service *service, nt_difference *difference) {
    const nt_measure_info *info = &nt_measure_table[difference->kind];
    nt_ratio ratios[NT_SIDES];

    for (int side = 0; side < NT_SIDES; side++) {
        ratios[side] =
            ratio_of(service->sides[side], difference->measures[side], info, difference->per);

        double value = nt_ratio_value(&ratios[side]);
        difference->values[side] = info->form == NT_MEASURE_TYPICAL ? expm1(value) : value;
    }
    difference->by_blocks = nt_noise_of_blocks(&ratios[NT_BASE], &ratios[NT_AFTER]);
    difference->by_events = info->form == NT_MEASURE_TYPICAL || info->form == NT_MEASURE_MEAN
                                ? nt_noise_of_means(&ratios[NT_BASE], &ratios[NT_AFTER])
                                : nt_noise_of_counts(&ratios[NT_BASE], &ratios[NT_AFTER]);

    /* Readings are exact, but a quiet side has too few of them to show how it varies. */
    if (info->form == NT_MEASURE_METERED)
        difference->by_events = fmin(difference->by_events, difference->by_blocks);
}

static double rise_of(const nt_difference *difference) {
    return difference->values[NT_AFTER] - difference->values[NT_BASE];
}

static bool differs_by(const nt_difference *difference, double factor) {
    const double *values = difference->values;

    return rise_of(difference) != 0 && fmax(values[NT_BASE], values[NT_AFTER]) >=
                                           factor * fmin(values[NT_BASE], values[NT_AFTER]);
}

/*
 * Work in the background stays the same for each second when the load changes, and work for
 * requests stays the same for each request. So what may be either must differ in both ways.
 */
static bool is_more_than_load(const nt_diff_service *service, nt_difference *difference) {
    const nt_measure *base = difference->measures[NT_BASE], *after = difference->measures[NT_AFTER];
    nt_difference by_time = *difference;

    if (difference->per != NT_PER_REQUEST || (double)(base->in_requests + after->in_requests) >=
                                                 0.9 * (double)(base->events + after->events))
        return true;
    by_time.per = NT_PER_SECOND;
    test(service, &by_time);
    difference->by_events = fmax(difference->by_events, by_time.by_events);
    return rise_of(difference) * rise_of(&by_time) > 0 && differs_by(&by_time, FACTOR_MIN);
}

static double impact_of(const nt_diff_service *service, const nt_difference *difference) {
    const nt_measure_info *info = &nt_measure_table[difference->kind];
    const nt_side_service *after = service->sides[NT_AFTER];
    double rise = rise_of(difference), cost = info->cost;

    if (cost == 0) {
        const nt_side_service *side = service->sides[rise > 0 ? NT_AFTER : NT_BASE];
        nt_measure_kind mean = difference->kind == NT_MEASURE_CALLS
                                   ? NT_MEASURE_MEAN_CALL_LATENCY
                                   : NT_MEASURE_MEAN_OPERATION_LATENCY;
        const nt_measure *calls =
            nt_dict_find(&side->measures[mean], nt_span_of(difference->subject));

        cost = calls ? nt_ratio_value(&calls->ratio) : 0;
    }
    if (difference->per == NT_PER_NOTHING)
        rise *=
            (double)difference->measures[NT_AFTER]->events / nt_side_recorded(after, info->topic);
    return fabs(rise) * cost * (difference->per == NT_PER_REQUEST ? nt_side_load(after) : 1);
}

/* Adds the figure to the service's changes if it is large enough. Noise is sifted out later. */
static int compare(nt_diff *diff, nt_diff_service *service, nt_measure_kind kind,
                   const char *subject) {
    const nt_measure_info *info = &nt_measure_table[kind];
    nt_difference difference = {.kind = kind, .subject = subject};

    if (info->form == NT_MEASURE_RATE || info->form == NT_MEASURE_METERED)
        difference.per = service->per_request ? NT_PER_REQUEST : NT_PER_SECOND;
    for (int i = 0; i < NT_SIDES; i++) {
        const nt_side_service *side = service->sides[i];
        const nt_measure *measure = nt_dict_find(&side->measures[kind], nt_span_of(subject));

        if (!measure && (info->form != NT_MEASURE_RATE || side->overflowed[kind]))
            return 0;
        difference.measures[i] = measure ? measure : &nothing;
        difference.in_bursts |=
            nt_diff_is_in_bursts(side, info->topic) ||
            (difference.per == NT_PER_REQUEST && nt_diff_is_in_bursts(side, NT_TOPIC_REQUESTS));
        difference.with_loss |=
            side->incomplete || (info->topic == NT_TOPIC_CPU && side->lost_samples);
    }
    if (difference.measures[NT_BASE]->events + difference.measures[NT_AFTER]->events < EVENTS_MIN)
        return 0;
    diff->compared++;
    test(service, &difference);
    difference.impact = impact_of(service, &difference);

    bool is_latency = info->form == NT_MEASURE_TYPICAL || info->form == NT_MEASURE_MEAN;
    if (!differs_by(&difference, FACTOR_MIN) || difference.impact < info->least_impact ||
        (is_latency && fabs(rise_of(&difference)) < LATENCY_CHANGE_MIN) ||
        !is_more_than_load(service, &difference))
        return 0;
    return NT_ARRAY_PUSH(&service->changes, difference) ? 0 : -ENOMEM;
}

static int compare_service(nt_diff *diff, nt_diff_service *service) {
    int r = 0;

    service->per_request = nt_diff_has_topic(service, NT_TOPIC_REQUESTS);
    for (int side = 0; service->per_request && side < NT_SIDES; side++)
        service->per_request = nt_blocks_sum(service->sides[side]->requests) >= REQUESTS_MIN &&
                               nt_side_load(service->sides[side]) >= LOAD_MIN;
    for (nt_measure_kind kind = 0; kind < NT_MEASURE_KINDS; kind++) {
        if (!nt_diff_has_topic(service, nt_measure_table[kind].topic))
            continue;

        const nt_dict *base = &service->sides[NT_BASE]->measures[kind];
        const nt_dict *after = &service->sides[NT_AFTER]->measures[kind];
        for (const nt_measure *each = NULL; r == 0 && (each = nt_dict_next(after, each));)
            r = compare(diff, service, kind, nt_side_name(each));
        for (const nt_measure *each = NULL; r == 0 && (each = nt_dict_next(base, each));)
            if (!nt_dict_find(after, nt_dict_key(each)))
                r = compare(diff, service, kind, nt_side_name(each));
    }
    return r;
}

static int by_impact(const void *a, const void *b) {
    const nt_difference *first = a, *second = b;

    if (first->impact != second->impact)
        return first->impact > second->impact ? -1 : 1;
    if (first->kind != second->kind)
        return first->kind < second->kind ? -1 : 1;
    return strcmp(first->subject, second->subject);
}

/* A mean says nothing new where the typical latency has changed the same way. */
static bool repeats_typical(const nt_differences *changes, const nt_difference *mean) {
    for (size_t i = 0; nt_measure_table[mean->kind].form == NT_MEASURE_MEAN && i < changes->count;
         i++)
        if (changes->items[i].kind + 1 == mean->kind &&
            strcmp(changes->items[i].subject, mean->subject) == 0)
            return rise_of(&changes->items[i]) * rise_of(mean) > 0;
    return false;
}

/* Keeps the changes that noise would make with less than this chance. */
static int sift(nt_diff_service *service, double chance) {
    nt_differences *changes = &service->changes, *unsteady = &service->unsteady;
    size_t count = changes->count;

    changes->count = 0;
    for (size_t i = 0; i < count; i++) {
        nt_difference each = changes->items[i];

        if (each.by_events > chance || repeats_typical(changes, &each))
            continue;
        if (each.by_blocks <= chance)
            changes->items[changes->count++] = each;
        else if (differs_by(&each, UNSTEADY_FACTOR_MIN) && !repeats_typical(unsteady, &each) &&
                 !NT_ARRAY_PUSH(unsteady, each))
            return -ENOMEM;
    }
    if (changes->count)
        qsort(changes->items, changes->count, sizeof(nt_difference), by_impact);
    if (unsteady->count)
        qsort(unsteady->items, unsteady->count, sizeof(nt_difference), by_impact);
    return 0;
}

static int by_largest_change(const void *a, const void *b) {
    const nt_diff_service *first = a, *second = b;
    double of_first = first->changes.count ? first->changes.items[0].impact : -1;
    double of_second = second->changes.count ? second->changes.items[0].impact : -1;

    if (of_first != of_second)
        return of_first > of_second ? -1 : 1;
    return strcmp(first->name, second->name) ?: strcmp(first->place ?: "", second->place ?: "");
}

int nt_diff_init(nt_diff *diff, const nt_side *base, const nt_side *after) {
    *diff = (nt_diff){.sides = {base, after}};

    int r = nt_pairs_find(diff);
    for (size_t i = 0; r == 0 && i < diff->services.count; i++)
        r = compare_service(diff, &diff->services.items[i]);
    for (size_t i = 0; r == 0 && i < diff->services.count; i++) {
        nt_diff_service *service = &diff->services.items[i];

        r = sift(service, FALSE_ALARMS / (double)NT_MAX(diff->compared, 1));
        if (r == 0)
            r = nt_deploys_find(diff, service);
        if (r == 0)
            r = nt_caveats_find(service);
    }
    if (diff->services.count)
        qsort(diff->services.items, diff->services.count, sizeof(nt_diff_service),
              by_largest_change);
    return r;
}

void nt_diff_deinit(nt_diff *diff) {
    for (size_t i = 0; i < diff->services.count; i++) {
        nt_diff_service *service = &diff->services.items[i];

        free(service->place);
        free(service->changes.items);
        free(service->unsteady.items);
        free(service->deploys.items);
        nt_strings_deinit(&service->caveats);
    }
    free(diff->services.items);
    *diff = (nt_diff){0};
}
