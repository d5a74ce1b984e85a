/*
 * A runtime's diagnostics socket: finding it as its process sees it, in whatever container, and
 * connecting to it. A socket is held as an O_PATH descriptor, so it stays the same one whatever
 * happens to its name. Finding and connecting wait for its file system, perhaps for ever.
 */
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/connector/proc.h"

/*
 * Returns the socket, -ENOENT if the process has none, or -EACCES if we may not look. No path leads
 * out of the process's root, and the socket is not a symbolic link.
 */
int runtime_socket_locate(int proc_fd, const struct proc_status *status);

/* Returns whether it is a socket, by what the kernel has cached. `name` may be empty. */
bool runtime_socket_stat(int directory_fd, const char *name, struct statx *status);

/* Asks the kernel who is behind a connection. */
int runtime_socket_peer(int connection, struct ucred *peer);

/*
 * Returns a connection on which nothing blocks. -ECONNREFUSED means a stale socket, and -EPERM that
 * another process than `pid` is behind it. A process that we cannot see has the pid zero.
 */
int runtime_socket_connect(int socket_fd, uint64_t pid);

/* Returns a connection that is good only for telling who is there. A `pid` of zero takes anyone. */
int runtime_socket_knock(int socket_fd, uint64_t pid);
