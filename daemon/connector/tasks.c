#include "daemon/connector/tasks.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/connector/cgroup.h"
#include "daemon/connector/proc.h"
#include "os/now.h"

/* A thread that has run within this time is expected to run again. */
#define LATELY (10 * NT_SECOND)

/* A thread that is newly found in I/O is taken to have been there for this long at most. */
#define GLIMPSE_MAX NT_SECOND

/* The kernel waits here for the server of a FUSE file system, in a sleep that a signal can end. */
#define FUSE_CHANNEL "request_wait_answer"

#define FILE_NAME_SIZE 40

struct task {
    uint64_t tid;
    int64_t ran, waited;
    int64_t seen;     /* This is the time of the last scan that read it. */
    int64_t active;   /* This is the time of the last that found it to have run. */
    int64_t io_since; /* It is zero unless the thread is in I/O. */
    bool asleep;      /* It is known to sleep in an ordinary way, which it will until it runs. */
};

struct scan {
    struct tasks *tasks;
    DIR *folder;
    int64_t time;
    size_t reads;
    nt_buf text;
};

static const char *name_file(char name[FILE_NAME_SIZE], uint64_t tid, const char *file) {
    snprintf(name, FILE_NAME_SIZE, "%" PRIu64 "/%s", tid, file);
    return name;
}

/* Returns the text, which is empty if it cannot be read. */
static const char *read_file(DIR *folder, uint64_t tid, const char *file, nt_buf *text) {
    char name[FILE_NAME_SIZE];

    return proc_read_whole(dirfd(folder), name_file(name, tid, file), text) == 0 ? nt_buf_text(text)
                                                                                 : "";
}

/* A process may be moved into a group just to be frozen, so its groups are read afresh. */
static bool is_frozen(int proc_fd) {
    char *file = cgroup_read(proc_fd);
    bool frozen = cgroup_is_frozen(file);

    free(file);
    return frozen;
}

void tasks_deinit(struct tasks *tasks) {
    nt_dict_deinit(&tasks->threads);
}

/*
 * The wait channel costs another read, so it is read only if the thread has not run since last
 * time.
 */
static bool is_in_io(struct scan *scan, struct task *task, bool has_run) {
    struct proc_status status;
    char name[FILE_NAME_SIZE];

    scan->reads++;
    if (proc_read_status_at(dirfd(scan->folder), name_file(name, task->tid, "status"), &status) < 0)
        return false;
    if (status.state != 'S' || (has_run && !task->io_since))
        return status.state == 'D';
    scan->reads++;
    task->asleep =
        strcmp(read_file(scan->folder, task->tid, "wchan", &scan->text), FUSE_CHANNEL) != 0;
    return !task->asleep;
}

/* A thread that has ended is left as not `seen`. */
static void read_task(struct scan *scan, struct task *task) {
    struct tasks *tasks = scan->tasks;
    const char *at = read_file(scan->folder, task->tid, "schedstat", &scan->text);
    uint64_t numbers[2];

    scan->reads++;
    if (!proc_next_number(&at, &numbers[0]) || !proc_next_number(&at, &numbers[1]))
        return;

    int64_t ran = (int64_t)NT_MIN(numbers[0], NT_TIME_MAX);
    int64_t waited = (int64_t)NT_MIN(numbers[1], NT_TIME_MAX);
    bool has_run = ran != task->ran;
    if (tasks->known)
        tasks->cpu_wait = nt_time_clamp(tasks->cpu_wait + NT_MAX(waited - task->waited, 0));
    tasks->ran = nt_time_clamp(tasks->ran + ran - task->ran);
    task->ran = ran;
    task->waited = waited;
    task->seen = scan->time;
    if (has_run) {
        task->active = tasks->known ? scan->time : 0;
        task->asleep = false;
    }
    if (task->asleep || !is_in_io(scan, task, has_run))
        task->io_since = 0;
    else if (!task->io_since)
        task->io_since = scan->time;
}

/* Reads the threads that this scan has not, and forgets those that have ended. */
static void read_the_rest(struct scan *scan) {
    nt_dict *threads = &scan->tasks->threads;
    size_t count = 0;

    for (uint64_t tid; count++ < PROTOCOL_THREADS_MAX && (tid = proc_next_id(scan->folder));) {
        struct task *task = nt_dict_insert(threads, BODY_OF(tid), sizeof(*task));

        if (task && task->seen != scan->time) {
            task->tid = tid;
            read_task(scan, task);
        }
    }
    for (struct task *task = nt_dict_next(threads, NULL), *next; task; task = next) {
        next = nt_dict_next(threads, task);
        if (task->seen != scan->time)
            nt_dict_remove(threads, task);
    }
}

static void count_io(struct tasks *tasks, int proc_fd, int64_t time) {
    int64_t elapsed = tasks->known ? time - tasks->scanned : 0;
    bool frozen = false;

    tasks->in_io = 0;
    tasks->io_for = 0;
    for (struct task *task = NULL; (task = nt_dict_next(&tasks->threads, task));) {
        if (!task->io_since)
            continue;
        /* Version 1 of the freezer leaves threads in the same state as I/O does. */
        frozen = frozen || (!tasks->in_io && is_frozen(proc_fd));
        if (frozen) {
            task->io_since = 0;
            continue;
        }
        tasks->in_io++;
        tasks->io_for = NT_MAX(tasks->io_for, time - task->io_since);
        tasks->io_wait += task->io_since < time ? elapsed : NT_MIN(elapsed, GLIMPSE_MAX);
    }
}

size_t tasks_scan(struct tasks *tasks, pid_t pid, int proc_fd, int64_t time) {
    struct scan scan = {tasks, .time = time, .reads = 1}; /* Opening the folder counts as one. */
    bool has_run = !tasks->known || cpu_time_of(pid) != tasks->cpu;
    bool is_quiet = !has_run;

    for (const struct task *task = NULL; is_quiet && (task = nt_dict_next(&tasks->threads, task));)
        is_quiet = task->asleep;
    if (is_quiet || !(scan.folder = proc_list(proc_fd, "task"))) {
        tasks->scanned = time;
        return 0;
    }

    bool has_lost = false;
    for (struct task *task = NULL; (task = nt_dict_next(&tasks->threads, task));) {
        if (task->asleep && !(has_run && time - task->active < LATELY))
            continue;
        read_task(&scan, task);
        has_lost |= task->seen != time;
    }
    tasks->cpu = cpu_time_of(pid);
    if (!tasks->known || has_lost || tasks->cpu - tasks->ran != tasks->remainder) {
        read_the_rest(&scan);
        tasks->remainder = tasks->cpu - tasks->ran;
    }
    count_io(tasks, proc_fd, time);
    tasks->known = tasks->threads.count > 0;
    tasks->scanned = time;
    closedir(scan.folder);
    nt_buf_deinit(&scan.text);
    return scan.reads;
}

static enum thread_activity activity_of(char state, const char *wait_channel) {
    if (state == 'T' || state == 't')
        return THREAD_STOPPED;
    if (state == 'D' || strcmp(wait_channel, FUSE_CHANNEL) == 0)
        return THREAD_IN_IO;
    return state == 'R' ? THREAD_RUNNING : THREAD_BLOCKED;
}

enum thread_activity tasks_why_still(int proc_fd) {
    struct proc_status status;

    if (proc_read_status(proc_fd, &status) == 0 && activity_of(status.state, "") == THREAD_STOPPED)
        return THREAD_STOPPED;
    return is_frozen(proc_fd) ? THREAD_FROZEN : THREAD_BLOCKED;
}

/* The file goes on with the call's arguments and the thread's registers, which are left here. */
static int32_t system_call_of(const char *text) {
    uint64_t number;

    if (proc_next_number(&text, &number) && number <= INT32_MAX)
        return (int32_t)number;
    return *text == '-' ? THREAD_NO_CALL : THREAD_UNKNOWN_CALL;
}

void tasks_read_states(int proc_fd, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    DIR *folder = proc_list(proc_fd, "task");
    bool frozen = is_frozen(proc_fd);
    size_t count = 0;

    for (uint64_t tid; folder && count++ < PROTOCOL_THREADS_MAX && (tid = proc_next_id(folder));) {
        struct thread_state thread = {.system_call = THREAD_UNKNOWN_CALL};
        struct proc_status status;
        char name[FILE_NAME_SIZE];

        if (proc_read_status_at(dirfd(folder), name_file(name, tid, "status"), &status) < 0)
            continue;
        thread.ids = (struct thread_ids){(uint32_t)status.local_id, (uint32_t)tid};
        memcpy(thread.name, status.name, sizeof(thread.name));
        if (status.state != 'R') {
            /* The kernel shows 0 where it has no name, and old ones may show an address. */
            const char *channel = read_file(folder, tid, "wchan", &text);

            snprintf(thread.wait_channel, sizeof(thread.wait_channel), "%s",
                     strchr("0123456789", *channel) ? "" : channel);
            thread.system_call = system_call_of(read_file(folder, tid, "syscall", &text));
        }
        thread.activity = frozen ? THREAD_FROZEN : activity_of(status.state, thread.wait_channel);
        nt_buf_put(out, &thread, sizeof(thread));
    }
    if (folder)
        closedir(folder);
}
