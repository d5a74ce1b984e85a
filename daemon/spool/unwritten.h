/*
 * What some records amount to if they never reach a file: a count for each process, and whole
 * copies of the recorder events, since a file that lacked an exit or a shed interval would mislead.
 * The spool keeps such counts for each write until it is done, and for all that it has discarded.
 *
 * Nothing here fails. Past its limits, or without memory, a recorder event is only counted, and a
 * count goes to `others`. A zeroed struct is empty and ready.
 */
#pragma once

#include "lib/merge/record.h"

#define UNWRITTEN_PROCESSES_MAX 4096
#define UNWRITTEN_RECORDER_EVENTS_MAX (4 * NT_MIB)

/* An event takes about this many bytes in a file besides its payload. */
#define UNWRITTEN_EVENT_OVERHEAD 8

struct unwritten_count {
    nt_process *process; /* It holds a reference. */
    uint64_t events;
    uint64_t lost;  /* These were lost before they reached us. */
    uint64_t bytes; /* This is an estimate. */
};

struct unwritten {
    NT_ARRAY(struct unwritten_count) counts;
    struct unwritten_count others; /* It has no process. */
    NT_ARRAY(nt_record *) recorder_events;
    int64_t since;   /* This is the time of the earliest record. */
    uint64_t events; /* This counts those that were added, and not those moved here. */

    nt_side_table positions; /* Each process has its position in `counts`. */
    size_t recorder_bytes;
};

/* Leaves it empty and ready. */
void unwritten_clear(struct unwritten *unwritten);

/* Leaves `from` empty. */
void unwritten_move(struct unwritten *to, struct unwritten *from);

static inline bool unwritten_has_others(const struct unwritten *unwritten) {
    return unwritten->others.events || unwritten->others.lost;
}

static inline bool unwritten_empty(const struct unwritten *unwritten) {
    return !unwritten->counts.count && !unwritten_has_others(unwritten);
}

/* Whether some of the records may be those of `process`. */
static inline bool unwritten_concerns(const struct unwritten *unwritten,
                                      const nt_process *process) {
    return unwritten_has_others(unwritten) || nt_side_table_find(&unwritten->positions, process);
}

/* Returns the kind of a recorder event, or zero for any other record. */
static inline nt_recorder_event_kind unwritten_event_kind(const nt_record *record) {
    return nt_record_is_from_recorder(record) ? (nt_recorder_event_kind)record->metadata->event_id
                                              : 0;
}

/* The rest is unwritten_add(), which is inline because every event passes through it. */
static inline void unwritten_count_event(struct unwritten *unwritten, struct unwritten_count *count,
                                         const nt_record *record) {
    count->events++;
    count->bytes += record->size + UNWRITTEN_EVENT_OVERHEAD;
    unwritten->events++;
}

void unwritten_add_any(struct unwritten *unwritten, const nt_record *record);

static inline void unwritten_add(struct unwritten *unwritten, const nt_record *record) {
    const nt_side_entry *position =
        nt_side_table_find(&unwritten->positions, nt_record_process(record));

    if (position && record->metadata && !nt_record_is_from_recorder(record) &&
        record->time >= unwritten->since)
        unwritten_count_event(unwritten, &unwritten->counts.items[position->number], record);
    else
        unwritten_add_any(unwritten, record);
}
