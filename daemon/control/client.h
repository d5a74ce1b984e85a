/*
 * One connection to the control socket. Its requests are served in order, and the next is not read
 * until the answer to the last has gone out, so a client that does not read holds only one answer.
 */
#pragma once

#include "daemon/control/request.h"

struct client {
    struct control *control;
    nt_list link;
    int fd;
    uv_poll_t poll;
    struct ucred peer;
    bool admitted;
    bool ended;        /* it sends no more, or we listen no more */
    int64_t active_at; /* when it came, or last got an answer */
    nt_buf inbox, outbox;
    struct request request; /* has a command while it waits */
};

/* Takes over `fd` unless it returns NULL. Nothing is read before client_admit(). */
struct client *client_new(struct control *control, int fd, const struct ucred *peer);
void client_free(struct client *client);

void client_admit(struct client *client);

/* Does what can be done now, which may free it. Returns whether it has work waiting. */
bool client_advance(struct client *client);

/* The daemon is stopping: gives a waiting request its answer, and frees the client. */
void client_dismiss(struct client *client);

/* Sends an error on a connection that is not served. */
void client_refuse(int fd, int code, const nt_error *error);
