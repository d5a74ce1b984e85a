#include "daemon/inspector/ring.h"
#include "tests/unit/test.h"

#define SIZE 256

static struct perf_event_mmap_page header;
static uint8_t data[SIZE], room[RING_RECORD_MAX];
static struct ring ring = {-1, &header, data, SIZE};
static struct ring_record record;

static void put(uint32_t type, const uint64_t *words, size_t count) {
    uint64_t head = type | (uint64_t)((count + 1) * sizeof(*words)) << 48;

    for (size_t i = 0; i <= count; i++, header.data_head += sizeof(*words))
        memcpy(data + header.data_head % SIZE, i ? &words[i - 1] : &head, sizeof(*words));
}

/* It has a chain of one address, no registers, and a word of stack. */
static void put_sample(uint64_t time) {
    const uint64_t words[] = {7 | UINT64_C(9) << 32, time, 53000000, 1, 0x1234, 0, 8, 0xabcd, 8};

    put(PERF_RECORD_SAMPLE, words, NT_COUNT(words));
}

static bool take(uint64_t end) {
    return ring_take(&ring, end, room, &record);
}

TEST(ring, a_sample_is_whole_wherever_the_ring_wraps) {
    for (uint64_t start = 0; start < SIZE; start += sizeof(uint64_t)) {
        header.data_head = header.data_tail = start - SIZE;
        put_sample(start);
        CHECK(take(ring_end(&ring)) && header.data_tail == header.data_head);
        CHECK(record.pid == 7 && record.tid == 9 && record.period == 53000000);
        CHECK_INT(record.sample.time, start);
        CHECK_BYTES(record.sample.stack, BYTES("\xcd\xab\0\0\0\0\0\0"));
    }
}

TEST(ring, it_gives_losses_skips_the_rest_and_stops_at_the_end_it_was_given) {
    header.data_head = header.data_tail = 0;
    put(PERF_RECORD_THROTTLE, (uint64_t[]){1, 2, 3, 4, 5}, 5);
    put(PERF_RECORD_LOST, (uint64_t[]){1, 42, 7, 100}, 4);

    uint64_t end = ring_end(&ring);
    put_sample(200);
    CHECK(take(end) && record.lost == 42 && record.pid == 7 && !record.period);
    CHECK(!take(end));
    CHECK(take(ring_end(&ring)) && record.sample.time == 200);
}

TEST(ring, damage_costs_only_what_is_in_the_ring) {
    header.data_head = header.data_tail = 0;
    put_sample(1);
    put_sample(2);
    memset(data, 0, sizeof(struct perf_event_header));
    CHECK(!take(ring_end(&ring)));
    put_sample(3);
    CHECK(take(ring_end(&ring)) && record.sample.time == 3);
}
