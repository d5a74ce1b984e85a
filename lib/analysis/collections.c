#include "lib/analysis/collections.h"

#include "lib/base/clock.h"
#include "lib/decode/values.h"

/* A heap is smaller than this, and five of these can be added up. */
#define HEAP_PART_MAX (UINT64_C(1) << 56)

/* False also if the first field is absent. */
static bool fetch(const nt_record *record, const char *const *names, nt_value *values,
                  size_t count) {
    return nt_record_values(record, names, values, count) && values[0].field;
}

static nt_suspension *of_thread(nt_collections *collections, uint64_t thread) {
    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++)
        if (collections->suspensions[i].open && collections->suspensions[i].thread == thread)
            return &collections->suspensions[i];
    return NULL;
}

const nt_suspension *nt_collections_pausing(const nt_collections *collections) {
    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++)
        if (collections->suspensions[i].open && collections->suspensions[i].for_gc)
            return &collections->suspensions[i];
    return NULL;
}

static nt_suspension *pausing(nt_collections *collections) {
    return (nt_suspension *)nt_collections_pausing(collections);
}

void nt_collections_interrupt(nt_collections *collections, uint64_t local_tid) {
    nt_suspension *suspension = of_thread(collections, local_tid);

    if (suspension)
        suspension->open = false;
}

/* A free place, or else that of the oldest suspension, whose end must have been lost. */
static nt_suspension *vacancy(nt_collections *collections) {
    nt_suspension *oldest = collections->suspensions;

    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++) {
        if (!collections->suspensions[i].open)
            return &collections->suspensions[i];
        if (collections->suspensions[i].start < oldest->start)
            oldest = &collections->suspensions[i];
    }
    return oldest;
}

static void on_suspend(nt_collections *collections, const nt_record *record) {
    /* The sampler sends a thousand of these a second, and Reason comes first in every version. */
    nt_cursor cursor = nt_cursor_over(record->payload, record->size);
    uint32_t reason = nt_cursor_u32(&cursor);
    bool for_gc = reason == NT_SUSPEND_FOR_GC || reason == NT_SUSPEND_FOR_GC_PREP;

    nt_collections_interrupt(collections, record->thread->local_tid);

    /* Collectors take turns before they ask, so an earlier one has ended unseen. */
    nt_suspension *earlier = for_gc ? pausing(collections) : NULL;
    if (earlier)
        earlier->open = false;
    if (!cursor.failed)
        *vacancy(collections) = (nt_suspension){.open = true,
                                                .for_gc = for_gc,
                                                .thread = record->thread->local_tid,
                                                .start = record->time};
}

static void on_suspended(nt_collections *collections, const nt_record *record) {
    nt_suspension *suspension = of_thread(collections, record->thread->local_tid);

    if (suspension)
        suspension->suspended = NT_MAX(record->time - suspension->start, 0);
}

static void on_start(nt_collections *collections, const nt_record *record) {
    static const char *const names[] = {"Count", "Depth", "Reason", "Type"};
    nt_suspension *pause = pausing(collections);
    nt_value values[NT_COUNT(names)];

    if (!pause || !fetch(record, names, values, NT_COUNT(names)))
        return;

    nt_collection collection = {
        .gc = {.number = (uint32_t)values[0].number,
               .generation = (uint32_t)NT_MIN(values[1].number, 2),
               .reason = (uint32_t)values[2].number,
               .type = (uint32_t)NT_MIN(values[3].number, NT_GC_FOREGROUND),
               .known = true},
        .start = record->time,
    };
    pause->cause = collection.gc;
    if (collection.gc.type == NT_GC_BACKGROUND) {
        collections->background = collection;
        collections->background.gc.paused = pause->suspended;
    } else if (pause->blocking_count < NT_BLOCKING_PER_PAUSE_MAX) {
        pause->blocking[pause->blocking_count++] = collection;
    }
}

static int finish_background(nt_collections *collections, const nt_record *record,
                             nt_observer observer) {
    nt_happening happening =
        nt_happening_until(NT_COLLECTION, collections->background.start, record);

    happening.gc = collections->background.gc;
    collections->background = (nt_collection){0};
    return observer.notice(observer.context, &happening);
}

static int on_stop(nt_collections *collections, const nt_record *record, nt_observer observer) {
    static const char *const names[] = {"Count"};
    nt_suspension *pause = pausing(collections);
    nt_value number;

    if (!fetch(record, names, &number, 1))
        return 0;
    if (collections->background.gc.known && collections->background.gc.number == number.number)
        return finish_background(collections, record, observer);
    if (!pause || !pause->blocking_count)
        return 0;

    nt_collection *last = &pause->blocking[pause->blocking_count - 1];
    if (last->gc.number == number.number)
        last->stopped = true;
    else if (last->gc.number < number.number)
        pause->open = false; /* a stretch is missing, and this ends a later pause */
    return 0;
}

/* Shares the pause out: each collection has it from its own start to that of the next. */
static int finish_blocking(nt_collections *collections, const nt_suspension *pause,
                           const nt_record *record, nt_observer observer) {
    nt_collection *background = &collections->background;
    bool began_here = background->gc.known && background->start >= pause->start;
    int64_t from = pause->start;
    int r = 0;

    if (began_here && pause->blocking_count)
        from = pause->blocking[0].start;
    else if (background->gc.known && !pause->blocking_count)
        background->gc.paused = nt_time_clamp((began_here ? 0 : background->gc.paused) +
                                              nt_time_clamp(NT_MAX(record->time - from, 0)));
    for (size_t i = 0; r >= 0 && i < pause->blocking_count; i++) {
        nt_happening happening = nt_happening_until(NT_COLLECTION, from, record);

        if (i + 1 < pause->blocking_count) {
            from = pause->blocking[i + 1].start;
            happening.duration = NT_MAX(from - happening.start, 0);
        }
        happening.gc = pause->blocking[i].gc;
        happening.gc.paused = happening.duration;
        if (pause->blocking[i].stopped)
            r = observer.notice(observer.context, &happening);
    }
    return r;
}

static int on_restart(nt_collections *collections, const nt_record *record, nt_observer observer) {
    nt_suspension *pause = of_thread(collections, record->thread->local_tid);

    if (!pause)
        return 0;
    pause->open = false;

    nt_happening happening =
        nt_happening_until(pause->for_gc ? NT_GC_PAUSE : NT_SUSPENSION, pause->start, record);
    if (!pause->for_gc)
        return observer.notice(observer.context, &happening);
    happening.gc = pause->cause.known ? pause->cause : collections->background.gc;

    int r = observer.notice(observer.context, &happening);
    return r < 0 ? r : finish_blocking(collections, pause, record, observer);
}

static int on_heap(const nt_record *record, nt_observer observer) {
    static const char *const names[NT_HEAP_PARTS] = {"GenerationSize0", "GenerationSize1",
                                                     "GenerationSize2", "GenerationSize3",
                                                     "GenerationSize4"};
    nt_happening happening = nt_happening_until(NT_HEAP, record->time, record);
    nt_value values[NT_HEAP_PARTS];

    if (!fetch(record, names, values, NT_HEAP_PARTS))
        return 0;
    happening.heap.bytes = 0;
    for (size_t i = 0; i < NT_HEAP_PARTS; i++) {
        happening.heap.parts[i] = NT_MIN(values[i].number, HEAP_PART_MAX);
        happening.heap.bytes += happening.heap.parts[i];
    }
    return observer.notice(observer.context, &happening);
}

int nt_collections_take(nt_collections *collections, const nt_record *record,
                        nt_observer observer) {
    switch (record->metadata->event_id) {
    case NT_CLR_GC_SUSPEND_START:
        on_suspend(collections, record);
        return 0;
    case NT_CLR_GC_SUSPEND_STOP:
        on_suspended(collections, record);
        return 0;
    case NT_CLR_GC_START:
        on_start(collections, record);
        return 0;
    case NT_CLR_GC_STOP:
        return on_stop(collections, record, observer);
    case NT_CLR_GC_RESTART_STOP:
        return on_restart(collections, record, observer);
    case NT_CLR_GC_HEAP_STATS:
        return on_heap(record, observer);
    default:
        return 0;
    }
}
