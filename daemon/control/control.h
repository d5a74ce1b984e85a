/*
 * The control socket: requests and answers as lines of JSON, as docs/control.md describes them.
 *
 *     control.c   the socket, and the limits on its clients
 *     access.c    who may come in
 *     client.c    one connection: reading lines, and writing answers
 *     dispatch.c  one request: its form, its command, and its answer's line
 *     request.c   what commands read their arguments and build their answers with
 *     the rest    the commands
 *
 * Nothing here blocks, and every client costs a bounded amount of memory and time.
 *
 * If the default socket cannot be had, the daemon warns and records without one. A socket that was
 * named must be had. One that systemd passes is used instead of either.
 */
#pragma once

#include "daemon/control/request.h"

struct control {
    struct control_state state;
    int fd;     /* -1 if there is no socket */
    char *path; /* It is set if we made the socket, and so have to remove it. */
    uv_poll_t poll;
    uv_timer_t pause; /* It runs while there is no descriptor for another connection. */
    nt_list clients;
};

/* Returns the listening socket that a service manager passed, or -1. Call it before any fork. */
int control_inherited_socket(void);

/*
 * Takes over `inherited`, or else listens where the configuration says. Needs control_close() and
 * control_deinit() even after a failure.
 */
int control_open(struct control *control, struct core *core, struct textfile *textfile,
                 int inherited, nt_error *error);

/* Answers what can still be answered, and hangs up. It never blocks. */
void control_close(struct control *control);

/* Waits for a lookup of the group. The loop must run afterwards. */
void control_deinit(struct control *control);

/* Passes the connector's answers on to the request that waits for them. */
void control_handle(struct control *control, const struct message *message);
