/*
 * Where the hierarchies of control groups are mounted, and how much of them we can see.
 *
 * In a cgroup namespace, /proc gives each path from the namespace's root, as in
 * "/../../shop.slice", and hides the names of the groups above that root. If a mount shows those
 * groups, their names are found by searching it for our own process, and such paths can be
 * completed.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/buf.h"

#define CGROUP_MOUNT_PATH_SIZE 1024

enum cgroup_hierarchy {
    CGROUP_UNIFIED, /* This is version 2. The others are version 1's. */
    CGROUP_CPU,
    CGROUP_MEMORY,
    CGROUP_FREEZER,
    CGROUP_SYSTEMD,
    CGROUP_HIERARCHIES,
};

/* These are their names in /proc/PID/cgroup. */
extern const char *const cgroup_hierarchy_names[CGROUP_HIERARCHIES];

struct cgroup_mount {
    char point[CGROUP_MOUNT_PATH_SIZE]; /* It is empty if none was found. */
    char root[CGROUP_MOUNT_PATH_SIZE];  /* Only paths that begin with this are in the mount. */
    char home[CGROUP_MOUNT_PATH_SIZE];  /* Our namespace's root lies there within the mount. */
    uint64_t id;
    dev_t device;
    unsigned hierarchies; /* This has a bit for each that it holds. */
    bool whole;           /* No group lies above its top. */
    bool local_events;    /* A group's memory.events leaves out those of the groups below it. */
};

/* Reads a line of /proc/self/mountinfo. Returns false unless it mounts one of the hierarchies. */
bool cgroup_mount_parse(nt_span line, struct cgroup_mount *mount);

/* Takes the widest mount of each hierarchy. The texts are those of /proc/self. */
void cgroup_mounts_find(struct cgroup_mount mounts[static CGROUP_HIERARCHIES],
                        const char *mountinfo, const char *own_groups);

/* Appends the text of a /proc/PID/cgroup, with each path completed as far as `mounts` allow. */
void cgroup_mounts_complete(const struct cgroup_mount mounts[static CGROUP_HIERARCHIES],
                            const char *file, nt_buf *out);

/* Finds a hierarchy's path in such a text. Its data is NULL if there is none. */
nt_span cgroup_find_path(const char *file, enum cgroup_hierarchy hierarchy);

/* Turns a completed path into one within the mount, or returns false if it lies outside. */
bool cgroup_mount_locate(const struct cgroup_mount *mount, nt_span *path);
