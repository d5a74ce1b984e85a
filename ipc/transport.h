/*
 * How requests reach a runtime. This library never connects: whoever can, sends each message in one
 * write on a new connection, and hands back the descriptor.
 */
#pragma once

#include <uv.h>

#include "lib/base/cursor.h"

/* One request and the connection that it went out on. */
typedef struct ipc_channel ipc_channel;

/* What the clients on a loop share: the reading of streams, and connections too young to close. */
typedef struct ipc_hub ipc_hub;

typedef struct ipc_transport {
    /*
     * `message` is valid during the call only. Every call must be answered, at once or later, by
     * exactly one ipc_transport_done(), also if the client or the hub has been freed since.
     */
    void (*send)(void *context, nt_span message, ipc_channel *channel);
    void *context;
} ipc_transport;

/* Takes over a descriptor on which the message has been sent, or takes a negative errno. */
void ipc_transport_done(ipc_channel *channel, int fd_or_error);

/* NULL without memory or a descriptor. */
ipc_hub *ipc_hub_new(uv_loop_t *loop);

/* Each stream that was readable at this time on CLOCK_MONOTONIC has been read since. */
int64_t ipc_hub_swept(const ipc_hub *hub);

/* Takes NULL. Free the clients first, and run the loop afterwards so that handles can close. */
void ipc_hub_free(ipc_hub *hub);
