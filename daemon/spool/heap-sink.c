#include "daemon/spool/heap-sink.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/store/file.h"

/* While a client does not read, the thread looks this often whether it has been given up. */
#define SOCKET_WAIT_MS 100

static int send_blocks(struct heap_sink *sink, nt_span blocks, nt_error *error) {
    for (size_t done = 0; done < blocks.size && !sink->failed;) {
        ssize_t sent = send(sink->to.socket, blocks.data + done, blocks.size - done,
                            MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = sink->to.socket, .events = POLLOUT}, 1, SOCKET_WAIT_MS);
        else
            return nt_fail_errno(error, -errno, "cannot send it to the client");
    }
    return 0;
}

static int append_to_file(struct heap_sink *sink, nt_span blocks, nt_error *error) {
    char part[NT_SPOOL_NAME_SIZE];

    nt_spool_name(&sink->to.stem, NT_SPOOL_PART, part);
    if (sink->folder_fd < 0)
        sink->folder_fd = open(sink->to.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sink->folder_fd >= 0 && sink->fd < 0)
        sink->fd =
            openat(sink->folder_fd, part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NT_FILE_MODE);

    int r = sink->fd < 0 ? -errno : nt_file_write(sink->fd, blocks.data, blocks.size);
    return r < 0 ? nt_fail_errno(error, r, "cannot write %s/%s", sink->to.directory, part) : 0;
}

static void run_write(struct worker_job *job) {
    struct heap_write *write = NT_CONTAINER_OF(job, struct heap_write, job);
    struct heap_sink *sink = write->sink;

    if (sink->failed)
        return;
    write->status = (sink->to.socket < 0 ? append_to_file : send_blocks)(
        sink, nt_buf_span(&write->blocks), &write->error);
    if (write->status < 0)
        sink->failed = true;
}

/* The pin comes first, or retention could take the file in between. */
static int publish(struct heap_sink *sink, const char *part, nt_error *error) {
    char name[NT_SPOOL_NAME_SIZE];
    char reason[HEAP_PIN_SIZE + 1];

    snprintf(reason, sizeof(reason), "%s\n", sink->to.pin);
    if (*sink->to.pin)
        nt_file_replace(sink->folder_fd, nt_spool_name(&sink->to.stem, NT_SPOOL_PIN, name),
                        nt_span_of(reason));
    nt_spool_name(&sink->to.stem, NT_SPOOL_TRACE, name);
    if (fsync(sink->fd) < 0 || renameat(sink->folder_fd, part, sink->folder_fd, name) < 0 ||
        fsync(sink->folder_fd) < 0)
        return nt_fail_errno(error, -errno, "cannot finish %s/%s", sink->to.directory, part);
    return 0;
}

static void run_end(struct worker_job *job) {
    struct heap_sink *sink = NT_CONTAINER_OF(job, struct heap_sink, last.job);
    bool failed = sink->failed;
    char part[NT_SPOOL_NAME_SIZE];

    if (sink->fd >= 0) {
        nt_spool_name(&sink->to.stem, NT_SPOOL_PART, part);
        if (failed || (sink->last.status = publish(sink, part, &sink->last.error)) < 0)
            unlinkat(sink->folder_fd, part, 0);
    }
    nt_file_close(&sink->fd);
    nt_file_close(&sink->folder_fd);
    nt_file_close(&sink->to.socket);
    free(sink->to.directory);
}

static void on_done(struct worker_job *job) {
    struct heap_write *write = NT_CONTAINER_OF(job, struct heap_write, job);
    struct heap_sink *sink = write->sink;

    if (write->status < 0)
        heap_sink_fail(sink, write->status, write->error.message);
    sink->queued -= write->blocks.size;
    sink->written += write->blocks.size;
    nt_buf_deinit(&write->blocks);
    if (write != &sink->last)
        free(write);
}

int heap_sink_begin(struct heap_sink *sink, uv_loop_t *loop, const struct heap_destination *to) {
    int r = worker_is_open(&sink->worker) ? 0 : worker_open(&sink->worker, loop, 1);

    if (r < 0)
        return r;
    sink->to = *to;
    sink->folder_fd = sink->fd = -1;
    sink->written = 0;
    sink->status = 0;
    sink->failed = false;
    return 0;
}

void heap_sink_write(struct heap_sink *sink, nt_buf *blocks) {
    if (sink->queued + blocks->size > HEAP_SINK_QUEUE_MAX)
        heap_sink_fail(sink, -ENOBUFS, "it came faster than it could be written");
    if (sink->to.size_max && sink->written + sink->queued + blocks->size > sink->to.size_max)
        heap_sink_fail(sink, -EFBIG,
                       "its file outgrew the spool's room; write it elsewhere with -o");

    struct heap_write *write = sink->status == 0 ? malloc(sizeof(*write)) : NULL;
    if (!write) {
        heap_sink_fail(sink, -ENOMEM, "the daemon is out of memory");
        nt_buf_deinit(blocks);
        return;
    }
    *write = (struct heap_write){{.run = run_write, .done = on_done}, sink, .blocks = *blocks};
    sink->queued += blocks->size;
    *blocks = (nt_buf){0};
    worker_submit(&sink->worker, &write->job);
}

void heap_sink_fail(struct heap_sink *sink, int status, const char *message) {
    if (sink->status == 0)
        sink->status = nt_fail(&sink->error, status, "%s", message);
    sink->failed = true;
}

void heap_sink_end(struct heap_sink *sink) {
    sink->last = (struct heap_write){{.run = run_end, .done = on_done}, .sink = sink};
    worker_submit(&sink->worker, &sink->last.job);
}

void heap_sink_deinit(struct heap_sink *sink) {
    worker_close(&sink->worker);
}
