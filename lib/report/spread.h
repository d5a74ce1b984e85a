/* How durations are spread, in bounded memory. A zeroed one is empty and ready. */
#pragma once

#include "lib/base/map.h"

typedef struct nt_spread {
    nt_map counts; /* by the duration, less its low bits */
    uint64_t count, sum, min, max;
} nt_spread;

void nt_spread_deinit(nt_spread *spread);
int nt_spread_add(nt_spread *spread, uint64_t value);

/* The least value that `percent` of all do not exceed, to within 0.4%. Zero if there is none. */
uint64_t nt_spread_percentile(const nt_spread *spread, unsigned percent);
