/*
 * Gets commands to one runtime, in order, each in one write on a connection of its own, and hands
 * the connection to the main process. A runtime that came to the diagnostic port is resumed here if
 * the main process has not done so in time, whatever became of that.
 */
#pragma once

#include "daemon/connector/blocking-job.h"
#include "daemon/connector/port.h"
#include "daemon/connector/wire.h"

struct delivery_options {
    struct wire *wire;
    struct blocking_jobs *jobs;
    uid_t uid;
    uint64_t pid;

    /* A process without a pid no longer answers, which is the only sign of its end. */
    void (*on_ended)(void *context);
    void *context;
};

struct delivery {
    struct delivery_options options;

    /* The owner provides these two ways to the runtime. It needs one of them. */
    int socket_fd; /* The delivery takes it over. It is -1 until then. */
    struct port_client port;

    int64_t came_to_port; /* It is zero unless the runtime uses the port. */
    int64_t resume_by;    /* We resume it ourselves at this time. It is zero once it is resumed. */
    nt_list commands;
    uv_timer_t retry;
    unsigned refs; /* The timer has one, and so has a command that is connecting. */
};

/* Returns NULL when out of memory. */
struct delivery *delivery_new(uv_loop_t *loop, struct delivery_options options);

/* Takes NULL. Fails what is waiting, and resumes the runtime if that is owed and can be done. */
void delivery_free(struct delivery *delivery);

/* `bytes` have passed ipc_command_allowed(). The request is always answered. */
void delivery_add(struct delivery *delivery, uint64_t request, nt_span bytes);

/* Answers a request with a descriptor, which it takes over, or with a negative errno. */
void delivery_answer(struct wire *wire, uint64_t request, int fd_or_error);
