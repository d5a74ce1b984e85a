/*
 * Shared by the parser's three parts: parser.c cuts the stream into blocks, parser-tables.c reads
 * the blocks that define things, and parser-events.c reads the rows that use them.
 */
#pragma once

#include "lib/base/dict.h"
#include "lib/base/idmap.h"
#include "lib/nettrace/parser.h"

struct nt_parser {
    const nt_parser_handler *handler;
    void *context;
    nt_parser_options options;
    nt_error *error; /* of the call in progress */
    int status;

    nt_header header;
    bool has_header;
    bool ended;
    bool v6;

    uint64_t offset;     /* in the stream, of `unit` */
    const uint8_t *unit; /* the framed block being read */
    nt_buf pending;      /* the start of a unit whose rest has not come */
    size_t needed;       /* how much of it must be here before another look */

    nt_idmap metadata;
    nt_dict variants; /* metadata with the overrides of a label list applied */
    nt_idmap stacks;
    nt_idmap labels;
    nt_idmap threads;
    nt_labels *activities; /* before v6, the ids in event headers become labels */
    int64_t last_time;

    size_t metadata_memory;
    size_t window_memory; /* stacks and labels, which a sequence point ends */
    size_t thread_memory;
};

/* Fails with a message that begins with the stream offset of `at`, a place in the unit. */
int nt_parser_fail(nt_parser *parser, int code, const uint8_t *at, const char *format, ...)
    NT_PRINTF(4, 5);

/* The same for a code from one of the row readers, which give no message. */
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

int nt_parser_check_memory(nt_parser *parser, const uint8_t *at);
void nt_parser_clear_tables(nt_parser *parser);
