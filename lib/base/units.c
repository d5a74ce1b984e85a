#include "lib/base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/base/clock.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define FRACTION_SCALE UINT64_C(1000000000)

typedef struct unit {
    uint64_t factor;
    const char *symbol;
    const char *spellings[6];
} unit;

typedef struct quantity {
    const char *name;
    const char *examples;
    const unit *units; /* The smallest comes first. */
    size_t unit_count;
    uint64_t bare_factor; /* This applies to a number with no unit. */
    uint64_t limit;
    bool sums; /* Terms may follow one another, the largest unit first. */
} quantity;

typedef struct number {
    uint64_t whole;
    uint64_t fraction; /* This counts parts of FRACTION_SCALE. */
} number;

static const unit size_units[] = {
    {1, "B", {"byte", "bytes"}},
    {UINT64_C(1) << 10, "KiB", {"k", "kb", "ki", "kilobyte", "kilobytes"}},
    {UINT64_C(1) << 20, "MiB", {"m", "mb", "mi", "megabyte", "megabytes"}},
    {UINT64_C(1) << 30, "GiB", {"g", "gb", "gi", "gigabyte", "gigabytes"}},
    {UINT64_C(1) << 40, "TiB", {"t", "tb", "ti", "terabyte", "terabytes"}},
};

static const unit time_units[] = {
    {1, "ns", {"nsec"}},
    {NT_MICROSECOND, "us", {"usec", "\u00b5s", "\u03bcs"}},
    {NT_MILLISECOND, "ms", {"msec", "millisecond", "milliseconds"}},
    {NT_SECOND, "s", {"sec", "secs", "second", "seconds"}},
    {NT_MINUTE, "min", {"m", "mins", "minute", "minutes"}},
    {NT_HOUR, "h", {"hr", "hrs", "hour", "hours"}},
    {NT_DAY, "d", {"day", "days"}},
    {7 * NT_DAY, "w", {"week", "weeks"}},
};

static const quantity sizes = {
    "size", "512K, 64M or 1.5G", size_units, NT_COUNT(size_units), 1, INT64_MAX, false,
};

static const quantity durations = {
    "duration", "250ms, 90s, 1h30m or 7d", time_units, NT_COUNT(time_units), NT_SECOND, NT_TIME_MAX,
    true,
};

static bool spells(const char *spelling, const char *text, size_t size) {
    return spelling && strlen(spelling) == size && strncasecmp(spelling, text, size) == 0;
}

/* Returns zero if there is no such unit. */
static uint64_t find_factor(const quantity *kind, const char *text, size_t size) {
    for (const unit *at = kind->units; at < kind->units + kind->unit_count; at++) {
        if (spells(at->symbol, text, size))
            return at->factor;
        for (size_t i = 0; i < NT_COUNT(at->spellings); i++)
            if (spells(at->spellings[i], text, size))
                return at->factor;
    }
    return 0;
}

/* A whole part that overflows reads as UINT64_MAX. */
static bool take_number(const char **text, number *out) {
    const char *at = *text;
    size_t digits = strspn(at, DIGITS);

    *out = (number){.whole = digits ? strtoull(at, NULL, 10) : 0};
    at += digits;
    if (*at == '.') {
        uint64_t place = FRACTION_SCALE;

        for (at++; *at >= '0' && *at <= '9'; at++, digits++) {
            place /= 10;
            out->fraction += place * (uint64_t)(*at - '0');
        }
    }
    *text = at + strspn(at, BLANKS);
    return digits > 0;
}

static bool add_term(uint64_t *total, number value, uint64_t factor) {
    uint64_t part = factor / FRACTION_SCALE * value.fraction +
                    factor % FRACTION_SCALE * value.fraction / FRACTION_SCALE;
    uint64_t whole;

    return !__builtin_mul_overflow(value.whole, factor, &whole) &&
           !__builtin_add_overflow(*total, whole, total) &&
           !__builtin_add_overflow(*total, part, total);
}

static int refuse(const quantity *kind, const char *text, nt_error *error) {
    const char *hint = strchr(text, ',') ? ", with a decimal point and no commas" : "";

    return nt_fail(error, -EINVAL, "'%.60s' is not a %s; write it like %s%s", text, kind->name,
                   kind->examples, hint);
}

static int parse(const quantity *kind, const char *text, uint64_t *out, nt_error *error) {
    const char *at = text + strspn(text, BLANKS);
    uint64_t previous = UINT64_MAX;
    uint64_t total = 0;

    do {
        number value;

        if (!take_number(&at, &value))
            return refuse(kind, text, error);

        size_t size = strcspn(at, BLANKS DIGITS);
        bool alone = size == 0 && *at == '\0' && previous == UINT64_MAX;
        uint64_t factor = alone ? kind->bare_factor : find_factor(kind, at, size);

        if (factor == 0 || factor >= previous || (factor == 1 && value.fraction))
            return refuse(kind, text, error);
        if (!add_term(&total, value, factor) || total > kind->limit)
            return nt_fail(error, -ERANGE, "'%.60s' is too large a %s", text, kind->name);
        previous = kind->sums ? factor : 0;
        at += size + strspn(at + size, BLANKS);
    } while (*at);
    *out = total;
    return 0;
}

int nt_parse_size(const char *text, uint64_t *bytes, nt_error *error) {
    return parse(&sizes, text, bytes, error);
}

int nt_parse_duration(const char *text, int64_t *duration, nt_error *error) {
    const char *last = text + strspn(text, BLANKS DIGITS ".");
    uint64_t value = 0;

    /* To systemd, a capital M is a month. */
    if (strcmp(last, "M") == 0)
        return nt_fail(error, -EINVAL, "'%.60s' could be minutes or months; write min, or d", text);

    int r = parse(&durations, text, &value, error);
    if (r >= 0)
        *duration = (int64_t)value;
    return r;
}

/* Returns the largest of the first `count` units of which the rounded value makes at least one. */
static const unit *fitting_unit(const unit *units, size_t count, uint64_t value) {
    size_t i = count - 1;

    while (i > 0 && value < units[i].factor - units[i - 1].factor / 2)
        i--;
    return &units[i];
}

/* Writes three significant digits, without trailing zeros. */
static char *format_scaled(const char *sign, uint64_t value, const unit *in, char *out) {
    double scaled = (double)value / (double)in->factor;

    if (scaled > 0.9 && scaled < 1)
        scaled = 1;
    snprintf(out, NT_UNITS_TEXT_SIZE, scaled < 100 ? "%s%.3g %s" : "%s%.0f %s", sign, scaled,
             in->symbol);
    return out;
}

char *nt_format_size(uint64_t bytes, char out[NT_UNITS_TEXT_SIZE]) {
    return format_scaled("", bytes, fitting_unit(size_units, NT_COUNT(size_units), bytes), out);
}

char *nt_format_duration(int64_t duration, char out[NT_UNITS_TEXT_SIZE]) {
    const char *sign = duration < 0 ? "-" : "";
    uint64_t value = duration < 0 ? 0 - (uint64_t)duration : (uint64_t)duration;
    /* Days read better than weeks, the last unit. */
    const unit *major =
        fitting_unit(time_units, NT_COUNT(time_units) - 1, value ? value : NT_SECOND);

    if (major->factor <= NT_SECOND)
        return format_scaled(sign, value, major, out);

    const unit *minor = major - 1;
    uint64_t minors = (value + minor->factor / 2) / minor->factor;
    uint64_t ratio = major->factor / minor->factor;
    int length =
        snprintf(out, NT_UNITS_TEXT_SIZE, "%s%" PRIu64 " %s", sign, minors / ratio, major->symbol);

    if (minors % ratio)
        snprintf(out + length, NT_UNITS_TEXT_SIZE - (size_t)length, " %" PRIu64 " %s",
                 minors % ratio, minor->symbol);
    return out;
}
