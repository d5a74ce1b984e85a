#include "daemon/inspector/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/store/file.h"

int ring_open(struct ring *ring, int fd, uint64_t size) {
    size_t page = (size_t)getpagesize();

    if (size <= page || __builtin_popcountll(size - page) != 1)
        return -EINVAL;

    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    *ring = (struct ring){fd, mapping, (uint8_t *)mapping + page, size - page};
    return 0;
}

void ring_close(struct ring *ring) {
    munmap(ring->header, ring->size + (size_t)getpagesize());
    nt_file_close(&ring->fd);
}

uint64_t ring_end(const struct ring *ring) {
    return __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
}

static void copy_out(const struct ring *ring, uint64_t position, void *out, size_t size) {
    size_t offset = position & (ring->size - 1);
    size_t first = NT_MIN(size, ring->size - offset);

    memcpy(out, ring->data + offset, first);
    memcpy((uint8_t *)out + first, ring->data, size - first);
}

/* The fields are those that daemon/connector/cpu-events.c asks for. */
static bool read_record(uint32_t type, nt_cursor body, struct ring_record *record) {
    *record = (struct ring_record){0};
    if (type == PERF_RECORD_LOST) {
        nt_cursor_u64(&body); /* The event's id. */
        record->lost = nt_cursor_u64(&body);
    }
    record->pid = nt_cursor_u32(&body);
    record->tid = nt_cursor_u32(&body);
    record->sample.time = (int64_t)nt_cursor_u64(&body);
    if (type != PERF_RECORD_SAMPLE)
        return record->lost && !body.failed;
    record->period = nt_cursor_u64(&body);
    return nt_sample_read(&record->sample, &body) && record->period;
}

bool ring_take(struct ring *ring, uint64_t end, uint8_t room[RING_RECORD_MAX],
               struct ring_record *record) {
    for (uint64_t position; (position = ring->header->data_tail) != end;) {
        struct perf_event_header header;

        copy_out(ring, position, &header, sizeof(header));

        /* After damage nobody can tell where the next record begins. */
        bool whole = end - position <= ring->size && header.size >= sizeof(header) &&
                     header.size <= end - position;
        size_t size = whole ? header.size - sizeof(header) : 0;
        copy_out(ring, position + sizeof(header), room, size);

        /* The tail moves first, so a sample that crashes this inspector is not read by the next. */
        __atomic_store_n(&ring->header->data_tail, whole ? position + header.size : end,
                         __ATOMIC_RELEASE);
        if (read_record(header.type, nt_cursor_over(room, size), record))
            return true;
    }
    return false;
}
