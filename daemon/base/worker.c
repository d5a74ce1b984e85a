#include "daemon/base/worker.h"

#include <signal.h>

#include "lib/base/clock.h"

static struct worker_job *take_first(nt_list *jobs) {
    struct worker_job *job = NT_LIST_FIRST(jobs, struct worker_job, link);

    if (job)
        nt_list_remove(&job->link);
    return job;
}

static void run_jobs(void *context) {
    struct worker *worker = context;

    uv_mutex_lock(&worker->lock);
    while (!worker->closing) {
        struct worker_job *job = take_first(&worker->waiting);

        if (!job) {
            uv_cond_wait(&worker->submitted, &worker->lock);
            continue;
        }
        uv_mutex_unlock(&worker->lock);
        job->run(job);
        uv_mutex_lock(&worker->lock);
        nt_list_append(&worker->finished, &job->link);
        uv_cond_signal(&worker->progressed);
        uv_async_send(&worker->wakeup);
    }
    uv_mutex_unlock(&worker->lock);
}

static int add_thread(struct worker *worker) {
    sigset_t blocked, previous;

    /* The thread inherits this mask. Its own faults must still reach a sanitizer's handler. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);

    int r = uv_thread_create(&worker->threads[worker->thread_count], run_jobs, worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    worker->thread_count += r == 0;
    return r;
}

/* Calls `done` for one job, and returns false if none finishes within `patience`. */
static bool complete_one(struct worker *worker, int64_t patience) {
    uv_mutex_lock(&worker->lock);
    while (patience && nt_list_empty(&worker->finished) &&
           uv_cond_timedwait(&worker->progressed, &worker->lock, (uint64_t)patience) == 0)
        continue;

    struct worker_job *job = take_first(&worker->finished);
    uv_mutex_unlock(&worker->lock);
    if (!job)
        return false;
    worker->outstanding--;
    job->done(job);
    return true;
}

static void on_wakeup(uv_async_t *wakeup) {
    struct worker *worker = NT_CONTAINER_OF(wakeup, struct worker, wakeup);

    /* Jobs that are submitted meanwhile wake us again, and so leave the loop its turn. */
    for (size_t left = worker->outstanding; left > 0 && !worker_idle(worker); left--)
        if (!complete_one(worker, 0))
            return;
}

void worker_submit(struct worker *worker, struct worker_job *job) {
    /* If no thread can be added, the job waits for one of the others. */
    if (++worker->outstanding > worker->thread_count && worker->thread_count < worker->threads_max)
        add_thread(worker);
    uv_mutex_lock(&worker->lock);
    nt_list_append(&worker->waiting, &job->link);
    uv_cond_signal(&worker->submitted);
    uv_mutex_unlock(&worker->lock);
}

bool worker_drain(struct worker *worker, int64_t patience) {
    while (!worker_idle(worker))
        if (!complete_one(worker, patience))
            return false;
    return true;
}

int worker_open(struct worker *worker, uv_loop_t *loop, size_t threads_max) {
    *worker = (struct worker){.threads_max = NT_MIN(threads_max, WORKER_THREADS_MAX)};
    nt_list_init(&worker->waiting);
    nt_list_init(&worker->finished);

    int r = uv_mutex_init(&worker->lock);
    if (r == 0)
        r = uv_cond_init(&worker->submitted);
    if (r == 0)
        r = uv_cond_init(&worker->progressed);
    if (r == 0)
        r = uv_async_init(loop, &worker->wakeup, on_wakeup);
    if (r == 0 && (r = add_thread(worker)) < 0)
        uv_close((uv_handle_t *)&worker->wakeup, NULL);
    return r;
}

void worker_close(struct worker *worker) {
    if (!worker_is_open(worker))
        return;
    while (!worker_drain(worker, NT_HOUR))
        continue;
    uv_mutex_lock(&worker->lock);
    worker->closing = true;
    uv_cond_broadcast(&worker->submitted);
    uv_mutex_unlock(&worker->lock);
    while (worker->thread_count)
        uv_thread_join(&worker->threads[--worker->thread_count]);
    uv_close((uv_handle_t *)&worker->wakeup, NULL);
    uv_cond_destroy(&worker->progressed);
    uv_cond_destroy(&worker->submitted);
    uv_mutex_destroy(&worker->lock);
}
