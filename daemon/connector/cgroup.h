/*
 * What a process's control group says: its systemd unit and container, and under cgroup v2 its
 * limits. A path is relative to the hierarchy's root, and may be NULL where none is known.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* The path to free() in a /proc/PID/cgroup file, v2's or else systemd's. NULL if there is none. */
char *cgroup_path(const char *file);

/* Each returns a string to free(), or NULL. A container's id is cut to the usual twelve digits. */
char *cgroup_unit(const char *path);
char *cgroup_container(const char *path);

/* The least room under the memory limits of the group and its parents, or UINT64_MAX. */
uint64_t cgroup_memory_room(const char *path);

void cgroup_read_throttling(const char *path, struct usage *usage);

/* How many of the group's processes the kernel has killed for lack of memory, or -1. */
int64_t cgroup_oom_kills(const char *path);
