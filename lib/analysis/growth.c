#include "lib/analysis/growth.h"

#include <errno.h>

#include "lib/analysis/topics.h"

#define POINTS_MAX 512
#define FOUND_MAX 1000
#define SPACING_MIN (200 * NT_MILLISECOND)

/* A growth is at least this much, and this part of what there was, and takes at least this long. */
#define GROWTH_MIN (48 * NT_MIB)
#define GROWTH_PARTS 8
#define DURATION_MIN (2 * NT_SECOND)

/* Memory that is given back sooner than this was in use, and did not leak. */
#define HELD_MIN NT_MINUTE

/* This part of a growth, at either end, does not date it. */
#define NOISE_PARTS 20

/* A warm-up begins within START_UP of the process's start, and ends within WARM_UP_MAX. */
#define START_UP (10 * NT_SECOND)
#define WARM_UP_MAX (5 * NT_MINUTE)

/* Allocation samples tell where a growth went once this much of it came while they were on. */
#define SAMPLED_GROWTH_MIN (4 * NT_MIB)

/* New objects account for a growth if they are this share of it. The rest is left for error. */
#define ACCOUNTED_SHARE (2.0 / 3)

static uint64_t less(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

void nt_growth_log_deinit(nt_growth_log *log) {
    free(log->found.items);
    free(log->managed.points.items);
    free(log->native.points.items);
    free(log->resident.points.items);
    *log = (nt_growth_log){0};
}

static bool copy_bounds(nt_bounds *copy, const nt_bounds *bounds) {
    for (size_t i = 0; i < bounds->points.count; i++)
        if (!NT_ARRAY_PUSH(&copy->points, bounds->points.items[i]))
            return false;
    return true;
}

int nt_growth_log_copy(nt_growth_log *copy, const nt_growth_log *log) {
    *copy = *log;
    copy->found = (typeof(copy->found)){0};
    copy->managed.points = copy->native.points = copy->resident.points =
        (typeof(copy->managed.points)){0};
    for (size_t i = 0; i < log->found.count; i++)
        if (!NT_ARRAY_PUSH(&copy->found, log->found.items[i]))
            return -ENOMEM;
    return copy_bounds(&copy->managed, &log->managed) && copy_bounds(&copy->native, &log->native) &&
                   copy_bounds(&copy->resident, &log->resident)
               ? 0
               : -ENOMEM;
}

/* A merged point has the most that was surely reached, and the least. */
static bool merge_into_last(nt_bounds *bounds, nt_bound point) {
    nt_bound *last = bounds->points.count ? &bounds->points.items[bounds->points.count - 1] : NULL;

    if (!last || point.time - last->time >= NT_MAX(bounds->spacing, SPACING_MIN))
        return false;
    last->low = NT_MAX(last->low, point.low);
    last->high = NT_MIN(last->high, point.high);
    return true;
}

static int add_point(nt_bounds *bounds, nt_bound point) {
    nt_bound *points = bounds->points.items;

    if (bounds->points.count >= POINTS_MAX) {
        bounds->spacing = (points[POINTS_MAX - 1].time - points[0].time) / (POINTS_MAX / 2) + 1;
        bounds->points.count = 0;
        for (size_t i = 0; i < POINTS_MAX; i++)
            if (!merge_into_last(bounds, points[i]))
                points[bounds->points.count++] = points[i];
    }
    return merge_into_last(bounds, point) || NT_ARRAY_PUSH(&bounds->points, point) ? 0 : -ENOMEM;
}

/*
 * Settles the readings since the last collection, at which the heap held between `least` and `most`
 * of the resident memory.
 *
 * Committed memory need not be resident. So that a heap which is committed now and touched later
 * does not look like a fall and a rise of native memory, that may fall only as far as the total
 * does.
 */
static int settle_readings(nt_growth_log *log, uint64_t least, uint64_t most) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < log->resident.points.count; i++) {
        nt_bound reading = log->resident.points.items[i];
        uint64_t held = less(log->held.bytes, less(log->held.resident, reading.high));
        nt_bound native = {reading.time, less(reading.low, most),
                           NT_MAX(less(reading.high, least), held)};

        log->held.bytes = NT_MAX(held, less(reading.high, most));
        log->held.resident = reading.high;
        r = add_point(&log->native, native);
    }
    log->resident.points.count = 0;
    log->samples.allocated = log->samples.grown = 0;
    return r;
}

/* Before .NET 8 the committed memory is not stated. It is less than the largest heap so far. */
static int take_heap(nt_growth_log *log, const nt_derived *derived) {
    const typeof(derived->heap) *heap = &derived->heap;
    uint64_t least = heap->committed ?: heap->bytes;

    log->heap.peak = NT_MAX(log->heap.peak, heap->before);

    uint64_t most = heap->committed_most ?: log->heap.peak;
    int r = log->heap.current
                ? settle_readings(log, NT_MIN(log->heap.least, least), NT_MAX(log->heap.most, most))
                : settle_readings(log, 0, most);

    if (!log->heap.seen)
        log->heap.first = derived->start;
    log->heap.seen = log->heap.current = true;
    log->heap.last = derived->start;
    log->heap.least = least;
    log->heap.most = heap->committed ?: log->heap.peak;
    log->heap.budget = heap->budget;
    if (heap->survived) {
        log->heap.checked = derived->start;
        log->heap.survived = heap->survived;
    }

    bool exact = heap->survived && heap->gc.type != NT_GC_BACKGROUND;
    nt_bound live = {derived->start, heap->survived, exact ? heap->survived : heap->objects};
    return r < 0 ? r : add_point(&log->managed, live);
}

static int take_reading(nt_growth_log *log, const nt_derived *derived) {
    int64_t time = derived->start;
    uint64_t bytes = less(derived->memory.rss, derived->memory.files);
    int64_t elapsed = time - log->reading.time;
    int64_t sampled =
        NT_MIN(time, log->samples.on.until) - NT_MAX(log->reading.time, log->samples.on.from);

    if (derived->memory.is_peak || (log->heap.seen && time < log->heap.last))
        return 0;
    if (log->resident.points.count && sampled > 0)
        log->samples.grown +=
            (uint64_t)((double)less(bytes, log->reading.bytes) * (double)sampled / (double)elapsed);

    /* What was allocated before the first reading has no growth to be set against. */
    log->samples.allocated += log->resident.points.count ? log->samples.unread : 0;
    log->samples.unread = 0;
    log->reading.time = time;
    log->reading.bytes = bytes;

    /* Until a collection says more, the objects are no more than the memory that holds them. */
    if (!log->heap.seen && add_point(&log->managed, (nt_bound){time, 0, bytes}) < 0)
        return -ENOMEM;
    return add_point(&log->resident, (nt_bound){time, bytes, bytes});
}

static bool is_growth(uint64_t from, uint64_t to) {
    return less(to, from) >= NT_MAX(GROWTH_MIN, from / GROWTH_PARTS);
}

/*
 * Returns where the rise to `peak` begins: at the last point near the floor, or at the end of a
 * level stretch after a smaller rise, such as that of a start-up.
 */
static const nt_bound *find_onset(const nt_bound *floor, const nt_bound *peak) {
    uint64_t rise = peak->low - floor->high;
    const nt_bound *onset = floor;

    for (const nt_bound *point = floor; point < peak; point++)
        if (point->high <= floor->high + rise / NOISE_PARTS)
            onset = point;

    const nt_bound *knee = onset;
    double slope = (double)rise / (double)NT_MAX(peak->time - onset->time, 1);
    double deepest = (double)rise / GROWTH_PARTS;
    for (const nt_bound *point = onset; point < peak; point++) {
        double depth =
            (double)onset->high + slope * (double)(point->time - onset->time) - (double)point->high;

        if (depth > deepest && point->high < floor->high + rise / 2 &&
            is_growth(point->high, peak->low)) {
            deepest = depth;
            knee = point;
        }
    }
    return knee;
}

/* Adds the rise from `floor` to `peak`, unless it was one step. `fall` is where it ended, if so. */
static int add_rise(nt_growth_log *log, nt_growth_kind kind, const nt_bound *floor,
                    const nt_bound *peak, const nt_bound *fall) {
    const nt_bound *onset = find_onset(floor, peak);
    uint64_t rise = peak->low - onset->high;
    uint64_t middle[2] = {onset->high + rise / GROWTH_PARTS, peak->low - rise / GROWTH_PARTS};
    const nt_bound *top = onset + 1;
    bool gradual = false;

    for (; top->low < peak->low - rise / NOISE_PARTS; top++)
        gradual |= top->high > middle[0] && (top->low ?: top->high) < middle[1];

    int64_t duration = top->time - onset->time;
    nt_growth growth = {
        .kind = kind,
        .span = {onset->time, top->time},
        .from = onset->high,
        .to = peak->low,
        .given_back = fall,
        .estimated = kind == NT_GROWTH_NATIVE && top->time > log->samples.decided.from &&
                     onset->time < log->samples.decided.until,
    };
    if (log->found.count >= FOUND_MAX || !gradual || duration < DURATION_MIN ||
        (fall && fall->time - onset->time < HELD_MIN))
        return 0;
    return NT_ARRAY_PUSH(&log->found, growth) ? 1 : -ENOMEM;
}

/* Returns 1 if the last that it adds to `found` has not been given back, else 0 or -ENOMEM. */
static int find_rises(nt_growth_log *log, const nt_bounds *bounds, nt_growth_kind kind) {
    const nt_bound *floor = bounds->points.items;
    const nt_bound *peak = NULL;

    for (size_t i = 1; i < bounds->points.count; i++) {
        const nt_bound *point = &bounds->points.items[i];

        if (is_growth(floor->high, point->low) && (!peak || point->low > peak->low)) {
            peak = point;
        } else if (peak ? point->high < floor->high / 2 + peak->low / 2
                        : point->high <= floor->high) {
            if (peak && add_rise(log, kind, floor, peak, point) < 0)
                return -ENOMEM;
            floor = point;
            peak = NULL;
        }
    }
    return peak ? add_rise(log, kind, floor, peak, NULL) : 0;
}

static nt_growth *last_found(const nt_growth_log *log) {
    return &log->found.items[log->found.count - 1];
}

/* What has come since the last full collection counts too, but cannot make a leak by itself. */
static int find_managed(nt_growth_log *log) {
    uint64_t earlier_peak = 0;

    for (size_t i = 0; i < log->managed.points.count; i++) {
        nt_bound *point = &log->managed.points.items[i];

        if (point->time < log->heap.first)
            continue;
        if (log->heap.survived && point->time <= log->heap.checked)
            earlier_peak = NT_MAX(earlier_peak, point->high);
        else
            point->low = NT_MAX(point->low, point->high);
    }

    int r = find_rises(log, &log->managed, NT_GROWTH_MANAGED);
    if (r <= 0 || (log->heap.survived && last_found(log)->span.until <= log->heap.checked))
        return r;

    nt_growth *growth = last_found(log);
    uint64_t rise = growth->to - growth->from;
    uint64_t confirmed = NT_MIN(less(log->heap.survived, growth->from), rise);
    growth->unchecked = rise - confirmed;
    if (confirmed < rise / 3 && !is_growth(growth->from, log->heap.survived)) {
        growth->kind = NT_GROWTH_PROMOTED;
        growth->usual = earlier_peak >= growth->to - rise / 3;
    }
    return 0;
}

/* Samples have shown that only `share` of the growth since the last collection was the heap's. */
static int settle_by_samples(nt_growth_log *log, double share) {
    nt_bound *readings = log->resident.points.items;
    size_t count = log->resident.points.count;
    uint64_t first = readings[0].high;

    log->samples.decided = (nt_interval){readings[0].time, readings[count - 1].time};
    for (nt_bound *reading = readings; reading < readings + count; reading++) {
        reading->low -= (uint64_t)(share * (double)less(reading->low, first));
        reading->high -= (uint64_t)(share * (double)less(reading->high, first));
    }
    if (log->heap.current)
        return settle_readings(log, log->heap.least, log->heap.most);

    /* Without a collection the heap's size is unknown, so only rises between readings count. */
    int r = find_rises(log, &log->resident, NT_GROWTH_NATIVE);
    log->resident.points.count = 0;
    return r < 0 ? r : settle_readings(log, 0, 0);
}

/* Collections are no longer recorded, so the readings since the last one are judged without. */
static int end_readings(nt_growth_log *log) {
    bool sampled = log->samples.grown >= SAMPLED_GROWTH_MIN;
    double share = sampled ? (double)log->samples.allocated / (double)log->samples.grown : 1;
    uint64_t budget = log->heap.current ? log->heap.budget : 0;
    int r;

    if (share < ACCOUNTED_SHARE) {
        r = settle_by_samples(log, share);
    } else {
        r = find_rises(log, &log->resident, sampled ? NT_GROWTH_YOUNG : NT_GROWTH_UNDECIDED);
        if (r > 0) {
            nt_growth *growth = last_found(log);
            uint64_t beyond = less(growth->to - growth->from, budget);

            growth->estimated = sampled;
            growth->usual = sampled || !beyond;

            /* Growth far beyond the heap's budget is native, and is found again as that. */
            log->found.count -= budget && is_growth(less(growth->from, log->heap.least),
                                                    less(growth->to, log->heap.most + budget));
        }
        if (r >= 0)
            r = budget ? settle_readings(log, log->heap.least, log->heap.most + budget)
                       : settle_readings(log, 0, UINT64_MAX);
    }
    log->heap.current = false;
    return r;
}

static int take_coverage(nt_growth_log *log, const nt_derived *derived) {
    unsigned topics = derived->coverage.topics;

    log->end = nt_derived_end(derived);
    if (topics & NT_TOPIC(NT_TOPIC_ALLOCATIONS)) {
        if (derived->start != log->samples.on.until)
            log->samples.on.from = derived->start;
        log->samples.on.until = log->end;
    }
    return derived->coverage.stated && !(topics & NT_TOPIC(NT_TOPIC_GC)) ? end_readings(log) : 0;
}

int nt_growth_log_take(nt_growth_log *log, const nt_derived *derived, nt_clock clock) {
    switch (derived->kind) {
    case NT_HEAP:
        return take_heap(log, derived);
    case NT_MEMORY:
        return take_reading(log, derived);
    case NT_ALLOCATION:
        log->samples.unread += derived->allocation.bytes;
        return 0;
    case NT_COVERAGE:
        return take_coverage(log, derived);
    case NT_LOSS:
        /* Collections may be among what was lost, so the heap may have had any size. */
        log->heap.current &= !derived->loss.count;
        return derived->loss.count ? settle_readings(log, 0, UINT64_MAX) : 0;
    default:
        if (derived->recorder->kind != NT_RECORDER_ATTACH)
            return 0;
        if (derived->recorder->started > 0)
            log->started = nt_clock_from_utc(clock, derived->recorder->started);
        return end_readings(log);
    }
}

int nt_growth_log_finish(nt_growth_log *log) {
    if (end_readings(log) < 0 || (log->heap.seen && find_managed(log) < 0) ||
        find_rises(log, &log->native, NT_GROWTH_NATIVE) < 0)
        return -ENOMEM;
    for (size_t i = 0; log->started && i < log->found.count; i++) {
        nt_interval span = log->found.items[i].span;

        log->found.items[i].warm_up =
            span.from - log->started < START_UP && span.until - log->started < WARM_UP_MAX &&
            log->end - span.until >= NT_MAX(span.until - span.from, START_UP);
    }
    return 0;
}

uint64_t nt_growth_log_native(const nt_growth_log *log, nt_interval span) {
    uint64_t most = 0;

    for (size_t i = 0; i < log->native.points.count; i++) {
        const nt_bound *point = &log->native.points.items[i];

        /* A bound that may be off by more than itself would read as memory that was freed. */
        if (nt_interval_has(span, point->time) && point->low >= point->high / 2)
            most = NT_MAX(most, point->low);
    }
    return most;
}
