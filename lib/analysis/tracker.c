#include "lib/analysis/tracker.h"

#include <math.h>
#include <xxhash.h>

#include "lib/analysis/cpu.h"
#include "lib/base/clock.h"
#include "lib/decode/values.h"

#define WANT_GC                                                                                    \
    (NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_SUSPENSION) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_HEAP))
#define WANT_POOL (NT_WANT(NT_STARVATION) | NT_WANT(NT_POOL_CHANGE))

/* Past this many threads, some must have ended unseen, and the table starts afresh. */
#define THREADS_MAX 32768

/* The duration that a Stop event states is this close to the time since its Start event. */
#define STATED_TOLERANCE (10 * NT_MILLISECOND)

/* The sampler's nominal interval, and the longest that is believed of it. */
#define SAMPLE_INTERVAL NT_MILLISECOND
#define SAMPLE_INTERVAL_MAX NT_SECOND

/* The mean distance between .NET 10's random allocation samples. */
#define RANDOM_SAMPLE_BYTES 102400.0
#define RANDOM_SAMPLES_LAST NT_SECOND
#define ALLOCATION_MAX (UINT64_C(1) << 48)

static const char *const words[NT_DERIVED_KINDS] = {
    [NT_GC_PAUSE] = "gc_pause",
    [NT_LOCK_WAIT] = "lock_wait",
    [NT_HANDLE_WAIT] = "handle_wait",
    [NT_ACTIVITY] = "activity",
    [NT_SERIES_LIMIT] = "series_limit",
    [NT_REQUEST] = "request",
    [NT_CALL] = "call",
};

void nt_tracker_init(nt_tracker *tracker, unsigned wanted, nt_observer observer,
                     size_t memory_limit) {
    /* The pauses and collections around a CPU sample tell whether it is the GC's. */
    if (wanted & NT_WANT(NT_CPU_SAMPLE))
        wanted |= NT_WANT(NT_GC_PAUSE);

    /* These tell where a request's time went, and whether a call failed. */
    if (wanted & NT_WANT_REQUESTS)
        wanted |= NT_WANT_REQUESTS | NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_LOCK_WAIT) |
                  NT_WANT(NT_STARVATION) | NT_WANT(NT_EXCEPTION);
    tracker->wanted = wanted;
    tracker->observer = observer;
    nt_requests_init(&tracker->requests, &tracker->collections, &tracker->pool);
    tracker->requests.memory_limit = tracker->activities.memory_limit = memory_limit;
}

void nt_tracker_deinit(nt_tracker *tracker) {
    nt_collections_deinit(&tracker->collections);
    nt_heap_dumps_free(tracker->heap_dumps);
    nt_waits_deinit(&tracker->waits);
    nt_activities_deinit(&tracker->activities);
    nt_requests_deinit(&tracker->requests);
    nt_side_table_deinit(&tracker->request_events);
    nt_series_limits_deinit(&tracker->limits);
    nt_map_deinit(&tracker->sampler.rounds);
    nt_map_deinit(&tracker->late_ends);
    nt_metadata_unref(tracker->plain);
    nt_buf_deinit(&tracker->text);
}

static nt_derived instant(nt_derived_kind kind, const nt_record *record) {
    nt_derived derived = nt_derived_until(kind, record->time, record);

    derived.stack = record->stack;
    return derived;
}

/* An activity, a request or a call with an id may end on any thread. */
static uint64_t late_end_key(nt_derived_kind kind, const nt_record *record) {
    if ((NT_WANT(kind) & NT_WANT_CUSTOM) && record->labels &&
        !nt_guid_is_zero(&record->labels->activity))
        return XXH3_64bits(&record->labels->activity, sizeof(nt_guid));
    return record->thread->local_tid * NT_DERIVED_KINDS + kind;
}

/*
 * An end that reached the daemon late is read at its true time, and so ahead of a StillOpen event
 * that the daemon wrote while it was waiting for it. Takes an event that ends one of this kind.
 */
static int note_if_late(nt_tracker *tracker, nt_derived_kind kind, const nt_record *record) {
    if (NT_LIKELY(!record->labels || !record->labels->late))
        return 0;
    if (tracker->late_ends.count >= THREADS_MAX)
        nt_map_deinit(&tracker->late_ends);

    nt_map_entry *entry = nt_map_insert(&tracker->late_ends, late_end_key(kind, record));
    if (!entry)
        return -ENOMEM;
    entry->number = (uint64_t)record->time;
    return 0;
}

static int on_gc(nt_tracker *tracker, const nt_record *record) {
    return nt_collections_take(&tracker->collections, record, tracker->observer);
}

static int on_heap(nt_tracker *tracker, const nt_record *record) {
    return nt_heap_sizes_take(&tracker->heap, record, tracker->observer);
}

static int on_gc_edge(nt_tracker *tracker, const nt_record *record) {
    int r = on_heap(tracker, record);

    return r < 0 ? r : on_gc(tracker, record);
}

static int on_restart(nt_tracker *tracker, const nt_record *record) {
    return note_if_late(tracker, NT_GC_PAUSE, record) < 0 ? -ENOMEM : on_gc(tracker, record);
}

static int on_allocation(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"TypeName", "AllocationAmount64", "AllocationAmount",
                                        "ObjectSize", "AllocationKind"};
    nt_derived derived = instant(NT_ALLOCATION, record);
    nt_value values[NT_COUNT(names)];

    if (!nt_record_values(record, names, values, NT_COUNT(names)))
        return 0;

    uint64_t bytes = nt_value_number(&values[1], values[2].number);
    bool is_random = record->metadata->event_id == NT_CLR_ALLOCATION_SAMPLED;
    if (!is_random && tracker->random_until && record->time < tracker->random_until)
        return 0;
    if (is_random) {
        tracker->random_until = record->time + RANDOM_SAMPLES_LAST;

        /* The object's size, over its chance of being sampled. */
        double size = (double)NT_MIN(NT_MAX(values[3].number, 1), ALLOCATION_MAX);
        bytes = (uint64_t)(size / -expm1(-size / RANDOM_SAMPLE_BYTES));
    }
    nt_buf_clear(&tracker->text);
    nt_value_text(&values[0], &tracker->text);
    derived.allocation.type = nt_buf_span(&tracker->text);
    derived.allocation.bytes = NT_MIN(bytes, ALLOCATION_MAX);
    derived.allocation.large = values[4].number == NT_ALLOCATED_LARGE;
    return tracker->text.failed ? -ENOMEM : nt_observer_notice(tracker->observer, &derived);
}

/* A thread that does something else is not waiting, though no event may have ended its wait. */
static int on_running(nt_tracker *tracker, const nt_record *record) {
    if (NT_LIKELY(!tracker->waits.threads.count))
        return 0;
    return nt_waits_interrupt(&tracker->waits, record->thread->local_tid, NT_WANT(NT_LOCK_WAIT),
                              tracker->observer);
}

static int on_exception(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"ExceptionType", "ExceptionMessage"};
    nt_derived derived = instant(NT_EXCEPTION, record);
    nt_value values[NT_COUNT(names)];
    nt_buf *text = &tracker->text;
    int r = on_running(tracker, record);

    if (r < 0 || !(tracker->wanted & NT_WANT(NT_EXCEPTION)))
        return r;

    /* One whose payload was cut short was still thrown. */
    nt_record_values(record, names, values, NT_COUNT(names));
    nt_buf_clear(text);
    nt_value_text(&values[0], text);

    size_t size = text->size;
    nt_buf_put_u8(text, 0);
    nt_value_text(&values[1], text);
    if (text->failed)
        return -ENOMEM;
    derived.exception.type = (nt_span){text->data, size};
    derived.exception.message = (nt_span){text->data + size + 1, text->size - size - 1};
    nt_requests_note_exception(&tracker->requests, &derived);
    return nt_observer_notice(tracker->observer, &derived);
}

static int on_catch(nt_tracker *tracker, const nt_record *record) {
    nt_requests_note_catch(&tracker->requests, record);
    return 0;
}

static int on_adjustment(nt_tracker *tracker, const nt_record *record) {
    return nt_pool_take(&tracker->pool, record, tracker->observer);
}

static int on_worker(nt_tracker *tracker, const nt_record *record) {
    /* ActiveWorkerThreadCount comes first in every version. */
    nt_cursor cursor = nt_cursor_over(record->payload, record->size);
    nt_derived derived = nt_derived_until(NT_POOL_SIZE, record->time, record);
    int r = record->metadata->event_id == NT_CLR_POOL_WORKER_STOP ? on_running(tracker, record) : 0;

    derived.pool.threads = nt_cursor_u32(&cursor);
    return r < 0 || cursor.failed ? r : nt_observer_notice(tracker->observer, &derived);
}

static int on_lock_start(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"LockID", "LockOwnerThreadID"};
    nt_value values[NT_COUNT(names)];

    nt_record_values(record, names, values, NT_COUNT(names));
    return nt_waits_begin(&tracker->waits, NT_LOCK_WAIT, nt_open_begin(record), values[0].number,
                          values[1].number, nt_requests_find(&tracker->requests, record),
                          tracker->observer);
}

static int on_lock_stop(nt_tracker *tracker, const nt_record *record) {
    double real = nt_values_real(nt_layout_of(record->metadata).fields, nt_record_payload(record),
                                 "DurationNs", 0);
    int64_t stated = real >= 1 && real < (double)NT_DAY ? (int64_t)real : 0;
    int r = nt_waits_end(&tracker->waits, NT_LOCK_WAIT, record, stated, tracker->observer);

    if (note_if_late(tracker, NT_LOCK_WAIT, record) < 0)
        return -ENOMEM;
    if (r || !stated)
        return NT_MIN(r, 0);

    /* The start is missing, but the end says how long the wait was. */
    int64_t began = nt_time_clamp(record->time - stated);
    bool repeated = nt_interval_has(tracker->given_up.began[NT_LOCK_WAIT], began);
    nt_derived derived = nt_derived_until(
        NT_LOCK_WAIT, repeated ? NT_MAX(began, tracker->given_up.time) : began, record);

    derived.began = began;
    derived.repeated = repeated;
    derived.underway = nt_requests_find(&tracker->requests, record);
    derived.route = derived.underway ? derived.underway->name : NULL;
    return nt_observer_notice(tracker->observer, &derived);
}

static int on_handle_start(nt_tracker *tracker, const nt_record *record) {
    return nt_waits_begin(&tracker->waits, NT_HANDLE_WAIT, nt_open_begin(record), 0, 0, NULL,
                          tracker->observer);
}

static int on_handle_stop(nt_tracker *tracker, const nt_record *record) {
    int r = nt_waits_end(&tracker->waits, NT_HANDLE_WAIT, record, 0, tracker->observer);

    return r < 0 ? r : note_if_late(tracker, NT_HANDLE_WAIT, record);
}

static int on_compiling(nt_tracker *tracker, const nt_record *record) {
    return nt_waits_begin_compiling(&tracker->waits, record, tracker->observer);
}

static int on_compiled(nt_tracker *tracker, const nt_record *record) {
    return nt_waits_end_compiling(&tracker->waits, record, &tracker->text, tracker->observer);
}

static const struct {
    unsigned serves;
    int (*take)(nt_tracker *tracker, const nt_record *record);
} runtime_events[] = {
    [NT_CLR_GC_SUSPEND_START] = {WANT_GC, on_gc},
    [NT_CLR_GC_SUSPEND_STOP] = {WANT_GC, on_gc},
    [NT_CLR_GC_START] = {WANT_GC, on_gc_edge},
    [NT_CLR_GC_STOP] = {WANT_GC, on_gc_edge},
    [NT_CLR_GC_HEAP_STATS] = {NT_WANT(NT_HEAP), on_heap},
    [NT_CLR_GC_PER_HEAP_HISTORY] = {NT_WANT(NT_HEAP), on_heap},
    [NT_CLR_GC_DYNAMIC] = {NT_WANT(NT_HEAP), on_heap},
    [NT_CLR_GC_RESTART_STOP] = {WANT_GC, on_restart},
    [NT_CLR_GC_ALLOCATION_TICK] = {NT_WANT(NT_ALLOCATION), on_allocation},
    [NT_CLR_ALLOCATION_SAMPLED] = {NT_WANT(NT_ALLOCATION), on_allocation},
    [NT_CLR_EXCEPTION_THROWN] = {NT_WANT(NT_EXCEPTION) | NT_WANT(NT_LOCK_WAIT), on_exception},
    [NT_CLR_CATCH_START] = {NT_WANT(NT_REQUEST), on_catch},
    [NT_CLR_POOL_WORKER_WAIT] = {NT_WANT(NT_LOCK_WAIT), on_running},
    [NT_CLR_POOL_WORKER_START] = {NT_WANT(NT_POOL_SIZE), on_worker},
    [NT_CLR_POOL_WORKER_STOP] = {NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_POOL_SIZE), on_worker},
    [NT_CLR_POOL_ADJUSTMENT] = {WANT_POOL, on_adjustment},
    [NT_CLR_CONTENTION_START] = {NT_WANT(NT_LOCK_WAIT), on_lock_start},
    [NT_CLR_CONTENTION_STOP] = {NT_WANT(NT_LOCK_WAIT), on_lock_stop},
    [NT_CLR_WAIT_START] = {NT_WANT(NT_HANDLE_WAIT), on_handle_start},
    [NT_CLR_WAIT_STOP] = {NT_WANT(NT_HANDLE_WAIT), on_handle_stop},
    [NT_CLR_JIT_STARTED] = {NT_WANT(NT_COMPILATION), on_compiling},
    [NT_CLR_METHOD_LOAD_VERBOSE] = {NT_WANT(NT_COMPILATION), on_compiled},
};

/*
 * The sampler visits every thread once a round, and rounds come as often as the machine allows. A
 * sample stands for the time since the round before. A thread's second visit begins a new round.
 */
static int on_sample(nt_tracker *tracker, const nt_record *record) {
    if (tracker->sampler.rounds.count >= THREADS_MAX)
        nt_map_deinit(&tracker->sampler.rounds);

    nt_map_entry *last = nt_map_insert(&tracker->sampler.rounds, record->thread->local_tid);
    if (!last)
        return -ENOMEM;

    int64_t elapsed = record->time - tracker->sampler.began;
    bool resumed = !tracker->sampler.interval || elapsed < 0 || elapsed > SAMPLE_INTERVAL_MAX;
    if (resumed || last->number == tracker->sampler.round) {
        tracker->sampler.interval = resumed ? SAMPLE_INTERVAL : NT_MAX(elapsed, 1);
        tracker->sampler.began = record->time;
        tracker->sampler.round++;
    }
    last->number = tracker->sampler.round;

    nt_cursor cursor = nt_cursor_over(record->payload, record->size);
    nt_derived derived =
        nt_derived_until(NT_SAMPLE, record->time - tracker->sampler.interval, record);
    derived.stack = record->stack;
    derived.sample.managed = nt_cursor_u32(&cursor) == NT_SAMPLE_MANAGED;
    return nt_observer_notice(tracker->observer, &derived);
}

/* Sets `event` to NULL if the record is none of those. */
static int on_request_event(nt_tracker *tracker, const nt_record *record,
                            const nt_request_event **event) {
    nt_side_entry *entry = nt_metadata_entry(&tracker->request_events, record->metadata);

    if (!entry)
        return -ENOMEM;
    if (!entry->revision) {
        entry->revision = 1;
        entry->pointer = (void *)nt_request_event_find(record->metadata);
    }
    *event = entry->pointer;
    if (!*event || !(tracker->wanted & NT_WANT_REQUESTS))
        return 0;
    if ((*event)->step == NT_STEP_STOP &&
        note_if_late(tracker, nt_origins[(*event)->origin].kind, record) < 0)
        return -ENOMEM;
    return nt_requests_take(&tracker->requests, *event, record, tracker->observer);
}

void nt_tracker_see_sessions(nt_tracker *tracker, const nt_sessions *sessions) {
    for (size_t i = 0; i < NT_ORIGINS; i++)
        if (nt_sessions_include(sessions, nt_origins[i].provider))
            tracker->unasked[i] = !nt_sessions_include_activities(sessions, nt_origins[i].provider);
}

static int on_custom(nt_tracker *tracker, const nt_record *record) {
    int r = on_running(tracker, record);

    if (r < 0 || !(tracker->wanted & NT_WANT_CUSTOM) || record->metadata == tracker->plain)
        return r;

    const nt_request_event *event;
    r = on_request_event(tracker, record, &event);
    if (r < 0 || (event && tracker->unasked[event->origin]))
        return r;

    nt_layout layout = nt_layout_of(record->metadata);
    if (layout.opcode != NT_OPCODE_START && layout.opcode != NT_OPCODE_STOP) {
        if (event || nt_series_limits_take(&tracker->limits, record))
            return 0;
        nt_metadata_unref(tracker->plain);
        tracker->plain = nt_metadata_ref(record->metadata);
        return 0;
    }
    if (!(tracker->wanted & NT_WANT(NT_ACTIVITY)))
        return 0;

    /* A driver's command does not end under its own id, so with that it would seem to stay open. */
    nt_record without_id;
    if (event && nt_origins[event->origin].pairing != NT_PAIRED_BY_ID &&
        !nt_origins[event->origin].is_general) {
        without_id = *record;
        without_id.labels = NULL;
        record = &without_id;
    }
    if (layout.opcode == NT_OPCODE_STOP && note_if_late(tracker, NT_ACTIVITY, record) < 0)
        return -ENOMEM;
    return nt_activities_take(&tracker->activities, record, layout, tracker->observer);
}

static NT_NOINLINE int follow_heap_dumps(nt_tracker *tracker, const nt_record *record) {
    if (!tracker->heap_dumps && !(tracker->heap_dumps = calloc(1, sizeof(nt_heap_dumps))))
        return -ENOMEM;
    return nt_heap_dumps_take(tracker->heap_dumps, record, tracker->range_from, tracker->observer);
}

int nt_tracker_take(nt_tracker *tracker, const nt_record *record) {
    uint32_t id = record->metadata->event_id;

    switch (record->metadata->known_provider) {
    case NT_PROVIDER_RUNTIME:
        if (NT_UNLIKELY(tracker->wanted & NT_WANT(NT_HEAP_CENSUS))) {
            int r = follow_heap_dumps(tracker, record);

            if (r < 0)
                return r;
        }
        if (id >= NT_COUNT(runtime_events) || !(runtime_events[id].serves & tracker->wanted))
            return 0;
        return runtime_events[id].take(tracker, record);
    case NT_PROVIDER_SAMPLER:
        return tracker->wanted & NT_WANT(NT_SAMPLE) ? on_sample(tracker, record) : 0;
    case NT_PROVIDER_UNIVERSAL_CPU:
        if (!(tracker->wanted & NT_WANT(NT_CPU_SAMPLE)) || record->time < tracker->range_from)
            return 0;
        return nt_cpu_take(&tracker->collections, record, tracker->observer);
    case NT_PROVIDER_OTHER:
        return on_custom(tracker, record);
    default:
        return 0;
    }
}

const char *nt_tracker_word(nt_derived_kind kind) {
    return words[kind];
}

int nt_tracker_adopt(nt_tracker *tracker, const nt_record *record, const nt_recorder_event *event,
                     int64_t began) {
    nt_derived_kind kind = 0;

    while (kind < NT_DERIVED_KINDS && (!words[kind] || strcmp(words[kind], event->what) != 0))
        kind++;
    if (kind == NT_DERIVED_KINDS || !(tracker->wanted & NT_WANT(kind)))
        return 0;

    const nt_map_entry *ended = nt_map_find(&tracker->late_ends, late_end_key(kind, record));
    if (ended && (int64_t)ended->number >= began)
        return 0;

    nt_open open = nt_open_begin(record);
    open.began = NT_MIN(began, record->time);
    open.repeated = nt_interval_has(tracker->given_up.began[kind], began);

    /* What began before the input belongs to the summary of an earlier file. */
    open.counted = open.repeated || began < tracker->first;
    if (kind == NT_GC_PAUSE)
        return nt_collections_suspend(&tracker->collections, open, true, tracker->observer);
    if (kind == NT_SERIES_LIMIT) {
        nt_series_limits_adopt(&tracker->limits, open, event->name);
        return 0;
    }
    if (kind == NT_ACTIVITY)
        return nt_activities_adopt(&tracker->activities, open, record, event, tracker->observer);
    if (NT_WANT(kind) & NT_WANT_REQUESTS)
        return nt_requests_adopt(&tracker->requests, open, record, event, tracker->observer);

    nt_underway *request =
        kind == NT_LOCK_WAIT ? nt_requests_find(&tracker->requests, record) : NULL;
    return nt_waits_begin(&tracker->waits, kind, open, (uint64_t)event->lock,
                          (uint64_t)event->owner, request, tracker->observer);
}

struct closing {
    nt_tracker *tracker;
    const nt_sweep *sweep;
};

/*
 * Remembers what is given up, so that it does not count again if it turns out to be still open.
 * What lay wholly before the range has not been counted.
 */
static int note_given_up(void *context, const nt_derived *derived) {
    const struct closing *closing = context;
    nt_tracker *tracker = closing->tracker;
    nt_interval *all = &tracker->given_up.began[derived->kind];
    nt_interval own = {derived->began - STATED_TOLERANCE, derived->began + STATED_TOLERANCE};

    if (derived->start >= tracker->range_from || nt_derived_end(derived) > tracker->range_from) {
        *all = all->from == all->until
                   ? own
                   : (nt_interval){NT_MIN(all->from, own.from), NT_MAX(all->until, own.until)};
        tracker->given_up.time = closing->sweep->time;
    }
    return nt_observer_notice(closing->sweep->observer, derived);
}

int nt_tracker_sweep(nt_tracker *tracker, const nt_sweep *sweep, const nt_sessions *sessions) {
    struct closing closing = {tracker, sweep};
    nt_sweep noted = *sweep;

    if (!sweep->keeps)
        noted.observer = (nt_observer){note_given_up, &closing};

    int r = nt_collections_sweep(&tracker->collections, &noted);
    if (r >= 0 && tracker->heap_dumps)
        r = nt_heap_dumps_sweep(tracker->heap_dumps, sweep);
    if (r >= 0)
        r = nt_series_limits_sweep(&tracker->limits, sweep, sessions);

    /* Requests go before the waits that hold them up, which they tell of and are found by. */
    if (r >= 0)
        r = nt_requests_sweep(&tracker->requests, &noted, sessions);
    if (r >= 0)
        r = nt_waits_sweep(&tracker->waits, &noted);
    return r < 0 ? r : nt_activities_sweep(&tracker->activities, &noted, sessions);
}

int nt_tracker_interrupt(nt_tracker *tracker, uint64_t local_tid, int64_t time) {
    const nt_sweep everything = {NT_WANT_ALL, NT_END_LOST, time, .observer = tracker->observer};

    tracker->sampler.interval = 0;
    if (tracker->heap_dumps)
        nt_heap_dumps_interrupt(tracker->heap_dumps);
    if (local_tid == 0)
        return nt_tracker_sweep(tracker, &everything, NULL);

    int r = nt_collections_interrupt(&tracker->collections, local_tid, tracker->observer);
    if (r >= 0)
        r = nt_waits_interrupt(&tracker->waits, local_tid, NT_WANT_ALL, tracker->observer);
    if (r >= 0)
        r = nt_requests_interrupt(&tracker->requests, time, tracker->observer);
    return r < 0 ? r : nt_activities_interrupt(&tracker->activities, local_tid, tracker->observer);
}
