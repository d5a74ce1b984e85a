/*
 * Encodes one process's events, already in time order, as a NetTrace v5 stream. Whole blocks
 * collect in the caller's buffer, whose status also tells of any other allocation that failed. A
 * zeroed writer is ready to begin.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/nettrace/event.h"
#include "lib/nettrace/header.h"

/* What a compressed event header is relative to. */
typedef struct nt_v5_head {
    uint32_t metadata, sequence, processor, stack, size;
    uint64_t capture, thread;
    int64_t time;
    nt_guid activity, related_activity;
} nt_v5_head;

/* The rows of an event or metadata block. */
typedef struct nt_v5_rows {
    nt_buf bytes;
    int64_t first_time;
    nt_v5_head previous;
} nt_v5_rows;

typedef struct nt_v5_writer {
    nt_buf *out;
    uint64_t offset; /* Blocks are aligned within the whole stream, which has this many bytes. */
    unsigned pointer_size;
    nt_v5_rows metadata, events;
    nt_buf stacks, scratch;
    nt_side_table metadata_ids, stack_ids;
    uint32_t last_metadata, last_stack, flushed_stack;
    uint64_t empty_stack;
    nt_map positions; /* For each thread id, this has its index in `threads` plus one. */
    NT_ARRAY(struct nt_v5_thread) threads;
} nt_v5_writer;

void nt_v5_writer_deinit(nt_v5_writer *writer);

void nt_v5_writer_begin(nt_v5_writer *writer, nt_buf *out, const nt_header *header, uint64_t pid);
void nt_v5_writer_add(nt_v5_writer *writer, const nt_event *event);

/* Shows as a gap in the thread's sequence numbers, at the next sequence point at the latest. */
void nt_v5_writer_lose(nt_v5_writer *writer, uint64_t tid, uint32_t count);

void nt_v5_writer_sequence_point(nt_v5_writer *writer, int64_t time);

/* Ends the stream. A sequence point must have been written just before. */
void nt_v5_writer_end(nt_v5_writer *writer);
