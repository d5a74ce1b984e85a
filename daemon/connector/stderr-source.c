#include "daemon/connector/stderr-source.h"

#include <linux/major.h>
#include <unistd.h>

#include "daemon/connector/container-log.h"
#include "daemon/connector/journal-tail.h"
#include "daemon/connector/proc.h"
#include "os/now.h"

#define NULL_MINOR 3

/*
 * Where old text is being overwritten, a crash's is new only if the file was written this lately.
 */
#define OVERWRITTEN_WITHIN (2 * NT_SECOND)

void stderr_source_deinit(struct stderr_source *source) {
    log_file_close(&source->file);
    log_file_close(&source->rotated);
    *source = STDERR_SOURCE_NONE;
}

static enum stderr_kind kind_of(const struct statx *status) {
    uint32_t major = status->stx_rdev_major;

    if (S_ISREG(status->stx_mode))
        return STDERR_FILE;
    if (S_ISSOCK(status->stx_mode))
        return STDERR_JOURNAL;
    if (S_ISFIFO(status->stx_mode))
        return STDERR_PIPE;
    if (S_ISCHR(status->stx_mode) && major == MEM_MAJOR && status->stx_rdev_minor == NULL_MINOR)
        return STDERR_NULL;
    if (S_ISCHR(status->stx_mode) && (major == TTY_MAJOR || major == TTYAUX_MAJOR ||
                                      (major >= UNIX98_PTY_SLAVE_MAJOR &&
                                       major < UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT)))
        return STDERR_TERMINAL;
    return STDERR_DEVICE;
}

/* Notes how far the writer has come. Text before the oldest mark is too old to be its crash. */
static void add_mark(struct stderr_source *source, bool is_first) {
    const struct log_file *file = &source->file;
    uint64_t size = file->status.stx_size;
    bool has_position = source->place.kind == STDERR_FILE && !file->appends;
    uint64_t mark = has_position ? file->position : size;
    bool was_emptied = mark < source->marks[STDERR_MARKS - 1];

    source->overwrites = mark < size;
    for (size_t i = 0; i + 1 < STDERR_MARKS; i++)
        source->marks[i] = is_first ? mark : was_emptied ? 0 : source->marks[i + 1];
    source->marks[STDERR_MARKS - 1] = mark;
}

/* Starts over with a new stream, which it takes if it is a regular file. */
static void begin(struct stderr_source *source, struct log_file *stream, int proc_fd, uint64_t pid,
                  uid_t uid) {
    NT_CLEANUP(log_file_close) struct log_file output = {.fd = -1};
    struct proc_stat stat;

    stderr_source_deinit(source);
    source->place.kind = kind_of(&stream->status);
    source->stream = stream->id;
    source->pid = pid;
    source->uid = uid;
    source->started = proc_read_stat(proc_fd, &stat) == 0 ? proc_started_at(&stat) : now();
    if (source->place.kind == STDERR_PIPE) {
        source->place.with_stdout =
            log_file_open_written(&output, proc_fd, STDOUT_FILENO, uid) == 0 &&
            log_file_id_equal(output.id, stream->id);
        container_log_find(source, proc_fd);
    } else if (source->place.kind != STDERR_JOURNAL) {
        log_file_path(stream, source->place.path);
    }
}

void stderr_source_look(struct stderr_source *source, int proc_fd, uint64_t pid, uid_t uid) {
    NT_CLEANUP(log_file_close) struct log_file stream = {.fd = -1};
    int r = log_file_open_written(&stream, proc_fd, STDERR_FILENO, uid);

    if (r < 0) {
        bool is_closed = r == -EBADF || (r == -ENOENT && proc_count_descriptors(proc_fd) > 0);

        if (is_closed)
            stderr_source_deinit(source);
        if (source->place.kind == STDERR_UNSEEN)
            source->place.kind = is_closed                     ? STDERR_CLOSED
                                 : r == -ENOTSUP               ? STDERR_UNPROVEN
                                 : r == -EACCES || r == -EPERM ? STDERR_DENIED
                                                               : STDERR_UNSEEN;
        return;
    }

    bool is_new = !log_file_id_equal(stream.id, source->stream);
    if (is_new)
        begin(source, &stream, proc_fd, pid, uid);
    log_file_close(&source->rotated);
    if (source->place.kind == STDERR_FILE) {
        log_file_close(&source->file);
        source->file = stream;
        stream.fd = -1;
        log_file_path(&source->file, source->place.path);
    } else if (!is_new) {
        container_log_refresh(source);
    }

    /*
     * A plain file's size is not read again: if it had grown since its writer's position was read,
     * the writer would seem to be overwriting it.
     */
    if (source->place.kind == STDERR_FILE ||
        (source->file.fd >= 0 && log_file_stat(&source->file, false) == 0))
        add_mark(source, is_new);
}

void stderr_source_end(struct stderr_source *source, int64_t time) {
    source->ended = time;
    if (source->place.kind != STDERR_FILE)
        return;

    /* If this fails, the read will too, and say why. */
    log_file_stat(&source->file, true);

    const struct statx_timestamp *written = &source->file.status.stx_mtime;
    int64_t age = now_utc() - nt_time_from_ticks(written->tv_sec, 1) - written->tv_nsec;
    source->end = source->file.status.stx_size;
    if (source->overwrites && age > OVERWRITTEN_WITHIN + now() - time)
        source->end = 0;
    log_file_path(&source->file, source->place.path);
}

static int read_files(struct stderr_source *source, size_t limit, int out_fd,
                      struct stderr_tail *tail) {
    int r = log_file_stat(&source->file, true);
    uint64_t until = source->place.kind == STDERR_FILE ? source->end : source->file.status.stx_size;

    /* A file that has shrunk since the last look was emptied, so all of it is new. */
    uint64_t from = until < source->marks[STDERR_MARKS - 1] ? 0 : source->marks[0];
    tail->file = source->file.id;
    tail->overwrites = source->overwrites;
    tail->cut = until - from > limit;
    if (tail->cut && source->overwrites)
        until = from + limit;
    else if (tail->cut)
        from = until - limit;
    tail->offset = from;

    if (r == 0 && !tail->cut && source->rotated.fd >= 0 &&
        log_file_stat(&source->rotated, true) == 0) {
        uint64_t end = source->rotated.status.stx_size;
        uint64_t whole = end - NT_MIN(source->rotated_mark, end);
        uint64_t size = NT_MIN(whole, limit - (until - from));

        tail->cut = size < whole;
        tail->offset -= size;
        r = log_file_copy(&source->rotated, end - size, end, out_fd);
    }
    return r < 0 ? r : log_file_copy(&source->file, from, until, out_fd);
}

int stderr_source_read(struct stderr_source *source, size_t limit, int out_fd,
                       struct stderr_tail *tail) {
    container_log_refresh(source);
    if (source->place.kind == STDERR_JOURNAL || source->place.kind == STDERR_CONTAINER_JOURNAL)
        return journal_tail_read(source, limit, out_fd, tail);
    return source->file.fd < 0 ? -ENOENT : read_files(source, limit, out_fd, tail);
}
