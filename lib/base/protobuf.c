#include "lib/base/protobuf.h"

#define WIRE_TYPE_BITS 3

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5,
};

static void put_tag(nt_buf *out, unsigned field, enum wire_type type) {
    nt_buf_put_varuint(out, field << WIRE_TYPE_BITS | type);
}

void nt_protobuf_number(nt_buf *out, unsigned field, uint64_t value) {
    put_tag(out, field, WIRE_VARINT);
    nt_buf_put_varuint(out, value);
}

void nt_protobuf_fixed64(nt_buf *out, unsigned field, uint64_t value) {
    put_tag(out, field, WIRE_FIXED64);
    nt_buf_put_u64(out, value);
}

void nt_protobuf_double(nt_buf *out, unsigned field, double value) {
    put_tag(out, field, WIRE_FIXED64);
    nt_buf_put(out, &value, sizeof(value));
}

void nt_protobuf_bytes(nt_buf *out, unsigned field, nt_span bytes) {
    put_tag(out, field, WIRE_SIZED);
    nt_buf_put_string(out, bytes);
}

void nt_protobuf_drain(nt_buf *out, unsigned field, nt_buf *contents) {
    nt_protobuf_bytes(out, field, nt_buf_span(contents));
    out->failed |= contents->failed;
    nt_buf_clear(contents);
}

size_t nt_protobuf_open(nt_buf *out, unsigned field) {
    put_tag(out, field, WIRE_SIZED);
    return out->size;
}

/* The length goes ahead of the contents, and its own size is known only now. */
void nt_protobuf_close(nt_buf *out, size_t opened) {
    uint8_t length[NT_VARUINT_MAX_SIZE];
    size_t contents = out->size - opened;
    size_t size = (size_t)(nt_store_varuint(length, contents) - length);

    if (out->failed || !nt_buf_reserve(out, size))
        return;
    memmove(out->data + opened + size, out->data + opened, contents);
    memcpy(out->data + opened, length, size);
    out->size += size;
}

bool nt_protobuf_next(nt_cursor *cursor, nt_protobuf_field *field) {
    if (!nt_cursor_left(cursor))
        return false;

    uint64_t tag = nt_cursor_varuint(cursor);
    *field = (nt_protobuf_field){.id = tag >> WIRE_TYPE_BITS};
    switch (tag & ((1U << WIRE_TYPE_BITS) - 1)) {
    case WIRE_VARINT:
        field->number = nt_cursor_varuint(cursor);
        break;
    case WIRE_FIXED64:
        field->number = nt_cursor_u64(cursor);
        break;
    case WIRE_SIZED:
        field->bytes = nt_cursor_string(cursor);
        break;
    case WIRE_FIXED32:
        field->number = nt_cursor_u32(cursor);
        break;
    default:
        nt_cursor_fail(cursor);
    }
    if (!field->id)
        nt_cursor_fail(cursor);
    return !cursor->failed;
}
