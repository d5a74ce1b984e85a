/*
 * One end of the socket between the main process and the connector. It carries whole messages,
 * each with at most one descriptor, and never blocks: what the socket cannot take yet waits here.
 */
#pragma once

#include <uv.h>

#include "daemon/connector/protocol.h"
#include "lib/base/list.h"

struct wire;

/* Takes over `fd`, which is negative if none came. */
typedef void wire_message_fn(struct wire *wire, const struct message *message, int fd);

/* The other end is gone or makes no sense, or a message could not be kept. Called once. */
typedef void wire_broken_fn(struct wire *wire, int status);

struct wire {
    uv_poll_t poll;
    int fd;
    int status;
    nt_list outbox;
    wire_message_fn *on_message;
    wire_broken_fn *on_broken;
    uint8_t inbox[PROTOCOL_MESSAGE_MAX];
};

/* Takes over `fd`, a SOCK_SEQPACKET socket, if it succeeds. */
int wire_init(struct wire *wire, uv_loop_t *loop, int fd, wire_message_fn *on_message,
              wire_broken_fn *on_broken);

/* The loop must run afterwards. Harmless if it is closed already. */
void wire_close(struct wire *wire);

/* Takes over `fd` unless it is negative. A failure shows later, through `on_broken`. */
void wire_send(struct wire *wire, const struct message *message, int fd);
