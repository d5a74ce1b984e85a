/*
 * The one writer of JSON. It appends to a buffer, puts the commas, and escapes strings so that they
 * are also safe on a terminal. The buffer may be drained at any point; check nt_buf_status() then.
 *
 * Each function that takes a `key` writes one member of an object. The key is one of our own names,
 * which need no escaping. With a NULL key it writes an element of an array, a whole document, or
 * the value that follows nt_json_key().
 */
#pragma once

#include "lib/base/text.h"

struct json_t;

/* Set the first two members, and zero the third. */
typedef struct nt_json {
    nt_buf *out;
    bool spaced; /* A space follows each comma and colon. */
    bool comma_due;
} nt_json;

/* Begins a value that the caller appends itself, to the buffer that this returns. */
static NT_ALWAYS_INLINE nt_buf *nt_json_value(nt_json *json, const char *key) {
    size_t size = key ? strlen(key) : 0;
    uint8_t *at = nt_buf_reserve(json->out, size + sizeof(", \"\": "));

    if (NT_UNLIKELY(!at))
        return json->out;
    /* Each space is stored in any case, and counts only where spaces are wanted. */
    if (json->comma_due) {
        *at++ = ',';
        *at = ' ';
        at += json->spaced;
    }
    if (key) {
        *at++ = '"';
        at = mempcpy(at, key, size);
        *at++ = '"';
        *at++ = ':';
        *at = ' ';
        at += json->spaced;
    }
    json->comma_due = true;
    json->out->size = (size_t)(at - json->out->data);
    return json->out;
}

/* Writes a key that comes from elsewhere, and so is escaped. Its value must follow. */
void nt_json_key(nt_json *json, nt_span key);

/* `bracket` is '{' or '['. */
static NT_ALWAYS_INLINE void nt_json_open(nt_json *json, const char *key, char bracket) {
    nt_buf_put_u8(nt_json_value(json, key), (uint8_t)bracket);
    json->comma_due = false;
}

/* `bracket` is '}' or ']'. */
static inline void nt_json_close(nt_json *json, char bracket) {
    nt_buf_put_u8(json->out, (uint8_t)bracket);
    json->comma_due = true;
}

/* Starts a new line. Another member or element must follow. */
void nt_json_break(nt_json *json);

static NT_ALWAYS_INLINE void nt_json_number(nt_json *json, const char *key, uint64_t number) {
    nt_buf_put_decimal(nt_json_value(json, key), number);
}

static NT_ALWAYS_INLINE void nt_json_span(nt_json *json, const char *key, nt_span text) {
    nt_text_json(nt_json_value(json, key), text);
}

static inline void nt_json_null(nt_json *json, const char *key) {
    nt_buf_put_text(nt_json_value(json, key), "null");
}

/* A NULL text is written as null. */
static NT_ALWAYS_INLINE void nt_json_text(nt_json *json, const char *key, const char *text) {
    if (text)
        nt_json_span(json, key, nt_span_of(text));
    else
        nt_json_null(json, key);
}

/* Writes the contents of `text` as a string, and clears that buffer. */
void nt_json_drain(nt_json *json, const char *key, nt_buf *text);

void nt_json_bool(nt_json *json, const char *key, bool value);

/* Writes a UTC time as a string in the form of RFC 3339. */
void nt_json_time(nt_json *json, const char *key, int64_t utc);

/*
 * Writes an object or an array that Jansson holds, such as one that was read and then changed.
 * Reals get 15 digits. With `ascii`, all other characters are escaped.
 */
void nt_json_tree(nt_json *json, const char *key, const struct json_t *tree, bool ascii);
