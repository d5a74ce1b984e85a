/*
 * One CPU's ring, to which the kernel writes samples. The reader's place is kept in the ring
 * itself, so an inspector goes on where the one before it has stopped.
 */
#pragma once

#include "lib/native/sample.h"

#define RING_RECORD_MAX UINT16_MAX

struct ring {
    int fd; /* It is only for poll(), and negative once that has nothing more to say. */
    struct perf_event_mmap_page *header;
    const uint8_t *data;
    size_t size; /* Of the data. It is a power of two. */
};

/* A sample, or the kernel's word that it had no room for some. */
struct ring_record {
    uint32_t pid, tid; /* They are as the daemon's PID namespace has them. */
    uint64_t period;   /* It is in nanoseconds, and zero for a loss. */
    uint64_t lost;
    int64_t taken_after; /* The owner sets it, by its own clock, which the sample's need not be. */
    nt_sample sample;    /* Of a loss, it has only the time. */
};

/* Takes over `fd` if it succeeds. `size` includes the page of the header. */
int ring_open(struct ring *ring, int fd, uint64_t size);
void ring_close(struct ring *ring);

/* Where the kernel has come to. */
uint64_t ring_end(const struct ring *ring);

/*
 * Moves the next sample or loss before `end` out of the ring and into `room`, from which the
 * record borrows. Returns false if there is none. Other records, and damage, are skipped.
 */
bool ring_take(struct ring *ring, uint64_t end, uint8_t room[RING_RECORD_MAX],
               struct ring_record *record);
