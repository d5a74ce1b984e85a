#include "daemon/connector/found-process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "conf/target.h"
#include "daemon/connector/build-options.h"
#include "daemon/connector/cgroup.h"
#include "daemon/connector/kernel-log.h"
#include "daemon/connector/monitor.h"
#include "lib/store/file.h"
#include "os/now.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

#define HOST_ROOM_LASTS (20 * NT_MILLISECOND)

struct count_job {
    struct process_job job;
    struct meter_counts counts;
};

bool found_process_has_exited(const struct found_process *process) {
    return poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) > 0;
}

/* A process cannot make any of the files that are read here block. */
static int open_and_verify(struct found_process *process, int connection,
                           struct facts_numbers *numbers) {
    socklen_t size = sizeof(process->pidfd);
    struct proc_status status;

    /* The pidfd comes first: while its process lives, the folder in /proc is that process's. */
    if (getsockopt(connection, SOL_SOCKET, SO_PEERPIDFD, &process->pidfd, &size) < 0)
        process->pidfd =
            errno == ENOPROTOOPT ? (int)syscall(SYS_pidfd_open, (pid_t)process->pid, 0) : -1;
    if (process->pidfd < 0)
        return errno == EINVAL ? -ESRCH : -errno;
    process->proc_fd = proc_open(process->pid);
    if (process->proc_fd < 0)
        return process->proc_fd == -ENOENT ? -ESRCH : process->proc_fd;
    process->status_fd = openat(process->proc_fd, "status", O_RDONLY | O_CLOEXEC);
    if (process->status_fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    if (found_process_has_exited(process) || proc_read_open_status(process->status_fd, &status) < 0)
        return -ESRCH;

    if (status.local_id != numbers->local_pid)
        return -EPERM;
    if (!status.namespaced)
        numbers->local_pid = 0;
    process->cgroup = cgroup_read(process->proc_fd);
    oom_history_init(&process->oom, process->cgroup, now());
    process->meter = (struct meter){(pid_t)process->pid, process->proc_fd, process->status_fd,
                                    .cgroup = process->cgroup};
    return 0;
}

int found_process_new(struct found_process **out, int connection, struct facts_numbers *numbers) {
    struct found_process *process = malloc(sizeof(*process));

    if (!process)
        return -ENOMEM;
    *process = (struct found_process){
        .refs = 1,
        .pid = numbers->pid,
        .uid = (uid_t)numbers->uid,
        .proc_fd = -1,
        .pidfd = -1,
        .status_fd = -1,
    };

    int r = process->pid ? open_and_verify(process, connection, numbers) : 0;
    if (r < 0)
        found_process_unref(process);
    else
        *out = process;
    return r;
}

void found_process_unref(struct found_process *process) {
    if (--process->refs > 0)
        return;
    nt_file_close(&process->proc_fd);
    nt_file_close(&process->pidfd);
    nt_file_close(&process->status_fd);
    nt_map_deinit(&process->threads);
    meter_deinit(&process->meter);
    free(process->cgroup);
    free(process);
}

static void run_job(struct blocking_job *blocking) {
    struct process_job *job = NT_CONTAINER_OF(blocking, struct process_job, blocking);

    job->run(job);
}

static void end_job(struct blocking_job *blocking) {
    struct process_job *job = NT_CONTAINER_OF(blocking, struct process_job, blocking);

    job->done(job);
    found_process_unref(job->process);
    free(job);
}

int process_job_start(struct blocking_jobs *jobs, const struct process_job *job, size_t size) {
    struct found_process *process = job->process;
    struct process_job *copy = malloc(size);

    if (!copy)
        return -ENOMEM;
    memcpy(copy, job, size);
    copy->blocking = (struct blocking_job){run_job, end_job, process, .uid = process->uid,
                                           .pid = job->overtakes ? 0 : process->pid};

    int r = blocking_jobs_add(jobs, &copy->blocking);
    if (r < 0)
        free(copy);
    else
        process->refs++;
    return r;
}

static uint64_t memory_room(const struct found_process *process, uint64_t on_host, int64_t *limit) {
    uint64_t in_cgroup = cgroup_read_memory(process->cgroup, limit);

    return NT_MIN(on_host, in_cgroup);
}

/* All processes are asked about together, and share one reading. Call it only on the loop. */
static uint64_t room_on_host(int64_t time) {
    static uint64_t room;
    static int64_t read_at;

    if (!read_at || time - read_at >= HOST_ROOM_LASTS) {
        room = proc_available_memory();
        read_at = time;
    }
    return room;
}

int found_process_read_facts(const struct found_process *process, struct facts *facts,
                             bool *traceable) {
    struct facts_numbers *numbers = &facts->numbers;
    struct proc_stat stat;

    facts->labels.values[NT_PROCESS_USER] = proc_user_name(process->uid);
    if (!process->pid)
        return 0;
    if (proc_read_stat(process->proc_fd, &stat) < 0)
        return -ESRCH;
    numbers->start_time = stat.start_time;
    numbers->started = proc_started_at(&stat);
    numbers->clock_offset = proc_read_offsets(process->proc_fd).monotonic;
    numbers->memory_room = memory_room(process, proc_available_memory(), &(int64_t){0});
    numbers->cgroup_hidden = !cgroup_memory_id(process->cgroup);
    numbers->kernel_log = kernel_log_check();
    numbers->build_options = build_options_read(process->proc_fd);
    facts->texts[FACT_COMMAND_LINE] = proc_read_command_line(process->proc_fd);
    *traceable = proc_read_variable(process->proc_fd, CONF_PROFILE_VARIABLE,
                                    &facts->texts[FACT_PROFILE]) == 0;

    NT_CLEANUP(nt_file_close) int monitor_fd = monitor_open(process->proc_fd);
    numbers->has_monitor = monitor_fd >= 0;

    char *path = cgroup_path(process->cgroup);
    facts->labels.values[NT_PROCESS_UNIT] = cgroup_unit(path);
    facts->labels.values[NT_PROCESS_CONTAINER] = cgroup_container(path);
    free(path);
    return 0;
}

void found_process_read_threads(struct found_process *process, nt_buf *body) {
    size_t count = 0;

    if (process->pid)
        proc_update_threads(process->proc_fd, &process->threads);
    for (nt_map_entry *entry = NULL;
         (entry = nt_map_next(&process->threads, entry)) && count++ < PROTOCOL_THREADS_MAX;) {
        struct thread_ids ids = {.local = (uint32_t)entry->number, .host = (uint32_t)entry->key};
        nt_buf_put(body, &ids, sizeof(ids));
    }
}

bool found_process_read_usage(struct found_process *process) {
    struct usage *usage = &process->meter.usage;

    if (!meter_read(&process->meter, now()))
        return false;
    usage->memory_room = memory_room(process, room_on_host(now()), &usage->resources.memory_limit);
    oom_history_update(&process->oom, process->cgroup, now());
    return true;
}

static void run_count(struct process_job *job) {
    meter_read_counts(job->process->proc_fd, &NT_CONTAINER_OF(job, struct count_job, job)->counts);
}

static void on_counted(struct process_job *job) {
    if (!job->blocking.cancelled)
        meter_take_counts(&job->process->meter,
                          &NT_CONTAINER_OF(job, struct count_job, job)->counts);
    job->process->counting = false;
}

void found_process_count(struct found_process *process, struct blocking_jobs *jobs) {
    struct count_job count = {.job = {.run = run_count, .done = on_counted, .process = process}};

    if (!process->counting && meter_wants_counts(&process->meter, &count.counts, now()))
        process->counting = process_job_start(jobs, &count.job, sizeof(count)) == 0;
}

struct ending found_process_read_ending(struct found_process *process) {
    struct ending ending = {.status = -1};

    if (!process->pid)
        return ending;
    meter_finish(&process->meter, now());
    ending.usage = process->meter.usage;
    ending.status = proc_exit_status(process->proc_fd, process->pidfd, process->traceable);
    oom_examine(&process->oom, process->pid, process->cgroup, &ending);
    return ending;
}
