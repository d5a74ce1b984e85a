/*
 * What a process's control groups say, in version 1 or 2: its systemd unit, its container and its
 * limits. A `file` is what cgroup_read() gives. It and a `path` may be NULL where unknown.
 */
#pragma once

#include "daemon/connector/protocol.h"

/* Figures are kept for so many levels: the group itself at 0, its parent at 1, and so on. */
#define CGROUP_LEVELS 16

/* This is what has been seen of the limits on one process's CPU time. Zero it. */
struct cgroup_cpu {
    struct cgroup_cpu_level {
        int64_t limit; /* It is in thousandths of a core, and positive if there is one. */
        bool counted;  /* The next two have been read. */
        int64_t throttled, periods;
    } levels[CGROUP_LEVELS];
    bool counted;
    int64_t throttled, periods;
};

/*
 * Learns where the groups are mounted, from the texts of /proc/self/mountinfo and
 * /proc/self/cgroup. Call it before the first thread. What they do not list is looked for in
 * /sys/fs/cgroup.
 */
void cgroup_use_mounts(const char *mountinfo, const char *own_groups);

/* Returns the text of /proc/PID/cgroup, to free(), with the paths that the host sees. Or NULL. */
char *cgroup_read(int proc_fd);

/* The path that names the process, to free(): v2's or else systemd's. NULL if there is none. */
char *cgroup_path(const char *file);

/*
 * Each returns a string to free(), or NULL. The unit is the outermost .service or .scope, looking
 * inside user@.service. A container's id is cut to the usual twelve digits.
 */
char *cgroup_unit(const char *path);
char *cgroup_container(const char *path);

/*
 * Identifies the group that holds its memory limit, which a later one of the same name differs
 * from. Returns zero if it is gone, or in no mount of ours.
 */
uint64_t cgroup_memory_id(const char *file);

/* That group's path, which is borrowed from `file`. It is empty if unknown. */
nt_span cgroup_memory_path(const char *file);

/* Gives the last name in the path of the group so many levels above `path`. */
void cgroup_name_group(nt_span path, size_t levels, char name[static GROUP_NAME_SIZE]);

/*
 * Returns the least room under the memory limits of the group and its parents, or UINT64_MAX.
 * `limit` becomes the tightest of them. It and the next function's result are zero if there is no
 * limit, and -1 if there may be one that we cannot see.
 */
uint64_t cgroup_read_memory(const char *file, int64_t *limit);

/* Returns the tightest limit on the CPU time of the group and its parents. */
int64_t cgroup_read_cpu_limits(const char *file, struct cgroup_cpu *cpu);

/*
 * Brings the throttling in `usage` up to date, from the group and those parents that have a limit.
 * Several can be throttled at once, so only the one that has lost the most time counts.
 */
void cgroup_read_throttling(const char *file, struct cgroup_cpu *cpu, struct usage *usage);

/* Only version 2 tells. The top group's pressure is the whole host's, and is left unknown. */
void cgroup_read_pressure(const char *file, nt_resources *resources);

bool cgroup_is_frozen(const char *file);

/*
 * Reads how many processes at or below each level the kernel has killed for lack of memory, or -1.
 * Only version 2 tells that of the parents.
 */
void cgroup_read_oom_kills(const char *file, int64_t kills[static CGROUP_LEVELS]);

#define CGROUP_CONTAINER_ID_SIZE 64

/*
 * Gives the whole id that is nearest the top, since a container can name the groups below its own.
 */
bool cgroup_outermost_container(const char *file, char id[static CGROUP_CONTAINER_ID_SIZE + 1]);
