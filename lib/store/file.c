#include "lib/store/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (16 * NT_KIB)

void nt_file_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

int nt_file_open(int directory_fd, const char *name, int flags) {
    int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    struct stat status;

    if (fd < 0)
        return -errno;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(fd);
        return -EINVAL;
    }
    return fd;
}

int nt_file_open_folder_of(const char *path, const char **name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf folder = {0};
    const char *slash = strrchr(path, '/');

    *name = slash ? slash + 1 : path;
    nt_buf_printf(&folder, "%.*s.", (int)(*name - path), path);
    if (folder.failed)
        return -ENOMEM;

    int fd = open(nt_buf_text(&folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

ssize_t nt_file_read(int fd, void *data, size_t size) {
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, data, size));

    return got < 0 ? -errno : got;
}

int nt_file_read_all(int fd, size_t limit, nt_buf *out) {
    for (size_t total = 0; total <= limit;) {
        uint8_t *room = nt_buf_reserve(out, READ_SIZE);

        if (!room)
            return -ENOMEM;
        ssize_t got = nt_file_read(fd, room, READ_SIZE);
        if (got <= 0)
            return (int)got;
        out->size += (size_t)got;
        total += (size_t)got;
    }
    return -E2BIG;
}

int nt_file_write(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

static int write_to_fd(void *fd, const void *data, size_t size) {
    return nt_file_write(*(int *)fd, data, size);
}

nt_sink nt_file_sink(int *fd) {
    return (nt_sink){write_to_fd, fd};
}

int nt_draft_begin(nt_draft *draft, int directory_fd, const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf temporary = {0};

    nt_buf_printf(&temporary, "%s" NT_DRAFT_SUFFIX, name);
    *draft = (nt_draft){-1, directory_fd, name, nt_buf_steal_text(&temporary)};
    if (!draft->temporary)
        return -ENOMEM;

    /* A leftover may belong to another user, or be a link: it is never written through. */
    unlinkat(directory_fd, draft->temporary, 0);
    draft->fd = openat(directory_fd, draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       NT_FILE_MODE);
    return draft->fd < 0 ? -errno : 0;
}

int nt_draft_commit(nt_draft *draft) {
    if (fsync(draft->fd) < 0 ||
        renameat(draft->directory_fd, draft->temporary, draft->directory_fd, draft->name) < 0)
        return -errno;
    nt_file_close(&draft->fd);
    free(draft->temporary);
    draft->temporary = NULL;

    /* Without this, removing the file that the draft supersedes could outlive the rename. */
    if (draft->directory_fd != AT_FDCWD && fsync(draft->directory_fd) < 0 && errno != EINVAL)
        return -errno;
    return 0;
}

void nt_draft_deinit(nt_draft *draft) {
    if (draft->temporary) {
        nt_file_close(&draft->fd);
        unlinkat(draft->directory_fd, draft->temporary, 0);
        free(draft->temporary);
        draft->temporary = NULL;
    }
}

int nt_file_replace(int directory_fd, const char *name, nt_span contents) {
    NT_CLEANUP(nt_draft_deinit) nt_draft draft = {0};
    int r = nt_draft_begin(&draft, directory_fd, name);

    if (r >= 0)
        r = nt_file_write(draft.fd, contents.data, contents.size);
    return r < 0 ? r : nt_draft_commit(&draft);
}
