/*
 * The diagnostic port: a socket to which runtimes connect by DOTNET_DiagnosticPorts. A runtime
 * keeps one idle connection here, and makes another after each command. By default it does not
 * start until it is resumed, so every runtime is resumed, even one that we turn away.
 *
 * A runtime that finds its connection closed drops the command on it unread, and comes back at
 * once. So a resume is kept open until it is answered, and those turned away keep an idle
 * connection like the others.
 */
#pragma once

#include <uv.h>

#include "ipc/message.h"

struct port;

/* A runtime that the port's owner has accepted. It lies in the owner's memory. */
struct port_client {
    struct port_connection *connection; /* It is NULL while the runtime has no idle one. */

    /* The runtime has made a new idle connection, or has closed the one that it had. */
    void (*changed)(struct port_client *client);
};

/* Gets each connection once its runtime has said who it is. Returns NULL to turn it away. */
typedef struct port_client *port_accept_fn(void *context, int fd, const ipc_advertise *greeting);

struct port_options {
    const char *path;     /* It is borrowed. */
    size_t unclaimed_max; /* No more connections than this are kept that belong to no client. */
    port_accept_fn *accept;
    void *context;
};

int port_new(struct port **out, uv_loop_t *loop, struct port_options options, nt_error *error);

/*
 * Takes NULL. Take the clients' connections first. Removes the socket, and resumes whoever still
 * waits.
 */
void port_free(struct port *port);

/* Hands over the client's idle connection, or returns -EAGAIN. */
int port_take_connection(struct port_client *client);

/* Resumes the client on its idle connection. Returns false if it has none at the moment. */
bool port_resume(struct port_client *client);
