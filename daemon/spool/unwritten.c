#include "daemon/spool/unwritten.h"

static struct unwritten_count *count_of(struct unwritten *unwritten, nt_process *process) {
    nt_side_entry *position = nt_side_table_find(&unwritten->positions, process);

    if (!position) {
        if (unwritten->counts.count == UNWRITTEN_PROCESSES_MAX ||
            !NT_ARRAY_RESERVE(&unwritten->counts, unwritten->counts.count + 1) ||
            !(position = nt_side_table_add(&unwritten->positions, process)))
            return &unwritten->others;
        position->number = unwritten->counts.count++;
        unwritten->counts.items[position->number].process = nt_process_ref(process);
    }
    return &unwritten->counts.items[position->number];
}

static inline void reach_back(struct unwritten *unwritten, int64_t time) {
    if (time < unwritten->since || unwritten_empty(unwritten))
        unwritten->since = time;
}

/* Takes an event of the process's own row, which has no stack and no labels. */
static bool keep_recorder_event(struct unwritten *unwritten, const nt_record *record) {
    size_t size = sizeof(*record) + record->size;

    if (unwritten->recorder_bytes + size > UNWRITTEN_RECORDER_EVENTS_MAX ||
        count_of(unwritten, nt_record_process(record)) == &unwritten->others)
        return false;

    nt_record *copy = malloc(size);
    if (!copy || !NT_ARRAY_PUSH(&unwritten->recorder_events, copy)) {
        free(copy);
        return false;
    }
    *copy = *record;
    copy->payload = (const uint8_t *)(copy + 1);
    nt_copy(copy + 1, record->payload, record->size);
    nt_metadata_ref(copy->metadata);
    nt_thread_ref(copy->thread);
    unwritten->recorder_bytes += size;
    return true;
}

void unwritten_add_any(struct unwritten *unwritten, const nt_record *record) {
    nt_recorder_event_kind kind = unwritten_event_kind(record);

    /* Readings are totals, so the next one makes up for one that is dropped. */
    if (kind == NT_RECORDER_USAGE || kind == NT_RECORDER_RESOURCES)
        return;
    reach_back(unwritten, record->time);
    if (kind && kind != NT_RECORDER_THREAD_STACK && keep_recorder_event(unwritten, record))
        return;

    struct unwritten_count *count = count_of(unwritten, nt_record_process(record));
    if (record->metadata)
        unwritten_count_event(unwritten, count, record);
    else
        count->lost += record->lost;
}

static void add_counts(struct unwritten_count *to, const struct unwritten_count *from) {
    to->events += from->events;
    to->lost += from->lost;
}

void unwritten_move(struct unwritten *to, struct unwritten *from) {
    if (!unwritten_empty(from))
        reach_back(to, from->since);
    for (size_t i = 0; i < from->counts.count; i++)
        add_counts(count_of(to, from->counts.items[i].process), &from->counts.items[i]);
    add_counts(&to->others, &from->others);
    for (size_t i = 0; i < from->recorder_events.count; i++)
        unwritten_add(to, from->recorder_events.items[i]);
    unwritten_clear(from);
}

void unwritten_clear(struct unwritten *unwritten) {
    for (size_t i = 0; i < unwritten->recorder_events.count; i++) {
        nt_metadata_unref(unwritten->recorder_events.items[i]->metadata);
        nt_thread_unref(unwritten->recorder_events.items[i]->thread);
        free(unwritten->recorder_events.items[i]);
    }
    for (size_t i = 0; i < unwritten->counts.count; i++)
        nt_process_unref(unwritten->counts.items[i].process);
    free(unwritten->recorder_events.items);
    free(unwritten->counts.items);
    nt_side_table_deinit(&unwritten->positions);
    *unwritten = (struct unwritten){0};
}
