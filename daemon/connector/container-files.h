/*
 * Copies the files in which an engine describes a process's container, unparsed, for the main
 * process. They are found from the container's monitor and opened within its root, so an engine may
 * keep them anywhere, and a daemon in a pod needs no mount. Everything can block for ever.
 *
 * They hold the container's environment, of which nothing may be stored or logged. The labels and
 * annotations of its image are not believed.
 *
 * Docker's is config.v2.json under its data-root. Podman's are conmon's arguments and the store's
 * list of containers. containerd's is the bundle's config.json.
 */
#pragma once

#include "lib/base/buf.h"

/* Each is borrowed, and empty if it is missing. */
struct conmon_arguments {
    nt_span id, name, bundle;
};

/* Takes the contents of /proc/PID/cmdline. */
struct conmon_arguments container_files_split_arguments(nt_span arguments);

/*
 * Returns a memfd that holds an encoded nt_container_copy, or -ENOENT if the process has no
 * monitor. `cgroups` is the text of its /proc/PID/cgroup, or NULL.
 */
int container_files_copy(int proc_fd, const char *cgroups);
