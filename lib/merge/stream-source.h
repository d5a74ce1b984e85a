/*
 * A stream source feeds one nettrace stream to a merger: a session of a live process, or a file. It
 * parses the bytes, moves their times onto the merger's timeline, finds the process and thread
 * behind each row, and pushes the records. Errors are the parser's, and end this source alone.
 */
#pragma once

#include "lib/decode/request-text.h"
#include "lib/merge/merger.h"
#include "lib/nettrace/parser.h"

typedef struct nt_stream_source nt_stream_source;

typedef enum nt_stream_source_purpose {
    NT_STREAM_EVENTS,  /* Everything goes to the consumer. */
    NT_STREAM_NAMES,   /* It keeps the method table up to date, in time order, and shows nothing. */
    NT_STREAM_RUNDOWN, /* Its names count at once, even for records that are already queued. */
    /* It is a first pass over a file, for the names that come after their use. */
    NT_STREAM_PREVIEW,
} nt_stream_source_purpose;

/* This says what the owner of a live stream wants done with the events of one type. */
typedef struct nt_handling {
    bool hidden;               /* They only keep the method table up, if they name code at all. */
    nt_interval duplicated[2]; /* At these times other streams record them, so they are dropped. */
    bool stackless;            /* Their stacks are left out. */
    bool observed;             /* Each is shown to `observe` first, with `tag`. */
    uint32_t tag;
} nt_handling;

typedef struct nt_stream_source_options {
    nt_stream_source_purpose purpose;

    /*
     * A live stream is not trusted: every event belongs to this process whatever the stream says,
     * and it may not speak as the provider Nettraced, or for the kernel. For a file this is NULL.
     */
    nt_process *process;
    uint64_t origin;  /* It is the same in both passes over a file, and differs between files. */
    int64_t file_end; /* A file is whole up to this time, on the merger's timeline. */

    size_t memory_limit; /* This is the parser's. Zero means its default. */
    bool drop_exception_messages;
    nt_request_privacy request_privacy;

    void *context;
    /* Each callback may be NULL. This one returns what to add to the stream's times. */
    int64_t (*align)(void *context, const nt_header *header);
    /* This is asked once for each type, and again after nt_stream_source_revise(). */
    nt_handling (*classify)(void *context, const nt_metadata *metadata);
    /* `time` is the event's, on the merger's timeline. It returns false to have it dropped. */
    bool (*observe)(void *context, const nt_event *event, int64_t time, uint32_t tag);
    /* The stream has defined a stack, which its events will refer to. */
    void (*stack)(void *context, const nt_stack *stack);
    /* A thread has appeared whose name or id on the host is unknown. */
    void (*unknown_thread)(void *context, nt_thread *thread);
} nt_stream_source_options;

/* Returns NULL when out of memory. */
nt_stream_source *nt_stream_source_new(nt_merger *merger, const nt_stream_source_options *options);

/* Its queued records stay queued. Until this call, it holds each process that it has met. */
void nt_stream_source_free(nt_stream_source *source);

int nt_stream_source_feed(nt_stream_source *source, const void *data, size_t size, nt_error *error);

/* Works like nt_parser_finish(), and gives back the parser's memory. */
int nt_stream_source_finish(nt_stream_source *source, nt_error *error);

/* From now on, an event outside `credible` fails the source with -ERANGE. */
void nt_stream_source_expect(nt_stream_source *source, nt_interval credible);

/*
 * Says that the consumer has no use for events older than `until`, so they need not be queued.
 * Those that tell of names or of the recording still are, as are the first of each type and row.
 */
void nt_stream_source_skip(nt_stream_source *source, int64_t until);

/*
 * Says that no record older than `until` is still to come from another source, or late from this
 * one. Its sorted events before that time then go to the consumer as they are parsed.
 */
void nt_stream_source_lead(nt_stream_source *source, int64_t until);

/*
 * Says that the answers of `classify` may have changed, and sets these options for the events to
 * come.
 */
void nt_stream_source_revise(nt_stream_source *source, bool drop_exception_messages,
                             nt_request_privacy request_privacy);

/* Returns the latest time of its events so far, on the merger's timeline, or -NT_TIME_MAX. */
int64_t nt_stream_source_latest(const nt_stream_source *source);

/* Returns the source behind the parser, with its watermark and its counts. */
const nt_source *nt_stream_source_base(const nt_stream_source *source);

/* Returns NULL after nt_stream_source_finish(). */
const nt_parser *nt_stream_source_parser(const nt_stream_source *source);
