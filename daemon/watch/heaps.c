#include "daemon/watch/heaps.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/units.h"
#include "lib/decode/ids.h"

/* Nothing counts this early. That is a start-up, or a command whose exit a burst would delay. */
#define START_UP (5 * NT_SECOND)

/*
 * Memory has grown once it is this much, and this part, above its mark. A young process needs more.
 */
#define GROWTH_MIN (16 * NT_MIB)
#define GROWTH_PARTS 16
#define YOUNG_GROWTH_MIN (48 * NT_MIB)
#define YOUNG_UNTIL (15 * NT_SECOND)

/* A mark comes down only after this long, so that the ups and downs of a heap are not growth. */
#define MARK_LASTS (10 * NT_MINUTE)

/*
 * Collections are costly when this many in a window pause for this share of it, or find this much.
 */
#define WINDOW (2 * NT_SECOND)
#define COLLECTIONS_MIN 2
#define PAUSED_PERCENT 5
#define ALLOCATED_PER_SECOND (100 * NT_MIB)

/* Large objects keep causing them when this many follow each other, no further apart than this. */
#define LARGE_COLLECTIONS_MIN 3
#define LARGE_BREAK (5 * NT_SECOND)

struct mark {
    uint64_t bytes; /* It is zero before the first reading. */
    int64_t time;
    uint64_t warm; /* It reached this while it was young, which is no growth afterwards either. */
};

struct watched {
    nt_list link; /* It is on the list of those that are due, or on none. */
    const nt_process *process;
    char reasons[BURST_CAUSES][BURST_REASON_SIZE]; /* Each is empty unless that cause is due. */
    int64_t started;                               /* It is zero if that is unknown. */
    struct mark heap, resident;
    struct {
        int64_t began, paused;
        uint64_t count, allocated;
    } window;
    struct {
        int64_t last;
        unsigned count;
    } large;
};

static int64_t age_at(const struct watched *watched, int64_t time) {
    return watched->started ? time - watched->started : INT64_MAX;
}

static void watch_size(struct watched *watched, struct mark *mark, const char *what, uint64_t bytes,
                       int64_t time) {
    bool young = age_at(watched, time) < YOUNG_UNTIL;
    uint64_t base = young ? mark->bytes : NT_MAX(mark->bytes, mark->warm);
    char from[NT_UNITS_TEXT_SIZE];
    char to[NT_UNITS_TEXT_SIZE];

    if (!mark->bytes || age_at(watched, time) < START_UP ||
        (bytes < mark->bytes && time - mark->time > MARK_LASTS)) {
        *mark = (struct mark){.bytes = bytes, .time = time};
    } else if (bytes >= base + NT_MAX(young ? YOUNG_GROWTH_MIN : GROWTH_MIN, base / GROWTH_PARTS)) {
        snprintf(watched->reasons[BURST_GROWTH], BURST_REASON_SIZE, "%s grew from %s to %s", what,
                 nt_format_size(base, from), nt_format_size(bytes, to));
        *mark = (struct mark){.bytes = bytes, .time = time};
    } else if (young) {
        mark->warm = NT_MAX(mark->warm, bytes);
    }
}

/* Collections that the application or a tool asks for say nothing about what is allocated. */
static bool is_for_allocation(const nt_gc *gc) {
    return gc->known && (gc->reason == NT_GC_FOR_SMALL || gc->reason == NT_GC_FOR_LARGE ||
                         gc->reason == NT_GC_NO_ROOM_SMALL || gc->reason == NT_GC_NO_ROOM_LARGE);
}

static void watch_cost(struct watched *watched, const nt_derived *derived) {
    typeof(watched->window) *window = &watched->window;
    char *reason = watched->reasons[BURST_COST];
    char amount[NT_UNITS_TEXT_SIZE];
    char time[NT_UNITS_TEXT_SIZE];

    if (nt_derived_end(derived) - window->began > WINDOW)
        *window = (typeof(*window)){.began = nt_derived_end(derived)};
    if (derived->kind == NT_COLLECTION) {
        window->paused += NT_MIN(derived->gc.paused, NT_DAY);
        window->count++;
    } else if (derived->heap.allocated_in <= WINDOW) {
        window->allocated += derived->heap.allocated;
    }
    if (window->count < COLLECTIONS_MIN)
        return;
    if (window->paused >= WINDOW / 100 * PAUSED_PERCENT)
        snprintf(reason, BURST_REASON_SIZE, "%" PRIu64 " collections paused it for %s within %s",
                 window->count, nt_format_duration(window->paused, amount),
                 nt_format_duration(WINDOW, time));
    else if (window->allocated >= ALLOCATED_PER_SECOND * (WINDOW / NT_SECOND))
        snprintf(reason, BURST_REASON_SIZE, "%" PRIu64 " collections found %s of new objects in %s",
                 window->count, nt_format_size(window->allocated, amount),
                 nt_format_duration(WINDOW, time));
    else
        return;
    *window = (typeof(*window)){.began = nt_derived_end(derived)};
}

static void watch_large_objects(struct watched *watched, const nt_derived *collection) {
    if (collection->gc.reason != NT_GC_FOR_LARGE || collection->gc.generation != 2)
        return;
    if (collection->start - watched->large.last > LARGE_BREAK)
        watched->large.count = 0;
    watched->large.last = nt_derived_end(collection);
    if (++watched->large.count < LARGE_COLLECTIONS_MIN)
        return;
    snprintf(watched->reasons[BURST_LARGE_OBJECTS], BURST_REASON_SIZE,
             "large objects caused %u full collections, one soon after the other",
             watched->large.count);
    watched->large.count = 0;
}

static void watch_process(const struct heaps *heaps, struct watched *watched,
                          const nt_derived *derived) {
    bool grown_up = age_at(watched, derived->start) >= START_UP;

    if (derived->kind == NT_RECORDER) {
        if (derived->recorder->kind == NT_RECORDER_ATTACH && derived->recorder->started > 0)
            watched->started =
                nt_clock_from_utc(heaps->analysis->clock, derived->recorder->started);
    } else if (derived->kind == NT_MEMORY) {
        if (!derived->memory.is_peak)
            watch_size(watched, &watched->resident, "its memory apart from files",
                       derived->memory.rss - derived->memory.files, derived->start);
    } else if (derived->kind == NT_HEAP) {
        watch_size(watched, &watched->heap, "its heap", derived->heap.objects, derived->start);
        if (grown_up && is_for_allocation(&derived->heap.gc))
            watch_cost(watched, derived);
    } else if (grown_up && is_for_allocation(&derived->gc)) {
        watch_cost(watched, derived);
        watch_large_objects(watched, derived);
    }
}

static int notice(void *context, void **state, const nt_derived *derived) {
    struct heaps *heaps = context;
    struct watched *watched = *state;

    if (!watched) {
        if (!(*state = watched = calloc(1, sizeof(*watched))))
            return -ENOMEM;
        watched->process = nt_derived_process(derived);
        nt_list_init(&watched->link);
    }
    watch_process(heaps, watched, derived);
    for (enum burst_cause cause = 0; cause < BURST_CAUSES; cause++)
        if (*watched->reasons[cause] && nt_list_empty(&watched->link))
            nt_list_append(&heaps->due, &watched->link);
    return 0;
}

static void forget(void *context NT_UNUSED, void *state) {
    nt_list_remove(&((struct watched *)state)->link);
    free(state);
}

void heaps_init(struct heaps *heaps, nt_analysis *analysis) {
    heaps->subscriber = (nt_subscriber){
        .wanted =
            NT_WANT(NT_HEAP) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_MEMORY) | NT_WANT(NT_RECORDER),
        .context = heaps,
        .notice = notice,
        .forget = forget,
    };
    heaps->analysis = analysis;
    nt_list_init(&heaps->due);
    nt_analysis_subscribe(analysis, &heaps->subscriber);
}

void heaps_act(struct heaps *heaps, heaps_act_fn *act, void *context) {
    NT_LIST_FOR_EACH (struct watched, watched, &heaps->due, link) {
        nt_list_remove(&watched->link);
        for (enum burst_cause cause = 0; cause < BURST_CAUSES; cause++) {
            if (*watched->reasons[cause])
                act(context, watched->process, cause, watched->reasons[cause]);
            *watched->reasons[cause] = 0;
        }
    }
}
