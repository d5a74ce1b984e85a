/*
 * Shared by the composer's parts: composer.c writes events, cast.c gives processes and threads
 * their ids and rows, kinds.c does so for metadata, and naming.c names the methods in stacks.
 *
 * A window is the stretch between two sequence points. Thread, stack and label ids last for one.
 */
#pragma once

#include "lib/compose/composer.h"
#include "lib/nettrace/writer.h"

/* A process, as it appears in this file. */
typedef struct nt_member {
    nt_process *process; /* NULL between its Detach and any later event */
    uint64_t pid;
    nt_map tids; /* its threads' ids in the file, by local_tid */
    nt_method_table touched;
    nt_map modules; /* those that have been written */
    nt_map pending; /* addresses with no name in the file yet, and the bytes reserved for each */
    uint64_t late;
    int64_t longest_delay;
    uint64_t closing_size; /* its share of the file's, besides its methods */
} nt_member;

/* A thread, as it appears in this window. Its index in the file is its position plus one. */
typedef struct nt_slot {
    nt_thread *thread;
    nt_member *member;
    uint32_t sequence;
    bool unreported; /* has lost events since it last wrote one */
} nt_slot;

/* Everything that starts afresh with each file. */
typedef struct nt_composition {
    uint64_t epoch;
    nt_writer writer;
    char *host;
    int64_t time; /* the last written */
    int status;

    nt_dict members;   /* by the merger's key for the process */
    nt_map taken_pids; /* sets */
    nt_map taken_tids;
    uint64_t substitutes;

    nt_dict rows;    /* metadata ids, by the row */
    nt_dict layouts; /* event ids, by provider, original id and layout */
    nt_dict taken_event_ids;
    uint32_t substitute_event_ids;

    uint64_t closing_size; /* of what nt_composer_end() will add */

    uint64_t window;
    uint64_t window_start;       /* the file's size when it began */
    uint64_t window_definitions; /* bytes that the next window would have to repeat */
    NT_ARRAY(nt_slot) slots;
    size_t unreported;
} nt_composition;

struct nt_composer {
    nt_composition file;
    uint64_t last_epoch;
    uint64_t late;
    nt_map own_metadata; /* for the events that it makes up */
    nt_buf row, payload; /* scratch */
};

/* Notes that memory ran out unless `ok`, and returns `ok`. */
static inline bool nt_composer_require(nt_composer *composer, bool ok) {
    if (NT_UNLIKELY(!ok))
        composer->file.status = -ENOMEM;
    return ok;
}

/* Writes an event on the member's own row, at the last time written. */
void nt_composer_write_own(nt_composer *composer, nt_member *member, nt_metadata *metadata,
                           nt_span payload);

/* The same for a bookkeeping event whose payload is in `composer->payload`, which it clears. */
void nt_composer_write_role(nt_composer *composer, nt_member *member, nt_role role,
                            uint8_t version);

/* Finds the member, introducing it if need be. NULL when out of memory. */
nt_member *nt_cast_member(nt_composer *composer, nt_process *process);

/* The member if the process has been introduced, else NULL. */
nt_member *nt_cast_find(const nt_composer *composer, const nt_process *process);

/* Defines the thread's row in this window. Returns its index, or 0 when out of memory. */
uint32_t nt_cast_add_thread(nt_composer *composer, nt_thread *thread);

/* The member will write events of its own when it is finished, perhaps in another window. */
void nt_cast_reserve_closing(nt_composer *composer, nt_member *member);

void nt_cast_clear(nt_composition *file);

/* Returns the id of an equal row in this file, defining it if need be; 0 when out of memory. */
uint32_t nt_kinds_define(nt_composer *composer, const nt_metadata *metadata);

void nt_naming_stack(nt_composer *composer, nt_member *member, const nt_stack *stack);
void nt_naming_catch_up(nt_composer *composer, nt_member *member, bool infer);

/* Names what can still be named, and closes the member's methods. */
void nt_naming_finish(nt_composer *composer, nt_member *member);
