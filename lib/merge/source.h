/*
 * One nettrace stream on its way into a merger: a session of a live process, or a file. A source
 * parses its bytes, moves their times onto the merger's timeline, finds the process and thread
 * behind each row, and queues the records. Errors are the parser's, and end this source alone.
 */
#pragma once

#include "lib/merge/merger.h"
#include "lib/nettrace/parser.h"

typedef struct nt_source nt_source;

typedef enum nt_source_purpose {
    NT_SOURCE_EVENTS,   /* everything goes to the consumer */
    NT_SOURCE_NAMES,    /* keeps the method table up, in time order, and shows nothing */
    NT_SOURCE_SNAPSHOT, /* a rundown: its names count at once, even for records already queued */
    NT_SOURCE_PREVIEW,  /* a first pass over a file, for the names that come after their use */
} nt_source_purpose;

typedef struct nt_source_options {
    nt_source_purpose purpose;

    /*
     * For a live stream, whose word is not trusted: every event belongs to this process whatever
     * the stream says, and it may not speak as the provider Nettraced. NULL for a file.
     */
    nt_process *process;
    uint64_t origin; /* for a file: the same in both passes over it, and in no other file */

    size_t memory_limit; /* of the parser; zero for its default */
    bool drop_exception_messages;

    void *context;
    /* What to add to the stream's times. Without it, nothing. */
    int64_t (*align)(void *context, const nt_header *header);
    /* When these events are recorded by another session, and so to be dropped here. May be NULL. */
    nt_interval (*duplicated)(void *context, const nt_metadata *metadata);
    /* A thread has appeared whose id on the host is unknown. May be NULL. */
    void (*unknown_thread)(void *context, nt_thread *thread);
} nt_source_options;

typedef struct nt_source_counts {
    uint64_t bytes;
    uint64_t events; /* parsed, duplicates included */
    uint64_t duplicates;
    uint64_t modules; /* loads, for NT_SOURCE_NAMES */
    uint64_t lost;    /* before they reached us; passed on only for NT_SOURCE_EVENTS */
} nt_source_counts;

/* NULL when out of memory. */
nt_source *nt_source_new(nt_merger *merger, const nt_source_options *options);

/* Its queued records stay queued. Until this, it holds a reference on each process that it met. */
void nt_source_free(nt_source *source);

int nt_source_feed(nt_source *source, const void *data, size_t size, nt_error *error);

/* There is no more input: as nt_parser_finish(). Gives back the parser's memory. */
int nt_source_finish(nt_source *source, nt_error *error);

/* From now on, an event outside `credible` fails the source with -ERANGE. */
void nt_source_expect(nt_source *source, nt_interval credible);

/* Changes that option for the events still to come. */
void nt_source_drop_exception_messages(nt_source *source, bool drop);

/* The answers of `duplicated` have changed. */
void nt_source_revise(nt_source *source);

/* The stream has promised that nothing it sends later is older, late events aside. */
int64_t nt_source_watermark(const nt_source *source);

const nt_source_counts *nt_source_count(const nt_source *source);

/* NULL after nt_source_finish(). */
const nt_parser *nt_source_parser(const nt_source *source);
