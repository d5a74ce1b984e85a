/* Finds a process's diagnostics socket as the process itself sees it, in whatever container. */
#pragma once

#include <sys/stat.h>

#include "daemon/connector/proc.h"

/*
 * Returns an O_PATH descriptor of the socket, -ENOENT if the process has none, or -EACCES if we may
 * not look. No path leads out of the process's root, and the socket is not a symbolic link. It can
 * block for ever.
 */
int locate_socket(int proc_fd, const struct proc_status *status);

/* Goes by what the kernel has cached, rather than ask a file system. `name` may be empty. */
bool locate_is_socket(int directory_fd, const char *name, struct statx *status);
