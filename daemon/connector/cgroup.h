/*
 * What a process's control groups say, in version 1 or 2: its systemd unit, its container and its
 * limits. A `file` is the text of /proc/PID/cgroup. It and a `path` may be NULL where unknown.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* The path that names the process, to free(): v2's or else systemd's. NULL if there is none. */
char *cgroup_path(const char *file);

/* Each returns a string to free(), or NULL. A container's id is cut to the usual twelve digits. */
char *cgroup_unit(const char *path);
char *cgroup_container(const char *path);

/* The least room under the memory limits of the group and its parents, or UINT64_MAX. */
uint64_t cgroup_memory_room(const char *file);

void cgroup_read_throttling(const char *file, struct usage *usage);

/* How many of the group's processes the kernel has killed for lack of memory, or -1. */
int64_t cgroup_oom_kills(const char *file);
