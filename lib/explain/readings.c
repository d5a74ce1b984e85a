#include "lib/explain/readings.h"

#include "lib/decode/ids.h"

/* A file keeps about this many of a series, and collects this many more between two thinnings. */
#define KEPT_MAX 16
#define COLLECTED_MAX 512

/* A size is news if it has changed by this much and by this part, or after this long. */
#define CHANGE_MIN (4 * NT_MIB)
#define CHANGE_PARTS 32
#define SILENCE_MAX (2 * NT_MINUTE)

/* While too many are left, a change must be twice as large, up to this factor. */
#define COARSENESS_MAX 64

/* These name the values. The first two of a heap or of memory decide whether it is news. */
enum {
    HEAP_OBJECTS,
    HEAP_COMMITTED,
    HEAP_BYTES,
    HEAP_BEFORE,
    HEAP_COMMITTED_MOST,
    HEAP_BUDGET,
    HEAP_SURVIVED,
    HEAP_IN_BACKGROUND,
};
enum {
    MEMORY_ANONYMOUS,
    MEMORY_ALLOCATED = 2,
};
enum {
    COVERAGE_TOPICS,
    COVERAGE_UNAVAILABLE,
    COVERAGE_STATED,
};
enum {
    LOSS_KIND,
    LOSS_COUNT,
};
enum {
    ATTACH_SINCE,
    ATTACH_STARTED,
};

/* Each of these is thinned by itself. */
enum series {
    MEMORY,
    FULL_COLLECTIONS,
    OTHER_COLLECTIONS,
    NO_SERIES,
};

static enum series series_of(const nt_reading *reading) {
    if (reading->kind == NT_HEAP)
        return reading->values[HEAP_SURVIVED] ? FULL_COLLECTIONS : OTHER_COLLECTIONS;
    return reading->kind == NT_MEMORY ? MEMORY : NO_SERIES;
}

static bool is_news(const nt_reading *reading, const nt_reading *known, uint64_t coarseness) {
    for (size_t i = 0; i < 2; i++) {
        uint64_t less = NT_MIN(reading->values[i], known->values[i]);
        uint64_t more = NT_MAX(reading->values[i], known->values[i]);

        if ((more - less) / coarseness > NT_MAX(CHANGE_MIN, less / CHANGE_PARTS))
            return true;
    }
    return reading->span.from - known->span.from > SILENCE_MAX;
}

/* The next of its series takes over the sums and the peaks of a reading that is dropped. */
static void drop(nt_reading *reading, nt_reading *next) {
    uint64_t *values = next->values;

    if (reading->kind == NT_MEMORY) {
        values[MEMORY_ALLOCATED] += reading->values[MEMORY_ALLOCATED];
    } else {
        values[HEAP_BEFORE] = NT_MAX(values[HEAP_BEFORE], reading->values[HEAP_BEFORE]);
        values[HEAP_COMMITTED_MOST] =
            NT_MAX(values[HEAP_COMMITTED_MOST], reading->values[HEAP_COMMITTED_MOST]);
    }
    reading->kind = NT_DERIVED_KINDS;
}

/* Keeps the first, the last, and those on both sides of a change. Returns how many that is. */
static size_t thin_series(nt_readings *readings, enum series series, uint64_t coarseness) {
    nt_reading *kept = NULL;
    nt_reading *last = NULL;
    size_t count = 0;

    for (size_t i = 0; i < readings->list.count; i++) {
        nt_reading *reading = &readings->list.items[i];

        if (series_of(reading) != series)
            continue;
        if (kept && !is_news(last, kept, coarseness) && !is_news(reading, kept, coarseness)) {
            drop(last, reading);
        } else {
            kept = last;
            count++;
        }
        last = reading;
    }
    return count;
}

static void thin(nt_readings *readings, size_t limit) {
    nt_reading *items = readings->list.items;
    size_t count = 0;

    for (enum series series = 0; series < NO_SERIES; series++)
        for (uint64_t coarseness = 1;
             thin_series(readings, series, coarseness) > limit && coarseness < COARSENESS_MAX;)
            coarseness *= 2;
    for (size_t i = 0; i < readings->list.count; i++)
        if (items[i].kind != NT_DERIVED_KINDS)
            items[count++] = items[i];
    readings->thinned = readings->list.count = count;
}

void nt_readings_finish(nt_readings *readings) {
    thin(readings, KEPT_MAX);
}

/* Makes the last reading of its kind stand for this one too, if that loses nothing of use. */
static bool extend_last(nt_readings *readings, const nt_reading *reading) {
    size_t count = readings->list.count;

    while (count && readings->list.items[count - 1].kind != reading->kind)
        count--;
    if (!count)
        return false;

    nt_reading *last = &readings->list.items[count - 1];
    if (reading->kind == NT_COVERAGE) {
        if (last->span.until != reading->span.from ||
            memcmp(last->values, reading->values, sizeof(last->values)) != 0)
            return false;
        last->span.until = reading->span.until;
        return true;
    }
    if (last->values[LOSS_KIND] != reading->values[LOSS_KIND] ||
        last->span.until / NT_SECOND != reading->span.until / NT_SECOND)
        return false;
    last->values[LOSS_COUNT] += reading->values[LOSS_COUNT];
    return true;
}

int nt_readings_take(nt_readings *readings, const nt_derived *derived, nt_interval span) {
    nt_reading reading = {.kind = derived->kind, .span = span};
    uint64_t *values = reading.values;

    switch (derived->kind) {
    case NT_ALLOCATION:
        readings->allocated += derived->allocation.bytes;
        return 0;
    case NT_HEAP:
        values[HEAP_OBJECTS] = derived->heap.objects;
        values[HEAP_COMMITTED] = derived->heap.committed;
        values[HEAP_BYTES] = derived->heap.bytes;
        values[HEAP_BEFORE] = derived->heap.before;
        values[HEAP_COMMITTED_MOST] = derived->heap.committed_most;
        values[HEAP_BUDGET] = derived->heap.budget;
        values[HEAP_SURVIVED] = derived->heap.survived;
        values[HEAP_IN_BACKGROUND] = derived->heap.gc.type == NT_GC_BACKGROUND;
        break;
    case NT_MEMORY:
        if (derived->memory.is_peak)
            return 0;
        values[MEMORY_ANONYMOUS] = derived->memory.rss - derived->memory.files;
        values[MEMORY_ALLOCATED] = readings->allocated;
        readings->allocated = 0;
        break;
    case NT_COVERAGE:
        values[COVERAGE_TOPICS] = derived->coverage.topics;
        values[COVERAGE_UNAVAILABLE] = derived->coverage.unavailable;
        values[COVERAGE_STATED] = derived->coverage.stated;
        if (extend_last(readings, &reading))
            return 0;
        break;
    case NT_LOSS:
    case NT_CPU_LOSS:
        values[LOSS_KIND] = derived->loss.kind;
        values[LOSS_COUNT] = derived->loss.count;
        if (extend_last(readings, &reading))
            return 0;
        break;
    case NT_RECORDER:
        if (derived->recorder->kind != NT_RECORDER_ATTACH)
            return 0;
        values[ATTACH_SINCE] = (uint64_t)NT_MAX(derived->recorder->since, 0);
        values[ATTACH_STARTED] = (uint64_t)NT_MAX(derived->recorder->started, 0);
        break;
    default:
        return 0;
    }
    if (readings->list.count >= 2 * readings->thinned + COLLECTED_MAX)
        thin(readings, COLLECTED_MAX / NO_SERIES);
    return NT_ARRAY_PUSH(&readings->list, reading) ? 0 : -ENOMEM;
}

static int64_t time_of(uint64_t value) {
    return (int64_t)NT_MIN(value, (uint64_t)NT_TIME_MAX);
}

int nt_reading_play(const nt_reading *reading, nt_observer observer) {
    nt_derived derived =
        nt_derived_over(reading->kind, NULL, reading->span.from, reading->span.until);
    const uint64_t *values = reading->values;

    switch (reading->kind) {
    case NT_HEAP:
        derived.heap.objects = values[HEAP_OBJECTS];
        derived.heap.committed = values[HEAP_COMMITTED];
        derived.heap.bytes = values[HEAP_BYTES];
        derived.heap.before = values[HEAP_BEFORE];
        derived.heap.committed_most = values[HEAP_COMMITTED_MOST];
        derived.heap.budget = values[HEAP_BUDGET];
        derived.heap.survived = values[HEAP_SURVIVED];
        derived.heap.gc.type = values[HEAP_IN_BACKGROUND] ? NT_GC_BACKGROUND : NT_GC_BLOCKING;
        return nt_observer_notice(observer, &derived);
    case NT_MEMORY: {
        nt_derived samples = derived;

        samples.kind = NT_ALLOCATION;
        samples.allocation.bytes = values[MEMORY_ALLOCATED];
        derived.memory.rss = values[MEMORY_ANONYMOUS];
        return nt_observer_notice(observer, &samples) ?: nt_observer_notice(observer, &derived);
    }
    case NT_COVERAGE:
        derived.coverage.topics = (unsigned)values[COVERAGE_TOPICS];
        derived.coverage.unavailable = (unsigned)values[COVERAGE_UNAVAILABLE];
        derived.coverage.stated = values[COVERAGE_STATED];
        return nt_observer_notice(observer, &derived);
    case NT_RECORDER: {
        const nt_recorder_event attach = {.kind = NT_RECORDER_ATTACH,
                                          .providers = "",
                                          .since = time_of(values[ATTACH_SINCE]),
                                          .started = time_of(values[ATTACH_STARTED])};

        derived.recorder = &attach;
        return nt_observer_notice(observer, &derived);
    }
    default:
        derived.loss.kind = (nt_loss_kind)NT_MIN(values[LOSS_KIND], NT_LOSS_SUSPECTED);
        derived.loss.count = values[LOSS_COUNT];
        return nt_observer_notice(observer, &derived);
    }
}
