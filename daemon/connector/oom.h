/*
 * Decides whether the kernel has killed a process for lack of memory. By the time that we hear of
 * the exit, the parent may have reaped the process and removed its cgroup. So this goes by what
 * lasts, the best evidence first:
 *
 *   - The host's count of kills. If it has not risen, the answer is no.
 *   - The kernel's log, which names each victim and the limit. It decides either way.
 *   - The count of the process's cgroup. If that has risen, it or another member was killed.
 *   - The count of the nearest group above that is left, which also has its neighbours' kills.
 *
 * Watching memory.events would decide no more: the kernel notifies late, drops the notice with the
 * group, and sends up to 100 a second for a healthy group whose page cache is at the limit.
 */
#pragma once

#include "daemon/connector/cgroup.h"

/* Each is -1 if it is unknown. */
struct oom_counts {
    int64_t host;
    int64_t groups[CGROUP_LEVELS]; /* See cgroup_read_oom_kills(). */
};

/* A victim lives on for a moment, so its kill may already be in `latest`. It is not in `before`. */
struct oom_history {
    uint64_t group_id;
    int64_t host_at_first;
    struct oom_counts before, latest;
    int64_t updated;
};

/* This is what is known when a process has ended. */
struct oom_evidence {
    uint64_t pid;
    const char *cgroup; /* This is as cgroup_read() gives it. */
    struct oom_history history;
    struct oom_counts now;
    bool has_log;
    nt_span log;
};

void oom_history_init(struct oom_history *history, const char *cgroup, int64_t time);

/* Call it only while the process lives. It reads its groups only after a kill on the host. */
void oom_history_update(struct oom_history *history, const char *cgroup, int64_t time);

/* Sets `ending->oom`, and the status too if that proves it. It needs the other members. */
void oom_examine(const struct oom_history *history, uint64_t pid, const char *cgroup,
                 struct ending *ending);

/* This is the part of that which reads nothing. */
void oom_judge(const struct oom_evidence *evidence, struct ending *ending);
