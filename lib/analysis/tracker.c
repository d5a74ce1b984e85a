#include "lib/analysis/tracker.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/decode/values.h"

#define WANT_GC                                                                                    \
    (NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_SUSPENSION) | NT_WANT(NT_COLLECTION) | NT_WANT(NT_HEAP))
#define WANT_POOL (NT_WANT(NT_STARVATION) | NT_WANT(NT_POOL_CHANGE))

/* Past this many threads, some must have ended unseen, and the table starts afresh. */
#define THREADS_MAX 32768

/* Compiling a method can run a constructor that has to be compiled first. */
#define NESTING_MAX 8

/* The sampler's nominal interval, and the longest that is believed of it. */
#define SAMPLE_INTERVAL NT_MILLISECOND
#define SAMPLE_INTERVAL_MAX NT_SECOND

/* The mean distance between .NET 10's random allocation samples. */
#define RANDOM_SAMPLE_BYTES 102400.0
#define RANDOM_SAMPLES_LAST NT_SECOND
#define ALLOCATION_MAX (UINT64_C(1) << 48)

/* Something that a thread has begun. */
struct wait {
    struct wait *outer;
    unsigned depth;
    nt_happening_kind kind;
    int64_t start;
    nt_stack *stack;
    uint64_t method;
    uint32_t il_size;
};

static void free_waits(struct wait *wait) {
    for (struct wait *outer; wait; wait = outer) {
        outer = wait->outer;
        nt_stack_unref(wait->stack);
        free(wait);
    }
}

static void forget_waits(nt_tracker *tracker) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&tracker->waits, entry));)
        free_waits(entry->pointer);
    nt_map_deinit(&tracker->waits);
}

static void forget_thread(nt_tracker *tracker, uint64_t thread) {
    free_waits(nt_map_get(&tracker->waits, thread));
    nt_map_remove(&tracker->waits, thread);
}

void nt_tracker_deinit(nt_tracker *tracker) {
    tracker->collections = (nt_collections){0};
    nt_activities_deinit(&tracker->activities);
    forget_waits(tracker);
    nt_map_deinit(&tracker->sampler.rounds);
    tracker->sampler.interval = 0;
    nt_buf_deinit(&tracker->text);
}

static int notice(void *context, const nt_happening *happening) {
    nt_tracker *tracker = context;

    if (!(tracker->wanted & NT_WANT(happening->kind)))
        return 0;
    return tracker->observer.notice(tracker->observer.context, happening);
}

static nt_happening instant(nt_happening_kind kind, const nt_record *record) {
    nt_happening happening = nt_happening_until(kind, record->time, record);

    happening.stack = record->stack;
    return happening;
}

/* Leaves two strings in tracker->text with a dot between, and returns the size of the first. */
static size_t join_texts(nt_tracker *tracker, const nt_value *values) {
    nt_buf_clear(&tracker->text);
    nt_value_text(&values[0], &tracker->text);

    size_t size = tracker->text.size;
    nt_buf_put_u8(&tracker->text, '.');
    nt_value_text(&values[1], &tracker->text);
    return size;
}

static int on_gc(nt_tracker *tracker, const nt_record *record) {
    return nt_collections_take(&tracker->collections, record, (nt_observer){notice, tracker});
}

static int on_allocation(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"TypeName", "AllocationAmount64", "AllocationAmount",
                                        "ObjectSize"};
    nt_happening happening = instant(NT_ALLOCATION, record);
    nt_value values[NT_COUNT(names)];

    if (!nt_record_values(record, names, values, NT_COUNT(names)))
        return 0;

    uint64_t bytes = nt_value_number(&values[1], values[2].number);
    happening.allocation.random = record->metadata->event_id == NT_CLR_ALLOCATION_SAMPLED;
    if (!happening.allocation.random && tracker->random_until &&
        record->time < tracker->random_until)
        return 0;
    if (happening.allocation.random) {
        tracker->random_until = record->time + RANDOM_SAMPLES_LAST;

        /* The object's size, over its chance of being sampled. */
        double size = (double)NT_MIN(NT_MAX(values[3].number, 1), ALLOCATION_MAX);
        bytes = (uint64_t)(size / -expm1(-size / RANDOM_SAMPLE_BYTES));
    }
    nt_buf_clear(&tracker->text);
    nt_value_text(&values[0], &tracker->text);
    happening.allocation.type = nt_buf_span(&tracker->text);
    happening.allocation.bytes = NT_MIN(bytes, ALLOCATION_MAX);
    return tracker->text.failed ? -ENOMEM : notice(tracker, &happening);
}

static int on_exception(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"ExceptionType", "ExceptionMessage", "ExceptionFlags"};
    nt_happening happening = instant(NT_EXCEPTION, record);
    nt_value values[NT_COUNT(names)];

    /* One whose payload was cut short was still thrown. */
    nt_record_values(record, names, values, NT_COUNT(names));

    size_t size = join_texts(tracker, values);
    if (tracker->text.failed)
        return -ENOMEM;
    happening.exception.type = (nt_span){tracker->text.data, size};
    happening.exception.message =
        (nt_span){tracker->text.data + size + 1, tracker->text.size - size - 1};
    happening.exception.rethrown = values[2].number & NT_EXCEPTION_RETHROWN;
    return notice(tracker, &happening);
}

static int on_adjustment(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"NewWorkerThreadCount", "Reason"};
    nt_value values[NT_COUNT(names)];

    if (!nt_record_values(record, names, values, NT_COUNT(names)) || !values[1].field)
        return 0;

    nt_happening happening =
        nt_happening_until(values[1].number == NT_POOL_STARVATION ? NT_STARVATION : NT_POOL_CHANGE,
                           record->time, record);
    happening.pool.threads = (uint32_t)values[0].number;
    happening.pool.reason = (uint32_t)values[1].number;
    return notice(tracker, &happening);
}

static int begin_wait(nt_tracker *tracker, const nt_record *record, struct wait begun) {
    const struct wait *outer = nt_map_get(&tracker->waits, record->thread->local_tid);

    if (tracker->waits.count >= THREADS_MAX)
        forget_waits(tracker);
    else if (outer && outer->depth == NESTING_MAX)
        forget_thread(tracker, record->thread->local_tid);

    struct wait *wait = malloc(sizeof(*wait));
    nt_map_entry *entry = wait ? nt_map_insert(&tracker->waits, record->thread->local_tid) : NULL;
    if (!entry) {
        free(wait);
        return -ENOMEM;
    }
    *wait = begun;
    wait->outer = entry->pointer;
    wait->depth = wait->outer ? wait->outer->depth + 1 : 1;
    wait->start = record->time;
    wait->stack = nt_stack_ref(record->stack);
    entry->pointer = wait;
    return 0;
}

/* Takes out the thread's innermost such wait, and drops those inside it. NULL if there is none. */
static struct wait *end_wait(nt_tracker *tracker, const nt_record *record, nt_happening_kind kind,
                             uint64_t method) {
    nt_map_entry *entry = nt_map_find(&tracker->waits, record->thread->local_tid);
    struct wait *inner = entry ? entry->pointer : NULL;
    struct wait **link = &inner;

    while (*link && ((*link)->kind != kind || (*link)->method != method))
        link = &(*link)->outer;

    struct wait *wait = *link;
    if (!wait)
        return NULL;
    *link = NULL;
    free_waits(inner);
    entry->pointer = wait->outer;
    if (!wait->outer)
        nt_map_remove(&tracker->waits, record->thread->local_tid);
    wait->outer = NULL;
    return wait;
}

static int on_lock_start(nt_tracker *tracker, const nt_record *record) {
    return begin_wait(tracker, record, (struct wait){.kind = NT_LOCK_WAIT});
}

static int on_handle_start(nt_tracker *tracker, const nt_record *record) {
    return begin_wait(tracker, record, (struct wait){.kind = NT_HANDLE_WAIT});
}

/* The thread has been inside the frames of its stack all along, so their names still hold. */
static int finish_wait(nt_tracker *tracker, const nt_record *record, nt_happening_kind kind,
                       double stated) {
    struct wait *wait = end_wait(tracker, record, kind, 0);
    bool is_stated = stated >= 1 && stated < (double)NT_DAY;

    if (!wait && !is_stated)
        return 0;

    int64_t start = is_stated ? nt_time_clamp(record->time - (int64_t)stated) : wait->start;
    nt_happening happening = nt_happening_until(kind, start, record);
    happening.stack = wait ? wait->stack : NULL;

    int r = notice(tracker, &happening);
    free_waits(wait);
    return r;
}

static int on_lock_stop(nt_tracker *tracker, const nt_record *record) {
    return finish_wait(tracker, record, NT_LOCK_WAIT,
                       nt_values_real(nt_layout_of(record->metadata).fields,
                                      nt_record_payload(record), "DurationNs", 0));
}

static int on_handle_stop(nt_tracker *tracker, const nt_record *record) {
    return finish_wait(tracker, record, NT_HANDLE_WAIT, 0);
}

static int on_compiling(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"MethodID", "MethodILSize"};
    nt_value values[NT_COUNT(names)];

    if (!nt_record_values(record, names, values, NT_COUNT(names)))
        return 0;
    return begin_wait(tracker, record,
                      (struct wait){.kind = NT_COMPILATION,
                                    .method = values[0].number,
                                    .il_size = (uint32_t)values[1].number});
}

static int on_compiled(nt_tracker *tracker, const nt_record *record) {
    static const char *const names[] = {"MethodNamespace", "MethodName", "MethodID", "MethodSize",
                                        "MethodFlags"};
    nt_value values[NT_COUNT(names)];
    struct wait *wait = nt_record_values(record, names, values, NT_COUNT(names))
                            ? end_wait(tracker, record, NT_COMPILATION, values[2].number)
                            : NULL;

    if (!wait)
        return 0;

    nt_happening happening = nt_happening_until(NT_COMPILATION, wait->start, record);
    join_texts(tracker, values);
    happening.compilation.method = nt_buf_span(&tracker->text);
    happening.compilation.il_size = wait->il_size;
    happening.compilation.native_size = (uint32_t)values[3].number;
    happening.compilation.flags = (uint32_t)values[4].number;
    free_waits(wait);
    return tracker->text.failed ? -ENOMEM : notice(tracker, &happening);
}

static const struct {
    unsigned serves;
    int (*take)(nt_tracker *tracker, const nt_record *record);
} runtime_events[] = {
    [NT_CLR_GC_SUSPEND_START] = {WANT_GC, on_gc},
    [NT_CLR_GC_SUSPEND_STOP] = {WANT_GC, on_gc},
    [NT_CLR_GC_START] = {WANT_GC, on_gc},
    [NT_CLR_GC_STOP] = {WANT_GC, on_gc},
    [NT_CLR_GC_HEAP_STATS] = {WANT_GC, on_gc},
    [NT_CLR_GC_RESTART_STOP] = {WANT_GC, on_gc},
    [NT_CLR_GC_ALLOCATION_TICK] = {NT_WANT(NT_ALLOCATION), on_allocation},
    [NT_CLR_ALLOCATION_SAMPLED] = {NT_WANT(NT_ALLOCATION), on_allocation},
    [NT_CLR_EXCEPTION_THROWN] = {NT_WANT(NT_EXCEPTION), on_exception},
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
    nt_happening happening =
        nt_happening_until(NT_SAMPLE, record->time - tracker->sampler.interval, record);
    happening.stack = record->stack;
    happening.sample.managed = nt_cursor_u32(&cursor) == NT_SAMPLE_MANAGED;
    return notice(tracker, &happening);
}

static void on_story(nt_tracker *tracker, const nt_record *record) {
    if (nt_process_is_standing(nt_record_process(record), record->metadata,
                               nt_record_payload(record)))
        return;
    switch (record->metadata->event_id) {
    case NT_STORY_ATTACH:
        nt_tracker_deinit(tracker);
        break;
    case NT_STORY_SESSION_START:
        tracker->sampler.interval = 0;
        break;
    default:
        break;
    }
}

int nt_tracker_take(nt_tracker *tracker, const nt_record *record) {
    if (NT_UNLIKELY(!record->metadata)) {
        nt_collections_interrupt(&tracker->collections, record->thread->local_tid);
        forget_thread(tracker, record->thread->local_tid);
        tracker->sampler.interval = 0;
        return 0;
    }

    uint32_t id = record->metadata->event_id;
    switch (record->metadata->known_provider) {
    case NT_PROVIDER_RUNTIME:
        if (id >= NT_COUNT(runtime_events) || !(runtime_events[id].serves & tracker->wanted))
            return 0;
        return runtime_events[id].take(tracker, record);
    case NT_PROVIDER_SAMPLER:
        return tracker->wanted & NT_WANT(NT_SAMPLE) ? on_sample(tracker, record) : 0;
    case NT_PROVIDER_OTHER:
        if (!(tracker->wanted & NT_WANT(NT_ACTIVITY)))
            return 0;
        return nt_activities_take(&tracker->activities, record, tracker->observer);
    case NT_PROVIDER_NETTRACED:
        on_story(tracker, record);
        return 0;
    default:
        return 0;
    }
}
