/*
 * The only place where any of the programs reads a clock. Times are in nanoseconds. now() is
 * CLOCK_MONOTONIC, which is also the runtime's timeline.
 */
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

/* The CPU time that a process has used, or -1. A zombie still has it. */
static inline int64_t cpu_time_of(pid_t pid) {
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return -1;
    return time.tv_sec * NT_SECOND + time.tv_nsec;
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

/* How far local time is ahead of UTC at that moment. Call tzset() first. */
static inline int64_t local_zone_at(int64_t utc) {
    time_t seconds = (time_t)(utc / NT_SECOND);
    struct tm local;

    return localtime_r(&seconds, &local) ? local.tm_gmtoff * NT_SECOND : 0;
}
