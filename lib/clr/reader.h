/*
 * One reading of a process's memory. Like a cursor, a read that fails returns zeros and sets
 * `failed`, which stays set until the caller clears it: follow a whole chain of pointers, then
 * check once.
 *
 * Small reads are served from blocks that are fetched once, so a reader shows the past. Reset it
 * to see the present. A block never crosses a page, so no page is touched that was not asked for.
 */
#pragma once

#include "lib/clr/clr.h"

#define NT_CLR_BLOCK_SIZE NT_KIB
#define NT_CLR_BLOCKS 64
#define NT_CLR_POINTER_SIZE 8

typedef struct nt_clr_reader {
    nt_clr_source source;
    bool failed;
    size_t work; /* The blocks that have been read since the reset, or as many in larger reads. */
    uint64_t addresses[NT_CLR_BLOCKS];
    uint8_t blocks[NT_CLR_BLOCKS][NT_CLR_BLOCK_SIZE];
} nt_clr_reader;

/* free() releases it. NULL when out of memory. */
nt_clr_reader *nt_clr_reader_new(const nt_clr_source *source);

void nt_clr_reader_reset(nt_clr_reader *reader);

void nt_clr_read(nt_clr_reader *reader, uint64_t address, void *out, size_t size);

/* Goes past the blocks, for large reads. After a failure `out` is undefined. */
void nt_clr_read_fresh(nt_clr_reader *reader, uint64_t address, void *out, size_t size);

/* Whether the memory at `address` holds `bytes` now. */
bool nt_clr_holds(nt_clr_reader *reader, uint64_t address, nt_span bytes);

/*
 * Reads characters of `width` bytes, up to a zero one, which is not part of the span. It fails if
 * they do not fit `room`.
 */
nt_span nt_clr_read_text(nt_clr_reader *reader, uint64_t address, size_t width, uint8_t *room,
                         size_t size);

static inline uint8_t nt_clr_u8(nt_clr_reader *reader, uint64_t address) {
    uint8_t value;
    nt_clr_read(reader, address, &value, sizeof(value));
    return value;
}

static inline uint16_t nt_clr_u16(nt_clr_reader *reader, uint64_t address) {
    uint16_t value;
    nt_clr_read(reader, address, &value, sizeof(value));
    return value;
}

static inline uint32_t nt_clr_u32(nt_clr_reader *reader, uint64_t address) {
    uint32_t value;
    nt_clr_read(reader, address, &value, sizeof(value));
    return value;
}

static inline uint64_t nt_clr_u64(nt_clr_reader *reader, uint64_t address) {
    uint64_t value;
    nt_clr_read(reader, address, &value, sizeof(value));
    return value;
}
