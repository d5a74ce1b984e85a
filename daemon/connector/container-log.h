/*
 * Finds the log of a process whose standard error is a pipe to its container's monitor. That is the
 * ancestor which holds the pipe: conmon for Podman and CRI-O, and a shim for Docker and containerd.
 * The process chooses nothing here. Everything can block for ever.
 *
 * A shim counts only if it runs as root in our PID namespace. The container is then the outermost
 * in the process's cgroup, and its journal entries must be root's.
 */
#pragma once

#include "daemon/connector/stderr-source.h"

#define DOCKER_SETTINGS "/etc/docker/daemon.json"
#define DOCKER_ROOT "/var/lib/docker"

/* What conmon's arguments say of its logs. */
struct conmon_logs {
    char path[STDERR_PATH_SIZE]; /* It is empty if there is no file. */
    bool journal;
};

/* Takes the contents of /proc/PID/cmdline. */
struct conmon_logs container_log_parse_arguments(nt_span arguments);

/* Changes `source`, whose `stream` is that pipe, only if there is such a monitor. */
void container_log_find(struct stderr_source *source, int proc_fd);

/* Takes up a file that has replaced the last one, or has only now appeared. Needs no process. */
void container_log_refresh(struct stderr_source *source);
