/* Blocking work on libuv's pool of threads. The spool has a thread of its own: see disk.h. */
#pragma once

#include <signal.h>
#include <uv.h>

/* The first call makes the threads, which inherit its mask, and so never take a signal. */
static inline void work_queue(uv_loop_t *loop, uv_work_t *work, uv_work_cb run,
                              uv_after_work_cb done) {
    sigset_t all, previous;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    uv_queue_work(loop, work, run, done);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}
