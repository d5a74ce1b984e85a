#include "daemon/spool/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/nettrace/format.h"
#include "lib/store/file.h"

#define FOLDER_MODE 0750
#define PARENT_MODE 0755

static int open_and_lock(struct folder *folder, nt_error *error) {
    for (char *slash = folder->path; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = 0;
        mkdir(folder->path, PARENT_MODE);
        *slash = '/';
    }
    if (mkdir(folder->path, FOLDER_MODE) < 0 && errno != EEXIST)
        return nt_fail_errno(error, -errno, "cannot create %s", folder->path);

    int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return nt_fail_errno(error, -errno, "cannot open %s", folder->path);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        close(fd);
        return nt_fail(error, -EBUSY,
                       "another nettraced is writing to %s; give each its own folder",
                       folder->path);
    }
    nt_file_close(&folder->fd);
    folder->fd = fd;
    return 0;
}

static char *absolute(const char *path) {
    char *working = *path == '/' ? NULL : getcwd(NULL, 0);
    nt_buf whole = {0};

    if (!working)
        return strdup(path);
    nt_buf_printf(&whole, "%s/%s", strcmp(working, "/") == 0 ? "" : working, path);
    free(working);
    return nt_buf_steal_text(&whole);
}

int folder_open(struct folder *folder, const char *path, nt_error *error) {
    *folder =
        (struct folder){.path = strdup(path), .full_path = absolute(path), .fd = -1, .file_fd = -1};
    return folder->path && folder->full_path ? open_and_lock(folder, error) : nt_fail_memory(error);
}

void folder_close(struct folder *folder) {
    free(folder->full_path);
    folder->full_path = NULL;
    if (!folder->path)
        return;
    nt_file_close(&folder->file_fd);
    nt_file_close(&folder->fd);
    free(folder->unfinished.items);
    free(folder->unsummarized.items);
    free(folder->path);
    folder->path = NULL;
}

int folder_keep_sequence(int fd, uint64_t sequence) {
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64 "\n", sequence);
    return nt_file_replace(fd, FOLDER_SEQUENCE_FILE, nt_span_of(text));
}

/* Without memory to note it, the file waits for the next start. */
static void retry_later(struct folder *folder, struct unfinished unfinished) {
    (void)NT_ARRAY_PUSH(&folder->unfinished, unfinished);
}

/* Without memory to note it, the trace stays without a summary. */
static void note_finished(struct folder *folder, const struct unfinished *unfinished) {
    if (unfinished->summarize)
        (void)NT_ARRAY_PUSH(&folder->unsummarized, unfinished->stem);
}

static int recover(struct folder *folder, const struct unfinished *unfinished, nt_error *error) {
    int r = recovery_finish(folder->path, folder->fd, unfinished, error);

    if (r == 0)
        note_finished(folder, unfinished);
    return r;
}

static void take_over(struct folder *folder, const nt_spool_entry *entry, bool summaries) {
    struct unfinished unfinished = {.stem = entry->stem,
                                    .summarize = summaries && !entry->stem.heap};
    char name[NT_SPOOL_NAME_SIZE];
    char draft[NT_SPOOL_NAME_SIZE + sizeof(NT_DRAFT_SUFFIX)];
    nt_error error;

    folder->last_sequence = NT_MAX(folder->last_sequence, entry->stem.sequence);
    for (nt_spool_kind kind = NT_SPOOL_TRACE; kind < NT_SPOOL_KINDS; kind++) {
        snprintf(draft, sizeof(draft), "%s" NT_DRAFT_SUFFIX,
                 nt_spool_name(&entry->stem, kind, name));
        unlinkat(folder->fd, draft, 0);
    }
    if (!entry->files[NT_SPOOL_PART].exists || nt_spool_finished(entry))
        return;
    folder->was_left_open = true;
    if (recover(folder, &unfinished, &error) < 0) {
        log_warning("%s/%s was left unfinished, and stays so for now: %s", folder->path,
                    nt_spool_name(&entry->stem, NT_SPOOL_PART, name), error.message);
        retry_later(folder, unfinished);
    }
}

void folder_retry_unfinished(struct folder *folder) {
    struct unfinished *items = folder->unfinished.items;
    nt_error error;

    while (folder->unfinished.count) {
        struct unfinished first = items[0];
        int r = recover(folder, &first, &error);

        /* A file that can never be finished must not hold up the others. */
        memmove(items, items + 1, --folder->unfinished.count * sizeof(*items));
        if (r < 0 && r != -ENOENT) {
            retry_later(folder, first);
            return;
        }
    }
}

void folder_retry_summaries(struct folder *folder) {
    nt_stem *items = folder->unsummarized.items;

    while (folder->unsummarized.count && recovery_summarize(folder->path, folder->fd, items) == 0)
        memmove(items, items + 1, --folder->unsummarized.count * sizeof(*items));
}

int folder_prepare(struct folder *folder, bool summaries, nt_error *error) {
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};

    if (faccessat(folder->fd, ".", W_OK | X_OK, AT_EACCESS) < 0 && errno == EACCES)
        return nt_fail(error, -EACCES,
                       "cannot write to %s: it must belong to the daemon's user, since the daemon "
                       "gives up root's powers",
                       folder->path);

    NT_CLEANUP(nt_file_close) int fd = nt_file_open(folder->fd, FOLDER_SEQUENCE_FILE, O_NOFOLLOW);
    char sequence[24] = {0};
    if (fd >= 0)
        nt_file_read(fd, sequence, sizeof(sequence) - 1);
    folder->last_sequence = strtoull(sequence, NULL, 10);

    int r = nt_spool_list(folder->path, &listing, error);
    for (size_t i = 0; r >= 0 && i < listing.count; i++)
        take_over(folder, &listing.items[i], summaries);
    for (size_t i = listing.count; r >= 0 && i-- && !folder->last_written;)
        if (!listing.items[i].stem.heap)
            folder->last_written = recovery_last_event(folder->path, folder->fd, &listing.items[i]);
    return NT_MIN(r, 0);
}

/* The folder may be deleted, renamed or mounted over. Readers go by its path, so we must too. */
static bool has_moved(const struct folder *folder) {
    struct stat ours, named;

    if (fstat(folder->fd, &ours) < 0)
        return false;
    if (stat(folder->path, &named) < 0)
        return errno == ENOENT;
    return ours.st_dev != named.st_dev || ours.st_ino != named.st_ino;
}

static int create_part(struct folder *folder, nt_error *error) {
    char name[NT_SPOOL_NAME_SIZE];
    int r = has_moved(folder) ? open_and_lock(folder, error) : 0;

    if (r < 0)
        return r;
    nt_spool_name(&folder->stem, NT_SPOOL_PART, name);

    int fd = openat(folder->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, NT_FILE_MODE);
    if (fd < 0)
        return nt_fail_errno(error, -errno, "cannot create %s/%s", folder->path, name);
    return fd;
}

int folder_begin_file(struct folder *folder, const nt_stem *stem, bool summary, nt_error *error) {
    folder->stem = *stem;
    folder->summary_due = summary;
    folder->size = 0;

    int fd = create_part(folder, error);
    folder->file_fd = NT_MAX(fd, -1);
    return NT_MIN(fd, 0);
}

static int fail_file(const struct folder *folder, nt_error *error, int code, const char *verb) {
    char name[NT_SPOOL_NAME_SIZE];

    return nt_fail_errno(error, code, "cannot %s %s/%s", verb, folder->path,
                         nt_spool_name(&folder->stem, NT_SPOOL_PART, name));
}

static int copy_contents(int from, int to, uint64_t size) {
    uint8_t data[64 * NT_KIB];
    int r = 0;

    for (uint64_t offset = 0; r == 0 && offset < size;) {
        ssize_t got = pread(from, data, NT_MIN(sizeof(data), size - offset), (off_t)offset);

        if (got <= 0)
            return got < 0 ? -errno : -EIO;
        r = nt_file_write(to, data, (size_t)got);
        offset += (uint64_t)got;
    }
    return r;
}

/* If the file or its folder has been deleted under us, what we wrote is still there to be saved. */
static int restore_if_deleted(struct folder *folder, nt_error *error) {
    char name[NT_SPOOL_NAME_SIZE];
    struct stat status;

    if (fstat(folder->file_fd, &status) < 0 || status.st_nlink > 0)
        return 0;

    int fd = create_part(folder, error);
    if (fd < 0)
        return fd;

    int r = copy_contents(folder->file_fd, fd, folder->size);
    if (r < 0) {
        unlinkat(folder->fd, nt_spool_name(&folder->stem, NT_SPOOL_PART, name), 0);
        close(fd);
        return fail_file(folder, error, r, "restore the deleted");
    }
    close(folder->file_fd);
    folder->file_fd = fd;
    return 0;
}

int folder_append(struct folder *folder, nt_span blocks, nt_error *error) {
    int r = restore_if_deleted(folder, error);
    if (r == 0 && (r = nt_file_write(folder->file_fd, blocks.data, blocks.size)) < 0)
        fail_file(folder, error, r, "write");
    if (r == 0)
        folder->size += blocks.size;
    else
        folder_finish_file(folder, false, NULL);
    return r;
}

int folder_write_summary(struct folder *folder, nt_span lines, nt_error *error) {
    char name[NT_SPOOL_NAME_SIZE];
    int r =
        nt_file_replace(folder->fd, nt_spool_name(&folder->stem, NT_SPOOL_SUMMARY, name), lines);

    folder->summary_due = r < 0;
    return r < 0 ? nt_fail_errno(error, r, "cannot write %s/%s", folder->path, name) : 0;
}

/* On a full disk this goes where the failed write has already taken room, so it comes first. */
static int write_end_marker(const struct folder *folder) {
    static const uint8_t marker[NT_V6_BLOCK_HEADER_SIZE];
    ssize_t size = pwrite(folder->file_fd, marker, sizeof(marker), (off_t)folder->size);

    if (size != sizeof(marker))
        return size < 0 ? -errno : -ENOSPC;
    return ftruncate(folder->file_fd, (off_t)(folder->size + sizeof(marker))) < 0 ? -errno : 0;
}

static int publish(struct folder *folder, bool ended, nt_error *error) {
    char part[NT_SPOOL_NAME_SIZE];
    char name[NT_SPOOL_NAME_SIZE];

    nt_spool_name(&folder->stem, NT_SPOOL_PART, part);
    nt_spool_name(&folder->stem, NT_SPOOL_TRACE, name);
    if (!folder->size)
        return unlinkat(folder->fd, part, 0) < 0 ? fail_file(folder, error, -errno, "remove") : 0;

    int r = ended ? 0 : write_end_marker(folder);
    if (r == 0 && (fsync(folder->file_fd) < 0 || renameat(folder->fd, part, folder->fd, name) < 0 ||
                   fsync(folder->fd) < 0))
        r = -errno;
    return r < 0 ? fail_file(folder, error, r, "finish") : 0;
}

int folder_finish_file(struct folder *folder, bool ended, nt_error *error) {
    struct unfinished unfinished = {
        .stem = folder->stem, .size = folder->size, .own = true, .summarize = folder->summary_due};

    if (folder->file_fd < 0)
        return 0;

    int r = restore_if_deleted(folder, error);
    if (r == 0)
        r = publish(folder, ended, error);
    if (r < 0)
        retry_later(folder, unfinished);
    else if (folder->size)
        note_finished(folder, &unfinished);
    nt_file_close(&folder->file_fd);
    return r;
}
