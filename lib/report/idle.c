#include "lib/report/idle.h"

#include "lib/analysis/heaviest.h"

/* Further threads are idle only by their stacks. */
#define THREADS_MAX 10000

/* A thread is idle if all but this part of its time is in one wait. */
#define BUSY_SHARE 10

/* A thread's longest wait is looked for among this many stacks at a time. */
#define WAITS_KEPT 4

/* This is what one stack means, and how much of the time in it was idle. */
struct stack_class {
    enum {
        WORKING,
        WAITING,         /* It is idle if its thread does little else. */
        WAITING_FOR_WORK /* It is idle unless it runs managed code. */
    } kind;
    uint64_t idle;
};

struct thread {
    uint64_t time;
    nt_heavy waits[WAITS_KEPT]; /* Their keys are struct stack_class. */
};

/* The framework's methods that block have one of these in their names. */
static const char *const waiting_words[] = {"Wait", "Sleep",   "Join",   "Read",
                                            "Poll", "Receive", "Accept", "EventLoop"};

void nt_idle_deinit(nt_idle *idle) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&idle->stacks, entry));)
        free(entry->pointer);
    nt_map_deinit(&idle->stacks);
    nt_dict_deinit(&idle->threads);
}

static bool is_wait(const nt_frame *frame) {
    const char *name = nt_frame_is_framework(frame) ? strrchr(frame->readable, '.') : NULL;

    for (size_t i = 0; name && i < NT_COUNT(waiting_words); i++)
        if (strstr(name, waiting_words[i]))
            return true;
    return false;
}

static void classify(struct stack_class *known, const nt_stacks *stacks,
                     const nt_named_stack *stack, const nt_derived *sample) {
    const nt_symbols *symbols = &nt_derived_process(sample)->symbols;
    size_t depth = 0;

    /* The stub through which the framework calls native code may have no name. */
    while (depth < stack->count && nt_stacks_frame(stacks, stack, depth)->kind == NT_CODE_UNKNOWN)
        depth++;
    if (depth == stack->count || !is_wait(nt_stacks_frame(stacks, stack, depth)) ||
        nt_stack_is_cut(symbols, sample->stack) || nt_stack_is_work_item(symbols, sample->stack))
        return;
    while (depth < stack->count && nt_frame_is_framework(nt_stacks_frame(stacks, stack, depth)))
        depth++;
    known->kind = depth == stack->count ? WAITING_FOR_WORK : WAITING;
}

int nt_idle_take(nt_idle *idle, nt_stacks *stacks, const nt_derived *sample) {
    const nt_named_stack *stack = nt_stacks_name(stacks, nt_derived_process(sample), sample->stack);
    nt_map_entry *entry = stack ? nt_map_insert(&idle->stacks, stack->id) : NULL;
    uint64_t time = (uint64_t)sample->duration;

    if (entry && !entry->pointer && (entry->pointer = calloc(1, sizeof(struct stack_class))))
        classify(entry->pointer, stacks, stack, sample);
    if (!entry || !entry->pointer)
        return -ENOMEM;

    struct stack_class *known = entry->pointer;
    if (known->kind == WAITING_FOR_WORK && !sample->sample.managed)
        known->idle += time;

    nt_span key = {(const uint8_t *)&sample->thread->local_tid, sizeof(uint64_t)};
    if (idle->threads.count >= THREADS_MAX && !nt_dict_find(&idle->threads, key))
        return 0;

    struct thread *thread = nt_dict_insert(&idle->threads, key, sizeof(*thread));
    if (!thread)
        return -ENOMEM;
    thread->time += time;
    if (known->kind == WAITING && !sample->sample.managed)
        nt_heaviest_add(thread->waits, WAITS_KEPT, known, time);
    return 0;
}

void nt_idle_finish(nt_idle *idle) {
    for (const struct thread *thread = NULL; (thread = nt_dict_next(&idle->threads, thread));) {
        const nt_heavy *longest = nt_heaviest_first(thread->waits, WAITS_KEPT);

        if (longest->key && thread->time - longest->weight <= thread->time / BUSY_SHARE)
            ((struct stack_class *)longest->key)->idle += longest->weight;
    }
}

uint64_t nt_idle_time(const nt_idle *idle, const nt_profile_entry *entry) {
    const struct stack_class *known = nt_map_get(&idle->stacks, entry->stack->id);

    return known ? NT_MIN(known->idle, entry->weight - entry->managed) : 0;
}
