/*
 * What some records amount to if they never reach a file: a count for each process, and whole
 * copies of the story events, since a file that lacked an exit or a shed interval would mislead.
 * Each piece of a file has a ledger until it is written, and the spool has one of all that it owes.
 *
 * Nothing here fails. Past its limits, or without memory, a story event is only counted, and a
 * count goes to `others`. A zeroed ledger is empty and ready.
 */
#pragma once

#include "lib/merge/record.h"

#define LEDGER_PROCESSES_MAX 4096
#define LEDGER_STORY_MAX (4 * NT_MIB)

/* About what an event takes in a file besides its payload. */
#define LEDGER_EVENT_OVERHEAD 8

struct share {
    nt_process *process; /* a reference */
    uint64_t events;
    uint64_t lost;  /* before they reached us */
    uint64_t bytes; /* roughly */
};

struct ledger {
    NT_ARRAY(struct share) shares;
    struct share others; /* has no process */
    NT_ARRAY(nt_record *) story;
    int64_t since;   /* the time of its earliest record */
    uint64_t events; /* that were counted in this ledger, rather than moved to it */

    nt_map positions; /* in `shares`, by serial */
    size_t story_bytes;
};

/* Leaves it empty and ready. */
void ledger_clear(struct ledger *ledger);

/* Leaves `from` empty. */
void ledger_move(struct ledger *to, struct ledger *from);

static inline bool ledger_empty(const struct ledger *ledger) {
    return !ledger->shares.count && !ledger->others.events && !ledger->others.lost;
}

/* The kind of a story event, or zero for any other record. */
static inline nt_story_kind ledger_story_kind(const nt_record *record) {
    return nt_record_is_story(record) ? (nt_story_kind)record->metadata->event_id : 0;
}

/* The share of `process` if it is where it was last found, else NULL. */
static inline struct share *ledger_hinted(const struct ledger *ledger, const nt_process *process) {
    size_t hint = process->hint;
    bool holds = hint < ledger->shares.count && ledger->shares.items[hint].process == process;

    return holds ? &ledger->shares.items[hint] : NULL;
}

static inline void ledger_count(struct ledger *ledger, struct share *share,
                                const nt_record *record) {
    share->events++;
    share->bytes += record->size + LEDGER_EVENT_OVERHEAD;
    ledger->events++;
}

/* The slow path of ledger_add(). */
void ledger_add_any(struct ledger *ledger, const nt_record *record);

static inline void ledger_add(struct ledger *ledger, const nt_record *record) {
    struct share *share = ledger_hinted(ledger, nt_record_process(record));

    if (share && record->metadata && !nt_record_is_story(record) && record->time >= ledger->since)
        ledger_count(ledger, share, record);
    else
        ledger_add_any(ledger, record);
}
