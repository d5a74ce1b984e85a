/*
 * The inspector: the one process that reads applications' memory and files. It has no capability,
 * path or network, gets its descriptors from the connector, and tells the main process only names,
 * addresses and source lines. It does one thing at a time, and the main process has it replaced if
 * that hangs.
 *
 *     run.c         its process and loop
 *     sandbox.c     what it gives up first
 *     inspector.c   the messages, and whose turn it is
 *     ring.c        one CPU's samples, as the kernel writes them
 *     backlog.c     those that wait for a newer map of their process
 *     inspected.c   a traced process, and naming its code
 *     identify.c    its application's version
 *     locate.c      its methods' source files and lines
 *     unwinding.c   its CPU samples' stacks, and the names of their native frames
 *     libraries.c   its native libraries
 *     kallsyms.c    the kernel's symbols
 *     space.c       where that process has mapped which files
 *     files.c       those files, shared between processes
 *     image.c       an assembly in a file or in memory
 *
 * Sockets and the clock are left to run.c.
 */
#pragma once

#include "daemon/inspector/backlog.h"
#include "daemon/inspector/unwinding.h"

typedef void inspector_send_fn(void *context, nt_span bytes);

struct inspector {
    inspector_send_fn *send;
    void *context;
    struct files files;
    struct unwinding unwinding;
    nt_map inspected; /* by number */
    nt_map by_pid;    /* the newest of each pid */
    nt_list scans;    /* those that wait for a slice */
    uint64_t serving;
    struct answer answer;
    nt_buf names;
    int64_t tidy_at; /* INT64_MAX while there is nothing to give back */

    NT_ARRAY(struct ring) rings;
    bool draining; /* The main process has asked for samples, and so is ready for more. */
    nt_buf samples;
    struct backlog backlog;
    int64_t drained;     /* The rings were last emptied then. */
    int64_t drain_asked; /* It is zero unless a MESSAGE_DRAINED is owed. */
};

void inspector_init(struct inspector *inspector, inspector_send_fn *send, void *context);
void inspector_deinit(struct inspector *inspector);

/* A message of the connector, and one of the main process. They take over `fd`. */
void inspector_take_supply(struct inspector *inspector, const struct message *message, int fd,
                           int64_t time);
void inspector_take_request(struct inspector *inspector, const struct message *message, int fd,
                            int64_t time);

/* Sends the samples that the rings hold, but for those that must wait. */
void inspector_drain(struct inspector *inspector, int64_t time);

/* Does one piece of what is left over. Returns when to call it again, or INT64_MAX. */
int64_t inspector_work(struct inspector *inspector, int64_t time);
