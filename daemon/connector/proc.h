/*
 * Reading /proc. A process is named by a descriptor of its folder there, which never comes to mean
 * another process. A process can make `stat`, `environ`, `cmdline` and `maps` block for ever. What
 * it controls (its name, arguments and environment) is bounded and not trusted.
 */
#pragma once

#include "daemon/connector/protocol.h"
#include "lib/base/map.h"

struct proc_status {
    uint64_t tgid;
    uint64_t local_id; /* of this task, in its innermost PID namespace */
    bool namespaced;   /* that namespace is not ours */
    uint64_t threads;
    uint64_t uid; /* the real one */
};

struct proc_stat {
    char state;
    uint64_t cpu_ticks;
    uint64_t start_time;
    uint64_t rss_pages;
    int exit_status;
};

/* How far a time namespace's clocks are ahead of ours. */
struct proc_offsets {
    int64_t monotonic;
    int64_t boottime;
};

/* Returns the descriptor. Takes a thread's id too. */
int proc_open(uint64_t pid);

/* Reads a small file below `directory_fd` as text, replacing the contents of `out`. */
int proc_read(int directory_fd, const char *name, nt_buf *out);

/* The number after `key` at the start of a line, as in "Threads:" or "oom_kill ". */
bool proc_find_number(const char *text, const char *key, uint64_t *number);

int proc_read_status(int proc_fd, struct proc_status *status);
int proc_read_stat(int proc_fd, struct proc_stat *stat);
struct proc_offsets proc_read_offsets(int proc_fd);

/* Sets `*value`, to free(), to NULL if the variable is unset. -EACCES if we may not look. */
int proc_read_variable(int proc_fd, const char *name, char **value);

/* With spaces between the arguments, to free(). NULL if unknown. */
char *proc_read_command_line(int proc_fd);

/* Lists where the code of assemblies is mapped, for nt_symbols_set_images(). */
int proc_read_images(int proc_fd, nt_buf *out);

/* To free(). NULL if unknown. It may ask the network. */
char *proc_user_name(uint64_t uid);

int64_t proc_ticks_to_time(uint64_t ticks);

/* Brings `threads`, local ids by host id, up to date. Only new threads cost a read. */
int proc_update_threads(int proc_fd, nt_map *threads);

/* How a process ended, as from waitpid(), or -1. Only a `traceable` zombie tells the truth. */
int proc_exit_status(int proc_fd, int pidfd, bool traceable);
