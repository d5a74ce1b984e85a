#include "lib/base/text.h"

#include <strings.h>

#define REPLACEMENT 0xfffdu
#define HIGH_SURROGATE 0xd800u
#define LOW_SURROGATE 0xdc00u
#define SURROGATES_END 0xe000u
#define FIRST_ASTRAL 0x10000u
#define LAST_CODE_POINT 0x10ffffu

static bool is_surrogate(uint32_t code) {
    return code >= HIGH_SURROGATE && code < SURROGATES_END;
}

static bool is_continuation(uint8_t byte) {
    return (byte & 0xc0) == 0x80;
}

static uint32_t next_utf8(nt_cursor *cursor) {
    static const uint32_t least[] = {0, 0x80, 0x800, FIRST_ASTRAL};
    uint32_t code = nt_cursor_u8(cursor);

    if (code < 0x80)
        return code;
    if (code < 0xc0 || code >= 0xf8)
        return REPLACEMENT;

    unsigned extra = 1U + (code >= 0xe0) + (code >= 0xf0);
    code &= 0x3fU >> extra;
    for (unsigned i = 0; i < extra; i++) {
        if (!nt_cursor_left(cursor) || !is_continuation(*cursor->at))
            return REPLACEMENT;
        code = code << 6 | (nt_cursor_u8(cursor) & 0x3fU);
    }
    return code < least[extra] || code > LAST_CODE_POINT || is_surrogate(code) ? REPLACEMENT : code;
}

static uint32_t next_utf16(nt_cursor *cursor) {
    uint32_t high = nt_cursor_u16(cursor);

    if (!is_surrogate(high))
        return cursor->failed ? REPLACEMENT : high;

    nt_cursor ahead = *cursor;
    uint32_t low = nt_cursor_u16(&ahead);
    if (high >= LOW_SURROGATE || low < LOW_SURROGATE || low >= SURROGATES_END)
        return REPLACEMENT;
    *cursor = ahead;
    return FIRST_ASTRAL + ((high - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
}

static inline void put_utf8(nt_buf *out, uint32_t code) {
    static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};

    if (code < 0x80) {
        nt_buf_put_u8(out, (uint8_t)code);
        return;
    }

    unsigned extra = 1U + (code >= 0x800) + (code >= FIRST_ASTRAL);
    nt_buf_put_u8(out, (uint8_t)(lead[extra] | code >> (6 * extra)));
    while (extra--)
        nt_buf_put_u8(out, (uint8_t)(0x80 | ((code >> (6 * extra)) & 0x3f)));
}

/* These are the C0 and C1 controls, the line separators, and the marks that reorder text. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void put_escaped(nt_buf *out, uint32_t code) {
    if (!is_control(code))
        put_utf8(out, code);
    else if (code == '\n')
        nt_buf_put_text(out, "\\n");
    else if (code == '\r')
        nt_buf_put_text(out, "\\r");
    else if (code == '\t')
        nt_buf_put_text(out, "\\t");
    else
        nt_buf_printf(out, "\\u%04x", code);
}

void nt_text_from_utf16(nt_buf *out, nt_span text) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    uint8_t *room = text.size ? nt_buf_reserve(out, text.size / 2) : NULL;
    size_t ascii = 0;

    /* Most text is ASCII to its end, and skips the decoding. It goes four units at a time. */
    for (uint64_t word; room && ascii + 4 <= text.size / 2; ascii += 4) {
        memcpy(&word, text.data + 2 * ascii, sizeof(word));
        if (word & UINT64_C(0xff80ff80ff80ff80))
            break;
        word |= word >> 8;

        uint32_t packed = (uint32_t)((word & 0xffff) | (word >> 16 & 0xffff0000));
        memcpy(room + ascii, &packed, sizeof(packed));
    }
    for (; room && ascii < text.size / 2; ascii++) {
        if (text.data[2 * ascii] >= 0x80 || text.data[2 * ascii + 1])
            break;
        room[ascii] = text.data[2 * ascii];
    }
    out->size += ascii;
    nt_cursor_take(&cursor, 2 * ascii);
    while (nt_cursor_left(&cursor))
        put_utf8(out, next_utf16(&cursor));
}

void nt_text_to_utf16(nt_buf *out, nt_span text) {
    for (nt_cursor cursor = nt_cursor_over(text.data, text.size); nt_cursor_left(&cursor);) {
        uint32_t code = next_utf8(&cursor);

        if (code >= FIRST_ASTRAL) {
            nt_buf_put_u16(out, (uint16_t)(HIGH_SURROGATE + ((code - FIRST_ASTRAL) >> 10)));
            code = LOW_SURROGATE + (code & 0x3ff);
        }
        nt_buf_put_u16(out, (uint16_t)(code ? code : REPLACEMENT));
    }
    nt_buf_put_u16(out, 0);
}

void nt_text_clean(nt_buf *out, nt_span text) {
    for (nt_cursor cursor = nt_cursor_over(text.data, text.size); nt_cursor_left(&cursor);) {
        uint32_t code = next_utf8(&cursor);
        put_utf8(out, code ? code : REPLACEMENT);
    }
}

void nt_text_put_string(nt_buf *out, nt_span text) {
    size_t start = out->size;

    /* The length comes first, but is known only after cleaning, so the text is cleaned twice. */
    nt_text_clean(out, text);
    size_t size = out->size - start;
    out->size = start;
    nt_buf_put_varuint(out, size);
    nt_text_clean(out, text);
}

char *nt_text_copy(nt_span text) {
    nt_buf buf = {0};

    nt_text_clean(&buf, text);
    return nt_buf_steal_text(&buf);
}

nt_span nt_text_prefix(nt_span text, size_t limit) {
    if (text.size <= limit)
        return text;
    while (limit && is_continuation(text.data[limit]))
        limit--;
    return (nt_span){text.data, limit};
}

void nt_text_printable(nt_buf *out, nt_span text) {
    for (nt_cursor cursor = nt_cursor_over(text.data, text.size); nt_cursor_left(&cursor);)
        put_escaped(out, next_utf8(&cursor));
}

void nt_text_json(nt_buf *out, nt_span text) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    size_t plain = 0;

    /* Most strings are plain to their end, and skip the decoding and the escaping. */
    while (plain < text.size && nt_text_is_plain(text.data[plain]))
        plain++;
    nt_buf_put_u8(out, '"');
    nt_buf_put_span(out, nt_cursor_take(&cursor, plain));
    while (nt_cursor_left(&cursor)) {
        uint32_t code = next_utf8(&cursor);

        if (code == '"' || code == '\\')
            nt_buf_put_u8(out, '\\');
        put_escaped(out, code);
    }
    nt_buf_put_u8(out, '"');
}

static bool is_space(uint8_t byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

nt_span nt_text_trim(nt_span text) {
    while (text.size && is_space(text.data[0]))
        text = nt_span_after(text, 1);
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

nt_span nt_text_take_until(nt_span *text, const char *end) {
    if (!text->size)
        return *text;

    const uint8_t *at = memmem(text->data, text->size, end, strlen(end));
    nt_span taken = {text->data, at ? (size_t)(at - text->data) : text->size};

    *text = nt_span_after(*text, taken.size + (at ? strlen(end) : 0));
    return taken;
}

bool nt_text_is_caseless(nt_span text, const char *word) {
    return text.size == strlen(word) &&
           (!text.size || strncasecmp((const char *)text.data, word, text.size) == 0);
}

bool nt_text_to_number(nt_span text, uint64_t *number) {
    uint64_t value = 0;

    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = text.data[i] - (unsigned)'0';

        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    if (text.size)
        *number = value;
    return text.size > 0;
}
