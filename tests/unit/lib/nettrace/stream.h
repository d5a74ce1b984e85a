/*
 * Builds NetTrace streams of any version for tests. It shares no encoding code with the product.
 * Set the first members, then begin. In v6 a thread's index is its id, and rows and the label lists
 * of activity ids are defined as they are needed.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/nettrace/event.h"
#include "lib/nettrace/header.h"

#define STREAM_UTC (INT64_C(1798168320) * NT_SECOND)

typedef struct stream_event {
    uint32_t metadata;
    uint64_t thread;
    uint64_t capture; /* zero for the same thread */
    uint32_t lost;    /* by that thread, just before this event */
    uint32_t processor;
    uint32_t stack;
    uint32_t labels;
    nt_guid activity, related_activity;
    int64_t ticks;
    bool sorted;
    nt_span payload;
} stream_event;

typedef struct stream {
    unsigned version;      /* 4, 5 or 6 */
    bool plain;            /* headers are not compressed */
    unsigned pointer_size; /* these default to 8, 100, nanoseconds and STREAM_UTC */
    uint64_t pid;
    int64_t frequency;
    int64_t utc;
    int64_t ticks; /* at `utc` */

    nt_buf bytes;
    NT_ARRAY(size_t) event_ends; /* the offset after each event's payload */
    NT_ARRAY(size_t) block_ends;

    nt_buf rows;
    size_t flushed_events;
    stream_event previous;
    uint32_t previous_sequence;
    int64_t first, last;
    nt_map sequences; /* by thread */
    uint32_t last_labels;
} stream;

typedef struct stream_type {
    uint32_t id;
    const char *provider;
    uint32_t event_id;
    const char *name;
    uint64_t keywords;
    uint8_t level, version;
    uint8_t opcode; /* zero for none, as always in v4 */
    nt_fields fields;
    nt_span extra; /* v5 tags or v6 options, encoded */
} stream_type;

void stream_begin(stream *out);
void stream_deinit(stream *out);

/* Any block, ahead of the events that are still open. Before v6 an unknown kind gets a name. */
void stream_block(stream *out, unsigned kind, nt_span body);

void stream_define(stream *out, stream_type type);
void stream_stack(stream *out, uint32_t id, const uint64_t *frames, size_t count);

/* v6 only. `list` and `info` are encoded; the first returns the list's id. */
uint32_t stream_labels(stream *out, nt_span list);
void stream_thread(stream *out, uint64_t index, nt_span info);

void stream_add(stream *out, stream_event event);

/* The thread drops events that no later event of it need show. */
void stream_lose(stream *out, uint64_t thread, uint32_t count);

/* Ends the open block of events. */
void stream_flush(stream *out);

/* Lists every thread. `flags` are for v6. */
void stream_sequence_point(stream *out, int64_t ticks, uint32_t flags);
void stream_end(stream *out);
