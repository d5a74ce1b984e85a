#include "daemon/connector/blocking-job.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/proc.h"
#include "lib/base/clock.h"

#define RUNNING_PER_USER 8
#define WAITING_PER_USER 8192

/* A job is stuck once its thread was blocked at so many looks in a row. */
#define STUCK_LOOKS 4
#define WATCH_MS 1000
#define CLOSE_TIMEOUT NT_SECOND

/* This holds one user's jobs, and exists while there are any. */
struct queue {
    nt_list waiting, running;
    size_t waiting_count, running_count;
};

static bool is_stuck(const struct blocking_job *job) {
    return job->pid && job->blocked_looks == STUCK_LOOKS;
}

void blocking_jobs_look(struct blocking_jobs *jobs) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&jobs->queues, entry));) {
        struct queue *queue = entry->pointer;

        NT_LIST_FOR_EACH (struct blocking_job, job, &queue->running, link) {
            pid_t thread = atomic_load(&job->thread);
            bool is_blocked = thread && !proc_is_runnable((uint64_t)thread);

            job->blocked_looks = is_blocked ? NT_MIN(job->blocked_looks + 1, STUCK_LOOKS) : 0;
            if (job->warned || !is_stuck(job))
                continue;
            log_write(LOG_WARNING, job->pid,
                      "looking at pid %lu hangs, on a file system that does not answer or a "
                      "lock on its memory; the daemon carries on with the others",
                      (unsigned long)job->pid);
            job->warned = true;
        }
    }
}

static void on_watch(uv_timer_t *timer) {
    struct blocking_jobs *jobs = NT_CONTAINER_OF(timer, struct blocking_jobs, watch);

    blocking_jobs_look(jobs);
    if (worker_idle(&jobs->worker))
        uv_timer_stop(timer);
}

static void begin(struct blocking_jobs *jobs, struct queue *queue, struct blocking_job *job) {
    nt_list_remove(&job->link);
    nt_list_append(&queue->running, &job->link);
    queue->waiting_count--;
    queue->running_count++;
    if (!uv_is_active((uv_handle_t *)&jobs->watch))
        uv_timer_start(&jobs->watch, on_watch, WATCH_MS, WATCH_MS);
    worker_submit(&jobs->worker, &job->work);
}

static bool is_busy(const struct queue *queue, uint64_t pid) {
    NT_LIST_FOR_EACH (struct blocking_job, job, &queue->running, link)
        if (pid && job->pid == pid)
            return true;
    return false;
}

/* Starts the user's jobs that may run now, and frees the queue if it is empty. */
static void advance(struct blocking_jobs *jobs, uid_t uid) {
    struct queue *queue = nt_map_get(&jobs->queues, uid);

    NT_LIST_FOR_EACH (struct blocking_job, job, &queue->waiting, link) {
        if (queue->running_count == RUNNING_PER_USER)
            break;
        if (!is_busy(queue, job->pid))
            begin(jobs, queue, job);
    }
    if (!queue->running_count) {
        nt_map_remove(&jobs->queues, uid);
        free(queue);
    }
}

static void run_job(struct worker_job *work) {
    struct blocking_job *job = NT_CONTAINER_OF(work, struct blocking_job, work);

    atomic_store(&job->thread, gettid());
    job->run(job);
    atomic_store(&job->thread, 0);
}

static void on_job_done(struct worker_job *work) {
    struct blocking_job *job = NT_CONTAINER_OF(work, struct blocking_job, work);
    struct queue *queue = nt_map_get(&job->jobs->queues, job->uid);

    nt_list_remove(&job->link);
    queue->running_count--;
    advance(job->jobs, job->uid);
    job->done(job);
}

static struct queue *queue_for(struct blocking_jobs *jobs, uid_t uid) {
    struct queue *queue = nt_map_get(&jobs->queues, uid);

    if (queue)
        return queue;
    queue = calloc(1, sizeof(*queue));

    nt_map_entry *entry = queue ? nt_map_insert(&jobs->queues, uid) : NULL;
    if (!entry) {
        free(queue);
        return NULL;
    }
    nt_list_init(&queue->waiting);
    nt_list_init(&queue->running);
    return entry->pointer = queue;
}

int blocking_jobs_add(struct blocking_jobs *jobs, struct blocking_job *job) {
    struct queue *queue = queue_for(jobs, job->uid);

    if (!queue || queue->waiting_count == WAITING_PER_USER)
        return queue ? -EAGAIN : -ENOMEM;
    atomic_init(&job->thread, 0);
    job->blocked_looks = 0;
    job->warned = false;
    job->jobs = jobs;
    job->work = (struct worker_job){.run = run_job, .done = on_job_done};
    nt_list_append(&queue->waiting, &job->link);
    queue->waiting_count++;
    advance(jobs, job->uid);
    return 0;
}

/*
 * Cancels the jobs of `owner`, or all of them for NULL. The queue need not be freed here: jobs wait
 * only while another one runs, and that frees it.
 */
static void cancel_in(struct queue *queue, const void *owner) {
    NT_LIST_FOR_EACH (struct blocking_job, job, &queue->running, link)
        job->cancelled |= !owner || job->owner == owner;
    NT_LIST_FOR_EACH (struct blocking_job, job, &queue->waiting, link) {
        if (owner && job->owner != owner)
            continue;
        nt_list_remove(&job->link);
        queue->waiting_count--;
        job->cancelled = true;
        job->done(job);
    }
}

void blocking_jobs_cancel(struct blocking_jobs *jobs, uid_t uid, const void *owner) {
    struct queue *queue = nt_map_get(&jobs->queues, uid);

    if (queue)
        cancel_in(queue, owner);
}

void blocking_jobs_list_stuck(const struct blocking_jobs *jobs, nt_map *pids, nt_map *uids) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&jobs->queues, entry));) {
        const struct queue *queue = entry->pointer;
        size_t count = 0;

        NT_LIST_FOR_EACH (struct blocking_job, job, &queue->running, link)
            count += is_stuck(job) && nt_map_insert(pids, job->pid);
        if (count == RUNNING_PER_USER)
            nt_map_insert(uids, entry->key);
    }
}

int blocking_jobs_open(struct blocking_jobs *jobs, uv_loop_t *loop) {
    int r = worker_open(&jobs->worker, loop, WORKER_THREADS_MAX);

    return r < 0 ? r : uv_timer_init(loop, &jobs->watch);
}

bool blocking_jobs_close(struct blocking_jobs *jobs) {
    if (!worker_is_open(&jobs->worker))
        return true;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&jobs->queues, entry));)
        cancel_in(entry->pointer, NULL);
    if (!worker_drain(&jobs->worker, CLOSE_TIMEOUT))
        return false;
    worker_close(&jobs->worker);
    nt_map_deinit(&jobs->queues);
    uv_close((uv_handle_t *)&jobs->watch, NULL);
    return true;
}
