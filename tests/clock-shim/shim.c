/*
 * For LD_PRELOAD: shifts the wall clock by the seconds that the symbolic link $CLOCK_SHIM points
 * to. Replacing the link steps the clock. The monotonic clock runs on, as it does over a suspend.
 */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int shifted_clock(clockid_t clock, struct timespec *time) {
    const char *link = clock == CLOCK_REALTIME ? getenv("CLOCK_SHIM") : NULL;
    char seconds[32] = {0};
    long r = syscall(SYS_clock_gettime, clock, time);

    if (r == 0 && link && readlink(link, seconds, sizeof(seconds) - 1) > 0)
        time->tv_sec += strtol(seconds, NULL, 10);
    return (int)r;
}

extern __typeof__(shifted_clock) clock_gettime __attribute__((alias("shifted_clock")));
