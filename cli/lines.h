/*
 * Records as the lines of `nettrace print`, which docs/reading.md describes. Nothing in a line can
 * act on a terminal. A count of lost events reads as the event "Lost" of the provider Nettraced.
 *
 * Text leaves out the events that only carry names and source lines, unless --all, --provider or
 * --event is given: rundown events, ProcessInfo, ExistingProcess, and the mappings and symbols of
 * Universal.System. It shows a ProcessMapping with the two strings of its ProcessMappingMetadata,
 * which hold the build id, and marks an inferred name with "(inferred)". JSON has every event.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/merge/record.h"
#include "lib/runtime/plumbing.h"

#define LINES_LOST_EVENT "Lost"
#define LINES_STACKS_KEPT 256

typedef struct lines_stack {
    nt_stack *stack;
    uint64_t revision; /* these two tell that its process's names have not changed */
    size_t methods;
    nt_buf text;
} lines_stack;

/* The caller sets the first three members, and zeroes the rest. */
typedef struct lines {
    bool json;
    bool stacks;   /* JSON always has them */
    bool plumbing; /* likewise */

    int64_t second; /* of the last line, whose date and zone are in the next two */
    char date[NT_RFC3339_SIZE];
    char zone[sizeof("+01:00")];
    lines_stack kept[LINES_STACKS_KEPT];
    NT_ARRAY(nt_fold_frame) folding;
    nt_buf scratch;
} lines;

void lines_deinit(lines *format);

/* Appends the record, which happened at `utc`. Check nt_buf_status() afterwards. */
void lines_put(lines *format, nt_buf *out, const nt_record *record, int64_t utc);
