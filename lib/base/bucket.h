/*
 * A token bucket. It keeps only the time at which it will be full again, so a zeroed one is full,
 * and its rate and size may change from one call to the next.
 */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/macros.h"

typedef struct nt_bucket {
    int64_t full_at;
} nt_bucket;

static inline bool nt_bucket_is_full(const nt_bucket *bucket, int64_t time) {
    return bucket->full_at <= time;
}

/* How long `tokens` take to come in, at `rate` a second. */
static inline int64_t nt_bucket_refill_time(uint64_t tokens, uint64_t rate) {
    double time = (double)tokens * (double)NT_SECOND / (double)NT_MAX(rate, 1);

    return (int64_t)NT_MIN(time, (double)(NT_TIME_MAX >> 1));
}

/* Takes `tokens` from a bucket that holds `size` and gains `rate` a second, if it has them. */
static inline bool nt_bucket_take(nt_bucket *bucket, int64_t time, uint64_t tokens, uint64_t rate,
                                  uint64_t size) {
    int64_t full_at = NT_MAX(bucket->full_at, time) + nt_bucket_refill_time(tokens, rate);

    if (full_at - time > nt_bucket_refill_time(NT_MAX(size, 1), rate))
        return false;
    bucket->full_at = full_at;
    return true;
}
