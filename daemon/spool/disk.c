#include "daemon/spool/disk.h"

#include "daemon/base/log.h"

static size_t memory_of(const struct write_job *job) {
    return sizeof(*job) + job->blocks.capacity;
}

static int write_to_folder(struct write_job *job, struct folder *folder) {
    int r = 0;

    if (job->first) {
        /* A file is still open here only if memory ran out before it could be finished. */
        folder_finish_file(folder, false, NULL);
        folder_retry_unfinished(folder);
        r = folder_begin_file(folder, &job->stem, job->summarized, &job->error);
    }
    if (r == 0 && job->size)
        r = folder_append(folder, nt_buf_span(&job->blocks), &job->error);
    if (r < 0)
        return r;
    job->written = true;

    if (job->summary.size &&
        folder_write_summary(folder, nt_buf_span(&job->summary), &job->error) < 0)
        log_warning("%s", job->error.message);
    if (job->last) {
        r = folder_finish_file(folder, job->ended, &job->error);
        if (r < 0)
            return r;
        folder_retry_unfinished(folder);
    }
    if (job->first || job->last)
        folder_retry_summaries(folder);
    return 0;
}

static void run_job(struct worker_job *base) {
    struct write_job *job = NT_CONTAINER_OF(base, struct write_job, job);
    struct disk *disk = job->disk;

    if (job->size && disk->refusing && !job->informed)
        job->status = -ECANCELED;
    else
        job->status = write_to_folder(job, &disk->folder);
    if (job->size)
        disk->refusing = !job->written;
    disk->queued -= memory_of(job);
    nt_buf_deinit(&job->blocks);
    nt_buf_deinit(&job->summary);
}

static void on_job_done(struct worker_job *base) {
    struct write_job *job = NT_CONTAINER_OF(base, struct write_job, job);

    job->disk->unanswered -= job->size > 0;
    job->done(job);
}

int disk_start(struct disk *disk, uv_loop_t *loop, nt_error *error) {
    int r = worker_open(&disk->worker, loop, 1);

    return r < 0 ? nt_fail_errno(error, r, "cannot start the thread that writes") : 0;
}

void disk_stop(struct disk *disk) {
    worker_close(&disk->worker);
}

void disk_submit(struct disk *disk, struct write_job *job) {
    job->size = job->blocks.size;
    job->job = (struct worker_job){.run = run_job, .done = on_job_done};
    job->disk = disk;
    job->informed = disk->unanswered == 0;
    disk->unanswered += job->size > 0;
    disk->queued += memory_of(job);
    worker_submit(&disk->worker, &job->job);
}
