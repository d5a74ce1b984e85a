#include "lib/decode/scalar.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "lib/decode/values.h"

#define FILETIME_PER_SECOND INT64_C(10000000)
#define FILETIME_SECONDS_TO_1970 INT64_C(11644473600)
#define FILETIME_YEAR_10000 INT64_C(2650467744000000000)

/* System.Decimal: flags, then the high 32 and the low 64 bits of a number to be scaled down. */
#define DECIMAL_NEGATIVE UINT32_C(0x80000000)
#define DECIMAL_SCALE_MASK UINT32_C(0x00ff0000)
#define DECIMAL_SCALE_SHIFT 16
#define DECIMAL_SCALE_MAX 28

/* An activity path is a list of four-bit codes in the first twelve bytes, then a checksum. */
#define PATH_NIBBLES 24

enum {
    PATH_END = 0x0,
    PATH_LAST_IMMEDIATE = 0xa,
    PATH_OVERFLOW = 0xb,   /* The path did not fit, and a serial number stands for the rest. */
    PATH_MULTI_BYTE = 0xc, /* From this code on, a number of one to four bytes follows. */
};

static const char hex_digits[] = "0123456789abcdef";

static void put_signed(nt_buf *out, int64_t number) {
    if (number < 0)
        nt_buf_put_u8(out, '-');
    nt_buf_put_decimal(out, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
}

void nt_scalar_put_hex(nt_buf *out, uint64_t number) {
    char digits[sizeof("0xffffffffffffffff")];
    size_t at = sizeof(digits);

    do {
        digits[--at] = hex_digits[number & 0xf];
        number >>= 4;
    } while (number);
    digits[--at] = 'x';
    digits[--at] = '0';
    nt_buf_put(out, digits + at, sizeof(digits) - at);
}

void nt_scalar_put_bytes(nt_buf *out, nt_span bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        nt_buf_put_u8(out, (uint8_t)hex_digits[bytes.data[i] >> 4]);
        nt_buf_put_u8(out, (uint8_t)hex_digits[bytes.data[i] & 0xf]);
    }
}

static void put_real(nt_buf *out, double real, bool single) {
    char text[40]; /* A double needs 25 bytes, but GCC cannot see that at every level of -O. */

    if (!isfinite(real)) {
        nt_buf_put_text(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, real);
        if (single ? strtof(text, NULL) == (float)real : strtod(text, NULL) == real)
            break;
    }
    nt_buf_put_text(out, text);
}

void nt_scalar_put_real(nt_buf *out, double real) {
    put_real(out, real, false);
}

static void put_guid(nt_buf *out, const nt_guid *guid) {
    /* The first three groups are little-endian numbers. */
    static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};

    for (size_t i = 0; i < NT_GUID_SIZE; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0)
            nt_buf_put_u8(out, '-');
        nt_scalar_put_bytes(out, (nt_span){&guid->bytes[order[i]], 1});
    }
}

static unsigned next_nibble(const nt_guid *guid, size_t *at) {
    size_t index = (*at)++;

    if (index >= PATH_NIBBLES)
        return PATH_END;
    return index % 2 ? guid->bytes[index / 2] & 0xfU : guid->bytes[index / 2] >> 4;
}

/* The bytes start on a boundary. The half byte before it, if any, holds the highest bits. */
static bool put_multi_byte(nt_buf *out, const nt_guid *guid, size_t *at, size_t size) {
    uint64_t number = *at % 2 ? next_nibble(guid, at) : 0;

    if (*at + 2 * size > PATH_NIBBLES)
        return false;
    for (size_t i = size; i--;)
        number = number << 8 | guid->bytes[*at / 2 + i];
    *at += 2 * size;
    nt_buf_put_decimal(out, number);
    return true;
}

static bool put_path(nt_buf *out, const nt_guid *guid) {
    size_t at = 0;

    nt_buf_put_u8(out, '/');
    for (unsigned code; (code = next_nibble(guid, &at)) != PATH_END;) {
        nt_buf_put_u8(out, code == PATH_OVERFLOW ? '$' : '/');
        if (code <= PATH_LAST_IMMEDIATE) {
            nt_buf_put_decimal(out, code);
            continue;
        }
        if (code == PATH_OVERFLOW)
            code = next_nibble(guid, &at);
        if (code < PATH_MULTI_BYTE || !put_multi_byte(out, guid, &at, code - PATH_MULTI_BYTE + 1))
            return false;
    }
    return at > 1;
}

void nt_scalar_put_activity(nt_buf *out, const nt_guid *guid, uint64_t pid) {
    size_t start = out->size;

    if ((nt_guid_is_activity_of(guid, pid) || nt_guid_is_activity_of(guid, 0)) &&
        put_path(out, guid))
        return;
    out->size = start;
    put_guid(out, guid);
}

/* Years 1601 to 9999 are more than 64 bits of nanoseconds hold, so lib/base/clock.h won't do. */
static void put_filetime(nt_buf *out, const nt_value *value) {
    time_t seconds = (time_t)(value->integer / FILETIME_PER_SECOND - FILETIME_SECONDS_TO_1970);
    struct tm date;

    if (value->integer < 0 || value->integer >= FILETIME_YEAR_10000 || !gmtime_r(&seconds, &date)) {
        nt_scalar_put_bytes(out, value->bytes);
        return;
    }
    nt_buf_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d.%07dZ", date.tm_year + 1900, date.tm_mon + 1,
                  date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec,
                  (int)(value->integer % FILETIME_PER_SECOND));
}

/* Divides a number of three words, the highest first, by ten. Returns the remainder. */
static unsigned take_digit(uint32_t words[3]) {
    uint64_t rest = 0;

    for (size_t i = 0; i < 3; i++) {
        rest = rest << 32 | words[i];
        words[i] = (uint32_t)(rest / 10);
        rest %= 10;
    }
    return (unsigned)rest;
}

static bool put_decimal(nt_buf *out, nt_span bytes) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    uint32_t flags = nt_cursor_u32(&cursor);
    uint32_t scale = (flags & DECIMAL_SCALE_MASK) >> DECIMAL_SCALE_SHIFT;
    char text[sizeof("-7.9228162514264337593543950335")];
    size_t at = sizeof(text);
    uint32_t words[3];

    if ((flags & ~(DECIMAL_NEGATIVE | DECIMAL_SCALE_MASK)) || scale > DECIMAL_SCALE_MAX) {
        nt_scalar_put_bytes(out, bytes);
        return false;
    }
    words[0] = nt_cursor_u32(&cursor);
    words[2] = nt_cursor_u32(&cursor);
    words[1] = nt_cursor_u32(&cursor);
    for (uint32_t digits = 0; digits <= scale || (words[0] | words[1] | words[2]); digits++) {
        if (scale && digits == scale)
            text[--at] = '.';
        text[--at] = (char)('0' + take_digit(words));
    }
    if (flags & DECIMAL_NEGATIVE)
        text[--at] = '-';
    nt_buf_put(out, text + at, sizeof(text) - at);
    return true;
}

bool nt_scalar_put(nt_buf *out, const nt_value *value) {
    nt_guid guid;

    switch (value->kind) {
    case NT_VALUE_BOOL:
        nt_buf_put_text(out, value->number ? "true" : "false");
        return true;
    case NT_VALUE_SIGNED:
        put_signed(out, value->integer);
        return true;
    case NT_VALUE_UNSIGNED:
        nt_buf_put_decimal(out, value->number);
        return true;
    case NT_VALUE_REAL:
        put_real(out, value->real, value->field->type == NT_TYPE_F32);
        return isfinite(value->real);
    case NT_VALUE_DECIMAL:
        return put_decimal(out, value->bytes);
    case NT_VALUE_FILETIME:
        put_filetime(out, value);
        return false;
    case NT_VALUE_GUID:
        memcpy(guid.bytes, value->bytes.data, sizeof(guid.bytes));
        put_guid(out, &guid);
        return false;
    default:
        nt_value_text(value, out);
        return false;
    }
}
