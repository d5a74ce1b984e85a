/*
 * The one writer of bytes: a buffer that grows. A zeroed nt_buf is empty and ready. When memory
 * runs out it sets `failed`, which stays set until it is cleared: write a whole record, then check
 * nt_buf_status() once. Numbers are little-endian.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/cursor.h"
#include "lib/base/macros.h"

#define NT_VARUINT_MAX_SIZE 10

typedef struct nt_buf {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
} nt_buf;

/* A sink is where finished bytes go. `write` takes all of them or returns a negative errno. */
typedef struct nt_sink {
    int (*write)(void *context, const void *data, size_t size);
    void *context;
} nt_sink;

void nt_buf_deinit(nt_buf *buf);

static inline void nt_buf_clear(nt_buf *buf) {
    buf->size = 0;
    buf->failed = false;
}

static inline int nt_buf_status(const nt_buf *buf) {
    return buf->failed ? -ENOMEM : 0;
}

static inline nt_span nt_buf_span(const nt_buf *buf) {
    return (nt_span){buf->data, buf->size};
}

uint8_t *nt_buf_grow(nt_buf *buf, size_t extra);

/*
 * Returns room for `extra` bytes after the contents, or NULL. The caller adds what it has used to
 * `size`.
 */
static inline uint8_t *nt_buf_reserve(nt_buf *buf, size_t extra) {
    if (NT_LIKELY(extra < buf->capacity - buf->size))
        return buf->data + buf->size;
    return nt_buf_grow(buf, extra);
}

/* Works like memcpy(), but makes no call for the smallest payloads. `from` may be NULL if empty. */
static inline void nt_copy(void *to, const void *from, size_t size) {
    const size_t word = sizeof(uint64_t);

    if (size >= word && size <= 2 * word) {
        memcpy(to, from, word);
        memcpy((uint8_t *)to + size - word, (const uint8_t *)from + size - word, word);
    } else if (size) {
        memcpy(to, from, size);
    }
}

static inline void nt_buf_put(nt_buf *buf, const void *data, size_t size) {
    uint8_t *room = size ? nt_buf_reserve(buf, size) : NULL;

    if (room) {
        memcpy(room, data, size);
        buf->size += size;
    }
}

static inline void nt_buf_put_span(nt_buf *buf, nt_span span) {
    nt_buf_put(buf, span.data, span.size);
}

static inline void nt_buf_put_u8(nt_buf *buf, uint8_t value) {
    nt_buf_put(buf, &value, sizeof(value));
}

static inline void nt_buf_put_u16(nt_buf *buf, uint16_t value) {
    nt_buf_put(buf, &value, sizeof(value));
}

static inline void nt_buf_put_u32(nt_buf *buf, uint32_t value) {
    nt_buf_put(buf, &value, sizeof(value));
}

static inline void nt_buf_put_u64(nt_buf *buf, uint64_t value) {
    nt_buf_put(buf, &value, sizeof(value));
}

/* Stores into room that is already reserved, and returns the end of what it stored. */
static inline uint8_t *nt_store_varuint(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

void nt_buf_put_varuint(nt_buf *buf, uint64_t value);
void nt_buf_put_varint(nt_buf *buf, int64_t value);

/* Appends the length as a varuint, and then the bytes. */
void nt_buf_put_string(nt_buf *buf, nt_span text);

/* These append only the characters, with no length or terminator. */
void nt_buf_put_text(nt_buf *buf, const char *text);
void nt_buf_put_decimal(nt_buf *buf, uint64_t number);
void nt_buf_printf(nt_buf *buf, const char *format, ...) NT_PRINTF(2, 3);

/* Overwrites bytes already written, to fill in a size. Does nothing on a failed buffer. */
void nt_buf_patch(nt_buf *buf, size_t offset, const void *data, size_t size);

/* Removes the first `size` bytes. */
void nt_buf_consume(nt_buf *buf, size_t size);

/* Returns the contents as a C string that is valid until the next write, or "" after a failure. */
const char *nt_buf_text(nt_buf *buf);

/* Hands the contents over as a C string to free(), or NULL on failure, and empties the buffer. */
char *nt_buf_steal_text(nt_buf *buf);

/* Writes the contents to `sink` and clears the buffer. */
int nt_buf_drain(nt_buf *buf, nt_sink sink);

/* Returns a sink that appends to `buf`. */
nt_sink nt_buf_sink(nt_buf *buf);
