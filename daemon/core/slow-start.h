/*
 * Keeps a service manager waiting while the start does its work. Recovering a file can outlast the
 * unit's timeout on a starved host, and each restart would begin that work again. A start that uses
 * no CPU time, as on a disk that does not answer, still times out.
 */
#pragma once

#include <stdbool.h>
#include <time.h>
#include <uv.h>

struct slow_start {
    bool watching;
    uint64_t interval;
    clockid_t cpu_clock;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t changed;
    bool ended; /* `lock` guards this. */
};

/*
 * Looks at the calling thread every `interval` nanoseconds, from another, so drop privileges first.
 * It does nothing without a NOTIFY_SOCKET, or if it cannot have a thread.
 */
void slow_start_begin(struct slow_start *start, uint64_t interval);
void slow_start_end(struct slow_start *start);
