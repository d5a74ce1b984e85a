/*
 * Takes the blocks of one heap snapshot at a time to the spool, or to a client's socket. It has a
 * thread and a queue of its own, so that a snapshot neither holds up the trace nor is discarded
 * with it. The owner watches `queued`, and slows the stream down where it can.
 *
 * A file that cannot be written whole is removed, since the trace needs the room more.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/base/worker.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/names.h"

#define HEAP_PIN_SIZE 256

/* It fails when more than this waits, since a session that is stopping cannot be slowed down. */
#define HEAP_SINK_QUEUE_MAX (256 * NT_MIB)

struct heap_destination {
    int socket; /* It is -1 for the spool, which the other members are about. */
    char *directory;
    nt_stem stem;
    uint64_t size_max;       /* A larger file is given up. Zero means no limit. */
    char pin[HEAP_PIN_SIZE]; /* Unless this is empty, the file is pinned for that reason. */
};

struct heap_write {
    struct worker_job job;
    struct heap_sink *sink;
    nt_buf blocks;
    int status;
    nt_error error;
};

/* A zeroed one is idle. It must not move. */
struct heap_sink {
    uint64_t queued, written; /* These are bytes. */
    int status;               /* This is the first failure. Nothing is written after it. */
    nt_error error;

    /* The rest is private. */
    struct worker worker;
    struct heap_write last;
    atomic_bool failed;

    /* These belong to the thread, but for `to.size_max`. */
    struct heap_destination to;
    int folder_fd, fd;
};

/* It must be idle. Unless this fails, it takes over the socket and the directory's name. */
int heap_sink_begin(struct heap_sink *sink, uv_loop_t *loop, const struct heap_destination *to);

/* Takes the memory of `blocks`. */
void heap_sink_write(struct heap_sink *sink, nt_buf *blocks);

/* Drops what is queued and what follows. `message` becomes the error unless there is one. */
void heap_sink_fail(struct heap_sink *sink, int status, const char *message);

/* Call it after every begin. Once idle, the sink has finished or removed its file. */
void heap_sink_end(struct heap_sink *sink);

static inline bool heap_sink_idle(const struct heap_sink *sink) {
    return worker_idle(&sink->worker);
}

/* Waits until it is idle. The loop must run afterwards. */
void heap_sink_deinit(struct heap_sink *sink);
