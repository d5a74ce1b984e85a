#include "lib/merge/event-counts.h"

#include "lib/merge/recorder-event.h"

static int on_header(void *context, const nt_header *header, nt_error *error NT_UNUSED) {
    ((nt_event_counts *)context)->rows.header = header;
    return 0;
}

static nt_process_counts *counts_of_process(nt_event_counts *counts, nt_process *process,
                                            uint64_t pid) {
    nt_process_counts *of_process =
        nt_dict_insert(&counts->processes, nt_dict_key(process->registration), sizeof(*of_process));

    if (of_process && !of_process->process)
        *of_process = (nt_process_counts){.process = nt_process_ref(process), .pid = pid};
    return of_process;
}

static NT_NOINLINE nt_process_counts *meet_row(nt_event_counts *counts, const nt_thread_row *row) {
    nt_thread *thread = nt_rows_resolve(&counts->rows, row);
    nt_process_counts *of_process = NULL;

    if (thread && NT_ARRAY_RESERVE(&counts->by_row, row->number + 1))
        of_process = counts->by_row.items[row->number] =
            counts_of_process(counts, thread->process, row->pid);
    nt_thread_unref(thread);
    return of_process;
}

static inline nt_process_counts *counts_of_row(nt_event_counts *counts, const nt_thread_row *row) {
    if (NT_LIKELY(row->number < counts->by_row.capacity && counts->by_row.items[row->number]))
        return counts->by_row.items[row->number];
    return meet_row(counts, row);
}

static void on_thread_ended(void *context, const nt_thread_row *row) {
    nt_event_counts *counts = context;

    if (row->number < counts->by_row.capacity)
        counts->by_row.items[row->number] = NULL;
}

static uint64_t *count_of_provider(nt_event_counts *counts, const nt_metadata *metadata) {
    return nt_dict_insert(&counts->providers, nt_span_of(metadata->provider), sizeof(uint64_t));
}

static bool is_recorder_event(const nt_metadata *metadata, nt_recorder_event_kind kind) {
    return metadata->known_provider == NT_PROVIDER_NETTRACED && metadata->event_id == kind;
}

/*
 * Handles the first event of each type, and every event of the few types that say more than that
 * they happened, which are therefore kept out of `by_type`. Returns the provider's count, or NULL.
 */
static NT_NOINLINE uint64_t *look_closer(nt_event_counts *counts, const nt_event *event,
                                         nt_process *process) {
    uint64_t *of_provider = count_of_provider(counts, event->metadata);

    if (nt_role_names_process(nt_role_of(event->metadata)))
        return nt_process_take_info(process, nt_role_of(event->metadata), event->payload) < 0
                   ? NULL
                   : of_provider;
    if (is_recorder_event(event->metadata, NT_RECORDER_ATTACH) ||
        is_recorder_event(event->metadata, NT_RECORDER_RELABEL))
        return nt_process_take_recorder_event(process, event->metadata, event->payload) < 0
                   ? NULL
                   : of_provider;
    if (is_recorder_event(event->metadata, NT_RECORDER_TRUNCATED)) {
        counts->truncated++;
        return of_provider;
    }

    nt_side_entry *type = of_provider ? nt_metadata_entry(&counts->by_type, event->metadata) : NULL;
    return type ? type->pointer = of_provider : NULL;
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    nt_event_counts *counts = context;
    nt_process_counts *of_process = counts_of_row(counts, event->thread);

    if (NT_UNLIKELY(!of_process))
        return nt_fail_memory(error);

    const nt_side_entry *type = nt_side_table_find(&counts->by_type, event->metadata);
    uint64_t *of_provider =
        NT_LIKELY(type) ? type->pointer : look_closer(counts, event, of_process->process);
    if (NT_UNLIKELY(!of_provider))
        return nt_fail_memory(error);

    int64_t time = nt_event_true_time(event);
    counts->late += time != event->time;
    counts->stream_first = NT_MIN(counts->stream_first, time);
    counts->stream_last = NT_MAX(counts->stream_last, time);
    of_process->events++;
    ++*of_provider;
    return 0;
}

static int on_loss(void *context, const nt_thread_row *row, int64_t time NT_UNUSED, uint32_t count,
                   nt_error *error) {
    nt_event_counts *counts = context;
    nt_process_counts *of_process = counts_of_row(counts, row);

    if (!of_process)
        return nt_fail_memory(error);
    of_process->lost += count;
    return 0;
}

void nt_event_counts_init(nt_event_counts *counts) {
    *counts = (nt_event_counts){.first = NT_TIME_MAX, .last = -NT_TIME_MAX};
    nt_merger_init(&counts->registry, (nt_merger_options){0});
}

void nt_event_counts_deinit(nt_event_counts *counts) {
    for (nt_process_counts *of_process = NULL;
         (of_process = nt_dict_next(&counts->processes, of_process));)
        nt_process_unref(of_process->process);
    nt_dict_deinit(&counts->processes);
    nt_dict_deinit(&counts->providers);
    nt_merger_deinit(&counts->registry);
    free(counts->by_row.items);
}

nt_parser *nt_event_counts_begin(nt_event_counts *counts) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .event = on_event,
        .loss = on_loss,
        .thread_ended = on_thread_ended,
    };

    nt_rows_init(&counts->rows, &counts->registry, NULL, ++counts->streams);
    counts->stream_first = NT_TIME_MAX;
    counts->stream_last = -NT_TIME_MAX;
    return counts->parser = nt_parser_new(&handler, counts, (nt_parser_options){0});
}

void nt_event_counts_end(nt_event_counts *counts) {
    if (counts->stream_first <= counts->stream_last) {
        nt_clock clock = counts->rows.header->clock;

        counts->first = NT_MIN(counts->first, nt_clock_to_utc(clock, counts->stream_first));
        counts->last = NT_MAX(counts->last, nt_clock_to_utc(clock, counts->stream_last));
    }
    counts->events = counts->lost = 0;
    for (const nt_process_counts *of_process = NULL;
         (of_process = nt_dict_next(&counts->processes, of_process));) {
        counts->events += of_process->events;
        counts->lost += of_process->lost;
    }
    nt_parser_free(counts->parser);
    counts->parser = NULL;
    nt_side_table_deinit(&counts->by_type);
    nt_rows_deinit(&counts->rows);
}

int nt_event_counts_add(nt_event_counts *counts, const nt_record *record, int64_t utc) {
    nt_process *process = nt_record_process(record);
    nt_process_counts *of_process = counts_of_process(counts, process, process->identity.pid);

    if (!of_process)
        return -ENOMEM;
    if (!record->metadata) {
        of_process->lost += record->lost;
        counts->lost += record->lost;
        return 0;
    }

    uint64_t *of_provider = count_of_provider(counts, record->metadata);
    if (!of_provider)
        return -ENOMEM;
    ++*of_provider;
    of_process->events++;
    counts->events++;
    counts->late += record->labels && record->labels->late;
    counts->truncated += is_recorder_event(record->metadata, NT_RECORDER_TRUNCATED);
    counts->first = NT_MIN(counts->first, utc);
    counts->last = NT_MAX(counts->last, utc);
    return 0;
}
