/*
 * The parser's parts share this. parser.c cuts the stream into blocks, parser-events.c reads the
 * rows of events, parser-tables.c reads and keeps the things that those refer to, and
 * parser-errors.c words the failures. Each calls only those after it.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/base/idmap.h"
#include "lib/nettrace/parser.h"

#define NT_PARSER_RECENT_THREADS 64

struct nt_parser {
    const nt_parser_handler *handler;
    void *context;
    nt_parser_options options;
    nt_error *error; /* It belongs to the call in progress. */
    int status;

    nt_header header;
    bool has_header;
    bool ended;
    bool v6;

    uint64_t offset;     /* The unit begins at this place in the stream. */
    const uint8_t *unit; /* This is the framed block that is being read. */
    nt_buf pending;      /* This is the start of a unit whose rest has not come. */
    size_t needed;       /* It is looked at again once it has this size. */

    nt_idmap metadata;
    nt_dict variants;  /* These are copies of metadata, with the overrides of labels applied. */
    nt_idmap unpicked; /* This borrows the metadata that `options.picks` has refused. */
    nt_idmap stacks;
    nt_idmap labels;
    /*
     * A service has a label list for every few events, so those with only activity ids are kept
     * here, from id 1 on. A place is zero if its list is in `labels`.
     */
    NT_ARRAY(nt_activity_ids) activity_ids;
    nt_idmap threads;
    nt_thread_row *recent_threads[NT_PARSER_RECENT_THREADS]; /* Before v6, this caches it. */
    size_t thread_numbers;                                   /* This many have been handed out. */
    NT_ARRAY(size_t) free_numbers; /* The rows that had these have ended. */
    nt_event_labels *activities; /* Bare activity ids become these labels when an event has them. */
    int64_t last_time;

    size_t metadata_memory;
    size_t window_memory; /* This counts stacks and labels, which a sequence point ends. */
    size_t thread_memory;
};

/* Fails with a message that begins with the stream offset of `at`, a place in the unit. */
int nt_parser_fail(nt_parser *parser, int code, const uint8_t *at, const char *format, ...)
    NT_PRINTF(4, 5);

/* Does the same for a code from one of the row readers, which give no message. */
int nt_parser_fail_row(nt_parser *parser, int code, const uint8_t *at, const char *what);

int nt_parser_read_trace(nt_parser *parser, nt_cursor *block);
int nt_parser_read_events(nt_parser *parser, nt_cursor *block);
int nt_parser_read_metadata_v5(nt_parser *parser, nt_cursor *block);
int nt_parser_read_metadata_v6(nt_parser *parser, nt_cursor *block);
int nt_parser_read_stacks(nt_parser *parser, nt_cursor *block);
int nt_parser_read_labels(nt_parser *parser, nt_cursor *block);
int nt_parser_read_threads(nt_parser *parser, nt_cursor *block);
int nt_parser_read_removed_threads(nt_parser *parser, nt_cursor *block);
int nt_parser_read_sequence_point(nt_parser *parser, nt_cursor *block);

int nt_parser_add_metadata(nt_parser *parser, nt_cursor row);
int nt_parser_apply_overrides(nt_parser *parser, nt_metadata **metadata,
                              const nt_overrides *overrides, const uint8_t *at);

/* Finds a row by its index, or before v6 by its thread id, making it if need be. */
int nt_parser_find_thread(nt_parser *parser, uint64_t key, const uint8_t *at, nt_thread_row **row);

/* Notes that `thread` has tried to write `sequence` events, and reports those not seen. */
int nt_parser_checkpoint(nt_parser *parser, nt_thread_row *thread, uint32_t sequence, int64_t time);

void nt_parser_clear_tables(nt_parser *parser);
