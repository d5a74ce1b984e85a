/*
 * An incremental push parser for NetTrace v4, v5 and v6. Feed it bytes in pieces of any size; it
 * calls the handler as each block becomes whole, and keeps only an unfinished block.
 *
 * What a handler is given is borrowed for the call. It may take references on metadata, stacks and
 * labels, and may hang its own data on a thread row until `thread_ended`.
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
    int (*loss)(void *context, nt_thread_row *thread, int64_t time, uint32_t count,
                nt_error *error);
    /* No later event in the stream is older than `time`. */
    int (*sequence_point)(void *context, int64_t time, nt_error *error);
    /* An event block begins, and says that it spans these times. */
    int (*event_block)(void *context, int64_t first, int64_t last, nt_error *error);
    int (*labels)(void *context, const nt_labels *labels, nt_error *error);
    /* A block has been read without error, and nt_parser_offset() is its end. */
    void (*block)(void *context, nt_block_kind kind);
    /* Also called for the rows that are left when the parser is freed. */
    void (*thread_ended)(void *context, nt_thread_row *thread);
} nt_parser_handler;

typedef struct nt_parser_options {
    size_t memory_limit;      /* of its tables; zero means NT_PARSER_MEMORY_DEFAULT */
    size_t event_block_limit; /* zero means NT_LIMIT_BLOCK, as for other blocks */
    bool strict;              /* refuse broken promises of v6 that do not keep us from reading on */
    /* If set, event blocks go unread, and count as loss, until this accepts a type of event. */
    bool (*awaited)(const nt_metadata *metadata);
} nt_parser_options;

#define NT_PARSER_MEMORY_DEFAULT (512 * NT_MIB)

/* The handler must outlive the parser. NULL when out of memory. */
nt_parser *nt_parser_new(const nt_parser_handler *handler, void *context,
                         nt_parser_options options);
void nt_parser_free(nt_parser *parser);

int nt_parser_feed(nt_parser *parser, const void *data, size_t size, nt_error *error);

/* There is no more input. Delivers the whole events of a torn last block. */
int nt_parser_finish(nt_parser *parser, nt_error *error);

/* NULL until the Trace block has come. */
const nt_header *nt_parser_header(const nt_parser *parser);

/* Whether the stream's end marker has come. */
bool nt_parser_ended(const nt_parser *parser);

/* The end of the last whole block that was read without error. In a handler, its block's start. */
uint64_t nt_parser_offset(const nt_parser *parser);

/* About how many bytes its tables and its unfinished block hold. */
size_t nt_parser_memory(const nt_parser *parser);

/* The share of that which stands for threads. */
size_t nt_parser_thread_memory(const nt_parser *parser);
