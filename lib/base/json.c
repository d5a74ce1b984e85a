#include "lib/base/json.h"

#include <float.h>
#include <jansson.h>

#include "lib/base/clock.h"

void nt_json_key(nt_json *json, nt_span key) {
    nt_json_span(json, NULL, key);
    nt_buf_put(json->out, ": ", 1 + json->spaced);
    json->comma_due = false;
}

void nt_json_break(nt_json *json) {
    nt_buf_put_text(json->out, json->comma_due ? ",\n" : "\n");
    json->comma_due = false;
}

void nt_json_drain(nt_json *json, const char *key, nt_buf *text) {
    nt_json_span(json, key, nt_buf_span(text));
    json->out->failed |= text->failed;
    nt_buf_clear(text);
}

void nt_json_bool(nt_json *json, const char *key, bool value) {
    nt_buf_put_text(nt_json_value(json, key), value ? "true" : "false");
}

void nt_json_time(nt_json *json, const char *key, int64_t utc) {
    char text[NT_RFC3339_SIZE];

    nt_json_text(json, key, nt_time_rfc3339(utc, text));
}

/* Escapes DEL, which is the one ASCII control that Jansson leaves raw. */
static int put_chunk(const char *data, size_t size, void *out) {
    const char *end = data + size;

    for (const char *del; (del = memchr(data, '\x7f', (size_t)(end - data))); data = del + 1) {
        nt_buf_put(out, data, (size_t)(del - data));
        nt_buf_put_text(out, "\\u007F");
    }
    nt_buf_put(out, data, (size_t)(end - data));
    return 0;
}

void nt_json_tree(nt_json *json, const char *key, const json_t *tree, bool ascii) {
    size_t flags = JSON_REAL_PRECISION(DBL_DIG) | (json->spaced ? 0 : JSON_COMPACT) |
                   (ascii ? JSON_ENSURE_ASCII : 0);

    if (json_dump_callback(tree, put_chunk, nt_json_value(json, key), flags) < 0)
        json->out->failed = true;
}
