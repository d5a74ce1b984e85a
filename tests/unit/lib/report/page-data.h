/* Unpacks a page's data, as its script does. */
#pragma once

#include <zlib.h>

#include "lib/base/buf.h"

#define PAGE_DATA_START "<script id=\"data\" type=\"application/octet-stream\">"
#define PAGE_DATA_END "</script>"

/* Replaces the page in `buf` by its JSON. Returns "" if its data is not whole. */
static inline const char *page_unpack(nt_buf *buf) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    NT_CLEANUP(nt_buf_deinit) nt_buf packed = {0};
    const char *at = strstr(nt_buf_text(buf), PAGE_DATA_START);
    uint32_t bits = 0;
    unsigned count = 0;

    if (!at)
        return "";
    for (at += strlen(PAGE_DATA_START); *at && strchr(digits, *at); at++) {
        bits = (bits & 0xff) << 6 | (uint32_t)(strchr(digits, *at) - digits);
        if ((count += 6) >= 8)
            nt_buf_put_u8(&packed, (uint8_t)(bits >> (count -= 8)));
    }
    if (strncmp(at + strspn(at, "="), PAGE_DATA_END, strlen(PAGE_DATA_END)) != 0)
        return "";
    for (uLongf room = 8 * packed.size + 1;; room *= 2) {
        uLongf size = room;

        nt_buf_clear(buf);
        if (!nt_buf_reserve(buf, room))
            return "";

        int r = uncompress(buf->data, &size, packed.data, packed.size);
        buf->size = r == Z_OK ? size : 0;
        if (r != Z_BUF_ERROR)
            return nt_buf_text(buf);
    }
}
