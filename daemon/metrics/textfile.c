#include "daemon/metrics/textfile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/base/work.h"
#include "daemon/core/core.h"
#include "daemon/metrics/prometheus.h"
#include "lib/store/file.h"

/* node_exporter runs as a user of its own. */
#define FILE_MODE 0644

struct textfile_job {
    uv_work_t work;
    struct textfile *textfile;
    nt_buf text;
    int status;
    char path[];
};

/* The draft's name does not end in .prom, so node_exporter never reads half a file. */
static void write_file(uv_work_t *work) {
    struct textfile_job *job = NT_CONTAINER_OF(work, struct textfile_job, work);
    NT_CLEANUP(nt_draft_deinit) nt_draft draft = {0};
    int r = job->text.failed ? -ENOMEM : nt_draft_begin(&draft, AT_FDCWD, job->path);

    if (r >= 0 && fchmod(draft.fd, FILE_MODE) < 0)
        r = -errno;
    if (r >= 0)
        r = nt_file_write(draft.fd, job->text.data, job->text.size);
    job->status = r < 0 ? r : nt_draft_commit(&draft);
}

static void submit(struct textfile *textfile, struct textfile_job *job);

static void on_written(uv_work_t *work, int status NT_UNUSED) {
    struct textfile_job *job = NT_CONTAINER_OF(work, struct textfile_job, work);
    struct textfile *textfile = job->textfile;
    struct textfile_job *last = textfile->last;

    if (job->status < 0 && !textfile->failing)
        log_warning("cannot write the metrics to %s: %s%s", job->path, strerror(-job->status),
                    job->status == -EROFS ? "; add its folder to the unit's ReadWritePaths=" : "");
    textfile->failing = job->status < 0;
    textfile->writing = textfile->last = NULL;
    nt_buf_deinit(&job->text);
    free(job);
    submit(textfile, last);
}

static void submit(struct textfile *textfile, struct textfile_job *job) {
    if (textfile->writing)
        textfile->last = job;
    else if ((textfile->writing = job))
        work_queue(textfile->timer.loop, &job->work, write_file, on_written);
}

static struct textfile_job *job_new(struct textfile *textfile) {
    const char *path = textfile->core->config->metrics->file;
    struct textfile_job *job = path ? calloc(1, sizeof(*job) + strlen(path) + 1) : NULL;

    if (job) {
        job->textfile = textfile;
        memcpy(job->path, path, strlen(path) + 1);
        prometheus_write(textfile->core, &job->text);
    }
    return job;
}

static void on_timer(uv_timer_t *timer) {
    struct textfile *textfile = NT_CONTAINER_OF(timer, struct textfile, timer);

    if (!textfile->writing)
        submit(textfile, job_new(textfile));
}

void textfile_configure(struct textfile *textfile) {
    const conf_metrics *metrics = textfile->core ? textfile->core->config->metrics : NULL;

    if (metrics && metrics->file)
        uv_timer_start(&textfile->timer, on_timer, 0,
                       (uint64_t)(metrics->interval / NT_MILLISECOND));
    else if (metrics)
        uv_timer_stop(&textfile->timer);
}

void textfile_open(struct textfile *textfile, struct core *core) {
    *textfile = (struct textfile){.core = core};
    uv_timer_init(&core->loop, &textfile->timer);
    textfile_configure(textfile);
}

void textfile_close(struct textfile *textfile) {
    if (!textfile->core)
        return;
    submit(textfile, job_new(textfile));
    uv_close((uv_handle_t *)&textfile->timer, NULL);
}
