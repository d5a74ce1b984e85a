#include "lib/image/r2r-tables.h"

#include <errno.h>

/* The header of an array or a table has the width in its low bits, and a count above them. */
#define WIDTH_BITS 2
#define WIDTH_MASK 3
#define MAX_WIDTH 2
#define MAX_BUCKET_BITS 31

/* Each 16 elements of an array are a binary tree. A node without children holds one element. */
#define BLOCK_SIZE 16
#define NODE_HAS_LEFT 1
#define NODE_HAS_RIGHT 2
#define NODE_FLAG_BITS 2

/* Each low bit that is set in the first byte announces one more byte. */
static uint32_t read_bits(nt_cursor *cursor, unsigned *bits) {
    uint32_t first = nt_cursor_u8(cursor), rest = 0;
    unsigned more = (unsigned)__builtin_ctz(~first);

    *bits = 32;
    if (more > sizeof(rest)) {
        nt_cursor_fail(cursor);
        return 0;
    }
    nt_cursor_copy(cursor, &rest, more);
    if (more == sizeof(rest))
        return rest;
    *bits = 7 * (more + 1);
    return first >> (more + 1) | rest << (7 - more);
}

uint32_t nt_r2r_read_number(nt_cursor *cursor) {
    unsigned bits;

    return read_bits(cursor, &bits);
}

static int64_t read_signed(nt_cursor *cursor) {
    unsigned bits;
    int64_t value = read_bits(cursor, &bits), sign = INT64_C(1) << (bits - 1);

    return (value ^ sign) - sign;
}

static uint32_t read_index(nt_span body, unsigned width, size_t index) {
    nt_cursor cursor = nt_cursor_at(body, index << width);
    uint32_t offset = 0;

    nt_cursor_copy(&cursor, &offset, (size_t)1 << width);
    return cursor.failed ? UINT32_MAX : offset;
}

int nt_r2r_array_init(nt_r2r_array *array, nt_span section) {
    nt_cursor cursor = nt_cursor_at(section, 0);
    uint32_t header = section.size ? nt_r2r_read_number(&cursor) : 0;

    array->count = header >> WIDTH_BITS;
    array->width = header & WIDTH_MASK;
    array->body = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    if (cursor.failed || array->width > MAX_WIDTH || array->count / BLOCK_SIZE > array->body.size)
        return -EBADMSG;
    return 0;
}

int nt_r2r_array_get(const nt_r2r_array *array, uint32_t index, nt_cursor *entry) {
    *entry = nt_cursor_at(array->body, read_index(array->body, array->width, index / BLOCK_SIZE));

    for (uint32_t bit = BLOCK_SIZE / 2; bit; bit /= 2) {
        nt_cursor start = *entry;
        uint32_t node = nt_r2r_read_number(entry);

        if (entry->failed)
            return -EBADMSG;
        if (!(node & (NODE_HAS_LEFT | NODE_HAS_RIGHT)))
            return node >> NODE_FLAG_BITS == index % BLOCK_SIZE;
        if (!(node & (index & bit ? NODE_HAS_RIGHT : NODE_HAS_LEFT)))
            return 0;
        /* The left child comes next, and the node holds the distance to the right one. */
        if (index & bit) {
            *entry = start;
            nt_cursor_take(entry, node >> NODE_FLAG_BITS);
        }
    }
    return entry->failed ? -EBADMSG : 1;
}

int nt_r2r_table_init(nt_r2r_table *table, nt_span section) {
    nt_cursor cursor = nt_cursor_at(section, 0);
    unsigned header = nt_cursor_u8(&cursor), width = header & WIDTH_MASK;
    nt_span body = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    uint32_t start, end;

    *table = (nt_r2r_table){section, nt_cursor_over(NULL, 0)};
    if (!section.size)
        return 0;
    if (width > MAX_WIDTH || header >> WIDTH_BITS > MAX_BUCKET_BITS)
        return -EBADMSG;
    /* Each bucket ends where the next begins, so together they are one run. */
    start = read_index(body, width, 0);
    end = read_index(body, width, (size_t)1 << (header >> WIDTH_BITS));
    if (start > end || end > body.size)
        return -EBADMSG;
    table->entries = nt_cursor_at((nt_span){body.data, end}, start);
    return 0;
}

int nt_r2r_table_next(nt_r2r_table *table, nt_cursor *entry) {
    int64_t offset;

    if (!nt_cursor_left(&table->entries))
        return 0;
    nt_cursor_u8(&table->entries); /* A byte of the hash. */
    offset = table->entries.at - table->section.data;
    offset += read_signed(&table->entries);
    *entry = nt_cursor_at(table->section, (size_t)offset);
    return table->entries.failed || entry->failed ? -EBADMSG : 1;
}
