/*
 * One connection to the control socket. Its requests are served in order, and the next is not read
 * until the answer to the last has gone out, so a client that does not read holds only one answer.
 *
 * A client runs on its own poll and timer, and frees itself when it is done. It touches no other
 * client, and its commands cannot reach one, so none is ever freed under a walk or a callback.
 */
#pragma once

#include "daemon/control/request.h"

struct client {
    struct control_state *control;
    nt_list link;
    struct access_claim claim; /* It has the descriptor. */
    uv_poll_t poll;
    uv_timer_t timer;
    bool admitted;
    bool ended;        /* It sends no more, or we listen no more. */
    int64_t active_at; /* when it came, or last got an answer */
    nt_buf inbox, outbox;
    struct request request; /* It has a command while it waits. */
};

/*
 * Takes over the claim's descriptor unless it fails. The client is on `clients` for as long as it
 * lives, which may not be beyond this call.
 */
int client_start(struct control_state *control, nt_list *clients, const struct access_claim *claim);

/* Gives a waiting request its answer, or says that the daemon is stopping, and frees the client. */
void client_dismiss(struct client *client);

/* Sends an error on a connection that is not served. */
void client_refuse(int fd, int code, const nt_error *error);
