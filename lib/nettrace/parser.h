/*
 * An incremental push parser for NetTrace v4, v5 and v6. Feed it bytes in pieces of any size; it
 * calls the handler as each block becomes whole, and keeps only an unfinished block.
 *
 * What a handler is given is borrowed for the call. It may take references on metadata, stacks and
 * labels. It keeps its own data for a type of event in a side table, and that for a thread in an
 * array, at the row's `number`, until `thread_ended`.
 *
 * Any error is final, names its offset, and leaves the events before it delivered:
 *   -EBADMSG  damage
 *   -ENODATA  the stream was cut short (only from nt_parser_finish())
 *   -E2BIG    past a limit of format.h, or of the options
 *   -ENOTSUP  a newer major version
 * A negative result from the handler ends the parse too, and is passed on with its own message.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/nettrace/event.h"
#include "lib/nettrace/header.h"

typedef struct nt_parser nt_parser;

/* Each may be NULL. Without `event`, event blocks are not read and no loss is reported. */
typedef struct nt_parser_handler {
    int (*header)(void *context, const nt_header *header, nt_error *error);
    int (*event)(void *context, const nt_event *event, nt_error *error);
    /* `thread` dropped `count` events, some time before `time`. */
    int (*loss)(void *context, const nt_thread_row *thread, int64_t time, uint32_t count,
                nt_error *error);
    /* No later event in the stream is older than `time`. */
    int (*sequence_point)(void *context, int64_t time, nt_error *error);
    /* An event block begins, and says that it spans these times. */
    int (*event_block)(void *context, int64_t first, int64_t last, nt_error *error);
    /* A stack has been defined. */
    void (*stack)(void *context, const nt_stack *stack);
    /* A label list has been defined. This may be left out if it holds only activity ids. */
    int (*labels)(void *context, const nt_event_labels *labels, nt_error *error);
    /* A block has been read without error, and nt_parser_offset() is its end. */
    void (*block)(void *context, nt_block_kind kind);
    /* This is also called for the rows that are left when the parser is freed. */
    void (*thread_ended)(void *context, const nt_thread_row *thread);
} nt_parser_handler;

typedef struct nt_parser_options {
    size_t memory_limit;      /* This bounds its tables. Zero means NT_PARSER_MEMORY_DEFAULT. */
    size_t event_block_limit; /* Zero means NT_LIMIT_BLOCK, as for other blocks. */
    bool strict;              /* It refuses even those violations of v6 that it could read past. */
    /*
     * If set, only the types of event that this accepts are delivered, and without their stacks.
     * No loss is reported, and damage to other events may go unnoticed.
     */
    bool (*picks)(const nt_metadata *metadata);
} nt_parser_options;

#define NT_PARSER_MEMORY_DEFAULT (512 * NT_MIB)

/* The handler must outlive the parser. Returns NULL when out of memory. */
nt_parser *nt_parser_new(const nt_parser_handler *handler, void *context,
                         nt_parser_options options);
void nt_parser_free(nt_parser *parser);

int nt_parser_feed(nt_parser *parser, const void *data, size_t size, nt_error *error);

/* Says that there is no more input, and delivers the whole events of a torn last block. */
int nt_parser_finish(nt_parser *parser, nt_error *error);

/* Returns NULL until the Trace block has come. */
const nt_header *nt_parser_header(const nt_parser *parser);

/* Returns whether the stream's end marker has come. */
bool nt_parser_ended(const nt_parser *parser);

/*
 * Returns the end of the last whole block that was read without error. In a handler, that is the
 * start of the current block.
 */
uint64_t nt_parser_offset(const nt_parser *parser);

/* Returns about how many bytes its tables and its unfinished block hold. */
size_t nt_parser_memory(const nt_parser *parser);

/* Returns how many of those bytes are for threads. */
size_t nt_parser_thread_memory(const nt_parser *parser);
