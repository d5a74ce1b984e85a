/*
 * The diagnostic port: a socket to which runtimes connect by DOTNET_DiagnosticPorts. A runtime
 * keeps one idle connection here, and makes another after each command. By default it does not
 * start until it is resumed, so every visitor is, even one that we turn away.
 */
#pragma once

#include "daemon/connector/target.h"

struct port;

int port_new(struct port **out, struct connector *connector, const char *path, nt_error *error);

/* Takes NULL. Removes the socket. Targets keep their idle connections. */
void port_free(struct port *port);

/* Hands over the target's idle connection, or returns -EAGAIN. */
int port_take_connection(struct target *target);
