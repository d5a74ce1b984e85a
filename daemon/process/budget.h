/* A session's rate budget: a token bucket, whose rate in bytes a second may change at any time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct budget {
    int64_t credit; /* in bytes */
    int64_t credited;
    int64_t burst_began; /* when the credit was last full */
    uint64_t burst_bytes;
};

/* A storm may well go on, so a `retry` after one begins with only a second's worth. */
void budget_init(struct budget *budget, uint64_t rate, bool retry, int64_t time);

/* Returns false if that overdraws it. */
bool budget_spend(struct budget *budget, uint64_t rate, size_t bytes, int64_t time);

/* What was spent since the credit was last full, in bytes a second. */
int64_t budget_burst_rate(const struct budget *budget);
