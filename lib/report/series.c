#include "lib/report/series.h"

#include <errno.h>
#include <string.h>

#include "lib/base/macros.h"

#define STEPS_MAX 20

/* Each divides the next. The last holds all time in fewer than NT_SERIES_POINTS_MAX intervals. */
static const int64_t widths[NT_SERIES_LEVELS] = {
    NT_MILLISECOND,
    5 * NT_MILLISECOND,
    10 * NT_MILLISECOND,
    50 * NT_MILLISECOND,
    100 * NT_MILLISECOND,
    500 * NT_MILLISECOND,
    NT_SECOND,
    5 * NT_SECOND,
    10 * NT_SECOND,
    30 * NT_SECOND,
    NT_MINUTE,
    5 * NT_MINUTE,
    10 * NT_MINUTE,
    30 * NT_MINUTE,
    NT_HOUR,
    3 * NT_HOUR,
    6 * NT_HOUR,
    12 * NT_HOUR,
    NT_DAY,
    7 * NT_DAY,
    70 * NT_DAY,
};

static int64_t round_down(int64_t time, int64_t width) {
    return time - nt_time_past(time, width);
}

static void merge(nt_point *into, const nt_point *point) {
    if (!into->count || point->max > into->max) {
        into->max = point->max;
        into->time = point->time;
    }
    into->count += point->count;
    into->sum += point->sum;
}

void nt_series_deinit(nt_series *series) {
    free(series->points.items);
    *series = (nt_series){0};
}

int64_t nt_series_width(const nt_series *series) {
    return widths[series->level];
}

int64_t nt_series_width_at(unsigned level) {
    return widths[level];
}

static void widen(nt_series *series) {
    int64_t width = widths[++series->level];
    nt_point *points = series->points.items;
    size_t last = 0;

    for (size_t i = 1; i < series->points.count; i++) {
        if (round_down(points[i].time, width) == round_down(points[last].time, width))
            merge(&points[last], &points[i]);
        else
            points[++last] = points[i];
    }
    series->points.count = NT_MIN(series->points.count, last + 1);
}

void nt_series_coarsen(nt_series *series, int64_t width) {
    while (nt_series_width(series) < width && series->level + 1 < NT_COUNT(widths))
        widen(series);
}

static int add_point(nt_series *series, nt_point point) {
    int64_t width = nt_series_width(series);
    int64_t from = round_down(point.time, width);
    size_t at = series->points.count;

    if (!NT_ARRAY_RESERVE(&series->points, at + 1))
        return -ENOMEM;
    merge(&series->total, &point);

    nt_point *points = series->points.items;
    while (at && points[at - 1].time >= from + width)
        at--;
    if (at && points[at - 1].time >= from) {
        merge(&points[at - 1], &point);
        return 0;
    }
    memmove(&points[at + 1], &points[at], (series->points.count++ - at) * sizeof(point));
    points[at] = point;
    while (series->points.count > (series->points_max ?: NT_SERIES_POINTS_MAX) &&
           series->level + 1 < NT_COUNT(widths))
        widen(series);
    return 0;
}

int nt_series_add(nt_series *series, int64_t utc, uint64_t value) {
    return add_point(series, (nt_point){.count = 1, .sum = value, .max = value, .time = utc});
}

int nt_series_merge(nt_series *series, const nt_series *more) {
    int r = 0;

    if (!series->points.count)
        series->level = more->level;
    while (series->level < more->level)
        widen(series);
    for (size_t i = 0; r >= 0 && i < more->points.count; i++)
        r = add_point(series, more->points.items[i]);
    return r;
}

nt_point nt_series_over(const nt_series *series, nt_interval range) {
    nt_point sum = {0};

    for (size_t i = 0; i < series->points.count && series->points.items[i].time < range.until; i++)
        if (series->points.items[i].time >= range.from)
            merge(&sum, &series->points.items[i]);
    return sum;
}

nt_interval nt_series_first_step(nt_interval span, int64_t shortest) {
    size_t level = 0;

    while (level + 1 < NT_COUNT(widths) &&
           (widths[level] < shortest || (span.until - span.from) / widths[level] >= STEPS_MAX))
        level++;

    int64_t from = round_down(span.from, widths[level]);
    return (nt_interval){from, from + widths[level]};
}
