/* The Trace block: what holds for a whole stream. A zeroed nt_header is empty and ready. */
#pragma once

#include "lib/base/array.h"
#include "lib/base/buf.h"
#include "lib/base/clock.h"

typedef struct nt_pair {
    char *key;
    char *value;
} nt_pair;

typedef struct nt_header {
    unsigned version; /* It is 4 or 6. A v5 stream says 4 too, since only its metadata differs. */
    nt_clock clock;
    int64_t frequency; /* The stream has this many ticks a second. Our own times are nanoseconds. */
    unsigned pointer_size;
    uint64_t pid; /* It is zero unless the stream is of one process. */
    NT_ARRAY(nt_pair) pairs;
} nt_header;

void nt_header_deinit(nt_header *header);

/* Returns the value for `key`, or NULL. */
const char *nt_header_get(const nt_header *header, const char *key);

/* Copies both, replacing an earlier value. */
int nt_header_set(nt_header *header, nt_span key, nt_span value);

/* `copy` must be empty, and needs nt_header_deinit() even after a failure. */
int nt_header_copy(nt_header *copy, const nt_header *header);

/* Fills an empty header whose `version` is set. Fails with -EBADMSG, -E2BIG or -ENOMEM. */
int nt_header_read(nt_header *header, nt_cursor *block);

/*
 * Appends the clock and the pointer size, as every version has them, with nanosecond ticks. The
 * format has room only for whole milliseconds, so the clock pair moves back to one.
 */
void nt_header_write_clock(nt_buf *out, const nt_header *header);

/* Appends the body of a v6 Trace block. */
void nt_header_write_v6(nt_buf *out, const nt_header *header);
