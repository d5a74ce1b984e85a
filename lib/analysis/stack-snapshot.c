#include "lib/analysis/stack-snapshot.h"

#include "lib/analysis/waits.h"
#include "lib/base/clock.h"

#define THREADS_MAX 32768

/* A lock changes hands without an event, so among younger waits a cycle may be only apparent. */
#define CYCLE_AGE_MIN (100 * NT_MILLISECOND)

/* The kernel keeps 15 bytes of ".NET TP Worker" or ".NET ThreadPool Worker". */
static const char *const pool_names[] = {".NET TP Worker", ".NET ThreadPool", NULL};

static const char *const runtime_code[] = {"System.",
                                           "Microsoft.",
                                           "Internal.",
                                           "Interop",
                                           "dynamicClass.IL_STUB",
                                           "dynamicClass.lambda_method",
                                           "[",
                                           NULL};
static const char *const locking_code[] = {"System.Threading.", "System.Diagnostics.Tracing.",
                                           NULL};
static const char *const entering_code[] = {"System.Threading.Monitor.Enter",
                                            "System.Threading.Monitor.ReliableEnter",
                                            "System.Threading.Monitor.TryEnter",
                                            "System.Threading.Monitor.<Enter",
                                            "System.Threading.Lock.Enter",
                                            "System.Threading.Lock.TryEnter",
                                            NULL};

static bool begins_with_any(const char *text, const char *const *beginnings) {
    for (; *beginnings; beginnings++)
        if (nt_span_starts_with(nt_span_of(text), *beginnings))
            return true;
    return false;
}

/* Equal texts are the same pointer. Returns NULL when out of memory. */
static const char *keep(nt_stack_snapshot *snapshot, const char *text) {
    const void *entry = nt_dict_insert(&snapshot->texts, nt_span_of(text), 0);

    return entry ? (const char *)nt_dict_key(entry).data : NULL;
}

int nt_stack_snapshot_init(nt_stack_snapshot *snapshot, const nt_derived *start) {
    const nt_recorder_event *event = start->recorder;

    *snapshot = (nt_stack_snapshot){
        .time = start->start, .expected = (size_t)NT_MIN(NT_MAX(event->count, 0), THREADS_MAX)};
    snapshot->cause = keep(snapshot, event->what);
    snapshot->reason = keep(snapshot, event->reason);
    snapshot->problem = keep(snapshot, event->details);
    return snapshot->cause && snapshot->reason && snapshot->problem ? 0 : -ENOMEM;
}

void nt_stack_snapshot_deinit(nt_stack_snapshot *snapshot) {
    free(snapshot->threads.items);
    free(snapshot->groups.items);
    nt_dict_deinit(&snapshot->texts);
    *snapshot = (nt_stack_snapshot){0};
}

/* Returns the depth of the innermost frame that is none of `code`, or the stack's count. */
static size_t skip(const nt_stacks *stacks, const nt_named_stack *stack, const char *const *code) {
    size_t depth = 0;

    while (depth < stack->count &&
           begins_with_any(nt_stacks_frame(stacks, stack, depth)->name, code))
        depth++;
    return depth;
}

const nt_frame *nt_stack_snapshot_site(const nt_stacks *stacks, const nt_named_stack *stack) {
    size_t depth = skip(stacks, stack, runtime_code);

    return stack->count ? nt_stacks_frame(stacks, stack, depth < stack->count ? depth : 0) : NULL;
}

static bool has_frame(const nt_stacks *stacks, const nt_named_stack *stack, const nt_frame *frame) {
    for (size_t i = 0; i < stack->count; i++)
        if (nt_stacks_frame(stacks, stack, i) == frame)
            return true;
    return false;
}

static bool works_for_pool(const nt_derived *thread) {
    const nt_symbols *symbols = &nt_derived_process(thread)->symbols;

    return nt_stack_is_work_item(symbols, thread->stack) ||
           (nt_stack_is_cut(symbols, thread->stack) &&
            begins_with_any(thread->seen.event->name, pool_names));
}

/*
 * A thread waits for a lock if its stack shows that, or if an event said so and it is still in the
 * same method. An event alone is not enough: a wait that timed out has sent none at its end.
 */
static int note_lock_wait(nt_seen_thread *seen, nt_stacks *stacks, const nt_derived *thread) {
    const nt_derived *wait = thread->seen.wait;
    size_t depth = skip(stacks, seen->stack, locking_code);
    const nt_frame *caller =
        depth < seen->stack->count ? nt_stacks_frame(stacks, seen->stack, depth) : NULL;
    bool enters = false;

    for (size_t i = 0; i < depth; i++)
        enters |= begins_with_any(nt_stacks_frame(stacks, seen->stack, i)->name, entering_code);
    if (!enters && (!wait || nt_waits_is_doubtful(wait)))
        return 0;
    if (!enters && seen->stack->count) {
        const nt_named_stack *began = nt_stacks_name(stacks, nt_derived_process(wait), wait->stack);

        if (!began)
            return -ENOMEM;
        if (began->count && (depth > 0 || !has_frame(stacks, began, caller)))
            return 0;
    }
    seen->state = NT_THREAD_LOCK_WAIT;
    seen->asker = caller;
    if (wait) {
        seen->lock = wait->lock.id;
        seen->owner = wait->lock.owner;
        seen->local_owner = wait->lock.local_tid;
        seen->waited = nt_derived_age(wait);
    }
    return 0;
}

int nt_stack_snapshot_add(nt_stack_snapshot *snapshot, nt_stacks *stacks,
                          const nt_derived *thread) {
    const nt_recorder_event *event = thread->seen.event;

    if (thread->start != snapshot->time || nt_stack_snapshot_is_whole(snapshot))
        return 0;

    nt_seen_thread seen = {
        .id = nt_thread_id(thread->thread),
        .local_id = thread->thread->local_tid,
        .name = keep(snapshot, event->name),
        .state = keep(snapshot, *event->state ? event->state : NT_THREAD_UNKNOWN),
        .system_call = keep(snapshot, event->system_call),
        .wait_channel = keep(snapshot, event->wait_channel),
        .stack = nt_stacks_name(stacks, nt_derived_process(thread), thread->stack),
        .works_for_pool = works_for_pool(thread),
    };
    if (!seen.name || !seen.state || !seen.system_call || !seen.wait_channel || !seen.stack ||
        (strcmp(seen.state, NT_THREAD_STOPPED) != 0 && note_lock_wait(&seen, stacks, thread) < 0))
        return -ENOMEM;

    /* The kernel was asked a moment earlier, and its word for any lock is "futex". */
    if (strcmp(seen.state, NT_THREAD_LOCK_WAIT) == 0)
        seen.system_call = seen.wait_channel = "";
    return NT_ARRAY_PUSH(&snapshot->threads, seen) ? 0 : -ENOMEM;
}

static bool is_in_state(const nt_seen_thread *thread, const char *state) {
    return strcmp(thread->state, state) == 0;
}

/* Returns the only thread that is inside the method and does not wait there, or NULL. */
static nt_seen_thread *find_sole_occupant(nt_stack_snapshot *snapshot, const nt_stacks *stacks,
                                          const nt_frame *method) {
    nt_seen_thread *found = NULL;

    for (size_t i = 0; i < snapshot->threads.count; i++) {
        nt_seen_thread *thread = &snapshot->threads.items[i];

        if (thread->asker == method || !has_frame(stacks, thread->stack, method))
            continue;
        if (found)
            return NULL;
        found = thread;
    }
    return found;
}

static bool is_in_type_of(const nt_stacks *stacks, const nt_named_stack *stack,
                          const nt_frame *method) {
    const char *dot = method ? strrchr(method->readable, '.') : NULL;

    for (size_t depth = 0; dot && depth < stack->count; depth++)
        if (strncmp(nt_stacks_frame(stacks, stack, depth)->readable, method->readable,
                    (size_t)(dot - method->readable) + 1) == 0)
            return true;
    return false;
}

/*
 * A wait names only the holder at its start. One that is now far from its waiters' code, and waits
 * for no lock itself, may have let go since.
 */
static void doubt_holders(nt_stack_snapshot *snapshot, const nt_map *by_id) {
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        nt_seen_thread *waiter = &snapshot->threads.items[i];
        nt_seen_thread *holder = nt_map_get(by_id, waiter->local_owner);

        if (holder && waiter->asker && !holder->is_near && !holder->lock)
            waiter->presumed = holder->presumed = true;
    }
}

/* `by_id` has each thread by its local id. */
static int find_holders(nt_stack_snapshot *snapshot, const nt_stacks *stacks, const nt_map *by_id) {
    NT_CLEANUP(nt_map_deinit) nt_map occupants = {0};

    for (size_t i = 0; i < snapshot->threads.count; i++) {
        nt_seen_thread *waiter = &snapshot->threads.items[i];
        nt_seen_thread *holder = nt_map_get(by_id, waiter->local_owner);

        /* The named holder is only the last one known, and may have joined the queue since. */
        if (holder && holder->lock == waiter->lock) {
            waiter->owner = waiter->local_owner = 0;
            holder = NULL;
        }
        if (!waiter->local_owner && waiter->asker && waiter->asker->kind == NT_CODE_MANAGED) {
            bool is_new = !nt_map_find(&occupants, waiter->asker->id);
            nt_map_entry *occupant = nt_map_insert(&occupants, waiter->asker->id);

            if (!occupant)
                return -ENOMEM;
            if (is_new)
                occupant->pointer = find_sole_occupant(snapshot, stacks, waiter->asker);
            holder = occupant->pointer;
            if (holder)
                waiter->presumed = holder->presumed = true;
        }
        if (holder) {
            holder->waiters++;
            holder->is_near =
                holder->is_near || is_in_type_of(stacks, holder->stack, waiter->asker);
            waiter->owner = holder->id;
            waiter->local_owner = holder->local_id;
        }
    }
    doubt_holders(snapshot, by_id);
    return 0;
}

static nt_seen_thread *blocker_of(const nt_map *by_id, const nt_seen_thread *thread) {
    return thread->lock && thread->waited >= CYCLE_AGE_MIN && !thread->presumed
               ? nt_map_get(by_id, thread->local_owner)
               : NULL;
}

/* Each thread has at most one blocker. A walk that meets itself has closed a cycle. */
static int find_cycles(nt_stack_snapshot *snapshot, const nt_map *by_id) {
    nt_seen_thread *threads = snapshot->threads.items;
    size_t *walks = calloc(snapshot->threads.count + 1, sizeof(*walks));

    if (!walks)
        return -ENOMEM;
    for (size_t walk = 1; walk <= snapshot->threads.count; walk++) {
        nt_seen_thread *thread = &threads[walk - 1];

        for (; thread && !walks[thread - threads]; thread = blocker_of(by_id, thread))
            walks[thread - threads] = walk;
        if (!thread || walks[thread - threads] != walk)
            continue;
        for (snapshot->cycles++; thread && !thread->cycle; thread = blocker_of(by_id, thread))
            thread->cycle = snapshot->cycles;
    }
    free(walks);
    return 0;
}

static bool waits_for_work(const nt_seen_thread *thread, const nt_stacks *stacks) {
    for (size_t i = 0; !thread->works_for_pool && i < thread->stack->count; i++)
        if (nt_span_starts_with(nt_span_of(nt_stacks_frame(stacks, thread->stack, i)->name),
                                "System.Threading.LowLevelLifoSemaphore."))
            return true;
    return false;
}

static nt_interest interest_of(const nt_seen_thread *thread, const nt_stacks *stacks) {
    if (thread->cycle || thread->waiters)
        return thread->cycle ? NT_INTEREST_CYCLE : NT_INTEREST_HOLDER;
    if (is_in_state(thread, NT_THREAD_IN_IO))
        return NT_INTEREST_IO;
    if (is_in_state(thread, NT_THREAD_LOCK_WAIT))
        return NT_INTEREST_LOCK_WAIT;
    if (!thread->stack->count)
        return NT_INTEREST_NO_STACK;
    if (waits_for_work(thread, stacks))
        return NT_INTEREST_SPARE_WORKER;
    if (is_in_state(thread, NT_THREAD_RUNNING))
        return NT_INTEREST_RUNNING;
    if (thread->works_for_pool)
        return NT_INTEREST_BLOCKED_WORKER;
    return skip(stacks, thread->stack, runtime_code) < thread->stack->count ? NT_INTEREST_BLOCKED
                                                                            : NT_INTEREST_IDLE;
}

/*
 * The framework's frames inside one blocking call differ with what the JIT had inlined when each
 * thread got there. So a blocked thread's place is its site, from the method that the application
 * called outwards. Any other's is its whole stack.
 */
static nt_span place_of(const nt_seen_thread *thread, const nt_stacks *stacks) {
    const nt_named_stack *stack = thread->stack;
    size_t own = skip(stacks, stack->site, runtime_code);
    size_t inner = 0;

    if (stacks->fold && own < stack->site->count &&
        (thread->interest == NT_INTEREST_BLOCKED ||
         thread->interest == NT_INTEREST_BLOCKED_WORKER)) {
        stack = stack->site;
        inner = own ? own - 1 : 0;
    }
    return (nt_span){(const uint8_t *)(stack->frames + inner),
                     (stack->count - inner) * sizeof(*stack->frames)};
}

static int compare_numbers(const uint64_t *a, const uint64_t *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

/* Returns zero for two of one group. A holder is a group of its own. */
static int compare_kinds(const nt_seen_thread *a, const nt_seen_thread *b) {
    const uint64_t first[] = {a->interest, a->place.size, a->lock, a->owner,
                              a->waiters ? a->id : 0};
    const uint64_t second[] = {b->interest, b->place.size, b->lock, b->owner,
                               b->waiters ? b->id : 0};

    return compare_numbers(first, second, NT_COUNT(first))
               ?: memcmp(a->place.data, b->place.data, a->place.size)
               ?: strcmp(a->state, b->state) ?: strcmp(a->system_call, b->system_call);
}

static int compare_threads(const void *a, const void *b) {
    const nt_seen_thread *first = a;
    const nt_seen_thread *second = b;

    return compare_kinds(first, second) ?: compare_numbers(&first->id, &second->id, 1);
}

static int compare_groups(const void *a, const void *b) {
    const nt_thread_group *first = a;
    const nt_thread_group *second = b;
    const uint64_t keys[2][4] = {
        {second->threads->interest, first->threads->cycle, second->count, first->threads->id},
        {first->threads->interest, second->threads->cycle, first->count, second->threads->id}};

    return compare_numbers(keys[0], keys[1], NT_COUNT(keys[0]));
}

static int make_groups(nt_stack_snapshot *snapshot) {
    nt_seen_thread *threads = snapshot->threads.items;

    qsort(threads, snapshot->threads.count, sizeof(*threads), compare_threads);
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        if ((i == 0 || compare_kinds(&threads[i - 1], &threads[i]) != 0) &&
            !NT_ARRAY_PUSH(&snapshot->groups, (nt_thread_group){.threads = &threads[i]}))
            return -ENOMEM;

        nt_thread_group *group = &snapshot->groups.items[snapshot->groups.count - 1];
        group->count++;
        if (group->count == 1)
            group->stack = threads[i].stack;
        else if (threads[i].stack != group->threads->stack)
            group->stack = group->threads->stack->site;
        group->waited = NT_MAX(group->waited, threads[i].waited);
    }
    qsort(snapshot->groups.items, snapshot->groups.count, sizeof(nt_thread_group), compare_groups);
    return 0;
}

int nt_stack_snapshot_finish(nt_stack_snapshot *snapshot, const nt_stacks *stacks) {
    NT_CLEANUP(nt_map_deinit) nt_map by_id = {0};
    nt_seen_thread *threads = snapshot->threads.items;

    if (!snapshot->threads.count)
        return 0;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        nt_map_entry *entry = nt_map_insert(&by_id, threads[i].local_id);

        if (!entry)
            return -ENOMEM;
        entry->pointer = threads[i].local_id ? &threads[i] : NULL;
    }
    if (find_holders(snapshot, stacks, &by_id) < 0 || find_cycles(snapshot, &by_id) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        threads[i].interest = interest_of(&threads[i], stacks);
        threads[i].place = place_of(&threads[i], stacks);
    }
    return make_groups(snapshot);
}
