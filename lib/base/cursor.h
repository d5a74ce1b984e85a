/*
 * The one reader of untrusted bytes. A read past the end, or of a malformed number, returns zero
 * and sets `failed`, which stays set: read a whole record, then check once. Numbers are
 * little-endian. A cursor borrows its bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "lib/base/macros.h"

typedef struct nt_span {
    const uint8_t *data;
    size_t size;
} nt_span;

typedef struct nt_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} nt_cursor;

static inline nt_span nt_span_of(const char *text) {
    return (nt_span){(const uint8_t *)text, strlen(text)};
}

static inline bool nt_span_equal(nt_span a, nt_span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool nt_span_is(nt_span span, const char *text) {
    return nt_span_equal(span, nt_span_of(text));
}

static inline bool nt_span_starts_with(nt_span span, const char *prefix) {
    size_t size = strlen(prefix);

    return span.size >= size && nt_span_is((nt_span){span.data, size}, prefix);
}

/* `size` must be within it. */
static inline nt_span nt_span_after(nt_span span, size_t size) {
    return (nt_span){span.data + size, span.size - size};
}

/* Moves past `prefix`, and returns true, if it starts with that. */
static inline bool nt_span_skip(nt_span *span, const char *prefix) {
    if (!nt_span_starts_with(*span, prefix))
        return false;
    *span = nt_span_after(*span, strlen(prefix));
    return true;
}

static inline bool nt_span_ends_with(nt_span span, const char *suffix) {
    size_t size = strlen(suffix);

    return span.size >= size && nt_span_is((nt_span){span.data + span.size - size, size}, suffix);
}

static inline nt_cursor nt_cursor_over(const void *data, size_t size) {
    const uint8_t *bytes = size ? data : "";
    return (nt_cursor){bytes, bytes + size, false};
}

static inline size_t nt_cursor_left(const nt_cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline void nt_cursor_fail(nt_cursor *cursor) {
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Takes the next `size` bytes. On failure the span is empty. */
static inline nt_span nt_cursor_take(nt_cursor *cursor, size_t size) {
    nt_span span = {cursor->at, size};

    if (NT_UNLIKELY(size > nt_cursor_left(cursor))) {
        nt_cursor_fail(cursor);
        span.size = 0;
    }
    cursor->at += span.size;
    return span;
}

/* Makes a cursor that begins at `offset` in `bytes`. It has failed if that is beyond their end. */
static inline nt_cursor nt_cursor_at(nt_span bytes, uint64_t offset) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);

    nt_cursor_take(&cursor, (size_t)NT_MIN(offset, SIZE_MAX));
    return cursor;
}

/* Takes the next `size` bytes as a cursor, which starts out failed if its parent has. */
static inline nt_cursor nt_cursor_child(nt_cursor *cursor, size_t size) {
    nt_span span = nt_cursor_take(cursor, size);
    return (nt_cursor){span.data, span.data + span.size, cursor->failed};
}

/* Fills `out` with zeros on failure. */
static inline void nt_cursor_copy(nt_cursor *cursor, void *out, size_t size) {
    if (NT_UNLIKELY(size > nt_cursor_left(cursor))) {
        nt_cursor_fail(cursor);
        memset(out, 0, size);
        return;
    }
    memcpy(out, cursor->at, size);
    cursor->at += size;
}

static inline uint8_t nt_cursor_u8(nt_cursor *cursor) {
    uint8_t value;
    nt_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint16_t nt_cursor_u16(nt_cursor *cursor) {
    uint16_t value;
    nt_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint32_t nt_cursor_u32(nt_cursor *cursor) {
    uint32_t value;
    nt_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

static inline uint64_t nt_cursor_u64(nt_cursor *cursor) {
    uint64_t value;
    nt_cursor_copy(cursor, &value, sizeof(value));
    return value;
}

/* Reads seven bits from each byte, low bits first, and at most ten bytes. */
static inline uint64_t nt_cursor_varuint(nt_cursor *cursor) {
    uint64_t value = 0;

    if (NT_LIKELY(cursor->at < cursor->end) && *cursor->at < 0x80)
        return *cursor->at++;
    for (unsigned shift = 0; shift < 64 && NT_LIKELY(cursor->at < cursor->end); shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    nt_cursor_fail(cursor);
    return 0;
}

/*
 * Reads the same, and is faster where the length is hard to foresee, as that of a step in time is:
 * up to four bytes take no branch.
 */
static inline uint64_t nt_cursor_uneven_varuint(nt_cursor *cursor) {
    uint32_t word = UINT32_MAX;

    if (NT_LIKELY(nt_cursor_left(cursor) >= sizeof(word)))
        memcpy(&word, cursor->at, sizeof(word));

    uint32_t last_bytes = ~word & 0x80808080;
    if (NT_UNLIKELY(!last_bytes))
        return nt_cursor_varuint(cursor);
    cursor->at += (unsigned)__builtin_ctz(last_bytes) / 8 + 1;
    word &= last_bytes ^ (last_bytes - 1);
    word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
    return (word & 0x00003fff) | (word & 0x3fff0000) >> 2;
}

static inline uint32_t nt_cursor_varuint32(nt_cursor *cursor) {
    uint64_t value = nt_cursor_varuint(cursor);

    if (NT_UNLIKELY(value > UINT32_MAX)) {
        nt_cursor_fail(cursor);
        return 0;
    }
    return (uint32_t)value;
}

/* Reads a zigzag number, whose sign is its low bit. */
static inline int64_t nt_cursor_varint(nt_cursor *cursor) {
    uint64_t value = nt_cursor_varuint(cursor);
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Reads a varuint length and that many bytes, which are not checked to be UTF-8. */
static inline nt_span nt_cursor_string(nt_cursor *cursor) {
    return nt_cursor_take(cursor, nt_cursor_varuint32(cursor));
}

/* Takes the bytes up to `separator` and skips that. If there is none, takes all that are left. */
static inline nt_span nt_cursor_until(nt_cursor *cursor, char separator) {
    const uint8_t *end = memchr(cursor->at, separator, nt_cursor_left(cursor));
    nt_span span = nt_cursor_take(cursor, (size_t)((end ? end : cursor->end) - cursor->at));

    cursor->at += end != NULL;
    return span;
}

/* Takes UTF-16 up to a zero unit, which is consumed but is not part of the span. */
static inline nt_span nt_cursor_utf16(nt_cursor *cursor) {
    nt_span span = {cursor->at, 0};
    size_t size = 0;

    /* Four units at a time, until one of them is zero, and so borrows when 1 is taken from it. */
    for (uint64_t word; size + sizeof(word) <= nt_cursor_left(cursor); size += sizeof(word)) {
        memcpy(&word, span.data + size, sizeof(word));
        if ((word - UINT64_C(0x0001000100010001)) & ~word & UINT64_C(0x8000800080008000))
            break;
    }
    for (; size + 2 <= nt_cursor_left(cursor); size += 2) {
        if ((span.data[size] | span.data[size + 1]) == 0) {
            span.size = size;
            cursor->at += size + 2;
            return span;
        }
    }
    nt_cursor_fail(cursor);
    return span;
}
