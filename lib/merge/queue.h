/*
 * Records that wait for their turn, and come out oldest first; equal times keep their order.
 *
 * Streams come as runs of rising times, so records are laid end to end in chunks and only the runs
 * are kept in a heap. Nothing is allocated per record, and a chunk is freed once its runs have
 * gone out. The queue knows nothing of a record's references. A zeroed nt_queue is empty and ready.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/merge/record.h"

/* Lies in a chunk, just ahead of its records. */
struct nt_queue_run {
    uint8_t *next;
    uint8_t *end;
    struct nt_queue_chunk *chunk;
    uint64_t number;
};

typedef struct nt_queue_entry {
    int64_t time; /* of the run's next record */
    struct nt_queue_run *run;
} nt_queue_entry;

typedef struct nt_queue {
    NT_ARRAY(nt_queue_entry) heap;
    struct nt_queue_chunk *chunk; /* being filled */
    struct nt_queue_run *run;     /* at the end of that chunk, and still able to grow */
    uint8_t *free;
    size_t room;
    int64_t run_time; /* of that run's last record */
    uint64_t run_count;
    size_t bytes;
} nt_queue;

/* The queue must be empty. */
void nt_queue_deinit(nt_queue *queue);

/* Returns a record with only `time` and `size` set, to be filled at once; NULL without memory. */
nt_record *nt_queue_push(nt_queue *queue, int64_t time, size_t payload_size);

/* The oldest record, or NULL. It stays where it is until it is popped. */
static inline nt_record *nt_queue_peek(const nt_queue *queue) {
    return queue->heap.count ? (nt_record *)(void *)queue->heap.items[0].run->next : NULL;
}

/* There may be no push between this and the peek that it follows. */
void nt_queue_pop(nt_queue *queue);
