#include "daemon/connector/oom.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "daemon/connector/kernel-log.h"
#include "daemon/connector/proc.h"
#include "lib/base/clock.h"

/* A victim is gone, or has no memory left to be asked about, well within this time. */
#define UPDATE_INTERVAL_MIN (5 * NT_SECOND)

/* All processes are asked about together, and share one reading of the host's count. */
#define HOST_COUNT_LASTS NT_SECOND

static int64_t read_host_count(void) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    uint64_t count;

    if (proc_read(AT_FDCWD, "/proc/vmstat", &file) < 0 ||
        !proc_find_number(nt_buf_text(&file), "oom_kill ", &count))
        return -1;
    return (int64_t)NT_MIN(count, NT_TIME_MAX);
}

void oom_history_init(struct oom_history *history, const char *cgroup, int64_t time) {
    history->group_id = cgroup_memory_id(cgroup);
    history->host_at_first = history->latest.host = read_host_count();
    cgroup_read_oom_kills(cgroup, history->latest.groups);
    history->before = history->latest;
    history->updated = time;
}

void oom_history_update(struct oom_history *history, const char *cgroup, int64_t time) {
    static struct { int64_t count, time; } host;

    if (time - history->updated < UPDATE_INTERVAL_MIN)
        return;
    if (!host.time || time - host.time >= HOST_COUNT_LASTS)
        host = (typeof(host)){read_host_count(), time};
    history->updated = time;
    history->before = history->latest;
    history->latest.host = host.count;
    if (host.count < 0 || host.count != history->before.host)
        cgroup_read_oom_kills(cgroup, history->latest.groups);
}

/* Returns -1 if either count is unknown. A lower count is that of a new group of the same name. */
static int64_t rise(int64_t before, int64_t now) {
    return before < 0 || now < before ? -1 : now - before;
}

static bool may_be_killed(int status) {
    return status < 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* Returns false if the log does not decide. */
static bool judge_by_log(const struct oom_evidence *evidence, struct ending *ending) {
    int64_t in_lifetime = rise(evidence->history.host_at_first, evidence->now.host);
    int64_t recent = rise(evidence->history.before.host, evidence->now.host);
    nt_span path = cgroup_memory_path(evidence->cgroup);
    struct oom_ending *oom = &ending->oom;
    struct logged_kill kill;

    if (!evidence->has_log || in_lifetime <= 0)
        return false;

    /* The log has a line for each count. An older line with this pid is another process's. */
    uint64_t logged = kernel_log_count_kills(evidence->log);
    enum kernel_log_answer answer = kernel_log_find_kill(
        evidence->log, logged - NT_MIN(logged, (uint64_t)in_lifetime), evidence->pid, path, &kill);
    if (answer != KERNEL_LOG_FOUND) {
        oom->kill = NT_OOM_NO;
        return answer == KERNEL_LOG_ABSENT && recent >= 0 && logged >= (uint64_t)recent;
    }
    ending->status = SIGKILL;
    oom->kill = NT_OOM_CONFIRMED;
    oom->kills = NT_MAX(oom->kills, 1);
    oom->by_host = kill.by_host;
    oom->limit = kill.limit;
    if (kill.limit && !nt_span_equal(kill.group, path))
        cgroup_name_group(kill.group, 0, oom->group);
    return true;
}

static void judge_by_counts(const struct oom_evidence *evidence, struct oom_ending *oom) {
    const struct oom_counts *before = &evidence->history.before;
    int64_t on_host = rise(before->host, evidence->now.host);

    oom->kill = on_host < 0 ? NT_OOM_UNKNOWN : on_host ? NT_OOM_POSSIBLE : NT_OOM_NO;
    for (size_t level = 0; level < CGROUP_LEVELS; level++) {
        int64_t kills = rise(before->groups[level], evidence->now.groups[level]);

        if (kills < 0)
            continue;
        oom->kill = !kills ? NT_OOM_NO : level ? NT_OOM_POSSIBLE : NT_OOM_LIKELY;
        if (oom->kill == NT_OOM_POSSIBLE)
            cgroup_name_group(cgroup_memory_path(evidence->cgroup), level, oom->group);
        return;
    }
}

void oom_judge(const struct oom_evidence *evidence, struct ending *ending) {
    int64_t kills = rise(evidence->history.before.groups[0], evidence->now.groups[0]);

    ending->oom = (struct oom_ending){.kill = NT_OOM_NO, .kills = NT_MAX(kills, 0)};
    if (may_be_killed(ending->status) && !judge_by_log(evidence, ending))
        judge_by_counts(evidence, &ending->oom);
}

void oom_examine(const struct oom_history *history, uint64_t pid, const char *cgroup,
                 struct ending *ending) {
    NT_CLEANUP(nt_buf_deinit) nt_buf log = {0};
    struct oom_evidence evidence = {pid, cgroup, .history = *history};

    /* The groups come first, since they are about to go. */
    cgroup_read_oom_kills(cgroup, evidence.now.groups);
    /* A unit that has been restarted since has a new group of the same name. */
    if (cgroup_memory_id(cgroup) != history->group_id)
        evidence.now.groups[0] = -1;
    evidence.now.host = read_host_count();
    if (may_be_killed(ending->status) && evidence.now.host > history->host_at_first) {
        evidence.has_log = kernel_log_read(&log);
        evidence.log = nt_buf_span(&log);
        /* The count must include every kill that the log has. */
        evidence.now.host = read_host_count();
    }
    oom_judge(&evidence, ending);
}
