#include "lib/nettrace/verifier.h"

#include <inttypes.h>

static bool is_v6(const nt_verifier *verifier) {
    return nt_parser_header(verifier->parser)->version >= NT_V6_MAJOR;
}

static int broken(const nt_verifier *verifier, nt_error *error, int64_t time, const char *how) {
    return nt_fail(error, -EBADMSG, "offset %" PRIu64 ": the time %" PRId64 " %s",
                   nt_parser_offset(verifier->parser), time, how);
}

static int on_event_block(void *context, int64_t first, int64_t last, nt_error *error NT_UNUSED) {
    nt_verifier *verifier = context;

    verifier->block_first = first;
    verifier->block_last = last;
    return 0;
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    nt_verifier *verifier = context;
    size_t thread = event->capture->number;

    verifier->events++;
    verifier->last_time = NT_MAX(verifier->last_time, event->time);
    if (!is_v6(verifier))
        return 0;
    if (event->time < verifier->block_first || event->time > verifier->block_last)
        return broken(verifier, error, event->time, "of an event is outside its block's range");
    if (event->time < verifier->floor)
        return broken(verifier, error, event->time,
                      "of an event is before an earlier sequence point or IsSorted event");
    if (!NT_ARRAY_RESERVE(&verifier->thread_times, thread + 1))
        return nt_fail_memory(error);
    if (event->time < verifier->thread_times.items[thread])
        return broken(verifier, error, event->time, "of an event is before its thread's last");
    verifier->thread_times.items[thread] = event->time;
    verifier->newest = NT_MAX(verifier->newest, event->time);
    if (event->sorted)
        verifier->floor = event->time;
    return 0;
}

static int on_loss(void *context, const nt_thread_row *thread NT_UNUSED, int64_t time NT_UNUSED,
                   uint32_t count, nt_error *error NT_UNUSED) {
    ((nt_verifier *)context)->lost += count;
    return 0;
}

static int on_sequence_point(void *context, int64_t time, nt_error *error) {
    nt_verifier *verifier = context;

    if (is_v6(verifier) && time < verifier->newest)
        return broken(verifier, error, time, "of a sequence point is before an earlier event");
    verifier->floor = verifier->newest = time;
    return 0;
}

static void on_block(void *context, nt_block_kind kind) {
    const nt_verifier *verifier = context;

    if (verifier->block)
        verifier->block(verifier->context, kind);
}

static void on_thread_ended(void *context, const nt_thread_row *thread) {
    nt_verifier *verifier = context;

    if (thread->number < verifier->thread_times.capacity)
        verifier->thread_times.items[thread->number] = 0;
}

int nt_verifier_init(nt_verifier *verifier) {
    static const nt_parser_handler handler = {
        .event = on_event,
        .loss = on_loss,
        .sequence_point = on_sequence_point,
        .event_block = on_event_block,
        .block = on_block,
        .thread_ended = on_thread_ended,
    };

    *verifier = (nt_verifier){.last_time = -NT_TIME_MAX};
    verifier->parser = nt_parser_new(&handler, verifier, (nt_parser_options){.strict = true});
    return verifier->parser ? 0 : -ENOMEM;
}

void nt_verifier_deinit(nt_verifier *verifier) {
    nt_parser_free(verifier->parser);
    free(verifier->thread_times.items);
    *verifier = (nt_verifier){0};
}

int nt_verifier_conclude(const nt_verifier *verifier, nt_error *error) {
    if (nt_parser_ended(verifier->parser) && is_v6(verifier) && !verifier->events)
        return nt_fail(error, -EBADMSG, "it holds no event, and TraceEvent refuses such a file");
    return 0;
}
