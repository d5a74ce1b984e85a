#include "cli/clock.h"

#include <time.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NT_SECOND + now.tv_nsec;
}

int64_t cli_monotonic(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t cli_utc(void) {
    return read_clock(CLOCK_REALTIME);
}

int64_t cli_local_zone(int64_t utc) {
    time_t seconds = (time_t)(utc / NT_SECOND);
    struct tm local;

    return localtime_r(&seconds, &local) ? local.tm_gmtoff * NT_SECOND : 0;
}
