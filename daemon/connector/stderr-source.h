/*
 * Where one process's standard error goes, learnt while it lives, and the last of what went there.
 * The bytes are only copied: the main process parses them. Everything here can block for ever.
 *
 * A process must not get the connector to read what it could not have written. So a file counts
 * only if the process, or its container's monitor, has it open for writing, and journal entries
 * only by the fields that journald takes from the kernel.
 *
 * Before Linux 5.14, which does not show a descriptor's inode, the process's user must also own the
 * file. An entry must be of this boot, the stream transport, the process's pid and user, and its
 * lifetime. Only about the last two minutes of a log leave the connector.
 */
#pragma once

#include "daemon/connector/cgroup.h"
#include "daemon/connector/log-file.h"

#define STDERR_LOOK_INTERVAL (10 * NT_SECOND)

/* A crash's text is at most about this many looks old. Writing a core dump can take that long. */
#define STDERR_MARKS 12

struct stderr_source {
    struct stderr_place place;
    struct log_file_id stream; /* This is what its descriptor 2 stands for. */
    int64_t started, ended;    /* These are the process's. */

    /*
     * The journal has the entries under these, where `pid` is not zero, or else under `container`.
     */
    uint64_t pid;
    uid_t uid; /* A container's log file must also belong to this user. */
    char container[CGROUP_CONTAINER_ID_SIZE + 1];

    struct log_file file;
    uint64_t marks[STDERR_MARKS]; /* The writer had come this far at each look, the oldest first. */
    uint64_t end;                 /* A plain file had this size when the process ended. */
    bool overwrites;              /* The writer is short of the file's end, so old text follows. */
    bool rotates;                 /* A new file may take over the path in `place`. */
    struct log_file rotated; /* This one had the path before, and `rotated_mark` is its mark. */
    uint64_t rotated_mark;
};

#define STDERR_SOURCE_NONE ((struct stderr_source){.file.fd = -1, .rotated.fd = -1})

void stderr_source_deinit(struct stderr_source *source);

/* Brings it up to date with a process. Of one that is ending, it keeps what it knew. */
void stderr_source_look(struct stderr_source *source, int proc_fd, uint64_t pid, uid_t uid);

/* Call it as soon as the process has ended, since what its successor writes must be left out. */
void stderr_source_end(struct stderr_source *source, int64_t time);

/* Writes up to `limit` bytes to `out_fd`, and completes `tail`. */
int stderr_source_read(struct stderr_source *source, size_t limit, int out_fd,
                       struct stderr_tail *tail);
