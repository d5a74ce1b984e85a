/* A token bucket for messages, which counts those that it turned away. A zeroed one is full. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/macros.h"

struct allowance {
    int64_t paid_until;
    uint64_t suppressed; /* the user reports and clears this */
};

/* Allows `rate` a second, and `burst` at once. */
static inline bool allowance_take(struct allowance *allowance, int64_t time, uint64_t rate,
                                  uint64_t burst) {
    int64_t cost = NT_SECOND / (int64_t)NT_MAX(rate, 1);
    int64_t paid_until = NT_MAX(allowance->paid_until, time) + cost;

    if (paid_until - time > cost * (int64_t)NT_MAX(burst, 1)) {
        allowance->suppressed++;
        return false;
    }
    allowance->paid_until = paid_until;
    return true;
}
