#include "lib/explain/observe.h"

#include "lib/analysis/crash.h"
#include "lib/decode/ids.h"
#include "lib/decode/layout.h"
#include "lib/explain/observe-requests.h"
#include "lib/explain/observe-threads.h"
#include "lib/report/history.h"
#include "lib/runtime/readable.h"

#define FOLLOWED (NT_GROWTH_WANTED | NT_READING_KINDS)

#define LONG_PAUSE (30 * NT_MILLISECOND)

static const struct {
    nt_topic topic;
    nt_figure figure;
} bases[] = {
    {NT_TOPIC_GC, NT_ON_GC},
    {NT_TOPIC_EXCEPTIONS, NT_ON_EXCEPTIONS},
    {NT_TOPIC_LOCKS, NT_ON_LOCKS},
    {NT_TOPIC_THREAD_POOL, NT_ON_POOL},
    {NT_TOPIC_REQUESTS, NT_ON_REQUESTS},
    {NT_TOPIC_CALLS, NT_ON_CALLS},
    {NT_TOPIC_CPU, NT_ON_SAMPLES},
};

/* `span` is the derived event's, in UTC. The host's scratch buffer is empty. */
typedef int noter(nt_observed *observed, const nt_derived *derived, nt_interval span);

/* Another tool's trace does not say what was on. What is missing from it then counts as none. */
void nt_observe_coverage(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    double seconds = nt_seconds(derived->duration);

    nt_timeline_count(&observed->timeline, span, NT_ON_ANY, seconds);
    for (size_t i = 0; i < NT_COUNT(bases); i++)
        if (!derived->coverage.stated || (derived->coverage.topics & NT_TOPIC(bases[i].topic)))
            nt_timeline_count(&observed->timeline, span, bases[i].figure, seconds);
    if (!derived->coverage.stated)
        nt_timeline_count(&observed->timeline, span, NT_ON_CPU, seconds);
}

static int note_coverage(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    nt_observe_coverage(observed, derived, span);
    return 0;
}

/* Keeps each change of the limit. A negative one was not read. */
static int note_cpu_limit(nt_observed *observed, nt_cpu_limit next) {
    typeof(observed->cpu_limits) *list = &observed->cpu_limits;

    if (next.millicores < 0 ||
        (list->count && list->items[list->count - 1].millicores == next.millicores))
        return 0;
    list->count -= list->count == NT_FACTS_MAX;
    return NT_ARRAY_PUSH(list, next) ? 0 : -ENOMEM;
}

static int note_usage(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_resources *resources = &derived->usage.resources;
    const struct {
        nt_figure figure;
        int64_t time;
    } times[] = {
        {NT_ON_USAGE, derived->duration},   {NT_ON_CPU, derived->duration},
        {NT_USED, derived->usage.cpu},      {NT_THROTTLED, derived->usage.throttled},
        {NT_RUNNABLE, resources->cpu_wait}, {NT_IN_IO, resources->io_wait},
    };

    for (size_t i = 0; i < NT_COUNT(times); i++)
        if (times[i].time > 0)
            nt_timeline_count(&observed->timeline, span, times[i].figure,
                              nt_seconds(times[i].time));
    return note_cpu_limit(observed, (nt_cpu_limit){span.until, resources->cpu_limit});
}

static int note_memory(nt_observed *observed, const nt_derived *derived,
                       nt_interval span NT_UNUSED) {
    if (observed->joined)
        return 0;
    observed->memory.peak = NT_MAX(observed->memory.peak, derived->memory.rss);
    observed->memory.limit = derived->memory.limit;
    return 0;
}

static int note_pause(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const char *reason = nt_style_name(NT_STYLE_GC_REASON, derived->gc.reason);
    nt_buf *text = &observed->host->shared.scratch;
    float seconds = (float)nt_seconds(derived->duration);

    if (derived->gc.for_heap_snapshot)
        nt_buf_put_text(text, "a collection for a heap snapshot");
    else if (derived->gc.known)
        nt_buf_printf(text, "collections of generation %u (%s)", derived->gc.generation,
                      reason ?: "reason unknown");
    else
        nt_buf_put_text(text, "collections whose start was not seen");

    const nt_tally tally = {nt_observed_keep_scratch(observed),
                            NT_BY_PAUSE,
                            1,
                            seconds,
                            .most = seconds,
                            .flagged = reason && strstr(reason, "Induced")};
    nt_timeline_count(&observed->timeline, span, NT_PAUSED, seconds);
    if (derived->duration >= LONG_PAUSE)
        nt_timeline_count(&observed->timeline, span, NT_PAUSED_LONG, seconds);
    return tally.name ? nt_timeline_tally(&observed->timeline, span, &tally) : -ENOMEM;
}

static int note_heap(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const typeof(derived->heap) *heap = &derived->heap;
    const nt_interval since = {nt_time_clamp(span.from - heap->allocated_in), span.from};

    if (heap->allocated_in > 0) {
        nt_timeline_count(&observed->timeline, since, NT_ALLOCATED, (double)heap->allocated);
        nt_timeline_count(&observed->timeline, since, NT_LARGE_BYTES,
                          (double)heap->allocated_large);
    }
    if (heap->gc.generation == 2 && heap->gc.reason == NT_GC_FOR_LARGE)
        nt_timeline_count(&observed->timeline, span, NT_COLLECTED_FOR_LARGE, 1);
    return 0;
}

static int note_allocation(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    nt_stacks *stacks = &observed->host->shared.stacks;
    nt_buf *text = &observed->host->shared.scratch;
    const nt_named_stack *stack =
        nt_stacks_name(stacks, nt_derived_process(derived), derived->stack);
    const nt_frame *site = stack ? nt_stack_snapshot_site(stacks, stack) : NULL;
    float bytes = (float)derived->allocation.bytes;

    nt_readable_type(text, derived->allocation.type);
    if (site)
        nt_buf_printf(text, " in %s", site->readable);

    nt_tally tally = {
        nt_observed_keep_scratch(observed), NT_BY_OBJECT, 1, bytes, .stack = stack, .votes = bytes};
    if (!stack || !tally.name || nt_timeline_tally(&observed->timeline, span, &tally) < 0)
        return -ENOMEM;
    tally.subject = NT_BY_LARGE;
    return derived->allocation.large ? nt_timeline_tally(&observed->timeline, span, &tally) : 0;
}

/* An exception is thrown again at each await that it passes, but only its first stack counts. */
static int note_exception(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_process *process = nt_derived_process(derived);
    nt_host *host = observed->host;

    nt_timeline_count(&observed->timeline, span, NT_THROWN, 1);
    if (nt_stack_has_type(&process->symbols, derived->stack,
                          "System.Runtime.ExceptionServices.ExceptionDispatchInfo"))
        return 0;
    nt_buf_put_span(&host->shared.scratch, derived->exception.type);

    const nt_tally tally = {nt_observed_keep_scratch(observed),
                            NT_BY_EXCEPTION,
                            1,
                            1,
                            .stack = nt_stacks_name(&host->shared.stacks, process, derived->stack),
                            .route = derived->route ? nt_host_keep(host, derived->route) : NULL,
                            .votes = 1};
    if (!tally.name || !tally.stack || (derived->route && !tally.route) ||
        nt_observed_keep_message(observed, &tally, derived->exception.message) < 0)
        return -ENOMEM;
    return nt_timeline_tally(&observed->timeline, span, &tally);
}

static int note_starvation(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    nt_timeline_count(&observed->timeline, span, NT_STARVED, !derived->pool.routine);
    nt_timeline_count(&observed->timeline, span, NT_STARVED_BY_TASKS,
                      derived->pool.reason == NT_POOL_COOPERATIVE_BLOCKING);
    return 0;
}

static int note_crash(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_crash *crash = derived->crash.details;
    nt_host *host = observed->host;
    nt_fact *fact = &observed->end.fact;

    observed->end.crash = derived->crash.kind;
    observed->end.how =
        derived->crash.kind == NT_CRASH_UNCONFIRMED ? NT_END_KILLED : NT_END_CRASHED;
    fact->span = span;
    nt_crash_describe(&host->shared.scratch, crash, true);
    fact->text = nt_observed_keep_scratch(observed);
    nt_crash_put_site(&host->shared.scratch, crash);
    fact->culprit = nt_observed_keep_scratch(observed);

    /* The stack of a wrapper, such as an AggregateException, says less than that of its cause. */
    fact->stack = nt_crash_name_stack(&host->shared.stacks,
                                      *crash->cause_stack ? crash->cause_stack : crash->stack);
    return fact->text && fact->culprit && fact->stack ? 0 : -ENOMEM;
}

static nt_end end_of(const nt_recorder_event *exit) {
    bool has_exited = strcmp(exit->reason, NT_EXIT_EXITED) == 0;
    bool was_killed = strcmp(exit->reason, NT_EXIT_KILLED) == 0;

    if (nt_oom_kill_of(exit) >= NT_OOM_LIKELY)
        return NT_END_OUT_OF_MEMORY;
    if (nt_history_is_clean_exit(exit) || (has_exited && !exit->code))
        return NT_END_CLEAN;
    if (has_exited)
        return NT_END_FAILED;
    if (nt_oom_kill_of(exit) == NT_OOM_POSSIBLE &&
        strcmp(exit->last_events, NT_LAST_EVENTS_MISSING) == 0)
        return NT_END_KILLED;
    return was_killed ? NT_END_KILLED : NT_END_NONE;
}

/* Keeps each change of the cgroup that throttles the process, or of that group's limit. */
static int note_throttler(nt_observed *observed, const nt_recorder_event *event, nt_interval span) {
    typeof(observed->throttlers) *list = &observed->throttlers;
    const nt_throttler last =
        list->count ? list->items[list->count - 1] : (nt_throttler){.cgroup = ""};
    nt_throttler next = {span.from, .millicores = event->cgroup_cpu_limit};

    if (strcmp(last.cgroup, event->cgroup) == 0 && last.millicores == next.millicores)
        return 0;
    next.cgroup = nt_host_keep(observed->host, event->cgroup);
    list->count -= list->count == NT_FACTS_MAX;
    return next.cgroup && NT_ARRAY_PUSH(list, next) ? 0 : -ENOMEM;
}

/*
 * A selection takes a process for any labels that it has had, so a digest keeps the old ones. The
 * process still has them while its Relabel is handed out.
 */
static int keep_former_labels(nt_observed *observed) {
    const nt_process_labels *labels = &nt_observed_process(observed)->labels;
    typeof(observed->former_labels) *sets = &observed->former_labels;
    nt_label_set set = {0};

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (labels->values[label] &&
            !(set.values[label] = nt_host_keep(observed->host, labels->values[label])))
            return -ENOMEM;
    sets->count -= sets->count == NT_FACTS_MAX;
    return NT_ARRAY_PUSH(sets, set) ? 0 : -ENOMEM;
}

static int note_recorder_event(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_recorder_event *event = derived->recorder;

    if (event->kind == NT_RECORDER_RELABEL)
        return observed->host->keeps_readings ? keep_former_labels(observed) : 0;
    if (event->kind == NT_RECORDER_STACK_SNAPSHOT) {
        nt_stack_snapshot_deinit(&observed->snapshot);
        return nt_stack_snapshot_init(&observed->snapshot, derived);
    }
    if (event->kind == NT_RECORDER_FROZEN) {
        const nt_fact freeze = {{NT_MIN(event->since, span.until), span.until},
                                .culprit = nt_host_keep(observed->host, event->reason)};

        return freeze.culprit ? nt_facts_add(&observed->freezes, freeze) : -ENOMEM;
    }
    if (event->kind == NT_RECORDER_RESOURCES)
        return note_throttler(observed, event, span);
    if (event->kind != NT_RECORDER_EXIT)
        return 0;
    observed->end.oom_kill = nt_oom_kill_of(event);
    if (observed->end.how == NT_END_CRASHED && strcmp(event->reason, NT_EXIT_KILLED) == 0 &&
        end_of(event) == NT_END_KILLED) {
        nt_history_describe(event, span.from, &observed->host->shared.scratch);
        observed->end.signal = nt_observed_keep_scratch(observed);
        return observed->end.signal ? 0 : -ENOMEM;
    }
    if (observed->end.how && end_of(event) != NT_END_OUT_OF_MEMORY)
        return 0;
    nt_history_put_memory_limit(&observed->host->shared.scratch, event);
    observed->end.oom_limit = nt_observed_keep_scratch(observed);
    nt_history_describe(event, span.from, &observed->host->shared.scratch);
    observed->end.how = end_of(event);
    observed->end.fact = (nt_fact){span, .text = nt_observed_keep_scratch(observed)};
    return observed->end.fact.text && observed->end.oom_limit ? 0 : -ENOMEM;
}

int nt_observe_reading(nt_observed *observed, const nt_derived *derived) {
    nt_interval span = nt_reported_span(observed->reported, derived);
    unsigned kind = NT_WANT(derived->kind);
    nt_derived in_utc = *derived;

    in_utc.start = span.from;
    if ((kind & (NT_WANT(NT_LOSS) | NT_WANT(NT_CPU_LOSS))) &&
        span.until >= observed->host->range.from && derived->loss.kind != NT_LOSS_END_MISSING) {
        observed->lost += derived->kind == NT_LOSS ? derived->loss.count : 0;
        observed->may_have_lost = true;
    }
    if ((kind & (NT_WANT(NT_COVERAGE) | NT_WANT(NT_RECORDER))) &&
        nt_reported_notice(observed->reported, derived) < 0)
        return -ENOMEM;
    if (observed->host->keeps_readings)
        return nt_readings_take(&observed->readings, derived, span);
    return kind & NT_GROWTH_WANTED ? nt_growth_log_take(&observed->growth, &in_utc, (nt_clock){0})
                                   : 0;
}

int nt_observe_any(nt_observed *observed, const nt_derived *derived) {
    static noter *const noters[NT_DERIVED_KINDS] = {
        [NT_GC_PAUSE] = note_pause,
        [NT_HEAP] = note_heap,
        [NT_ALLOCATION] = note_allocation,
        [NT_EXCEPTION] = note_exception,
        [NT_LOCK_WAIT] = nt_observe_lock_wait,
        [NT_STARVATION] = note_starvation,
        [NT_SAMPLE] = nt_observe_thread_sample,
        [NT_CPU_SAMPLE] = nt_observe_cpu_sample,
        [NT_REQUEST] = nt_observe_request,
        [NT_CALL] = nt_observe_call,
        [NT_USAGE] = note_usage,
        [NT_MEMORY] = note_memory,
        [NT_COVERAGE] = note_coverage,
        [NT_RECORDER] = note_recorder_event,
        [NT_THREAD_STACK] = nt_observe_thread,
        [NT_CRASH] = note_crash,
    };
    nt_interval span = nt_reported_span(observed->reported, derived);
    nt_host *host = observed->host;

    if (nt_timeline_reach(&observed->timeline, span.until, nt_host_slots(host)) < 0 ||
        (!observed->joined && (FOLLOWED & NT_WANT(derived->kind)) &&
         nt_observe_reading(observed, derived) < 0))
        return -ENOMEM;
    nt_buf_clear(&host->shared.scratch);
    return noters[derived->kind] ? noters[derived->kind](observed, derived, span) : 0;
}

static int by_start(const void *a, const void *b) {
    const nt_reported *first = (*(nt_observed *const *)a)->reported;
    const nt_reported *second = (*(nt_observed *const *)b)->reported;

    if (first->span.from != second->span.from)
        return first->span.from < second->span.from ? -1 : 1;
    return first->process->serial < second->process->serial ? -1 : 1;
}

int nt_observe_finish(nt_host *host) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = NT_PLACE_OF_PROCESS};
    NT_CLEANUP(nt_dict_deinit) nt_dict latest = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};

    if (host->processes.count)
        qsort(host->processes.items, host->processes.count, sizeof(nt_observed *), by_start);
    for (size_t i = 0; i < host->processes.count; i++)
        nt_namesakes_add(&namesakes, &nt_observed_process(host->processes.items[i])->labels);
    for (size_t i = 0; i < host->processes.count; i++) {
        nt_observed *observed = host->processes.items[i];
        nt_process *process = observed->reported->process;

        nt_buf_clear(&key);
        nt_place_put_service_key(&key, &process->labels);

        nt_observed **earlier =
            key.failed ? NULL : nt_dict_insert(&latest, nt_buf_span(&key), sizeof(void *));
        if (!earlier || nt_namesakes_set_place(&namesakes, &process->place, &process->labels) < 0 ||
            nt_observe_deadlocks(observed) < 0 ||
            (!observed->growth_is_finished && nt_growth_log_finish(&observed->growth) < 0))
            return -ENOMEM;
        observed->growth_is_finished = true;
        observed->earlier = *earlier;
        if (*earlier)
            (*earlier)->later = observed;
        *earlier = observed;
    }
    return 0;
}
