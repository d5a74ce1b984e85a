/*
 * Values over time, in bounded memory. Neighbours are merged into ever wider intervals, which are
 * round in UTC and nest in each other. A zeroed series is empty and ready.
 */
#pragma once

#include <stdint.h>

#include "lib/base/array.h"
#include "lib/base/clock.h"

#define NT_SERIES_POINTS_MAX 2000
#define NT_SERIES_LEVELS 21

typedef struct nt_point {
    uint64_t count;
    uint64_t sum;
    uint64_t max;
    int64_t time; /* The greatest value came then. */
} nt_point;

typedef struct nt_series {
    NT_ARRAY(nt_point) points; /* in order, and only for intervals that have values */
    unsigned level;
    unsigned points_max; /* The owner may set this lower than NT_SERIES_POINTS_MAX. */
    nt_point total;
} nt_series;

void nt_series_deinit(nt_series *series);
int nt_series_add(nt_series *series, int64_t utc, uint64_t value);
int nt_series_merge(nt_series *series, const nt_series *more);

int64_t nt_series_width(const nt_series *series);
int64_t nt_series_width_at(unsigned level);

/* Merges neighbours until its intervals are at least that wide. */
void nt_series_coarsen(nt_series *series, int64_t width);

/* Adds up the points in `range`. That is exact if the range is from nt_series_first_step(). */
nt_point nt_series_over(const nt_series *series, nt_interval range);

/* Returns the first of the equal, round intervals that cover `span` in a short table. */
nt_interval nt_series_first_step(nt_interval span, int64_t shortest);

static inline nt_interval nt_series_next_step(nt_interval step) {
    return (nt_interval){step.until, step.until + (step.until - step.from)};
}
