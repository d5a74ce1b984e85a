/*
 * A file that some process writes to. It is held by an O_PATH descriptor, so that it can be read
 * after it has been renamed or deleted. Everything here can block for ever, closing too.
 */
#pragma once

#include <sys/stat.h>

#include "daemon/connector/protocol.h"

struct log_file {
    int fd; /* It is negative if there is none. */
    struct log_file_id id;
    struct statx status; /* This is as of the last log_file_stat(). */

    /* These are of the writer's descriptor. */
    uint64_t position;
    bool appends;
};

static inline bool log_file_id_equal(struct log_file_id a, struct log_file_id b) {
    return a.device == b.device && a.inode == b.inode;
}

void log_file_close(struct log_file *file);

/* Takes over an O_PATH descriptor, or passes on the negative errno in its place. */
int log_file_adopt(struct log_file *file, int fd);

/*
 * Opens what a process's descriptor stands for, of any type. -EBADF means that it is not open for
 * writing, and -ENOTSUP that the kernel is too old to prove that it is.
 */
int log_file_open_written(struct log_file *file, int proc_fd, uint64_t descriptor, uid_t uid);

/* Unless `exact`, a network or FUSE file system is not asked. */
int log_file_stat(struct log_file *file, bool exact);

/* Appends a range of a regular file to `out_fd`, or as much of it as there is. */
int log_file_copy(const struct log_file *file, uint64_t from, uint64_t until, int out_fd);

/* Gives its path as the kernel tells it, or an empty one. */
void log_file_path(const struct log_file *file, char path[static STDERR_PATH_SIZE]);
