#include "daemon/spool/piece.h"

#include "daemon/base/log.h"

int piece_write(struct disk_job *job, struct folder *folder) {
    struct piece *piece = NT_CONTAINER_OF(job, struct piece, job);
    int r = 0;

    /* A file is still open here only if memory ran out before it could be finished. */
    if (piece->first) {
        folder_finish_file(folder, false, NULL);
        folder_mend(folder);
        r = folder_begin_file(folder, &piece->stem, piece->summarized, &job->error);
    }
    if (r == 0 && piece->blocks.size)
        r = folder_append(folder, nt_buf_span(&piece->blocks), &job->error);
    piece->written = r == 0;
    nt_buf_deinit(&piece->blocks);
    if (r == 0 && piece->summary.size &&
        folder_write_summary(folder, nt_buf_span(&piece->summary), &job->error) < 0)
        log_warning("%s", job->error.message);
    nt_buf_deinit(&piece->summary);
    if (r == 0 && piece->last)
        r = folder_finish_file(folder, piece->ended, &job->error);
    if (r == 0 && piece->last)
        folder_mend(folder);
    if (r == 0 && (piece->first || piece->last))
        folder_summarize(folder);
    return r;
}
