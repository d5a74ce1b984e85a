/*
 * A container's monitor is the process that its engine leaves behind as its parent: conmon for
 * Podman and CRI-O, and a shim for Docker and containerd. It adopts the container's orphans, so no
 * process in there can choose another. Everything here can block for ever.
 */
#pragma once

#include "daemon/connector/proc.h"

enum monitor_kind {
    MONITOR_NONE,
    MONITOR_CONMON,
    MONITOR_SHIM,
};

enum monitor_kind monitor_kind_of(int proc_fd);

/*
 * Returns the folder in /proc of the process's outermost monitor, since a container can run any
 * program under such a name. -ENOENT if there is none, or none that we may look at.
 */
int monitor_open(int proc_fd);
