#include "lib/merge/filter.h"

#include "lib/decode/ids.h"

enum verdict {
    VERDICT_NONE,
    VERDICT_LEFT,
    VERDICT_TAKEN,
};

void nt_filter_init(nt_filter *filter, const nt_selection *selection, nt_clock clock,
                    nt_consumer consumer) {
    *filter = (nt_filter){
        .selection = selection,
        .range = nt_selection_range(selection, clock),
        .consumer = consumer,
        .by_labels = nt_selection_limits_labels(selection),
    };
    if (selection->with_margins)
        filter->range.from = INT64_MIN;
    if (selection->with_margins && selection->has_until)
        filter->range.until += NT_SELECTION_MARGIN;
}

void nt_filter_deinit(nt_filter *filter) {
    nt_map_deinit(&filter->services);
    nt_map_deinit(&filter->labelled);
    nt_map_deinit(&filter->owned);
    for (size_t i = 0; i < NT_FILTER_TYPES_KEPT; i++)
        nt_metadata_unref(filter->types[i].metadata);
    nt_buf_deinit(&filter->scratch);
    *filter = (nt_filter){0};
}

/* Returns whether a recorder event gives a selected name, with or without a unit's suffix. */
static int takes_names(nt_filter *filter, const nt_record *record) {
    const nt_patterns *services = &filter->selection->services;
    nt_recorder_event event;
    int r = nt_recorder_event_read(record->metadata, nt_record_payload(record), &filter->scratch,
                                   &event);

    if (r <= 0)
        return r;
    if (event.kind == NT_RECORDER_RELABEL &&
        nt_patterns_match(services, event.labels[NT_PROCESS_SERVICE]))
        return 1;

    const char *unit = event.labels[NT_PROCESS_UNIT];
    return *unit && nt_patterns_take_unit(services, unit);
}

static int takes_service(nt_filter *filter, const nt_record *record) {
    const nt_process *process = nt_record_process(record);
    nt_map_entry *known = nt_map_insert(&filter->services, process->serial);

    if (!known)
        return -ENOMEM;
    if (known->number == VERDICT_NONE && *nt_process_name(process))
        known->number = nt_patterns_match(&filter->selection->services, nt_process_name(process))
                            ? VERDICT_TAKEN
                            : VERDICT_LEFT;

    if (known->number == VERDICT_TAKEN || !nt_record_is_from_recorder(record))
        return known->number == VERDICT_TAKEN;

    int r = takes_names(filter, record);
    if (r > 0)
        known->number = VERDICT_TAKEN;
    return r;
}

/* A process is taken from the event that gives it the last of the selected labels. */
static int takes_labels(nt_filter *filter, const nt_record *record) {
    const nt_process *process = nt_record_process(record);
    nt_map_entry *known = nt_map_insert(&filter->labelled, process->serial);
    nt_recorder_event event = {0};

    if (!known)
        return -ENOMEM;
    if (known->number == VERDICT_TAKEN ||
        (known->number == VERDICT_LEFT && !nt_record_is_from_recorder(record)))
        return known->number == VERDICT_TAKEN;
    if (nt_record_is_from_recorder(record) &&
        nt_recorder_event_read(record->metadata, nt_record_payload(record), &filter->scratch,
                               &event) < 0)
        return -ENOMEM;

    /* Another tool's trace has no such events, and may name its process at any time. */
    known->number = *nt_process_name(process) ? VERDICT_LEFT : VERDICT_NONE;
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const nt_patterns *patterns = &filter->selection->labels[label];
        const char *value = event.labels[label] && *event.labels[label]
                                ? event.labels[label]
                                : process->labels.values[label];

        if (patterns->count && (!value || !nt_patterns_match(patterns, value)))
            return 0;
    }
    known->number = VERDICT_TAKEN;
    return 1;
}

static int is_owned(nt_filter *filter, const nt_process *process) {
    nt_map_entry *known = nt_map_find(&filter->owned, process->serial);

    if (NT_LIKELY(known))
        return known->number == VERDICT_TAKEN;

    int r = filter->selection->owns(filter->selection->owner, process);
    if (r < 0 || !(known = nt_map_insert(&filter->owned, process->serial)))
        return -ENOMEM;
    known->number = r ? VERDICT_TAKEN : VERDICT_LEFT;
    return r;
}

/* What the daemon says about the host, such as a gap, concerns every process. */
static int takes_process(nt_filter *filter, const nt_record *record) {
    const nt_selection *selection = filter->selection;
    uint64_t pid = nt_record_process(record)->identity.pid;

    if (pid == 0 && selection->with_context && nt_record_is_from_recorder(record))
        return 1;
    if (!nt_selection_takes_pid(selection, pid))
        return 0;

    int owned = selection->owns ? is_owned(filter, nt_record_process(record)) : 1;
    if (owned <= 0)
        return owned;

    /* Each keeps its own verdict, so both must see the record. */
    int by_service = selection->services.count ? takes_service(filter, record) : 1;
    int by_labels = filter->by_labels ? takes_labels(filter, record) : 1;
    return NT_MIN(by_service, by_labels);
}

static bool takes_type(nt_filter *filter, const nt_record *record) {
    nt_metadata *metadata = record->metadata;
    size_t slot = (uintptr_t)metadata / sizeof(*metadata) % NT_FILTER_TYPES_KEPT;

    if (!metadata || (filter->selection->with_context && nt_record_is_from_recorder(record)))
        return true;
    if (filter->types[slot].metadata != metadata) {
        nt_metadata_unref(filter->types[slot].metadata);
        filter->types[slot].metadata = nt_metadata_ref(metadata);
        filter->types[slot].taken = nt_selection_takes_type(filter->selection, metadata);
    }
    return filter->types[slot].taken;
}

/* Without the event that ends it, whatever a StillOpen event tells of would seem to last. */
static int takes_end(nt_filter *filter, const nt_record *record) {
    const nt_selection *selection = filter->selection;
    nt_recorder_event event;

    if (!selection->with_margins || !nt_record_is_from_recorder(record) ||
        record->metadata->event_id != NT_RECORDER_STILL_OPEN)
        return 1;

    int r = nt_recorder_event_read(record->metadata, nt_record_payload(record), &filter->scratch,
                                   &event);
    if (r <= 0)
        return r;
    return !selection->events.count &&
           nt_patterns_match(&selection->providers,
                             *event.provider ? event.provider : NT_NAME_RUNTIME);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    nt_filter *filter = context;
    int r = takes_process(filter, record);

    if (r > 0)
        r = takes_end(filter, record);
    if (r < 0)
        return nt_fail_memory(error);
    if (r == 0 || !nt_interval_has(filter->range, record->time) || !takes_type(filter, record))
        return 0;
    return filter->consumer.take(filter->consumer.context, record, error);
}

static int take_by_time(void *context, const nt_record *record, nt_error *error) {
    const nt_filter *filter = context;

    if (!nt_interval_has(filter->range, record->time))
        return 0;
    return filter->consumer.take(filter->consumer.context, record, error);
}

nt_consumer nt_filter_consumer(nt_filter *filter) {
    const nt_selection *selection = filter->selection;

    if (selection->owns || nt_selection_limits_processes(selection) ||
        nt_selection_limits_events(selection))
        return (nt_consumer){take, filter};
    return nt_selection_limits(selection) ? (nt_consumer){take_by_time, filter} : filter->consumer;
}
