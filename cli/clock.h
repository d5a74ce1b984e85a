/* The only place where nettrace reads a clock. Times are in nanoseconds. */
#pragma once

#include "lib/base/clock.h"

int64_t cli_monotonic(void);
int64_t cli_utc(void);

/* How far local time is ahead of UTC at that moment. Call tzset() first. */
int64_t cli_local_zone(int64_t utc);
