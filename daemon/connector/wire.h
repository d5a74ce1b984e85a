/*
 * One end of the socket between two of the daemon's processes. It carries whole messages,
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
    int events; /* The poll waits for these. */
    nt_list outbox;
    wire_message_fn *on_message;
    wire_broken_fn *on_broken;
    void (*on_closed)(struct wire *wire); /* If set, it says when the wire may be freed. */
    uint8_t inbox[PROTOCOL_MESSAGE_MAX];
};

/* Takes over `fd`, a SOCK_SEQPACKET socket, if it succeeds. */
int wire_init(struct wire *wire, uv_loop_t *loop, int fd, wire_message_fn *on_message,
              wire_broken_fn *on_broken);

/* The loop must run afterwards. Harmless if it is closed already. */
void wire_close(struct wire *wire);

/* Takes over `fd` unless it is negative. A failure shows later, through `on_broken`. */
void wire_send(struct wire *wire, const struct message *message, int fd);

/* The rest is for those without a loop. */

/* Sends bytes, with a copy of `fd` unless that is negative. */
int wire_write(int socket, nt_span bytes, int fd, int flags);

/* Sends a message in the same way, and waits while the socket is full. */
int wire_write_message(int socket, const struct message *message, int fd);

/* Returns 1 with a message that lies in `inbox`, or 0 if none waits. */
int wire_read(int socket, uint8_t inbox[PROTOCOL_MESSAGE_MAX], struct message *message, int *fd);
