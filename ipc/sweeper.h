/*
 * Inside ipc/: decides when streams are read. A sweep reads, once, each that was readable when it
 * began, over as many turns of the loop as it takes to leave others their share.
 *
 * A runtime sends each block in a dozen small writes, and waking for every one would be most of
 * the cost of a quiet host. So there is a pause between sweeps. It vanishes when a socket is found
 * near full, and stays short for a while after. A runtime waits for one pause at most, and only on
 * its sending thread.
 */
#pragma once

#include <uv.h>

#include "lib/base/list.h"

typedef struct ipc_sweeper ipc_sweeper;

/* The owner of a stream embeds this. */
typedef struct ipc_swept {
    nt_list link; /* in the sweep under way */
    int fd;
} ipc_swept;

/* Reads once, and returns the number of bytes. It may remove any stream. */
typedef size_t ipc_sweep_fn(ipc_swept *stream);

/* NULL without memory or a descriptor. */
ipc_sweeper *ipc_sweeper_new(uv_loop_t *loop, ipc_sweep_fn *read);

/* Remove all streams first, and run the loop afterwards. */
void ipc_sweeper_free(ipc_sweeper *sweeper);

int ipc_sweeper_add(ipc_sweeper *sweeper, ipc_swept *stream, int fd);
void ipc_sweeper_remove(ipc_sweeper *sweeper, ipc_swept *stream);

/* When the last finished sweep began, by now(). With no stream, the present. */
int64_t ipc_sweeper_time(const ipc_sweeper *sweeper);
