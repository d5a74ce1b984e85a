#include "daemon/metrics/textfile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/core/core.h"
#include "daemon/metrics/prometheus.h"
#include "lib/store/file.h"

/* node_exporter runs as a user of its own. */
#define FILE_MODE 0644

struct textfile_job {
    struct worker_job work;
    struct textfile *textfile;
    nt_buf text;
    int status;
    char path[];
};

/* The draft's name does not end in .prom, so node_exporter never reads half a file. */
static void write_file(struct worker_job *work) {
    struct textfile_job *job = NT_CONTAINER_OF(work, struct textfile_job, work);
    NT_CLEANUP(nt_draft_deinit) nt_draft draft = {0};
    int r = job->text.failed ? -ENOMEM : nt_draft_begin(&draft, AT_FDCWD, job->path);

    if (r >= 0 && fchmod(draft.fd, FILE_MODE) < 0)
        r = -errno;
    if (r >= 0)
        r = nt_file_write(draft.fd, job->text.data, job->text.size);
    job->status = r < 0 ? r : nt_draft_commit(&draft);
}

static void note_result(struct textfile *textfile, const char *path, int status) {
    if (status < 0 && !textfile->failing)
        log_warning("cannot write the metrics to %s: %s%s", path, strerror(-status),
                    status == -EROFS ? "; add its folder to the unit's ReadWritePaths=" : "");
    textfile->failing = status < 0;
}

static void on_written(struct worker_job *work) {
    struct textfile_job *job = NT_CONTAINER_OF(work, struct textfile_job, work);

    note_result(job->textfile, job->path, job->status);
    nt_buf_deinit(&job->text);
    free(job);
}

static void submit(struct textfile *textfile) {
    const char *path = textfile->core->config->metrics->file;
    struct worker *worker = &textfile->worker;

    if (!path)
        return;

    int r = worker_is_open(worker) ? 0 : worker_open(worker, textfile->timer.loop, 1);
    struct textfile_job *job = r == 0 ? calloc(1, sizeof(*job) + strlen(path) + 1) : NULL;
    if (!job) {
        note_result(textfile, path, r < 0 ? r : -ENOMEM);
        return;
    }
    job->work = (struct worker_job){.run = write_file, .done = on_written};
    job->textfile = textfile;
    memcpy(job->path, path, strlen(path) + 1);
    prometheus_write(textfile->core, &job->text);
    worker_submit(worker, &job->work);
}

static void on_timer(uv_timer_t *timer) {
    struct textfile *textfile = NT_CONTAINER_OF(timer, struct textfile, timer);

    if (worker_idle(&textfile->worker))
        submit(textfile);
}

void textfile_configure(struct textfile *textfile) {
    if (!textfile->core)
        return;

    const conf_metrics *metrics = textfile->core->config->metrics;
    if (metrics->file)
        uv_timer_start(&textfile->timer, on_timer, 0,
                       (uint64_t)(metrics->interval / NT_MILLISECOND));
    else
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
    submit(textfile);
    worker_close(&textfile->worker);
    uv_close((uv_handle_t *)&textfile->timer, NULL);
}
