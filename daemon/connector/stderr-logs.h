/*
 * Keeps track of where each found process's standard error goes, and serves the end of it to the
 * main process for a short while after a death that may have been a crash. Nothing can be read of
 * a process that lives, or that has ended in any other way.
 *
 * It has blocking jobs of its own, so that a log on a file system that never answers holds up no
 * command to a runtime.
 */
#pragma once

#include "daemon/connector/found-process.h"

struct stderr_logs {
    struct wire *wire;
    size_t capacity; /* This many ended processes may keep theirs. */
    struct blocking_jobs jobs;
    uv_timer_t timer;
    nt_map by_number;
    size_t long_reads;
};

/* Set the members up to `capacity` first. */
int stderr_logs_open(struct stderr_logs *logs, uv_loop_t *loop);

/* Returns as blocking_jobs_close() does. Takes one that is not open, too. */
bool stderr_logs_close(struct stderr_logs *logs);

/* Begins to look at a new process. If memory runs out, its standard error stays unseen. */
void stderr_logs_add(struct stderr_logs *logs, struct found_process *process);

/* Sends MESSAGE_STDERR_PLACE if there is news. Call it once the process has been announced. */
void stderr_logs_send_place(struct stderr_logs *logs, uint64_t number);

/* The process has ended with `status`, as in a struct ending. */
void stderr_logs_end(struct stderr_logs *logs, uint64_t number, int status);

/* Lets go of a process's log. Unless `even_if_ended`, one that stderr_logs_end() has kept stays. */
void stderr_logs_remove(struct stderr_logs *logs, uint64_t number, bool even_if_ended);

/* Serves a MESSAGE_READ_STDERR. */
void stderr_logs_read(struct stderr_logs *logs, uint64_t number, bool is_long);
