/* The command that takes a stack snapshot of some processes, and answers with it. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/control/choice.h"
#include "daemon/control/describe.h"
#include "daemon/core/core.h"
#include "lib/decode/ids.h"
#include "lib/report/stuck.h"
#include "os/now.h"

/* A process that is not recorded is attached for the sake of its names, with this session. */
#define GROUP "stacks on request"
#define GROUP_DURATION (20 * NT_SECOND)

/* A process that has not answered by then, or whose names have not come, is not waited for. */
#define PATIENCE (5 * NT_SECOND)

/* Each process stands still for a moment, so a name may not choose a whole fleet. */
#define PROCESSES_MAX 64

struct chosen {
    uint64_t number; /* This is the connector's. */
    json_t *entry;   /* It belongs to the request's notes. */
    bool attached_here, asked, closed;
    struct stack_listener listener;
};

struct state {
    bool force;
    size_t count;
    struct chosen chosen[PROCESSES_MAX];
};

static struct process *process_of(const struct request *request, const struct chosen *chosen) {
    return nt_map_get(&request->core->processes.by_number, chosen->number);
}

static void release(struct request *request) {
    struct state *state = request->state;

    for (size_t i = 0; i < state->count; i++)
        stack_listener_deinit(&state->chosen[i].listener);
    free(state);
}

static json_t *text_or_null(const char *text) {
    return request_json_text(*text ? text : NULL);
}

static json_t *count_or_null(uint64_t count) {
    return count ? request_json_count(count) : json_null();
}

/* Takes the text out of `text`. */
static json_t *drain(struct request *request, nt_buf *text) {
    json_t *value = request_json_text(nt_buf_text(text));

    request->incomplete |= text->failed;
    nt_buf_clear(text);
    return value;
}

static void describe_stack(struct request *request, json_t *object, const nt_stacks *stacks,
                           const nt_named_stack *stack) {
    json_t *names = request_set_array(request, object, "stack");
    json_t *frames = request_set_array(request, object, "frames");

    for (size_t i = 0; i < stack->count; i++) {
        const nt_frame *frame = nt_stacks_frame(stacks, stack, i);
        json_t *shown = json_object();

        request_append(request, names, request_json_text(frame->name));
        request_set(request, shown, "name", request_json_text(frame->readable));
        request_set(request, shown, "file", request_json_text(frame->file));
        request_set(request, shown, "line", count_or_null(frame->line));
        request_append(request, frames, shown);
    }
}

static json_t *describe_group(struct request *request, const nt_stacks *stacks,
                              const nt_thread_group *group) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_seen_thread *first = group->threads;
    json_t *object = json_object();
    json_t *ids = json_array();
    json_t *names = json_array();

    request_set(request, object, "count", request_json_count(group->count));
    request_set(request, object, "state", request_json_text(first->state));
    nt_stuck_put_state(&text, group);
    request_set(request, object, "doing", drain(request, &text));
    nt_stuck_put_threads(&text, group);
    request_set(request, object, "who", drain(request, &text));
    for (size_t i = 0; i < group->count; i++) {
        request_append(request, ids, request_json_count(group->threads[i].id));
        request_append(request, names, request_json_text(group->threads[i].name));
    }
    request_set(request, object, "threads", ids);
    request_set(request, object, "names", names);
    request_set(request, object, "system_call", text_or_null(first->system_call));
    nt_buf_printf(&text, "0x%" PRIx64, first->lock);
    request_set(request, object, "lock", first->lock ? drain(request, &text) : json_null());
    request_set(request, object, "owner", count_or_null(first->owner));
    request_set(request, object, "waited_seconds",
                group->waited ? request_json_seconds(group->waited) : json_null());
    request_set(request, object, "waiters", request_json_count(first->waiters));
    request_set(request, object, "presumed", json_boolean(first->presumed));
    request_set(request, object, "cycle", count_or_null(first->cycle));
    describe_stack(request, object, stacks, group->stack);
    return object;
}

static void describe_snapshot(struct request *request, const struct chosen *chosen) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_stack_snapshot *snapshot = &chosen->listener.snapshot;
    const nt_stacks *stacks = &chosen->listener.stacks;
    const struct process *process = process_of(request, chosen);
    json_t *entry = chosen->entry;
    uint32_t unnamed = 0;

    request_set(request, entry, "time",
                request_json_time(nt_clock_to_utc(request->core->recorder.clock, snapshot->time)));
    request_set(request, entry, "threads", request_json_count(snapshot->threads.count));
    request_set(request, entry, "cycles", request_json_count(snapshot->cycles));

    json_t *findings = request_set_array(request, entry, "findings");
    for (nt_stuck_kind kind = 0; kind < NT_STUCK_KINDS; kind++)
        if (nt_stuck_describe(&text, snapshot, stacks, kind))
            request_append(request, findings, drain(request, &text));

    json_t *groups = request_set_array(request, entry, "groups");
    for (size_t i = 0; i < snapshot->groups.count; i++) {
        request_append(request, groups,
                       describe_group(request, stacks, &snapshot->groups.items[i]));
        unnamed += snapshot->groups.items[i].threads->stack->unnamed;
    }
    if (unnamed && process && process->recording)
        request_set(request, entry, "unnamed_reason",
                    request_json_text(naming_status(process->recording->feeds.naming).reason));
}

static void close_chosen(struct request *request, struct chosen *chosen, const char *failure) {
    struct process *process = process_of(request, chosen);

    chosen->closed = true;
    request_set(request, chosen->entry, "ok", json_boolean(!failure));
    if (failure)
        request_set(request, chosen->entry, "message", request_json_text(failure));
    stack_listener_deinit(&chosen->listener);
    if (process && chosen->attached_here)
        process_retire_group(process, GROUP, "its stacks have been taken");
}

/* The code that was compiled before an attach has no names until the inspector has listed it. */
static bool is_ready(const struct request *request, const struct recording *recording) {
    return now() - request->began > PATIENCE ||
           (recording->announced && naming_status(recording->feeds.naming).reach != NAMING_PENDING);
}

static void check(struct request *request, struct chosen *chosen) {
    const struct state *state = request->state;
    struct stack_listener *listener = &chosen->listener;
    struct process *process = process_of(request, chosen);
    struct recording *recording = process ? process->recording : NULL;
    char text[STACK_SNAPSHOT_TEXT_SIZE + sizeof("stacks are missing, since ")];

    if (listener->state == LISTENER_DONE) {
        describe_snapshot(request, chosen);
        snprintf(text, sizeof(text), "stacks are missing, since %s", listener->snapshot.problem);
        close_chosen(request, chosen, *listener->snapshot.problem ? text : NULL);
    } else if (listener->state == LISTENER_OUT_OF_MEMORY) {
        close_chosen(request, chosen, "the daemon is out of memory");
    } else if (!recording || recording->merged != listener->process) {
        /* A snapshot that was taken just before the end is still on its way through the merger. */
        if (!chosen->asked || !listener->process->active_states.count)
            close_chosen(request, chosen, process ? "its recording ended" : "the process ended");
    } else if (!chosen->asked && listener->state == LISTENER_WAITING &&
               is_ready(request, recording)) {
        snprintf(text, sizeof(text), "uid %lu asked for it", (unsigned long)request->uid);
        chosen->asked = recording_take_stacks(recording, text, state->force);
    }
}

static int await_snapshots(struct request *request) {
    struct state *state = request->state;
    bool waiting = false;

    for (size_t i = 0; i < state->count; i++) {
        if (!state->chosen[i].closed)
            check(request, &state->chosen[i]);
        waiting |= !state->chosen[i].closed;
    }
    return waiting && !request->incomplete ? REQUEST_WAIT : request_answer_for_each(request);
}

static void open_chosen(struct request *request, struct chosen *chosen, struct process *process,
                        bool plumbing) {
    static char runtime[] = NT_NAME_RUNTIME;
    conf_provider locks = {
        .name = runtime, .keywords = NT_KEYWORD_CONTENTION, .level = NT_LEVEL_INFORMATIONAL};
    nt_error error;

    *chosen = (struct chosen){process->number, describe_briefly(request, process),
                              .attached_here = !process_is_attached(process)};
    request_append(request, request->notes, json_incref(chosen->entry));
    json_decref(chosen->entry);
    if (request->incomplete)
        return;
    request_log(request, "take the stacks of %s (pid %" PRIu64 ")", process_name(process),
                process->pid);
    if (!process->probed)
        close_chosen(request, chosen, "its runtime does not answer; is it stopped or frozen?");
    else if (chosen->attached_here &&
             process_add(process, SESSION_REQUEST, GROUP, &(conf_providers){&locks, 1, 1},
                         GROUP_DURATION, &error) < 0)
        close_chosen(request, chosen, error.message);
    else
        stack_listener_init(&chosen->listener, &request->core->watch.stalls,
                            process->recording->merged, !plumbing, now());
}

static int stacks(struct request *request) {
    struct choice choice = {0};
    bool force = false;
    bool plumbing = false;
    size_t count = 0;
    int r = choice_read(request, &choice);

    if (r == 0)
        r = request_flag(request, "force", &force);
    if (r == 0)
        r = request_flag(request, "plumbing", &plumbing);
    if (r == 0)
        r = choice_await(request, &choice, PATIENCE);
    if (r != 0)
        return r;
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        count += choice_has(&choice, process);
    if (count > PROCESSES_MAX)
        return choice_fail_ambiguous(request, &choice, -EBUSY);

    struct state *state = request->state = calloc(1, sizeof(*state));
    if (!state)
        return nt_fail_memory(&request->error);
    state->force = force;
    request->release = release;
    request->notes = json_array();
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        if (choice_has(&choice, process) && !request->incomplete)
            open_chosen(request, &state->chosen[state->count++], process, plumbing);
    if (request->incomplete)
        return -ENOMEM;
    core_wake(request->core);
    return request_then(request, await_snapshots);
}

const struct command command_stacks = {
    .name = "stacks",
    .keys = (const char *const[]){"pid", "name", "plumbing", "force", NULL},
    .run = stacks,
};
