#include "daemon/core/slow-start.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "os/now.h"

/* This is what systemd allows a start by default. */
#define EXTENSION (90 * NT_SECOND)

static void watch(void *context) {
    struct slow_start *start = context;

    uv_mutex_lock(&start->lock);
    for (int64_t before = 0, used; !start->ended; before = used) {
        uv_cond_timedwait(&start->changed, &start->lock, start->interval);
        used = now_on(start->cpu_clock);
        if (!start->ended && used > before)
            sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%" PRId64, EXTENSION / NT_MICROSECOND);
    }
    uv_mutex_unlock(&start->lock);
}

void slow_start_begin(struct slow_start *start, uint64_t interval) {
    *start = (struct slow_start){.interval = interval, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!getenv("NOTIFY_SOCKET") || pthread_getcpuclockid(pthread_self(), &start->cpu_clock) != 0 ||
        uv_cond_init(&start->changed) < 0)
        return;
    start->watching = uv_thread_create(&start->thread, watch, start) == 0;
    if (!start->watching)
        uv_cond_destroy(&start->changed);
}

void slow_start_end(struct slow_start *start) {
    if (!start->watching)
        return;
    uv_mutex_lock(&start->lock);
    start->ended = true;
    uv_cond_signal(&start->changed);
    uv_mutex_unlock(&start->lock);
    uv_thread_join(&start->thread);
    uv_cond_destroy(&start->changed);
}
