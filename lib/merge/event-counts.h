/*
 * Counts what streams hold, as stored, by process and by provider. It does no sorting, so it runs
 * at the parser's speed. A process that appears in several of our files is counted once.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/merge/rows.h"
#include "lib/nettrace/parser.h"

typedef struct nt_process_counts {
    nt_process *process;
    uint64_t pid; /* This is the stored pid, which may be a substitute. */
    uint64_t events;
    uint64_t lost;
} nt_process_counts;

typedef struct nt_event_counts {
    uint64_t events;
    uint64_t lost;
    uint64_t late;
    uint64_t truncated;  /* This many sessions lost their last events, which `lost` lacks. */
    int64_t first, last; /* They are UTC, and mean nothing without events. */
    nt_dict processes;   /* It holds nt_process_counts, in order of appearance. */
    nt_dict providers;   /* It holds a uint64_t for each name. */

    nt_merger registry;
    nt_rows rows;
    nt_parser *parser;
    uint64_t streams;
    NT_ARRAY(nt_process_counts *) by_row; /* Each row's process is at its number. */
    nt_side_table by_type;                /* Each type of event points to its provider's count. */
    int64_t stream_first, stream_last;
} nt_event_counts;

/* The counts must not move afterwards. */
void nt_event_counts_init(nt_event_counts *counts);
void nt_event_counts_deinit(nt_event_counts *counts);

/* Returns the parser to feed the next stream to, or NULL when out of memory. */
nt_parser *nt_event_counts_begin(nt_event_counts *counts);

/* Completes the counts, and frees that parser. */
void nt_event_counts_end(nt_event_counts *counts);

/*
 * Counts a merger's record, in place of reading streams. The counts must then be released before
 * that merger.
 */
int nt_event_counts_add(nt_event_counts *counts, const nt_record *record, int64_t utc);
