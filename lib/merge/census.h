/*
 * Counts what streams hold, as stored, by process and by provider. It does no sorting, so it runs
 * at the parser's speed. A process that appears in several of our files is counted once.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/merge/rows.h"
#include "lib/nettrace/parser.h"

typedef struct nt_tally {
    nt_process *process;
    uint64_t pid; /* as stored, which may be a substitute */
    uint64_t events;
    uint64_t lost;
} nt_tally;

typedef struct nt_census {
    uint64_t events;
    uint64_t lost;
    uint64_t late;
    uint64_t truncated;  /* sessions, whose loss `lost` lacks */
    int64_t first, last; /* UTC; meaningless without events */
    nt_dict processes;   /* of nt_tally, in order of appearance */
    nt_dict providers;   /* of uint64_t, by name */

    nt_merger registry;
    nt_rows rows;
    nt_parser *parser;
    uint64_t streams;
    NT_ARRAY(uint64_t *) counters; /* by the mark of an event's metadata */
    int64_t stream_first, stream_last;
} nt_census;

/* The census must not move afterwards. */
void nt_census_init(nt_census *census);
void nt_census_deinit(nt_census *census);

/* Returns the parser to feed the next stream to, or NULL when out of memory. */
nt_parser *nt_census_begin(nt_census *census);

/* Completes the counts, and frees that parser. */
void nt_census_end(nt_census *census);

/* In place of streams, counts a merger's records. The census must then end before that merger. */
int nt_census_add(nt_census *census, const nt_record *record, int64_t utc);
