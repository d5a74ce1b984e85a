/*
 * What a process's threads are doing, from /proc/PID/task.
 *
 * The kernel adds up how long each thread has waited for a CPU. It does not by default add up time
 * in I/O, so that is estimated from how often a thread is found in an uninterruptible sleep, or
 * waiting for the server of a FUSE file system.
 *
 * Most threads sleep for long. So a scan begins with those that have run lately, and reads no other
 * if they account for all of the process's CPU time.
 */
#pragma once

#include <sys/types.h>

#include "daemon/connector/protocol.h"
#include "lib/base/dict.h"

/* A zeroed one is ready. */
struct tasks {
    bool known;                /* The last scan could read the figures. */
    int64_t cpu_wait, io_wait; /* These add up all threads, since the first scan. */
    size_t in_io;              /* This many threads were, at the last scan. */
    int64_t io_for;            /* One of them has been at every scan for this long. */
    int64_t scanned;           /* This is the time of that scan. */

    nt_dict threads;
    int64_t cpu;       /* The process's CPU time at that scan. */
    int64_t ran;       /* The sum of what its threads have been seen to use. */
    int64_t remainder; /* The difference of those two, when all threads were last read. */
};

void tasks_deinit(struct tasks *tasks);

/* Brings the figures up to date, and returns how many files that took. It cannot block. */
size_t tasks_scan(struct tasks *tasks, pid_t pid, int proc_fd, int64_t time);

/*
 * Returns THREAD_STOPPED or THREAD_FROZEN if that holds for the whole process, else THREAD_BLOCKED.
 */
enum thread_activity tasks_why_still(int proc_fd);

/* Appends a thread_state for each thread, up to PROTOCOL_THREADS_MAX. It can block for ever. */
void tasks_read_states(int proc_fd, nt_buf *out);
