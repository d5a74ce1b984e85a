#include "daemon/spool/ledger.h"

static struct share *find_share(struct ledger *ledger, nt_process *process) {
    nt_map_entry *position = nt_map_find(&ledger->positions, process->serial);

    if (!position) {
        if (ledger->shares.count == LEDGER_PROCESSES_MAX ||
            !NT_ARRAY_RESERVE(&ledger->shares, ledger->shares.count + 1) ||
            !(position = nt_map_insert(&ledger->positions, process->serial)))
            return &ledger->others;
        position->number = ledger->shares.count++;
        ledger->shares.items[position->number].process = nt_process_ref(process);
    }
    process->hint = position->number;
    return &ledger->shares.items[process->hint];
}

static inline struct share *share_of(struct ledger *ledger, nt_process *process) {
    struct share *share = ledger_hinted(ledger, process);
    return share ? share : find_share(ledger, process);
}

static inline void reach_back(struct ledger *ledger, int64_t time) {
    if (time < ledger->since || ledger_empty(ledger))
        ledger->since = time;
}

/* A story event has no stack and no labels, and is written by the thread that it is about. */
static bool keep_story(struct ledger *ledger, const nt_record *record) {
    size_t size = sizeof(*record) + record->size;

    if (ledger->story_bytes + size > LEDGER_STORY_MAX ||
        share_of(ledger, nt_record_process(record)) == &ledger->others)
        return false;

    nt_record *copy = malloc(size);
    if (!copy || !NT_ARRAY_PUSH(&ledger->story, copy)) {
        free(copy);
        return false;
    }
    *copy = *record;
    copy->payload = (const uint8_t *)(copy + 1);
    nt_copy(copy + 1, record->payload, record->size);
    nt_metadata_ref(copy->metadata);
    nt_thread_ref(copy->thread);
    ledger->story_bytes += size;
    return true;
}

void ledger_add_any(struct ledger *ledger, const nt_record *record) {
    nt_story_kind kind = ledger_story_kind(record);

    /* Its readings are totals, so the next one makes up for it. */
    if (kind == NT_STORY_USAGE)
        return;
    reach_back(ledger, record->time);
    if (kind && keep_story(ledger, record))
        return;

    struct share *share = share_of(ledger, nt_record_process(record));
    if (record->metadata)
        ledger_count(ledger, share, record);
    else
        share->lost += record->lost;
}

static void add_counts(struct share *to, const struct share *from) {
    to->events += from->events;
    to->lost += from->lost;
}

void ledger_move(struct ledger *to, struct ledger *from) {
    if (!ledger_empty(from))
        reach_back(to, from->since);
    for (size_t i = 0; i < from->shares.count; i++)
        add_counts(share_of(to, from->shares.items[i].process), &from->shares.items[i]);
    add_counts(&to->others, &from->others);
    for (size_t i = 0; i < from->story.count; i++)
        ledger_add(to, from->story.items[i]);
    ledger_clear(from);
}

void ledger_clear(struct ledger *ledger) {
    for (size_t i = 0; i < ledger->story.count; i++) {
        nt_metadata_unref(ledger->story.items[i]->metadata);
        nt_thread_unref(ledger->story.items[i]->thread);
        free(ledger->story.items[i]);
    }
    for (size_t i = 0; i < ledger->shares.count; i++)
        nt_process_unref(ledger->shares.items[i].process);
    free(ledger->story.items);
    free(ledger->shares.items);
    nt_map_deinit(&ledger->positions);
    *ledger = (struct ledger){0};
}
