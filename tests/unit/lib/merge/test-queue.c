#include "lib/merge/queue.h"
#include "tests/unit/test.h"

struct waiting {
    int64_t time;
    uint32_t number;
    size_t size;
};

typedef NT_ARRAY(struct waiting) model;

static void push(nt_queue *queue, model *expected, struct waiting item, bool starve) {
    test_fail_allocation_after(starve ? 0 : -1);

    nt_record *record = nt_queue_push(queue, item.time, item.size);
    CHECK_INT(!record, test_allocation_failed());
    test_fail_allocation_after(-1);
    if (!record)
        return;
    record->processor = item.number;
    memset(record->payload, (uint8_t)item.number, item.size);
    CHECK(NT_ARRAY_PUSH(expected, item));
}

static void pop(nt_queue *queue, model *expected) {
    struct waiting *oldest = expected->items;
    const nt_record *record = nt_queue_peek(queue);

    for (struct waiting *item = oldest; item < expected->items + expected->count; item++)
        if (item->time < oldest->time ||
            (item->time == oldest->time && item->number < oldest->number))
            oldest = item;
    CHECK_INT(record->time, oldest->time);
    CHECK_INT(record->processor, oldest->number);
    CHECK_INT(record->size, oldest->size);
    CHECK(!record->size || record->payload[record->size - 1] == (uint8_t)oldest->number);
    *oldest = expected->items[--expected->count];
    nt_queue_pop(queue);
}

TEST(record_queue, gives_the_oldest_first_and_keeps_the_order_of_equal_times) {
    for (uint64_t round = 0; round < 10; round++) {
        nt_queue queue = {0};
        model expected = {0};
        uint64_t seed = round;
        int64_t time = 0;

        for (uint32_t number = 0; number < 3000; number++) {
            size_t size = (size_t)test_random(&seed, test_random(&seed, 100) ? 300 : 100000);

            time = test_random(&seed, 10) ? time + (int64_t)test_random(&seed, 3)
                                          : (int64_t)test_random(&seed, 200) - 100;
            push(&queue, &expected, (struct waiting){time, number, size}, number % 3 == 0);
            for (uint64_t n = test_random(&seed, 50) ? 0 : 60; n && expected.count; n--)
                pop(&queue, &expected);
        }
        while (expected.count)
            pop(&queue, &expected);
        CHECK(!nt_queue_peek(&queue));
        CHECK(queue.bytes < 128 * NT_KIB); /* only the chunk that is being filled */
        nt_queue_deinit(&queue);
        free(expected.items);
    }
}
