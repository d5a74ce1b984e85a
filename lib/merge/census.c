#include "lib/merge/census.h"

#include "lib/merge/story.h"

static int on_header(void *context, const nt_header *header, nt_error *error NT_UNUSED) {
    ((nt_census *)context)->rows.header = header;
    return 0;
}

static nt_tally *tally_for(nt_census *census, nt_process *process, uint64_t pid) {
    nt_tally *tally =
        nt_dict_insert(&census->processes, nt_dict_key(process->registration), sizeof(*tally));

    if (tally && !tally->process)
        *tally = (nt_tally){.process = nt_process_ref(process), .pid = pid};
    return tally;
}

static NT_NOINLINE nt_tally *find_tally(nt_census *census, nt_thread_row *row) {
    nt_thread *thread = nt_rows_resolve(&census->rows, row);
    nt_tally *tally = thread ? tally_for(census, thread->process, row->pid) : NULL;

    nt_thread_unref(thread);
    return row->user = tally;
}

static inline nt_tally *tally_of(nt_census *census, nt_thread_row *row) {
    return NT_LIKELY(row->user) ? row->user : find_tally(census, row);
}

static NT_NOINLINE bool add_counter(nt_census *census, nt_metadata *metadata) {
    uint64_t *counter =
        nt_dict_insert(&census->providers, nt_span_of(metadata->provider), sizeof(*counter));

    if (!counter || !NT_ARRAY_PUSH(&census->counters, counter))
        return false;
    metadata->mark = (nt_mark){census->streams, (uint32_t)census->counters.count - 1};
    return true;
}

static inline bool tells_truncation(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_NETTRACED &&
           metadata->event_id == NT_STORY_TRUNCATED;
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    nt_census *census = context;
    nt_metadata *metadata = event->metadata;
    nt_tally *tally = tally_of(census, event->thread);
    int64_t time = nt_event_true_time(event);

    if (NT_UNLIKELY(!tally) ||
        (NT_UNLIKELY(!metadata->mark.epoch) && !add_counter(census, metadata)))
        return nt_fail_memory(error);
    if (NT_UNLIKELY(metadata->known_provider == NT_PROVIDER_EVENTPIPE) && nt_role_of(metadata) &&
        nt_process_take_info(tally->process, event->payload) < 0)
        return nt_fail_memory(error);

    uint64_t *counter = census->counters.items[metadata->mark.id];
    census->late += time != event->time;
    census->truncated += tells_truncation(metadata);
    census->stream_first = NT_MIN(census->stream_first, time);
    census->stream_last = NT_MAX(census->stream_last, time);
    tally->events++;
    ++*counter;
    return 0;
}

static int on_loss(void *context, nt_thread_row *row, int64_t time NT_UNUSED, uint32_t count,
                   nt_error *error) {
    nt_census *census = context;
    nt_tally *tally = tally_of(census, row);

    if (!tally)
        return nt_fail_memory(error);
    tally->lost += count;
    return 0;
}

void nt_census_init(nt_census *census) {
    *census = (nt_census){.first = NT_TIME_MAX, .last = -NT_TIME_MAX};
    nt_merger_init(&census->registry, (nt_merger_options){0});
}

void nt_census_deinit(nt_census *census) {
    for (nt_tally *tally = NULL; (tally = nt_dict_next(&census->processes, tally));)
        nt_process_unref(tally->process);
    nt_dict_deinit(&census->processes);
    nt_dict_deinit(&census->providers);
    nt_merger_deinit(&census->registry);
    free(census->counters.items);
}

nt_parser *nt_census_begin(nt_census *census) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .event = on_event,
        .loss = on_loss,
    };

    nt_rows_init(&census->rows, &census->registry, NULL, ++census->streams);
    census->counters.count = 0;
    census->stream_first = NT_TIME_MAX;
    census->stream_last = -NT_TIME_MAX;
    return census->parser = nt_parser_new(&handler, census, (nt_parser_options){0});
}

void nt_census_end(nt_census *census) {
    if (census->stream_first <= census->stream_last) {
        nt_clock clock = census->rows.header->clock;

        census->first = NT_MIN(census->first, nt_clock_to_utc(clock, census->stream_first));
        census->last = NT_MAX(census->last, nt_clock_to_utc(clock, census->stream_last));
    }
    census->events = census->lost = 0;
    for (const nt_tally *tally = NULL; (tally = nt_dict_next(&census->processes, tally));) {
        census->events += tally->events;
        census->lost += tally->lost;
    }
    nt_parser_free(census->parser);
    census->parser = NULL;
    nt_rows_deinit(&census->rows);
}

int nt_census_add(nt_census *census, const nt_record *record, int64_t utc) {
    nt_process *process = nt_record_process(record);
    nt_tally *tally = tally_for(census, process, process->identity.pid);

    if (!tally)
        return -ENOMEM;
    if (!record->metadata) {
        tally->lost += record->lost;
        census->lost += record->lost;
        return 0;
    }

    uint64_t *counter = nt_dict_insert(&census->providers, nt_span_of(record->metadata->provider),
                                       sizeof(*counter));
    if (!counter)
        return -ENOMEM;
    ++*counter;
    tally->events++;
    census->events++;
    census->late += record->labels && record->labels->late;
    census->truncated += tells_truncation(record->metadata);
    census->first = NT_MIN(census->first, utc);
    census->last = NT_MAX(census->last, utc);
    return 0;
}
