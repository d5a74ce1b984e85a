/* The command that takes a heap snapshot of one process, or says what that would cost. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/control/choice.h"
#include "daemon/control/describe.h"
#include "daemon/core/core.h"
#include "lib/store/file.h"

/* A process that has not answered by then is not waited for. */
#define PATIENCE (5 * NT_SECOND)

static json_t *count_if(bool known, uint64_t count) {
    return known ? request_json_count(count) : json_null();
}

static json_t *describe_estimate(struct request *request, const struct heap_estimate *estimate) {
    const char *refusal = estimate->refusal.message;
    bool known = estimate->basis != NULL;
    json_t *object = json_object();

    request_set(request, object, "basis", request_json_text(estimate->basis));
    request_set(request, object, "basis_bytes", count_if(known, estimate->basis_bytes));
    request_set(request, object, "collections", request_json_count(estimate->collections));
    request_set(request, object, "pause_seconds",
                known ? request_json_seconds(estimate->pause) : json_null());
    request_set(request, object, "memory_bytes", count_if(known, estimate->memory));
    request_set(request, object, "file_bytes", count_if(known, estimate->file_size));
    request_set(request, object, "room_bytes",
                count_if(estimate->room != UINT64_MAX, estimate->room));
    request_set(request, object, "refusal", request_json_text(*refusal ? refusal : NULL));
    return object;
}

static int await_outcome(struct request *request) {
    return request_client_has_left(request)
               ? nt_fail(&request->error, -EPIPE, "the client has left")
               : REQUEST_WAIT;
}

static int succeed(struct request *request NT_UNUSED) {
    return 0;
}

static int refuse(struct request *request NT_UNUSED) {
    return -ENOSPC;
}

static int fail(struct request *request NT_UNUSED) {
    return -EIO;
}

static void on_done(void *context, const struct heap_outcome *outcome) {
    struct request *request = context;
    json_t *answer = request->answer;

    request->release = NULL;
    request->error = outcome->error;
    request->step = outcome->status == 0 ? succeed : outcome->status == -ENOSPC ? refuse : fail;
    if (outcome->estimated)
        request_set(request, answer, "estimate", describe_estimate(request, &outcome->estimate));
    if (!outcome->written)
        return;
    request_set(request, answer, "complete", json_boolean(outcome->status == 0));
    request_set(request, answer, "file", request_json_text(*outcome->path ? outcome->path : NULL));
    request_set(request, answer, "bytes", request_json_count(outcome->bytes));
    request_set(request, answer, "objects", request_json_count(outcome->objects));
    request_set(request, answer, "lost", request_json_count(outcome->lost));
    request_set(request, answer, "walk_seconds",
                outcome->pause ? request_json_seconds(outcome->pause) : json_null());
}

static void abandon(struct request *request) {
    heap_snapshots_abandon(&request->core->heap_snapshots);
}

static int read_order(struct request *request, struct heap_order *order) {
    int r = request_flag(request, "force", &order->force);

    if (r == 0)
        r = request_flag(request, "estimate", &order->estimate_only);
    return r < 0 ? r : request_flag(request, "stream", &order->for_client);
}

/*
 * The daemon is never handed a path or a file: the client writes that itself, with its own rights.
 */
static int open_stream(struct request *request, struct heap_order *order) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return nt_fail_errno(&request->error, -errno, "cannot make a socket");
    order->socket = pair[0];

    /* The client must not send descriptors back, since dropping one can block. */
    shutdown(pair[0], SHUT_RD);

    int r = request_pass(request, pair[1]);
    nt_file_close(&pair[1]);
    return r;
}

static int heap(struct request *request) {
    struct heap_order order = {NT_CAUSE_REQUEST, .socket = -1, .done = on_done, .context = request};
    struct process *chosen = NULL;
    struct choice choice = {0};
    size_t count = 0;
    int r = choice_read(request, &choice);

    if (r == 0)
        r = read_order(request, &order);
    if (r == 0)
        r = choice_await(request, &choice, PATIENCE);
    if (r != 0)
        return r;
    NT_LIST_FOR_EACH (struct process, process, &request->core->processes.list, link)
        if (choice_has(&choice, process) && count++ == 0)
            chosen = process;
    if (count != 1)
        return choice_fail_ambiguous(request, &choice, -EINVAL);

    request_set(request, request->answer, "pid", request_json_count(chosen->pid));
    request_set(request, request->answer, "name", request_json_text(process_name(chosen)));
    describe_place(request, request->answer, chosen);
    if (!order.estimate_only)
        request_log(request, "take a heap snapshot of %s (pid %" PRIu64 ")%s", process_name(chosen),
                    chosen->pid, order.force ? ", by force" : "");
    snprintf(order.reason, sizeof(order.reason), "uid %lu asked for it",
             (unsigned long)request->uid);
    if (order.for_client && !order.estimate_only)
        r = open_stream(request, &order);
    if (r == 0)
        r = heap_snapshots_begin(&request->core->heap_snapshots, chosen, &order, &request->error);
    if (r < 0) {
        nt_file_close(&order.socket);
        return r;
    }
    request->release = abandon;
    request->deadline += 2 * HEAP_SNAPSHOT_TIME_MAX;
    core_wake(request->core);
    return request_then(request, await_outcome);
}

const struct command command_heap = {
    .name = "heap",
    .keys = (const char *const[]){"pid", "name", "estimate", "stream", "force", NULL},
    .run = heap,
};
