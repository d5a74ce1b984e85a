#include "lib/merge/merger.h"
#include "tests/unit/test.h"

#define CHOICES 3
#define PAYLOAD_MAX 100000

struct waiting {
    nt_record record;
    uint32_t number; /* which is also each byte of its payload */
};

/* The queue, and a list that is searched for the oldest. */
struct trial {
    nt_merger registry;
    nt_queue queue;
    NT_ARRAY(struct waiting) expected;
    uint64_t seed;
    nt_record next;
    nt_thread *threads[CHOICES];
    nt_metadata *metadata[CHOICES]; /* the first of these three is NULL */
    nt_stack *stacks[CHOICES];
    nt_event_labels *labels[CHOICES];
};

static void trial_init(struct trial *it, uint64_t seed) {
    *it = (struct trial){.seed = seed};

    nt_process *process = nt_merger_foreign_process(&it->registry, 0, 1);
    for (size_t i = 0; i < CHOICES; i++) {
        it->threads[i] = nt_process_thread(process, i);
        it->metadata[i] = i ? nt_metadata_new("P", (uint32_t)i, "E", (nt_fields){0}) : NULL;
        it->stacks[i] = i ? nt_stack_new(0) : NULL;
        it->labels[i] = i ? nt_event_labels_new() : NULL;
    }
    it->next.thread = it->next.capture = it->threads[0];
    nt_process_unref(process);
}

static void trial_deinit(struct trial *it) {
    nt_queue_deinit(&it->queue);
    for (size_t i = 0; i < CHOICES; i++) {
        CHECK_INT(it->threads[i]->refs, 1);
        CHECK(!i || it->metadata[i]->refs + it->stacks[i]->refs + it->labels[i]->refs == 3);
        nt_thread_unref(it->threads[i]);
        nt_metadata_unref(it->metadata[i]);
        nt_stack_unref(it->stacks[i]);
        nt_event_labels_unref(it->labels[i]);
    }
    nt_merger_deinit(&it->registry);
    free(it->expected.items);
}

static bool one_in(struct trial *it, uint64_t count) {
    return test_random(&it->seed, count) == 0;
}

/* Times mostly rise, often tie, and sometimes fall back or leap further than a step can say. */
static void vary(struct trial *it) {
    nt_record *next = &it->next;
    size_t choice = (size_t)test_random(&it->seed, CHOICES);

    next->time = one_in(it, 10) ? (int64_t)test_random(&it->seed, 200) - 100
                                : next->time + (int64_t)test_random(&it->seed, 3);
    next->time += one_in(it, 100) ? (int64_t)UINT32_MAX - 1 : 0;
    next->size = (uint32_t)test_random(&it->seed, one_in(it, 100) ? PAYLOAD_MAX : 40);
    next->hidden = one_in(it, 4);
    next->metadata = one_in(it, 4) ? it->metadata[choice] : next->metadata;
    next->thread = one_in(it, 4) ? it->threads[choice] : next->thread;
    next->capture = one_in(it, 4) ? it->threads[choice] : next->capture;
    next->processor = one_in(it, 4) ? (uint32_t)choice : next->processor;
    next->stack = one_in(it, 4) ? it->stacks[choice] : next->stack;
    next->labels = one_in(it, 4) ? it->labels[choice] : next->labels;
}

static void push(struct trial *it, uint32_t number) {
    static uint8_t payload[PAYLOAD_MAX];

    it->next.payload = memset(payload, (uint8_t)number, it->next.size);
    test_fail_allocation_after(number % 3 ? -1 : 0);

    int r = nt_queue_push(&it->queue, &it->next);
    CHECK_INT(r, test_allocation_failed() ? -ENOMEM : 0);
    test_fail_allocation_after(-1);
    if (r == 0)
        CHECK(NT_ARRAY_PUSH(&it->expected, ((struct waiting){it->next, number})));
}

static void pop(struct trial *it) {
    struct waiting *oldest = it->expected.items;
    const nt_record *record = nt_queue_peek(&it->queue);

    for (struct waiting *item = oldest; item < it->expected.items + it->expected.count; item++)
        if (item->record.time < oldest->record.time ||
            (item->record.time == oldest->record.time && item->number < oldest->number))
            oldest = item;

    const nt_record *expected = &oldest->record;
    CHECK_INT(record->time, expected->time);
    CHECK_INT(record->size, expected->size);
    CHECK_INT(record->processor, expected->processor);
    CHECK_INT(record->hidden, expected->hidden);
    CHECK(record->thread == expected->thread && record->capture == expected->capture);
    CHECK(record->metadata == expected->metadata && record->stack == expected->stack);
    CHECK(record->labels == expected->labels);
    CHECK(!record->size || (record->payload[0] == (uint8_t)oldest->number &&
                            record->payload[record->size - 1] == (uint8_t)oldest->number));
    *oldest = it->expected.items[--it->expected.count];
    nt_queue_drop(&it->queue, nt_queue_take(&it->queue));
}

TEST(record_queue, gives_the_oldest_first_and_keeps_the_order_of_equal_times) {
    for (uint64_t round = 0; round < 10; round++) {
        struct trial it;

        trial_init(&it, round);
        for (uint32_t number = 0; number < 3000; number++) {
            vary(&it);
            push(&it, number);
            for (uint64_t n = one_in(&it, 50) ? 10 * round : 0; n && it.expected.count; n--)
                pop(&it);
        }
        while (it.expected.count)
            pop(&it);
        CHECK(!nt_queue_peek(&it.queue));
        CHECK_INT(it.queue.held, 0);
        CHECK(nt_queue_memory(&it.queue) < 128 * NT_KIB); /* the chunk that is being filled */
        trial_deinit(&it);
    }
}

TEST(record_queue, takes_eight_bytes_besides_the_payload_for_each_event_of_a_flood) {
    const size_t count = 100000;
    struct trial it;

    trial_init(&it, 0);
    it.next.payload = (const uint8_t *)&it.next.time;
    it.next.size = sizeof(it.next.time);
    it.next.stack = it.stacks[1];
    for (; it.next.time < (int64_t)count; it.next.time++)
        CHECK_INT(nt_queue_push(&it.queue, &it.next), 0);
    CHECK_INT(nt_queue_memory(&it.queue) / count, 16);
    trial_deinit(&it);
}
