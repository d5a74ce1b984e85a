/*
 * Sizes and durations as people type and read them. Sizes are binary however they are spelled:
 * 64M, 64 MB and 64MiB are the same. Durations are nanoseconds. The parsers return -EINVAL for
 * text that they cannot read and -ERANGE for a value that is too large; neither takes a sign.
 */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define NT_UNITS_TEXT_SIZE 32

/* Reads text such as "4096", "64M", "64 MB" or "1.5GiB". */
int nt_parse_size(const char *text, uint64_t *bytes, nt_error *error);

/* Reads text such as "250ms", "90s", "10 min", "1h30m" or "7d". A number alone is seconds. */
int nt_parse_duration(const char *text, int64_t *duration, nt_error *error);

/* Rounds for people, as in "512 B", "1.5 GiB" or "64 MiB". Returns `out`. */
char *nt_format_size(uint64_t bytes, char out[NT_UNITS_TEXT_SIZE]);

/* Rounds for people, as in "850 ns", "12.3 ms", "1.5 s", "1 h 30 min" or "7 d". Returns `out`. */
char *nt_format_duration(int64_t duration, char out[NT_UNITS_TEXT_SIZE]);

/* Chooses the words that go with a count: "1 file is", but "0 files are". */
static inline const char *nt_plural(uint64_t count, const char *one, const char *many) {
    return count == 1 ? one : many;
}
