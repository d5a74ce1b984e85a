#include "daemon/spool/disk.h"

static struct disk_job *take_first(nt_list *jobs) {
    struct disk_job *job = NT_LIST_FIRST(jobs, struct disk_job, link);

    if (job)
        nt_list_remove(&job->link);
    return job;
}

static void work(void *context) {
    struct disk *disk = context;

    uv_mutex_lock(&disk->lock);
    for (;;) {
        struct disk_job *job = take_first(&disk->waiting);

        if (!job && disk->closing)
            break;
        if (!job) {
            uv_cond_wait(&disk->work, &disk->lock);
            continue;
        }
        uv_mutex_unlock(&disk->lock);
        job->status = job->run(job, &disk->folder);
        disk->queued -= job->size;
        uv_mutex_lock(&disk->lock);
        nt_list_append(&disk->finished, &job->link);
        uv_async_send(&disk->wakeup);
    }
    uv_mutex_unlock(&disk->lock);
}

static void on_wakeup(uv_async_t *wakeup) {
    struct disk *disk = NT_CONTAINER_OF(wakeup, struct disk, wakeup);

    while (disk->running) {
        uv_mutex_lock(&disk->lock);
        struct disk_job *job = take_first(&disk->finished);
        uv_mutex_unlock(&disk->lock);

        if (!job)
            return;
        disk->outstanding--;
        job->done(job);
    }
}

int disk_start(struct disk *disk, uv_loop_t *loop, nt_error *error) {
    nt_list_init(&disk->waiting);
    nt_list_init(&disk->finished);

    int r = uv_mutex_init(&disk->lock);
    if (r == 0)
        r = uv_cond_init(&disk->work);
    if (r == 0)
        r = uv_async_init(loop, &disk->wakeup, on_wakeup);
    if (r == 0 && (r = uv_thread_create(&disk->thread, work, disk)) < 0)
        uv_close((uv_handle_t *)&disk->wakeup, NULL);
    disk->running = r == 0;
    return r < 0 ? nt_fail_errno(error, r, "cannot start the thread that writes") : 0;
}

void disk_stop(struct disk *disk) {
    if (!disk->running)
        return;
    uv_mutex_lock(&disk->lock);
    disk->closing = true;
    uv_cond_signal(&disk->work);
    uv_mutex_unlock(&disk->lock);
    uv_thread_join(&disk->thread);
    disk->running = false;
    uv_close((uv_handle_t *)&disk->wakeup, NULL);
    uv_cond_destroy(&disk->work);
    uv_mutex_destroy(&disk->lock);
}

void disk_submit(struct disk *disk, struct disk_job *job) {
    disk->queued += job->size;
    disk->outstanding++;
    uv_mutex_lock(&disk->lock);
    nt_list_append(&disk->waiting, &job->link);
    uv_cond_signal(&disk->work);
    uv_mutex_unlock(&disk->lock);
}
