#include "daemon/process/stack-snapshot.h"

#include <stdio.h>

#include "daemon/process/system-calls.h"
#include "lib/decode/ids.h"

#define SESSION_NAME "stacks"

#define LOOK_TIMEOUT (3 * NT_SECOND)

/* Most page faults are over in a moment, so the connector looks this often before we give up. */
#define LOOKS_MAX 4
#define LOOK_PAUSE (50 * NT_MILLISECOND)

/* The sampler does nothing during a GC, and its thread may start late. So each burst is longer. */
#define BURST_FIRST (2 * NT_MILLISECOND)
#define BURST_GROWTH 3
#define BURSTS_MAX 5
#define BURST_TIMEOUT (5 * NT_SECOND)

/* The merge waits this long for the stacks. Later ones are dated at what it has reached by then. */
#define MERGE_WAIT_MAX (2 * NT_SECOND)

static const char *const state_words[THREAD_ACTIVITIES] = {
    [THREAD_RUNNING] = NT_THREAD_RUNNING, [THREAD_BLOCKED] = NT_THREAD_BLOCKED,
    [THREAD_IN_IO] = NT_THREAD_IN_IO,     [THREAD_STOPPED] = NT_THREAD_STOPPED,
    [THREAD_FROZEN] = NT_THREAD_STOPPED,
};

void stack_snapshot_deinit(struct stack_snapshot *snapshot) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&snapshot->stacks, entry));)
        nt_stack_unref(entry->pointer);
    nt_map_deinit(&snapshot->stacks);
    free(snapshot->states.items);
    *snapshot = (struct stack_snapshot){0};
}

/* Only the first problem is reported. */
static void note_problem(struct stack_snapshot *snapshot, const char *problem) {
    if (!*snapshot->problem)
        snprintf(snapshot->problem, sizeof(snapshot->problem), "%s", problem);
}

void stack_snapshot_begin(struct stack_snapshot *snapshot, struct stack_snapshot_order order,
                          int64_t time) {
    *snapshot = (struct stack_snapshot){.phase = STACK_SNAPSHOT_LOOKING,
                                        .cause = order.cause,
                                        .force = order.force,
                                        .deadline = time + LOOK_TIMEOUT,
                                        .look_at = time};
    snprintf(snapshot->reason, sizeof(snapshot->reason), "%s", order.reason);
    note_problem(snapshot, order.obstacle ?: "");
}

/*
 * A thread in any other system call has left managed code, and a suspension does not wait for it.
 */
static bool may_hold_up_suspension(const struct thread_state *thread) {
    const struct system_call *call = system_call_find(thread->system_call);

    return thread->activity == THREAD_IN_IO && (!call || call->manages_memory);
}

static void judge_states(struct stack_snapshot *snapshot, int64_t time) {
    const struct thread_state *held = NULL;

    for (size_t i = 0; i < snapshot->states.count; i++) {
        const struct thread_state *thread = &snapshot->states.items[i];

        if (thread->activity == THREAD_STOPPED)
            note_problem(snapshot, "it is stopped, by a signal or a debugger");
        else if (thread->activity == THREAD_FROZEN)
            note_problem(snapshot, "its cgroup is frozen, as when a container is paused");
        else if (may_hold_up_suspension(thread) && !snapshot->force)
            held = thread;
    }
    if (held && !*snapshot->problem && snapshot->looks < LOOKS_MAX) {
        snapshot->look_at = time + LOOK_PAUSE;
        return;
    }
    if (held)
        note_problem(snapshot,
                     held->system_call == THREAD_UNKNOWN_CALL
                         ? "a thread is in I/O that the daemon may not look into, and "
                           "taking stacks could stop all others until that ends"
                         : "a thread waits for memory or a mapped file, and taking stacks "
                           "could stop all others until that ends");
    snapshot->phase = *snapshot->problem ? STACK_SNAPSHOT_DONE : STACK_SNAPSHOT_SAMPLING;
}

void stack_snapshot_take_states(struct stack_snapshot *snapshot, nt_span states, bool is_last,
                                int64_t time) {
    nt_cursor cursor = nt_cursor_over(states.data, states.size);
    struct thread_state thread;

    if (snapshot->phase != STACK_SNAPSHOT_LOOKING || snapshot->look_at)
        return;
    while (nt_cursor_left(&cursor) >= sizeof(thread)) {
        nt_cursor_copy(&cursor, &thread, sizeof(thread));
        thread.name[sizeof(thread.name) - 1] = 0;
        thread.wait_channel[sizeof(thread.wait_channel) - 1] = 0;
        if (thread.ids.local && thread.activity < THREAD_ACTIVITIES &&
            snapshot->states.count < PROTOCOL_THREADS_MAX &&
            !NT_ARRAY_PUSH(&snapshot->states, thread))
            note_problem(snapshot, "the daemon is out of memory");
    }
    if (is_last)
        judge_states(snapshot, time);
}

/* A retired session counts too, until its stream has ended. */
static struct session *find_session(const struct scheduler *scheduler) {
    NT_LIST_FOR_EACH (struct session, session, &scheduler->sessions, link)
        if (session->plan.kind == SESSION_STACKS &&
            !(session->retired && session->state == SESSION_WAITING))
            return session;
    return NULL;
}

static void start_burst(struct stack_snapshot *snapshot, struct scheduler *scheduler,
                        int64_t time) {
    static char sampler[] = NT_NAME_SAMPLER;
    conf_provider provider = {.name = sampler, .level = NT_LEVEL_INFORMATIONAL};
    struct session_plan plan = {SESSION_STACKS, SESSION_NAME, .providers = {&provider, 1, 1},
                                .duration = BURST_FIRST};

    for (unsigned i = 0; i < snapshot->bursts; i++)
        plan.duration *= BURST_GROWTH;
    snapshot->bursts++;
    snapshot->burst_began = time;
    snapshot->deadline = time + BURST_TIMEOUT;
    if (scheduler_want(scheduler, &plan, time) < 0)
        note_problem(snapshot, "the daemon is out of memory");
}

static void sample(struct stack_snapshot *snapshot, struct scheduler *scheduler, int64_t time) {
    struct session *session = find_session(scheduler);

    NT_LIST_FOR_EACH (struct session, failed, &scheduler->sessions, link)
        if (failed->plan.kind == SESSION_STACKS && failed->hindrance == SESSION_FAILED &&
            snapshot->bursts)
            note_problem(snapshot, failed->reason);
    snapshot->burst_ends = session && session->state == SESSION_RUNNING ? session->stop_at : 0;
    if (session && time < snapshot->deadline)
        return;
    if (session) {
        note_problem(snapshot, snapshot->stacks.count ? "its runtime did not send them all in time"
                                                      : "its runtime does not answer");
        scheduler_retire(scheduler, session, snapshot->problem, time);
    } else if (!scheduler_is_recording(scheduler) && !snapshot->stacks.count) {
        note_problem(snapshot, "its recording ended");
    } else if (snapshot->bursts == BURSTS_MAX && !snapshot->stacks.count) {
        note_problem(snapshot, "its runtime sent none, as during a long garbage collection");
    }
    if (snapshot->stacks.count || *snapshot->problem)
        snapshot->phase = STACK_SNAPSHOT_DONE;
    else
        start_burst(snapshot, scheduler, time);
}

bool stack_snapshot_run(struct stack_snapshot *snapshot, struct scheduler *scheduler,
                        int64_t time) {
    if (snapshot->phase == STACK_SNAPSHOT_SAMPLING)
        sample(snapshot, scheduler, time);
    if (snapshot->phase != STACK_SNAPSHOT_LOOKING)
        return false;
    if (time >= snapshot->deadline) {
        note_problem(snapshot, "looking at its threads hangs");
        snapshot->phase = STACK_SNAPSHOT_DONE;
        return false;
    }
    if (!snapshot->look_at || time < snapshot->look_at)
        return false;
    snapshot->look_at = 0;
    snapshot->looks++;
    snapshot->states.count = 0;
    return true;
}

bool stack_snapshot_take_sample(struct stack_snapshot *snapshot, const nt_event *event,
                                int64_t time) {
    if (snapshot->phase != STACK_SNAPSHOT_SAMPLING || !snapshot->bursts || !event->stack)
        return false;
    snapshot->sampled.from = snapshot->samples++ ? NT_MIN(snapshot->sampled.from, time) : time;
    snapshot->sampled.until = NT_MAX(snapshot->sampled.until, time);
    snapshot->frames += event->stack->count;

    bool fits = event->thread->tid && snapshot->stacks.count < PROTOCOL_THREADS_MAX &&
                event->stack->count <= NT_RUNTIME_FRAMES_MAX;
    nt_map_entry *entry = fits ? nt_map_insert(&snapshot->stacks, event->thread->tid) : NULL;
    if (!entry || entry->pointer)
        return false;
    entry->pointer = nt_stack_ref(event->stack);
    return true;
}

/* A thread that was sampled twice shows that the first round had come whole. */
void stack_snapshot_ended(struct stack_snapshot *snapshot, bool whole) {
    if (snapshot->phase == STACK_SNAPSHOT_SAMPLING && !whole && snapshot->samples &&
        snapshot->samples == snapshot->stacks.count)
        note_problem(snapshot, "some of them were lost");
}

int64_t stack_snapshot_watermark(const struct stack_snapshot *snapshot, int64_t time) {
    return snapshot->bursts && time - snapshot->burst_began < MERGE_WAIT_MAX ? snapshot->burst_began
                                                                             : INT64_MAX;
}

struct emission {
    nt_merger *merger;
    nt_process *process;
    int64_t time;
};

/* `state` is NULL for a thread that only the sampler has seen. */
static int emit_thread(struct emission to, uint64_t local_id, const struct thread_state *state,
                       nt_stack *stack) {
    nt_recorder_event event = {.kind = NT_RECORDER_THREAD_STACK};
    nt_thread *thread = nt_process_thread(to.process, local_id);
    char number[sizeof("call -2147483648")];

    if (!thread)
        return -ENOMEM;
    if (state) {
        const struct system_call *call = system_call_find(state->system_call);

        snprintf(number, sizeof(number), "call %d", state->system_call);
        thread->tid = thread->tid ?: state->ids.host;
        event.name = state->name;
        event.state = state_words[state->activity];
        if (state->activity == THREAD_IN_IO)
            event.wait_channel = state->wait_channel;
        if (state->activity <= THREAD_IN_IO && state->system_call >= 0)
            event.system_call = call ? call->name : number;
    }

    int r = nt_merger_emit_on(to.merger, thread, stack, to.time, &event);
    nt_thread_unref(thread);
    return r;
}

int stack_snapshot_emit(const struct stack_snapshot *snapshot, nt_merger *merger,
                        nt_process *process, nt_interval allowed) {
    NT_CLEANUP(nt_map_deinit) nt_map listed = {0};
    int64_t time = snapshot->samples ? snapshot->sampled.from : allowed.until;
    struct emission to = {merger, process, NT_MAX(NT_MIN(time, allowed.until), allowed.from)};
    size_t count = snapshot->states.count + snapshot->stacks.count;

    for (size_t i = 0; i < snapshot->states.count; i++) {
        uint64_t id = snapshot->states.items[i].ids.local;

        count -= nt_map_find(&snapshot->stacks, id) && !nt_map_find(&listed, id);
        if (!nt_map_insert(&listed, id))
            return -ENOMEM;
    }

    int r = nt_merger_emit(merger, process, to.time,
                           &(nt_recorder_event){.kind = NT_RECORDER_STACK_SNAPSHOT,
                                                .what = snapshot->cause,
                                                .reason = snapshot->reason,
                                                .count = (int64_t)count,
                                                .details = snapshot->problem});
    for (size_t i = 0; r >= 0 && i < snapshot->states.count; i++) {
        const struct thread_state *state = &snapshot->states.items[i];

        r = emit_thread(to, state->ids.local, state,
                        nt_map_get(&snapshot->stacks, state->ids.local));
    }
    for (nt_map_entry *entry = NULL; r >= 0 && (entry = nt_map_next(&snapshot->stacks, entry));)
        if (!nt_map_find(&listed, entry->key))
            r = emit_thread(to, entry->key, NULL, entry->pointer);
    return r;
}
