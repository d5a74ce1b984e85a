/*
 * Reading /proc. A process is named by a descriptor of its folder there, which never comes to mean
 * another process. A process can make `stat`, `environ`, `cmdline` and `maps` block for ever. What
 * it controls (its name, arguments and environment) is bounded and not trusted.
 */
#pragma once

#include <dirent.h>

#include "daemon/connector/protocol.h"
#include "lib/base/map.h"

/* The kernel adds this to the path of a file that has been removed. */
#define PROC_DELETED " (deleted)"

struct proc_status {
    char name[32]; /* The kernel has escaped its backslashes and newlines. */
    char state;
    uint64_t tgid;
    uint64_t local_id; /* of this task, in its innermost PID namespace */
    bool namespaced;   /* that namespace is not ours */
    uint64_t threads;
    uint64_t uid;           /* the real one */
    uint64_t rss, peak_rss; /* They are in bytes, and zero for a zombie. */
    uint64_t file_rss;      /* This part of rss is mapped files. */
};

struct proc_stat {
    char state;
    uint64_t start_time;
    uint64_t minor_faults, major_faults;
    int exit_status;
};

/* How far a time namespace's clocks are ahead of ours. */
struct proc_offsets {
    int64_t monotonic;
    int64_t boottime;
};

/* Returns the descriptor. Takes a thread's id too. */
int proc_open(uint64_t pid);

/* Does the same for its parent. -ENOENT if that is pid 1, or outside our PID namespace. */
int proc_open_parent(int proc_fd);

/*
 * Returns an O_PATH descriptor of what `path` means to the process, or -ENOENT, or why we cannot
 * look. No path leads out of its root, and a link at the end is not followed. It can block for
 * ever.
 */
int proc_open_path(int proc_fd, const char *path);

/* Opens for reading what an O_PATH descriptor stands for. */
int proc_reopen(int path_fd);

/* Reads a small file below `directory_fd` as text, replacing the contents of `out`. */
int proc_read(int directory_fd, const char *name, nt_buf *out);

/*
 * Does the same with one read, for a file that the kernel makes all at once, such as `status` or
 * a cgroup's counters. A list, such as `maps`, comes a page at a time and would be cut short.
 */
int proc_read_whole(int directory_fd, const char *name, nt_buf *out);

/* The number after `key` at the start of a line, as in "Threads:" or "oom_kill ". */
bool proc_find_number(const char *text, const char *key, uint64_t *number);

/* Reads the next number of a line, and moves past it. */
bool proc_next_number(const char **at, uint64_t *number);

int proc_read_status(int proc_fd, struct proc_status *status);

/* Does the same for a file such as "123/status". */
int proc_read_status_at(int directory_fd, const char *name, struct proc_status *status);

/* Reads such a file that is open, from its start. That costs half as much as opening it too. */
int proc_read_open_status(int fd, struct proc_status *status);

/* Whether a thread, or a process's first, is running or waits only for a CPU. */
bool proc_is_runnable(uint64_t id);

/* Reads the status of one thread of the process, by its id on the host. */
int proc_read_thread_status(int proc_fd, uint32_t tid, struct proc_status *status);

int proc_read_stat(int proc_fd, struct proc_stat *stat);

struct proc_offsets proc_read_offsets(int proc_fd);

/* How far our own clocks are ahead of the kernel's. */
struct proc_offsets proc_own_offsets(void);

/* Sets `*value`, to free(), to NULL if the variable is unset. -EACCES if we may not look. */
int proc_read_variable(int proc_fd, const char *name, char **value);

/* Returns the arguments with spaces between them, to free(), or NULL if they are unknown. */
char *proc_read_command_line(int proc_fd);

/* Returns the name, to free(), or NULL if it is unknown. It may ask the network. */
char *proc_user_name(uint64_t uid);

/* The bytes that the host can still give out without swapping, or UINT64_MAX if unknown. */
uint64_t proc_available_memory(void);

int64_t proc_ticks_to_time(uint64_t ticks);

/* Returns when the process started, on the timeline of now(). */
int64_t proc_started_at(const struct proc_stat *stat);

/* Opens a folder such as "task" for listing. NULL and errno if that fails. */
DIR *proc_list(int proc_fd, const char *name);

/* The next entry of such a folder that is a number above zero, or else zero. */
uint64_t proc_next_id(DIR *folder);

/* Returns -1 if we may not look. Before Linux 6.2 this takes time for each descriptor. */
int64_t proc_count_descriptors(int proc_fd);

/* Brings `threads`, local ids by host id, up to date. Only new threads cost a read. */
int proc_update_threads(int proc_fd, nt_map *threads);

/*
 * How a process ended, as from waitpid(), or -1. /proc shows zero unless it is `traceable` by us.
 */
int proc_exit_status(int proc_fd, int pidfd, bool traceable);
