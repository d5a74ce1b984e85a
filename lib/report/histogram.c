#include "lib/report/histogram.h"

#include <errno.h>

#include "lib/base/macros.h"

#define KEPT_BITS 8

static uint64_t dropped_bits(uint64_t value) {
    return value >> KEPT_BITS ? UINT64_MAX >> (__builtin_clzll(value) + KEPT_BITS) : 0;
}

void nt_histogram_deinit(nt_histogram *histogram) {
    nt_map_deinit(&histogram->counts);
    *histogram = (nt_histogram){0};
}

int nt_histogram_add(nt_histogram *histogram, uint64_t value) {
    nt_map_entry *entry = nt_map_insert(&histogram->counts, value & ~dropped_bits(value));

    if (!entry)
        return -ENOMEM;
    entry->number++;
    histogram->min = histogram->count ? NT_MIN(histogram->min, value) : value;
    histogram->max = NT_MAX(histogram->max, value);
    histogram->count++;
    histogram->sum += value;
    return 0;
}

int nt_histogram_merge(nt_histogram *histogram, const nt_histogram *more) {
    for (nt_map_entry *from = NULL; (from = nt_map_next(&more->counts, from));) {
        nt_map_entry *entry = nt_map_insert(&histogram->counts, from->key);

        if (!entry)
            return -ENOMEM;
        entry->number += from->number;
    }
    if (more->count)
        histogram->min = histogram->count ? NT_MIN(histogram->min, more->min) : more->min;
    histogram->max = NT_MAX(histogram->max, more->max);
    histogram->count += more->count;
    histogram->sum += more->sum;
    return 0;
}

static uint64_t count_up_to(const nt_histogram *histogram, uint64_t key) {
    uint64_t count = 0;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&histogram->counts, entry));)
        count += entry->key <= key ? entry->number : 0;
    return count;
}

uint64_t nt_histogram_percentile(const nt_histogram *histogram, unsigned percent) {
    uint64_t rank = (histogram->count * percent + 99) / 100;
    uint64_t low = 0;
    uint64_t high = histogram->max;

    if (rank >= histogram->count)
        return histogram->max;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (count_up_to(histogram, middle) >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return NT_MIN(NT_MAX(low + dropped_bits(low) / 2, histogram->min), histogram->max);
}
