#include "lib/analysis/collections.h"

#include "lib/base/clock.h"
#include "lib/decode/values.h"

/* Works like nt_record_values(), but returns false also if the first field is absent. */
static bool fetch(const nt_record *record, const char *const *names, nt_value *values,
                  size_t count) {
    return nt_record_values(record, names, values, count) && values[0].field;
}

static nt_suspension *of_thread(nt_collections *collections, uint64_t local_tid) {
    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++) {
        const nt_thread *thread = collections->suspensions[i].open.thread;

        if (thread && thread->local_tid == local_tid)
            return &collections->suspensions[i];
    }
    return NULL;
}

/* Returns the GC pause that has begun and not ended, or NULL. */
static nt_suspension *pausing(nt_collections *collections) {
    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++)
        if (collections->suspensions[i].open.thread && collections->suspensions[i].for_gc)
            return &collections->suspensions[i];
    return NULL;
}

const nt_thread *nt_collections_pauser(const nt_collections *collections) {
    const nt_suspension *pause = pausing((nt_collections *)collections);

    return pause ? pause->open.thread : NULL;
}

int64_t nt_collections_paused(const nt_collections *collections, int64_t time) {
    const nt_suspension *pause = pausing((nt_collections *)collections);
    int64_t so_far = pause ? nt_time_clamp(NT_MAX(time - pause->open.began, 0)) : 0;

    return nt_time_clamp(collections->paused + so_far);
}

void nt_collections_deinit(nt_collections *collections) {
    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++)
        nt_open_deinit(&collections->suspensions[i].open);
    *collections = (nt_collections){.paused = collections->paused};
}

static nt_derived describe(const nt_collections *collections, const nt_suspension *pause,
                           nt_ending ending, int64_t time) {
    nt_derived derived =
        nt_open_describe(&pause->open, pause->for_gc ? NT_GC_PAUSE : NT_SUSPENSION, ending, time);

    if (pause->for_gc)
        derived.gc = pause->cause.known ? pause->cause : collections->background.gc;
    return derived;
}

/* Takes NULL. A pause of which no time is known is left out, so as not to skew the percentiles. */
static int give_up(nt_collections *collections, nt_suspension *suspension, nt_observer observer) {
    int r = 0;

    if (suspension && suspension->open.published) {
        nt_derived derived = describe(collections, suspension, NT_END_LOST, 0);

        r = nt_observer_notice(observer, &derived);
    }
    if (suspension)
        nt_open_deinit(&suspension->open);
    return r;
}

int nt_collections_interrupt(nt_collections *collections, uint64_t local_tid,
                             nt_observer observer) {
    return give_up(collections, of_thread(collections, local_tid), observer);
}

int nt_collections_sweep(nt_collections *collections, const nt_sweep *sweep) {
    nt_suspension *pause = pausing(collections);
    int r = 0;

    if (!(sweep->kinds & NT_WANT(NT_GC_PAUSE)))
        return 0;
    if (sweep->ending == NT_END_LOST) {
        r = give_up(collections, pause, sweep->observer);
    } else if (pause && NT_MAX(sweep->time - pause->open.began, 0) >= sweep->pause_min) {
        nt_derived derived = describe(collections, pause, sweep->ending, sweep->time);

        r = nt_open_publish(&pause->open, &derived, sweep);
    }
    if (!sweep->keeps)
        nt_collections_deinit(collections);
    return r;
}

/* Returns a free place, or else that of the oldest suspension, whose end must have been lost. */
static nt_suspension *vacancy(nt_collections *collections) {
    nt_suspension *oldest = collections->suspensions;

    for (size_t i = 0; i < NT_SUSPENSIONS_MAX; i++) {
        if (!collections->suspensions[i].open.thread)
            return &collections->suspensions[i];
        if (collections->suspensions[i].open.began < oldest->open.began)
            oldest = &collections->suspensions[i];
    }
    return oldest;
}

int nt_collections_suspend(nt_collections *collections, nt_open open, bool for_gc,
                           nt_observer observer) {
    int r = nt_collections_interrupt(collections, open.thread->local_tid, observer);

    /* Collectors take turns before they ask, so an earlier one has ended unseen. */
    if (r >= 0 && for_gc)
        r = give_up(collections, pausing(collections), observer);

    nt_suspension *place = vacancy(collections);
    int given_up = give_up(collections, place, observer);
    *place = (nt_suspension){.open = open, .for_gc = for_gc};
    return r < 0 ? r : given_up;
}

static int on_suspend(nt_collections *collections, const nt_record *record, nt_observer observer) {
    /* The sampler sends a thousand of these a second, and Reason comes first in every version. */
    nt_cursor cursor = nt_cursor_over(record->payload, record->size);
    uint32_t reason = nt_cursor_u32(&cursor);

    if (cursor.failed)
        return nt_collections_interrupt(collections, record->thread->local_tid, observer);
    return nt_collections_suspend(collections, nt_open_begin(record),
                                  reason == NT_SUSPEND_FOR_GC || reason == NT_SUSPEND_FOR_GC_PREP,
                                  observer);
}

static void on_suspended(nt_collections *collections, const nt_record *record) {
    nt_suspension *suspension = of_thread(collections, record->thread->local_tid);

    if (suspension)
        suspension->suspended = NT_MAX(record->time - suspension->open.began, 0);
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
    collection.gc.for_heap_snapshot =
        collections->in_heap_snapshot && collection.gc.reason == NT_GC_INDUCED &&
        collection.gc.generation == 2 && collection.gc.type == NT_GC_BLOCKING;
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
    nt_derived derived = nt_derived_until(NT_COLLECTION, collections->background.start, record);

    derived.gc = collections->background.gc;
    collections->background = (nt_collection){0};
    return nt_observer_notice(observer, &derived);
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
    last->stopped |= last->gc.number == number.number;

    /* The end of a later collection shows that a stretch is missing. */
    return last->gc.number < number.number ? give_up(collections, pause, observer) : 0;
}

/* Shares the pause out: each collection has it from its own start to that of the next. */
static int finish_blocking(nt_collections *collections, const nt_suspension *pause,
                           const nt_record *record, nt_observer observer) {
    nt_collection *background = &collections->background;
    bool began_here = background->gc.known && background->start >= pause->open.began;
    int64_t from = pause->open.began;
    int r = 0;

    if (began_here && pause->blocking_count)
        from = pause->blocking[0].start;
    else if (background->gc.known && !pause->blocking_count)
        background->gc.paused = nt_time_clamp((began_here ? 0 : background->gc.paused) +
                                              nt_time_clamp(NT_MAX(record->time - from, 0)));
    for (size_t i = 0; r >= 0 && i < pause->blocking_count; i++) {
        nt_derived derived = nt_derived_until(NT_COLLECTION, from, record);

        if (i + 1 < pause->blocking_count) {
            from = pause->blocking[i + 1].start;
            derived.duration = NT_MAX(from - derived.start, 0);
        }
        derived.gc = pause->blocking[i].gc;
        derived.gc.paused = derived.duration;
        if (pause->blocking[i].stopped)
            r = nt_observer_notice(observer, &derived);
    }
    return r;
}

static int on_restart(nt_collections *collections, const nt_record *record, nt_observer observer) {
    nt_suspension *pause = of_thread(collections, record->thread->local_tid);

    if (!pause)
        return 0;

    nt_derived derived = describe(collections, pause, NT_ENDED, record->time);
    derived.record = record;
    if (pause->for_gc)
        collections->paused = nt_collections_paused(collections, record->time);

    int r = nt_observer_notice(observer, &derived);
    if (r >= 0 && pause->for_gc)
        r = finish_blocking(collections, pause, record, observer);
    nt_open_deinit(&pause->open);
    return r;
}

int nt_collections_take(nt_collections *collections, const nt_record *record,
                        nt_observer observer) {
    switch (record->metadata->event_id) {
    case NT_CLR_GC_SUSPEND_START:
        return on_suspend(collections, record, observer);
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
    default:
        return 0;
    }
}
