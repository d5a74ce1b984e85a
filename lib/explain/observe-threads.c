#include "lib/explain/observe-threads.h"

#include "lib/analysis/cpu.h"
#include "lib/analysis/waits.h"
#include "lib/report/stuck.h"

#define UNKNOWN_CODE "code without a name"

/* A holder that may have let go since counts for this much. */
#define DOUBTFUL_HOLDER 0.25F

/* A method of the framework whose name begins like this says what its thread is waiting for. */
static const struct {
    const char *beginning;
    nt_subject subject;
} activities[] = {
    {"System.Threading.Tasks.Task.InternalWait", NT_BY_TASK_WAIT},
    {"System.Threading.Tasks.Task.SpinThenBlockingWait", NT_BY_TASK_WAIT},
    {"System.Threading.Tasks.Task.Wait", NT_BY_TASK_WAIT},
    {"System.IO.RandomAccess.", NT_BY_FILE_WAIT},
    {"System.IO.Strategies.", NT_BY_FILE_WAIT},
    {"System.IO.File.", NT_BY_FILE_WAIT},
    {"System.IO.FileStream.", NT_BY_FILE_WAIT},
    {"System.IO.FileSystem.", NT_BY_FILE_WAIT},
    {"System.IO.Enumeration.", NT_BY_FILE_WAIT},
    {"Microsoft.Win32.SafeHandles.SafeFileHandle.", NT_BY_FILE_WAIT},
};

static nt_subject classify(const nt_stacks *stacks, const nt_named_stack *stack) {
    for (size_t depth = 0; depth < stack->count; depth++) {
        const nt_frame *frame = nt_stacks_frame(stacks, stack, depth);

        if (frame->kind == NT_CODE_MANAGED && !nt_frame_is_framework(frame))
            break;
        for (size_t i = 0; i < NT_COUNT(activities); i++)
            if (nt_span_starts_with(nt_span_of(frame->name), activities[i].beginning))
                return activities[i].subject;
    }
    return NT_BY_OTHER_WAIT;
}

static nt_subject activity_of(nt_host *host, const nt_named_stack *stack) {
    nt_map_entry *known = nt_map_insert(&host->activities, stack->id);

    if (known && !known->number)
        known->number = classify(&host->shared.stacks, stack);
    return known ? (nt_subject)known->number : classify(&host->shared.stacks, stack);
}

static const nt_frame *site_of(const nt_observed *observed, const nt_named_stack *stack) {
    return nt_stack_snapshot_site(&observed->host->shared.stacks, stack);
}

/* Fills in the tally's name and its votes, and adds it. */
static int add(nt_observed *observed, nt_interval span, const nt_frame *method, nt_tally tally) {
    tally.name = nt_host_keep(observed->host, method ? method->readable : UNKNOWN_CODE);
    tally.votes = tally.amount;
    return tally.name ? nt_timeline_tally(&observed->timeline, span, &tally) : -ENOMEM;
}

static const nt_named_stack *name_stack(nt_observed *observed, const nt_derived *derived) {
    return nt_stacks_name(&observed->host->shared.stacks, nt_derived_process(derived),
                          derived->stack);
}

int nt_observe_cpu_sample(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    float time = (float)nt_seconds((int64_t)NT_MIN(derived->cpu.time, NT_TIME_MAX));
    nt_cpu_part part = derived->cpu.part;

    if (part == NT_CPU_JIT) {
        nt_timeline_count(&observed->timeline, span, NT_USED, -time);
        return 0;
    }

    const nt_named_stack *stack = name_stack(observed, derived);
    if (!stack)
        return -ENOMEM;

    const nt_frame *caller = nt_cpu_caller(&observed->host->shared.stacks, stack, part);
    nt_tally tally = {.subject = NT_BY_METHOD, 1, time, .stack = stack};
    if (part == NT_CPU_NATIVE || part == NT_CPU_KERNEL)
        tally.flagged = time;
    nt_timeline_count(&observed->timeline, span, NT_SAMPLED, time);
    if (part == NT_CPU_GC || part == NT_CPU_RUNTIME)
        nt_timeline_count(&observed->timeline, span, NT_SAMPLED_IN_GC, time);
    if (add(observed, span, caller, tally) < 0)
        return -ENOMEM;
    if (part == NT_CPU_NATIVE && stack->count) {
        const nt_frame library = {
            .readable = nt_stacks_frame(&observed->host->shared.stacks, stack, 0)->module};

        tally.subject = NT_BY_LIBRARY;
        if (*library.readable && add(observed, span, &library, tally) < 0)
            return -ENOMEM;
    }
    tally.subject = NT_BY_FILE_USER;
    return activity_of(observed->host, stack) == NT_BY_FILE_WAIT
               ? add(observed, span, caller, tally)
               : 0;
}

/* In another tool's trace, a thread in managed code is all that stands for the use of a CPU. */
int nt_observe_thread_sample(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_named_stack *stack = name_stack(observed, derived);
    float time = (float)nt_seconds(derived->duration);
    nt_tally tally = {.subject = NT_BY_METHOD, 1, time, .stack = stack};

    if (!stack)
        return -ENOMEM;
    if (span.until > observed->sampled_until) {
        nt_interval look = {NT_MAX(span.from, observed->sampled_until), span.until};

        nt_timeline_count(&observed->timeline, look, NT_LOOKS, nt_seconds(nt_length(look)));
        observed->sampled_until = span.until;
    }
    if (derived->sample.managed) {
        if (observed->reported->coverage.stated)
            return 0;
        nt_timeline_count(&observed->timeline, span, NT_USED, time);
        nt_timeline_count(&observed->timeline, span, NT_SAMPLED, time);
    } else if (nt_stack_is_work_item(&nt_derived_process(derived)->symbols, derived->stack)) {
        tally.subject = activity_of(observed->host, stack);
    } else {
        return 0;
    }
    return add(observed, span, site_of(observed, stack), tally);
}

int nt_observe_lock_wait(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    const nt_named_stack *stack = name_stack(observed, derived);
    float time = (float)nt_seconds(derived->duration);
    const char *route = derived->route ? nt_host_keep(observed->host, derived->route) : NULL;

    if (!stack || (derived->route && !route) ||
        nt_open_waits_take(&observed->open_waits, observed->reported, derived, stack) < 0)
        return -ENOMEM;
    if (nt_waits_is_doubtful(derived))
        return 0;
    nt_timeline_count(&observed->timeline, span, NT_LOCKED, time);
    return add(observed, span, site_of(observed, stack),
               (nt_tally){.subject = NT_BY_WAITER, 1, time, .most = time, .stack = stack, route});
}

static int add_deadlock(nt_observed *observed, nt_interval span, const nt_named_stack *stack) {
    const nt_frame *site = site_of(observed, stack);
    const nt_fact fact = {span, nt_observed_keep_scratch(observed),
                          nt_host_keep(observed->host, site ? site->readable : UNKNOWN_CODE),
                          stack};

    return fact.text && fact.culprit ? nt_facts_add(&observed->deadlocks, fact) : -ENOMEM;
}

static int note_seen(nt_observed *observed, const nt_seen_thread *thread, nt_interval when) {
    const nt_frame *site = site_of(observed, thread->stack);
    nt_tally tally = {
        .subject = activity_of(observed->host, thread->stack), 1, 1, .stack = thread->stack};

    if (thread->waiters) {
        tally.subject = NT_BY_HOLDER;
        tally.amount = thread->is_near ? 1 : DOUBTFUL_HOLDER;
        tally.most = (float)thread->waiters;
        tally.flagged = thread->presumed || !thread->is_near;
    } else if (thread->interest == NT_INTEREST_IO) {
        tally.subject = NT_BY_FILE_WAIT;
    } else if (thread->interest != NT_INTEREST_BLOCKED_WORKER) {
        return 0;
    }
    return site ? add(observed, when, site, tally) : 0;
}

int nt_observe_thread(nt_observed *observed, const nt_derived *derived, nt_interval span) {
    nt_stack_snapshot *snapshot = &observed->snapshot;
    nt_report_shared *shared = &observed->host->shared;
    int r = snapshot->expected ? nt_stack_snapshot_add(snapshot, &shared->stacks, derived) : 0;

    if (r < 0 || !snapshot->expected || !nt_stack_snapshot_is_whole(snapshot))
        return r;
    r = nt_stack_snapshot_finish(snapshot, &shared->stacks);
    nt_timeline_count(&observed->timeline, span, NT_LOOKS, !*snapshot->problem);
    for (size_t i = 0; r >= 0 && i < snapshot->threads.count; i++)
        r = note_seen(observed, &snapshot->threads.items[i], span);
    if (r >= 0 &&
        nt_stuck_describe(&shared->scratch, snapshot, &shared->stacks, NT_STUCK_IN_CYCLE)) {
        const nt_thread_group *first = snapshot->groups.items;

        r = add_deadlock(observed,
                         (nt_interval){nt_time_clamp(span.from - first->waited), span.from},
                         first->threads->stack);
    }
    nt_stack_snapshot_deinit(snapshot);
    return r;
}

int nt_observe_deadlocks(nt_observed *observed) {
    nt_open_waits *waits = &observed->open_waits;
    nt_buf *text = &observed->host->shared.scratch;
    int r = nt_open_waits_find_cycles(waits, observed->reported);
    size_t cycle = 0;

    for (size_t i = 0; r >= 0 && i < waits->list.count; i++) {
        if (waits->list.items[i].cycle != cycle + 1)
            continue;
        nt_buf_clear(text);
        nt_buf_put_text(text, waits->cycles.items[cycle].text);
        r = add_deadlock(observed, waits->cycles.items[cycle++].span, waits->list.items[i].stack);
    }
    return r;
}
