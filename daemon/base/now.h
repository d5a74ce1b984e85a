/* The only place where the daemon reads a clock. Its timeline is CLOCK_MONOTONIC, the runtime's. */
#pragma once

#include <time.h>

#include "lib/base/clock.h"

static inline int64_t now_on(clockid_t clock) {
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * NT_SECOND + time.tv_nsec;
}

static inline int64_t now(void) {
    return now_on(CLOCK_MONOTONIC);
}

static inline int64_t now_utc(void) {
    return now_on(CLOCK_REALTIME);
}

/* Both clocks, read again if we were preempted between the two. */
static inline nt_clock now_pair(void) {
    nt_clock pair;
    int tries = 8;

    do {
        pair.time = now();
        pair.utc = now_utc();
    } while (now() - pair.time > 100 * NT_MICROSECOND && --tries);
    return pair;
}
