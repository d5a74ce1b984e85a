#include "daemon/connector/stderr-logs.h"

#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/share.h"
#include "daemon/connector/stderr-source.h"
#include "lib/store/file.h"
#include "os/now.h"

/* The main process lets go of a log long before this. */
#define KEPT_MAX (30 * NT_SECOND)

#define LONG_READS_MAX 4

/* Of the tasks that are due, the first in this order is done first. */
enum task {
    TASK_LOOK,
    TASK_END,
    TASK_READ,
    TASK_CLOSE,
    TASKS,
};

struct stderr_log {
    struct stderr_logs *logs;
    uint64_t number;
    int64_t ended; /* It is zero while the process lives. */
    bool due[TASKS];
    bool wants_long;
    bool busy; /* A job has been added, and is not done. */

    /* These are what the last job left in `source`. */
    struct stderr_place place;
    struct log_file_id file;
    bool place_sent;
    bool shared; /* Another process that was found has had the same file. */

    /* While it is busy, the rest is the job's. */
    struct blocking_job job;
    enum task task;
    struct found_process *process; /* It is NULL once that has ended. */
    struct stderr_source source;
    int64_t task_ended;
    size_t limit;
    struct stderr_tail tail;
    int tail_fd;
};

static void advance(struct stderr_log *log);

static void run(struct blocking_job *job) {
    struct stderr_log *log = NT_CONTAINER_OF(job, struct stderr_log, job);

    if (log->task == TASK_LOOK) {
        stderr_source_look(&log->source, log->process->proc_fd, job->pid, job->uid);
    } else if (log->task == TASK_END) {
        stderr_source_end(&log->source, log->task_ended);
    } else if (log->task == TASK_CLOSE) {
        stderr_source_deinit(&log->source);
    } else {
        log->tail = (struct stderr_tail){0};
        log->tail_fd = memfd_create("stderr", MFD_CLOEXEC);
        log->tail.error = log->tail_fd < 0 ? -errno
                                           : stderr_source_read(&log->source, log->limit,
                                                                log->tail_fd, &log->tail);
        lseek(log->tail_fd, 0, SEEK_SET);
    }
}

static void log_free(struct stderr_log *log) {
    if (log->process)
        found_process_unref(log->process);
    stderr_source_deinit(&log->source);
    nt_file_close(&log->tail_fd);
    free(log);
}

static void send_tail(struct stderr_logs *logs, uint64_t number, struct stderr_tail tail, int fd) {
    wire_send(logs->wire, &(struct message){MESSAGE_STDERR_TAIL, number, 0, BODY_OF(tail)}, fd);
}

static void note_file(struct stderr_log *log) {
    if (log_file_id_equal(log->file, log->source.file.id))
        return;
    log->file = log->source.file.id;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&log->logs->by_number, entry));) {
        struct stderr_log *other = entry->pointer;

        if (other != log && !other->ended && log->file.inode &&
            log_file_id_equal(other->file, log->file))
            other->shared = log->shared = true;
    }
}

static void on_done(struct blocking_job *job) {
    struct stderr_log *log = NT_CONTAINER_OF(job, struct stderr_log, job);

    log->busy = false;
    log->logs->long_reads -= log->task == TASK_READ && log->limit == STDERR_LONG_TAIL;
    if (job->cancelled || log->task == TASK_CLOSE) {
        if (!log->due[TASK_CLOSE])
            nt_map_remove(&log->logs->by_number, log->number);
        log_free(log);
        return;
    }
    log->place_sent &= log->place.kind == log->source.place.kind &&
                       strcmp(log->place.path, log->source.place.path) == 0;
    log->place = log->source.place;
    note_file(log);
    if (log->ended || (log->process && log->process->announced))
        stderr_logs_send_place(log->logs, log->number);
    if (log->task == TASK_READ) {
        log->tail.shared = log->shared;
        send_tail(log->logs, log->number, log->tail, log->tail_fd);
        log->tail_fd = -1;
    }
    advance(log);
}

/* Starts the next task that is due. It may free the log. */
static void advance(struct stderr_log *log) {
    struct stderr_logs *logs = log->logs;
    enum task task = 0;

    if (log->busy)
        return;
    if (log->ended && log->process) {
        found_process_unref(log->process);
        log->process = NULL;
    }
    while (task < TASKS && !log->due[task])
        task++;
    if (task == TASKS)
        return;

    bool is_long = task == TASK_READ && log->wants_long && logs->long_reads < LONG_READS_MAX;
    log->task = task;
    log->task_ended = log->ended;
    log->limit = is_long ? STDERR_LONG_TAIL : STDERR_SHORT_TAIL;
    log->due[task] = task == TASK_CLOSE;
    log->busy = blocking_jobs_add(&logs->jobs, &log->job) == 0;
    logs->long_reads += is_long && log->busy;
    if (!log->busy && task == TASK_CLOSE)
        log_free(log);
}

static void on_timer(uv_timer_t *timer) {
    struct stderr_logs *logs = NT_CONTAINER_OF(timer, struct stderr_logs, timer);
    uint64_t overdue = 0;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&logs->by_number, entry));) {
        struct stderr_log *log = entry->pointer;

        if (log->ended && now() - log->ended > KEPT_MAX)
            overdue = log->number;
        log->due[TASK_LOOK] = !log->ended;
        advance(log);
    }
    stderr_logs_remove(logs, overdue, true);
    if (!logs->by_number.count)
        uv_timer_stop(timer);
}

void stderr_logs_add(struct stderr_logs *logs, struct found_process *process) {
    struct stderr_log *log = process->pid ? malloc(sizeof(*log)) : NULL;
    nt_map_entry *entry = log ? nt_map_insert(&logs->by_number, process->number) : NULL;
    uint64_t interval = STDERR_LOOK_INTERVAL / NT_MILLISECOND;

    if (!entry) {
        free(log);
        return;
    }
    *log = (struct stderr_log){
        .logs = logs,
        .number = process->number,
        .due[TASK_LOOK] = true,
        .place_sent = true,
        .job = {.run = run, .done = on_done, .uid = process->uid, .pid = process->pid},
        .process = process,
        .source = STDERR_SOURCE_NONE,
        .tail_fd = -1,
    };
    entry->pointer = log;
    process->refs++;
    if (!uv_is_active((uv_handle_t *)&logs->timer))
        uv_timer_start(&logs->timer, on_timer, interval, interval);
    advance(log);
}

void stderr_logs_send_place(struct stderr_logs *logs, uint64_t number) {
    struct stderr_log *log = nt_map_get(&logs->by_number, number);

    if (!log || log->place_sent)
        return;
    log->place_sent = true;
    wire_send(logs->wire, &(struct message){MESSAGE_STDERR_PLACE, number, 0, BODY_OF(log->place)},
              -1);
}

void stderr_logs_end(struct stderr_logs *logs, uint64_t number, int status) {
    struct stderr_log *log = nt_map_get(&logs->by_number, number);
    size_t kept = 0, own = 0;

    if (!log || (status >= 0 && !ending_is_crash(status)))
        return;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&logs->by_number, entry));) {
        const struct stderr_log *other = entry->pointer;

        kept += other->ended != 0;
        own += other->ended && other->job.uid == log->job.uid;
    }
    if (!share_allows(kept, own, logs->capacity))
        return;
    log->ended = now();
    log->due[TASK_LOOK] = false;
    log->due[TASK_END] = true;
    advance(log);
}

void stderr_logs_remove(struct stderr_logs *logs, uint64_t number, bool even_if_ended) {
    struct stderr_log *log = nt_map_get(&logs->by_number, number);

    if (!log || (log->ended && !even_if_ended))
        return;
    nt_map_remove(&logs->by_number, number);
    memset(log->due, 0, sizeof(log->due));
    log->due[TASK_CLOSE] = true;
    advance(log);
}

void stderr_logs_read(struct stderr_logs *logs, uint64_t number, bool is_long) {
    struct stderr_log *log = nt_map_get(&logs->by_number, number);

    if (!log || !log->ended) {
        send_tail(logs, number, (struct stderr_tail){.error = -ESRCH}, -1);
        return;
    }
    log->due[TASK_READ] = true;
    log->wants_long = is_long;
    advance(log);
}

int stderr_logs_open(struct stderr_logs *logs, uv_loop_t *loop) {
    int r = blocking_jobs_open(&logs->jobs, loop);

    return r < 0 ? r : uv_timer_init(loop, &logs->timer);
}

bool stderr_logs_close(struct stderr_logs *logs) {
    if (!worker_is_open(&logs->jobs.worker))
        return true;
    if (!blocking_jobs_close(&logs->jobs))
        return false;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&logs->by_number, entry));)
        log_free(entry->pointer);
    nt_map_deinit(&logs->by_number);
    uv_close((uv_handle_t *)&logs->timer, NULL);
    return true;
}
