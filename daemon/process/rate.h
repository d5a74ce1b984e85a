/* A session's limit in bytes a second, which may change at any time, and its last burst. */
#pragma once

#include "lib/base/bucket.h"

struct rate_limit {
    nt_bucket bucket;
    int64_t spent_at;
    int64_t burst_began; /* when the bucket was last full */
    uint64_t burst_bytes;
};

/* A storm may well go on, so a `retry` after one begins with only a second's worth. */
void rate_limit_init(struct rate_limit *limit, bool retry, int64_t time);

/* Returns false if that overdraws it. */
bool rate_limit_spend(struct rate_limit *limit, uint64_t rate, size_t bytes, int64_t time);

/* What was spent since the bucket was last full, in bytes a second. */
int64_t rate_limit_burst_rate(const struct rate_limit *limit);
