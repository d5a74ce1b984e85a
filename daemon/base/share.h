/* One rule for tables that every local user can fill, so that none of them can shut others out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The last quarter is only for users who hold less than a quarter. */
static inline bool share_allows(uint64_t used, uint64_t own, uint64_t limit) {
    return used < limit - limit / 4 || (used < limit && own < limit / 4);
}
