/*
 * A payload as the attributes of a Heph event. Those have no objects, and arrays only of numbers or
 * strings, so the rest is flattened into names such as `order.customer.name` and `Values.0.Size`.
 * As in lib/decode/render.h, what has no layout is a string of hexadecimal bytes.
 */
#pragma once

#include "lib/nettrace/format.h"
#include "lib/nettrace/metadata.h"

/* Zeroed, it is ready. It keeps nothing from one payload to the next but its buffers. */
typedef struct nt_heph_attributes {
    nt_buf *out;
    size_t limit; /* If `out` grows past this size, the payload is written as bytes instead. */
    nt_buf name, text;
    struct {
        size_t name_size;
        bool is_array;
        uint64_t index;
    } levels[NT_LIMIT_NESTING + 2];
    size_t depth;
    bool in_plain_array;
} nt_heph_attributes;

void nt_heph_attributes_deinit(nt_heph_attributes *attributes);

/* Each name begins with `prefix`. Check nt_buf_status() afterwards. */
void nt_heph_attributes_put(nt_heph_attributes *attributes, nt_buf *out, const char *prefix,
                            const nt_metadata *metadata, nt_span payload);
