#include "daemon/spool/parcel.h"

#include "daemon/base/log.h"

int parcel_write(struct disk_job *job, struct folder *folder) {
    struct parcel *parcel = NT_CONTAINER_OF(job, struct parcel, job);
    int r = 0;

    /* A file is still open here only if memory ran out before it could be finished. */
    if (parcel->first) {
        folder_finish_file(folder, false, NULL);
        folder_mend(folder);
        r = folder_begin_file(folder, &parcel->stem, parcel->summarized, &job->error);
    }
    if (r == 0 && parcel->blocks.size)
        r = folder_append(folder, nt_buf_span(&parcel->blocks), &job->error);
    parcel->written = r == 0;
    nt_buf_deinit(&parcel->blocks);
    if (r == 0 && parcel->summary.size &&
        folder_write_summary(folder, nt_buf_span(&parcel->summary), &job->error) < 0)
        log_warning("%s", job->error.message);
    nt_buf_deinit(&parcel->summary);
    if (r == 0 && parcel->last)
        r = folder_finish_file(folder, parcel->ended, &job->error);
    if (r == 0 && parcel->last)
        folder_mend(folder);
    if (r == 0 && (parcel->first || parcel->last))
        folder_summarize(folder);
    return r;
}
