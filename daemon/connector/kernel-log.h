/*
 * What the kernel's log says of kills for lack of memory. It is the only record of such a kill that
 * names the process and outlives its cgroup, and the line is written before the process can exit.
 * No other line of the log is used, or leaves this module.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* This is one kill. The kernel leaves out the limit and its group after ten kills in 5 s. */
struct logged_kill {
    bool by_host;  /* The host ran out of memory, rather than a cgroup. */
    int64_t limit; /* It is in bytes, or zero if the log does not say. */
    nt_span group; /* This is the path of the group that has that limit. */
};

enum kernel_log_answer {
    KERNEL_LOG_ABSENT,
    KERNEL_LOG_DOUBTFUL, /* A line names the process, but some user may have made that up. */
    KERNEL_LOG_FOUND,
};

enum kernel_log_access kernel_log_check(void);

/* Replaces `text` by the end of the log, or returns false if that is of no use to us. */
bool kernel_log_read(nt_buf *text);

/* Returns how many kills the text has, apart from doubtful ones. */
uint64_t kernel_log_count_kills(nt_span text);

/*
 * Looks for `pid` among all kills but the first `skipped`. `path` is that of its memory cgroup, and
 * `kill` borrows from `text`.
 */
enum kernel_log_answer kernel_log_find_kill(nt_span text, uint64_t skipped, uint64_t pid,
                                            nt_span path, struct logged_kill *kill);
