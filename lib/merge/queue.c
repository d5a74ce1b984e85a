#include "lib/merge/queue.h"

/* A step cannot say a larger size. A larger payload gets a chunk that has no room for steps. */
#define CHUNK_SIZE (64 * NT_KIB)

_Static_assert(CHUNK_SIZE - 1 <= UINT16_MAX, "a step must be able to say its size");

struct nt_queue_chunk {
    size_t size;
    size_t users; /* This counts its remaining runs, and one more while it is being filled. */
    nt_queue_word words[];
};

static void release_chunk(nt_queue *queue, struct nt_queue_chunk *chunk) {
    if (chunk && --chunk->users == 0) {
        queue->bytes -= chunk->size;
        free(chunk);
    }
}

void nt_queue_deinit(nt_queue *queue) {
    while (nt_queue_peek(queue))
        nt_queue_drop(queue, nt_queue_take(queue));
    release_chunk(queue, queue->chunk);
    nt_tournament_deinit(&queue->runs);
    *queue = (nt_queue){0};
}

static bool begin_chunk(nt_queue *queue, size_t words) {
    size_t size = NT_MAX(CHUNK_SIZE, sizeof(struct nt_queue_chunk) + words * NT_QUEUE_ALIGNMENT);
    struct nt_queue_chunk *chunk = malloc(size);

    if (!chunk)
        return false;
    *chunk = (struct nt_queue_chunk){.size = size, .users = 1};
    release_chunk(queue, queue->chunk);
    queue->chunk = chunk;
    queue->free = chunk->words;
    queue->room = (size - sizeof(*chunk)) / NT_QUEUE_ALIGNMENT;
    queue->bytes += size;
    return true;
}

int nt_queue_begin_run(nt_queue *queue, nt_record record) {
    size_t run_words = nt_queue_words(sizeof(nt_run));
    size_t words = run_words + nt_queue_words(record.size);

    if (!nt_tournament_reserve(&queue->runs) || (words > queue->room && !begin_chunk(queue, words)))
        return -ENOMEM;

    nt_run *run = (nt_run *)(void *)queue->free;
    *run = (nt_run){.record = record, .end = queue->free + words, .chunk = queue->chunk};
    run->record.payload = (const uint8_t *)(queue->free + run_words);
    nt_copy(queue->free + run_words, record.payload, record.size);
    nt_tournament_enter(&queue->runs, &run->entrant, record.time);
    queue->chunk->users++;
    queue->free += words;
    queue->room -= words;
    queue->run = run;
    queue->last = record;
    nt_hold_metadata(&queue->held, record.metadata);
    nt_hold_thread(&queue->held, record.thread);
    nt_hold_thread(&queue->held, record.capture);
    nt_hold_stack(&queue->held, record.stack);
    nt_hold_labels(&queue->held, record.labels);
    return 0;
}

void nt_queue_end_run(nt_queue *queue, nt_run *run) {
    nt_unhold_metadata(&queue->held, run->record.metadata);
    nt_unhold_thread(&queue->held, run->record.thread);
    nt_unhold_thread(&queue->held, run->record.capture);
    nt_unhold_stack(&queue->held, run->record.stack);
    nt_unhold_labels(&queue->held, run->record.labels);
    if (run == queue->run)
        queue->run = NULL;
    release_chunk(queue, run->chunk);
}
