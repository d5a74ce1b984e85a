#include "lib/merge/queue.h"

#include <assert.h>

#define CHUNK_SIZE (64 * NT_KIB)
#define ALIGNMENT 8
#define CACHE_LINE ((size_t)64)

struct nt_queue_chunk {
    size_t size;
    size_t holds; /* its runs that are left, and one more while it is being filled */
};

static size_t record_size(size_t payload_size) {
    return (sizeof(nt_record) + payload_size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

static void release_chunk(nt_queue *queue, struct nt_queue_chunk *chunk) {
    if (chunk && --chunk->holds == 0) {
        queue->bytes -= chunk->size;
        free(chunk);
    }
}

void nt_queue_deinit(nt_queue *queue) {
    assert(queue->heap.count == 0);
    release_chunk(queue, queue->chunk);
    free(queue->heap.items);
    *queue = (nt_queue){0};
}

static inline bool precedes(const nt_queue_entry *a, const nt_queue_entry *b) {
    if (NT_LIKELY(a->time != b->time))
        return a->time < b->time;
    return a->run->number < b->run->number;
}

static void sift_up(nt_queue_entry *heap, size_t index) {
    nt_queue_entry entry = heap[index];

    for (; index && precedes(&entry, &heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    heap[index] = entry;
}

static inline void sift_down(nt_queue_entry *heap, size_t count, nt_queue_entry entry) {
    size_t index = 0;

    for (size_t child = 1; child < count; child = 2 * index + 1) {
        /* A sum, since a branch on which child is older would be mispredicted half the time. */
        if (NT_LIKELY(child + 1 < count))
            child += precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &entry))
            break;
        heap[index] = heap[child];
        index = child;
    }
    heap[index] = entry;
}

static bool begin_chunk(nt_queue *queue, size_t needed) {
    size_t size = NT_MAX(CHUNK_SIZE, sizeof(struct nt_queue_chunk) + needed);
    struct nt_queue_chunk *chunk = malloc(size);

    if (!chunk)
        return false;
    *chunk = (struct nt_queue_chunk){.size = size, .holds = 1};
    release_chunk(queue, queue->chunk);
    queue->chunk = chunk;
    queue->free = (uint8_t *)(chunk + 1);
    queue->room = size - sizeof(*chunk);
    queue->bytes += size;
    return true;
}

static bool begin_run(nt_queue *queue, int64_t time, size_t first_size) {
    struct nt_queue_run *run;

    queue->run = NULL;
    if (!NT_ARRAY_RESERVE(&queue->heap, queue->heap.count + 1) ||
        (queue->room < sizeof(*run) + first_size && !begin_chunk(queue, sizeof(*run) + first_size)))
        return false;
    run = (struct nt_queue_run *)(void *)queue->free;
    queue->free += sizeof(*run);
    queue->room -= sizeof(*run);
    *run = (struct nt_queue_run){queue->free, queue->free, queue->chunk, queue->run_count++};
    queue->chunk->holds++;
    queue->run = run;
    queue->heap.items[queue->heap.count] = (nt_queue_entry){time, run};
    sift_up(queue->heap.items, queue->heap.count++);
    return true;
}

nt_record *nt_queue_push(nt_queue *queue, int64_t time, size_t payload_size) {
    size_t size = record_size(payload_size);

    if (NT_UNLIKELY(!queue->run || time < queue->run_time || size > queue->room) &&
        !begin_run(queue, time, size))
        return NULL;

    nt_record *record = (nt_record *)(void *)queue->free;
    queue->free += size;
    queue->room -= size;
    queue->run->end = queue->free;
    queue->run_time = time;
    *record = (nt_record){.time = time, .size = (unsigned)payload_size & INT32_MAX};
    return record;
}

void nt_queue_pop(nt_queue *queue) {
    nt_queue_entry *heap = queue->heap.items;
    struct nt_queue_run *run = heap[0].run;
    uint8_t *next = run->next + record_size(nt_queue_peek(queue)->size);

    run->next = next;
    if (NT_LIKELY(next != run->end)) {
        /* The processor follows a few runs by itself, but not hundreds. */
        __builtin_prefetch(next + CACHE_LINE);
        __builtin_prefetch(next + 2 * CACHE_LINE);
        sift_down(heap, queue->heap.count,
                  (nt_queue_entry){((nt_record *)(void *)next)->time, run});
        return;
    }
    if (--queue->heap.count)
        sift_down(heap, queue->heap.count, heap[queue->heap.count]);
    if (run == queue->run)
        queue->run = NULL;
    release_chunk(queue, run->chunk);
}
