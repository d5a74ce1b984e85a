/* A histogram of durations, in bounded memory. A zeroed one is empty and ready. */
#pragma once

#include "lib/base/map.h"

typedef struct nt_histogram {
    nt_map runs; /* Each has the counts of neighbouring durations, by the least of those. */
    uint64_t count, sum, min, max;
} nt_histogram;

void nt_histogram_deinit(nt_histogram *histogram);
int nt_histogram_add(nt_histogram *histogram, uint64_t value);
int nt_histogram_merge(nt_histogram *histogram, const nt_histogram *more);

/* Returns the least value that `percent` of all do not exceed, within 0.4%, or zero if empty. */
uint64_t nt_histogram_percentile(const nt_histogram *histogram, unsigned percent);
