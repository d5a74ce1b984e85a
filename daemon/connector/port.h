/*
 * The diagnostic port: a socket to which runtimes connect by DOTNET_DiagnosticPorts. A runtime
 * keeps one idle connection here, and makes another after each command. By default it does not
 * start until it is resumed, so every visitor is, even one that we turn away.
 *
 * A runtime that finds its connection closed drops the command on it unread, and comes back at
 * once. So a resume is kept open until it is answered, and those turned away keep an idle
 * connection like the others.
 */
#pragma once

#include "daemon/connector/target.h"

struct port;

int port_new(struct port **out, struct connector *connector, const char *path, nt_error *error);

/* Takes NULL. Free the targets first. Removes the socket, and resumes whoever still waits. */
void port_free(struct port *port);

/* Hands over the target's idle connection, or returns -EAGAIN. */
int port_take_connection(struct target *target);

/* Resumes the target on its idle connection. False if it has none at the moment. */
bool port_resume(struct target *target);
