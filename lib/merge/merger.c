#include "lib/merge/merger.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

void nt_merger_init(nt_merger *merger, nt_merger_options options) {
    *merger = (nt_merger){.options = options, .recorder = nt_merger_source(merger)};
}

void nt_merger_deinit(nt_merger *merger) {
    nt_queue_deinit(&merger->queue);
    assert(merger->processes.count == 0);
    nt_dict_deinit(&merger->processes);
    nt_name_pool_deinit(&merger->names);
    nt_buf_deinit(&merger->scratch);
    for (size_t i = 0; i < NT_COUNT(merger->recorder_metadata); i++)
        nt_metadata_unref(merger->recorder_metadata[i]);
    *merger = (nt_merger){0};
}

nt_process *nt_merger_process(nt_merger *merger, const nt_identity *identity) {
    char key[NT_IDENTITY_KEY_SIZE];
    nt_process *process =
        nt_process_obtain(&merger->processes, nt_identity_key(identity, key), &merger->names);

    if (process)
        process->identity = *identity;
    return process;
}

nt_process *nt_merger_foreign_process(nt_merger *merger, uint64_t origin, uint64_t pid) {
    char key[NT_IDENTITY_KEY_SIZE];

    snprintf(key, sizeof(key), "%" PRIu64 "/%" PRIu64, origin, pid);

    nt_process *process = nt_process_obtain(&merger->processes, nt_span_of(key), &merger->names);
    if (process)
        process->identity.pid = pid;
    return process;
}

nt_process *nt_merger_next_process(const nt_merger *merger, const nt_process *process) {
    nt_process **next = nt_dict_next(&merger->processes, process ? process->registration : NULL);
    return next ? *next : NULL;
}

int nt_merger_emit_on(nt_merger *merger, nt_thread *thread, nt_stack *stack, int64_t time,
                      const nt_recorder_event *event) {
    nt_metadata **metadata = &merger->recorder_metadata[event->kind];
    nt_buf *payload = &merger->scratch;

    nt_buf_clear(payload);
    nt_recorder_event_write(payload, event);
    if (!*metadata)
        *metadata = nt_recorder_event_metadata(event->kind);
    if (!*metadata || payload->failed)
        return -ENOMEM;
    return nt_source_push(&merger->recorder, &(nt_record){.time = time,
                                                          .metadata = *metadata,
                                                          .thread = thread,
                                                          .capture = thread,
                                                          .stack = stack,
                                                          .payload = payload->data,
                                                          .size = (uint32_t)payload->size});
}

int nt_merger_emit(nt_merger *merger, nt_process *process, int64_t time,
                   const nt_recorder_event *event) {
    nt_thread *thread = nt_process_thread(process, 0);
    int r = thread ? nt_merger_emit_on(merger, thread, NULL, time, event) : -ENOMEM;

    nt_thread_unref(thread);
    return r;
}

/*
 * Updates the record's process. This follows the consumer, which thus sees the state that led up to
 * the record.
 */
static NT_NOINLINE int learn(const nt_record *record) {
    nt_process *process = nt_record_process(record);
    nt_span payload = nt_record_payload(record);

    if (record->metadata->known_provider == NT_PROVIDER_NETTRACED)
        return nt_process_take_recorder_event(process, record->metadata, payload);

    nt_role role = nt_role_of(record->metadata);
    if (nt_role_names_process(role))
        return nt_process_take_info(process, role, payload);
    return role ? nt_symbols_apply(&process->symbols, record->metadata, payload) : 0;
}

/*
 * With hundreds of streams, nothing that a record refers to is still in the cache. The consumer
 * would wait for each in turn; this has them fetched side by side.
 */
static NT_ALWAYS_INLINE void warm(const nt_record *record) {
    __builtin_prefetch(record->metadata);
    __builtin_prefetch(record->payload);
    __builtin_prefetch(&nt_record_process(record)->symbols.revision);
}

static NT_ALWAYS_INLINE int hand_out(nt_consumer consumer, const nt_record *record,
                                     nt_error *error) {
    int r = record->hidden ? 0 : consumer.take(consumer.context, record, error);

    if (record->metadata && record->metadata->known_provider != NT_PROVIDER_OTHER &&
        learn(record) < 0 && r >= 0)
        return nt_fail_memory(error);
    return r;
}

int nt_merger_release(nt_merger *merger, int64_t until, nt_error *error) {
    const nt_consumer consumer = merger->options.consumer;
    const nt_record *record;
    int r = merger->pass_status;

    if (NT_UNLIKELY(r < 0)) {
        merger->pass_status = 0;
        return nt_fail(error, r, "%s", merger->pass_error.message);
    }
    while (r >= 0 && (record = nt_queue_peek(&merger->queue))) {
        if (record->time > until) {
            if (nt_merger_memory(merger) <= merger->options.memory_limit)
                break;
            merger->forced++;
        }
        warm(record);

        nt_run *run = nt_queue_take(&merger->queue);
        r = hand_out(consumer, record, error);
        nt_queue_drop(&merger->queue, run);
    }
    return NT_MIN(r, 0);
}

int nt_merger_pass(nt_merger *merger, const nt_record *record) {
    if (NT_UNLIKELY(!nt_merger_idle(merger)) && merger->pass_status == 0)
        merger->pass_status = nt_merger_release(merger, record->time, &merger->pass_error);
    if (NT_UNLIKELY(merger->pass_status < 0))
        return nt_queue_push(&merger->queue, record);

    int r = hand_out(merger->options.consumer, record, &merger->pass_error);
    if (NT_UNLIKELY(r < 0))
        merger->pass_status = r;
    return 0;
}
