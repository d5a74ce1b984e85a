/*
 * Encodes a NetTrace v6 stream from events that are already in time order. The caller defines
 * metadata, threads, stacks and labels, and then writes events by the ids that it was given;
 * lib/compose/ decides what to define and when.
 *
 * Whole blocks collect in `out`, which the caller empties as it likes. Running out of memory is
 * sticky: check nt_writer_status() before using `out`. A zeroed nt_writer is ready to begin.
 */
#pragma once

#include "lib/nettrace/event.h"
#include "lib/nettrace/header.h"

/* An event refers to the rest by ids. Zero means no stack, or no labels. */
typedef struct nt_writer_event {
    int64_t time; /* It is not negative, and not before the previous event's. */
    uint32_t metadata;
    uint32_t thread;
    uint32_t capture;
    uint32_t sequence;
    uint32_t processor;
    uint32_t stack;
    uint32_t labels;
    uint32_t size;
} nt_writer_event;

typedef struct nt_writer_checkpoint {
    uint32_t thread;
    uint32_t sequence;
} nt_writer_checkpoint;

/* These definitions wait to go out ahead of the next event block. */
typedef struct nt_writer_table {
    nt_buf rows;
    uint32_t last_id;
    uint32_t flushed_id;
} nt_writer_table;

typedef struct nt_writer {
    nt_buf out;
    uint64_t flushed; /* This many bytes of the stream have been put in `out`. */
    unsigned pointer_size;
    nt_writer_table metadata, threads, stacks, labels;
    size_t defined; /* Those four hold this many bytes. */
    nt_buf events;
    nt_writer_event previous; /* This is the last event in the open block. */
    int64_t first_time;
    bool unsealed; /* The last block in `out` holds events or losses. */
} nt_writer;

/* Leaves it zeroed, and so ready to begin again. */
void nt_writer_deinit(nt_writer *writer);

void nt_writer_begin(nt_writer *writer, const nt_header *header);

/* `row` is from nt_metadata_write_v6(). The id lasts for the whole stream. */
uint32_t nt_writer_add_metadata(nt_writer *writer, nt_span row);

/* `info` holds NT_THREAD_INFO_ entries. These three ids last until a sequence point. */
uint32_t nt_writer_add_thread(nt_writer *writer, nt_span info);
uint32_t nt_writer_add_stack(nt_writer *writer, const nt_stack *stack);
/* `list` is from nt_event_labels_write(), and not empty. */
uint32_t nt_writer_add_labels(nt_writer *writer, nt_span list);

/*
 * Ends all threads, stacks and labels. Threads end by this flag and never by a RemoveThread
 * block, which TraceEvent applies to the wrong thread.
 */
void nt_writer_sequence_point(nt_writer *writer, int64_t time,
                              const nt_writer_checkpoint *checkpoints, size_t count);

/*
 * Moves everything written so far into `out`, as whole blocks. It follows a last event block or
 * sequence point with an empty metadata block: finding that intact tells lib/store/repair.h that no
 * tail of zeros or garbage began ahead of it.
 */
void nt_writer_seal(nt_writer *writer);

void nt_writer_end(nt_writer *writer);

/* Returns how many bytes are not yet in `out`. */
static inline size_t nt_writer_pending(const nt_writer *writer) {
    return writer->events.size + writer->defined;
}

int nt_writer_status(const nt_writer *writer);

/* An event's header has at most a flags byte, eight 32-bit varuints and a 64-bit one. */
#define NT_WRITER_HEAD_SIZE_MAX ((size_t)64)

/*
 * This is the slow path of nt_writer_add_event(), which begins blocks. Returns NULL when out of
 * memory.
 */
uint8_t *nt_writer_make_room(nt_writer *writer, int64_t time, size_t size);

static inline uint8_t *nt_store_if_changed(uint8_t *at, uint32_t value, uint32_t *previous,
                                           unsigned flag, unsigned *flags) {
    if (value == *previous)
        return at;
    *previous = value;
    *flags |= flag;
    return nt_store_varuint(at, value);
}

/* Every event is marked IsSorted: only then does TraceEvent notice a change of capture thread. */
static NT_ALWAYS_INLINE void nt_writer_add_event(nt_writer *writer, const nt_writer_event *event,
                                                 const void *payload) {
    nt_writer_event *previous = &writer->previous;
    nt_buf *events = &writer->events;
    size_t needed = NT_WRITER_HEAD_SIZE_MAX + event->size;
    uint8_t *start = NT_LIKELY(events->size && needed < events->capacity - events->size)
                         ? events->data + events->size
                         : nt_writer_make_room(writer, event->time, needed);
    unsigned flags = NT_HEAD_SORTED;

    if (NT_UNLIKELY(!start))
        return;

    uint8_t *at = start + 1;
    at = nt_store_if_changed(at, event->metadata, &previous->metadata, NT_HEAD_METADATA, &flags);
    if (event->capture != previous->capture || event->sequence != previous->sequence + 1 ||
        event->processor != previous->processor) {
        flags |= NT_HEAD_CAPTURE;
        at = nt_store_varuint(at, event->sequence - previous->sequence - 1);
        at = nt_store_varuint(at, event->capture);
        at = nt_store_varuint(at, event->processor);
        previous->capture = event->capture;
        previous->processor = event->processor;
    }
    previous->sequence = event->sequence;
    at = nt_store_if_changed(at, event->thread, &previous->thread, NT_HEAD_THREAD, &flags);
    at = nt_store_if_changed(at, event->stack, &previous->stack, NT_HEAD_STACK, &flags);
    at = nt_store_varuint(at, (uint64_t)(event->time - previous->time));
    previous->time = event->time;
    at = nt_store_if_changed(at, event->labels, &previous->labels, NT_HEAD_LABELS, &flags);
    at = nt_store_if_changed(at, event->size, &previous->size, NT_HEAD_SIZE, &flags);
    *start = (uint8_t)flags;
    events->size += (size_t)(at - start) + event->size;
    nt_copy(at, payload, event->size);
}
