/*
 * A ring of CPU samples: where its reader stands in two bytes, and then what the kernel has written
 * from there. The same bytes are also taken as the inspector's message of samples.
 */
#include "daemon/connector/cpu-events.h"
#include "daemon/inspector/protocol.h"
#include "daemon/inspector/ring.h"
#include "tests/fuzz/fuzz.h"

#define RING_SIZE 1024

static bool lies_in(nt_span part, const uint8_t *room, size_t size) {
    return !part.size || (part.data >= room && part.data + part.size <= room + size);
}

static void read_ring(nt_cursor input) {
    static uint8_t room[RING_RECORD_MAX];
    uint64_t start = (uint64_t)(int16_t)nt_cursor_u16(&input);
    struct perf_event_mmap_page header = {.data_tail = start, .data_head = start};
    uint8_t *data = calloc(1, RING_SIZE);
    struct ring ring = {-1, &header, data, RING_SIZE};
    struct ring_record record;

    REQUIRE(data);
    while (nt_cursor_left(&input))
        data[header.data_head++ % RING_SIZE] = nt_cursor_u8(&input);
    while (ring_take(&ring, ring_end(&ring), room, &record)) {
        REQUIRE(!record.period != !record.lost);
        REQUIRE(lies_in(record.sample.chain, room, RING_SIZE));
        REQUIRE(lies_in(record.sample.registers, room, RING_SIZE));
        REQUIRE(lies_in(record.sample.stack, room, RING_SIZE));
    }
    REQUIRE(header.data_tail == header.data_head);
    free(data);
}

FUZZ(ring) {
    const nt_cursor whole = nt_cursor_over(input.data, input.size);
    nt_cursor message = whole, list = whole;
    struct sample_head head;

    read_ring(whole);
    for (nt_span frames; sample_next(&message, &head, &frames);)
        REQUIRE(frames.size <= NT_SAMPLE_FRAMES_MAX * sizeof(uint64_t) &&
                frames.size % sizeof(uint64_t) == 0);
    for (uint16_t first, last; cpu_list_next(&list, &first, &last);)
        REQUIRE(first <= last);
}
