/*
 * Members and elements of JSON that is being written into a buffer. Each puts the comma before it,
 * if one is due. A NULL key makes an element of an array.
 */
#pragma once

#include "lib/base/text.h"
#include "lib/decode/scalar.h"

static inline void nt_json_key(nt_buf *out, const char *key) {
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        nt_buf_put_text(out, ", ");
    if (key)
        nt_buf_printf(out, "\"%s\": ", key);
}

/* The caller puts the closing bracket. */
static inline void nt_json_open(nt_buf *out, const char *key, char bracket) {
    nt_json_key(out, key);
    nt_buf_put_u8(out, (uint8_t)bracket);
}

static inline void nt_json_text(nt_buf *out, const char *key, const char *text) {
    nt_json_key(out, key);
    nt_text_json(out, nt_span_of(text));
}

/* Takes the text out of `text`. */
static inline void nt_json_drain(nt_buf *out, const char *key, nt_buf *text) {
    nt_json_key(out, key);
    nt_text_json(out, nt_buf_span(text));
    out->failed |= text->failed;
    nt_buf_clear(text);
}

static inline void nt_json_number(nt_buf *out, const char *key, uint64_t number) {
    nt_json_key(out, key);
    nt_scalar_put_unsigned(out, number);
}
