/* Finds a process's diagnostics socket as the process itself sees it, in whatever container. */
#pragma once

#include "daemon/connector/proc.h"

/*
 * Returns an O_PATH descriptor of the socket, -ENOENT if the process has none, or -EACCES if we may
 * not look. No path leads out of the process's root, and the socket is not a symbolic link.
 */
int locate_socket(int proc_fd, const struct proc_status *status);
