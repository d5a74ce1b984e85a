#include "lib/base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 64

void nt_buf_deinit(nt_buf *buf) {
    free(buf->data);
    *buf = (nt_buf){0};
}

uint8_t *nt_buf_grow(nt_buf *buf, size_t extra) {
    size_t capacity = 0;
    uint8_t *data = NULL;

    if (!buf->failed && extra < SIZE_MAX / 4 - buf->size) {
        capacity = NT_MAX(buf->size + extra + 1, NT_MAX(buf->capacity * 2, FIRST_CAPACITY));
        data = realloc(buf->data, capacity);
    }
    if (!data) {
        buf->failed = true;
        return NULL;
    }
    buf->data = data;
    buf->capacity = capacity;
    return data + buf->size;
}

void nt_buf_put_varuint(nt_buf *buf, uint64_t value) {
    uint8_t *room = nt_buf_reserve(buf, NT_VARUINT_MAX_SIZE);

    if (room)
        buf->size += (size_t)(nt_store_varuint(room, value) - room);
}

void nt_buf_put_varint(nt_buf *buf, int64_t value) {
    nt_buf_put_varuint(buf, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

void nt_buf_put_string(nt_buf *buf, nt_span text) {
    nt_buf_put_varuint(buf, text.size);
    nt_buf_put_span(buf, text);
}

void nt_buf_put_text(nt_buf *buf, const char *text) {
    nt_buf_put(buf, text, strlen(text));
}

void nt_buf_put_decimal(nt_buf *buf, uint64_t number) {
    char digits[sizeof("18446744073709551615")];
    size_t at = sizeof(digits);

    do {
        digits[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    nt_buf_put(buf, digits + at, sizeof(digits) - at);
}

void nt_buf_printf(nt_buf *buf, const char *format, ...) {
    size_t wanted = FIRST_CAPACITY;

    for (uint8_t *room; (room = nt_buf_reserve(buf, wanted));) {
        size_t available = buf->capacity - buf->size;
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf((char *)room, available, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buf->failed = true;
            return;
        }
        wanted = (size_t)length;
        if (wanted < available) {
            buf->size += wanted;
            return;
        }
    }
}

void nt_buf_patch(nt_buf *buf, size_t offset, const void *data, size_t size) {
    if (buf->failed)
        return;
    assert(offset + size <= buf->size);
    memcpy(buf->data + offset, data, size);
}

void nt_buf_consume(nt_buf *buf, size_t size) {
    assert(size <= buf->size);
    buf->size -= size;
    if (size && buf->size)
        memmove(buf->data, buf->data + size, buf->size);
}

const char *nt_buf_text(nt_buf *buf) {
    uint8_t *room = nt_buf_reserve(buf, 0);

    if (!room || buf->failed)
        return "";
    *room = 0;
    return (const char *)buf->data;
}

char *nt_buf_steal_text(nt_buf *buf) {
    char *text = NULL;

    nt_buf_text(buf);
    if (!buf->failed) {
        text = (char *)buf->data;
        buf->data = NULL;
    }
    nt_buf_deinit(buf);
    return text;
}

int nt_buf_drain(nt_buf *buf, nt_sink sink) {
    int r = nt_buf_status(buf);

    if (r == 0 && buf->size)
        r = sink.write(sink.context, buf->data, buf->size);
    nt_buf_clear(buf);
    return r;
}

static int append(void *context, const void *data, size_t size) {
    nt_buf_put(context, data, size);
    return nt_buf_status(context);
}

nt_sink nt_buf_sink(nt_buf *buf) {
    return (nt_sink){append, buf};
}
