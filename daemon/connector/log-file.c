#include "daemon/connector/log-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/connector/proc.h"
#include "lib/store/file.h"

#define COPY_SIZE (64 * NT_KIB)

struct descriptor_info {
    uint64_t position, flags, mount, inode;
    bool has_inode; /* Linux tells it from 5.14 on. */
};

void log_file_close(struct log_file *file) {
    nt_file_close(&file->fd);
    *file = (struct log_file){.fd = -1};
}

int log_file_stat(struct log_file *file, bool exact) {
    int flags = AT_EMPTY_PATH | (exact ? 0 : AT_STATX_DONT_SYNC);

    return statx(file->fd, "", flags, STATX_BASIC_STATS, &file->status) < 0 ? -errno : 0;
}

int log_file_adopt(struct log_file *file, int fd) {
    *file = (struct log_file){.fd = fd, .appends = true};

    int r = fd < 0 ? fd : log_file_stat(file, false);
    if (r < 0)
        log_file_close(file);
    else
        file->id = (struct log_file_id){
            makedev(file->status.stx_dev_major, file->status.stx_dev_minor), file->status.stx_ino};
    return r;
}

static int read_info(int folder_fd, const char *folder, uint64_t descriptor,
                     struct descriptor_info *info) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    char name[64];

    snprintf(name, sizeof(name), "%sfdinfo/%" PRIu64, folder, descriptor);

    int r = proc_read_whole(folder_fd, name, &file);
    const char *text = nt_buf_text(&file);
    const char *flags = strstr(text, "\nflags:");
    if (r < 0 || !flags || !proc_find_number(text, "pos:", &info->position) ||
        !proc_find_number(text, "mnt_id:", &info->mount))
        return r < 0 ? r : -ENOENT;
    info->flags = strtoull(flags + strlen("\nflags:"), NULL, 8);
    info->has_inode = proc_find_number(text, "ino:", &info->inode);
    return 0;
}

/* The process can swap its descriptor between two looks, so the flags must be this very file's. */
static int check_written(struct log_file *file, int proc_fd, uint64_t descriptor, uid_t uid) {
    struct descriptor_info theirs = {0}, ours = {0};
    int r = read_info(proc_fd, "", descriptor, &theirs);

    if (r == 0)
        r = read_info(AT_FDCWD, "/proc/self/", (uint64_t)file->fd, &ours);
    if (r < 0)
        return r;

    uint64_t access = theirs.flags & O_ACCMODE;
    if ((access != O_WRONLY && access != O_RDWR) || (theirs.flags & O_PATH) ||
        theirs.mount != ours.mount || theirs.inode != ours.inode)
        return -EBADF;
    if (!theirs.has_inode && S_ISREG(file->status.stx_mode) && file->status.stx_uid != uid)
        return -ENOTSUP;
    file->position = theirs.position;
    file->appends = theirs.flags & O_APPEND;
    return 0;
}

int log_file_open_written(struct log_file *file, int proc_fd, uint64_t descriptor, uid_t uid) {
    char name[32];

    snprintf(name, sizeof(name), "fd/%" PRIu64, descriptor);

    int fd = openat(proc_fd, name, O_PATH | O_CLOEXEC);
    int r = log_file_adopt(file, fd < 0 ? -errno : fd);
    if (r == 0)
        r = check_written(file, proc_fd, descriptor, uid);
    if (r < 0)
        log_file_close(file);
    return r;
}

int log_file_copy(const struct log_file *file, uint64_t from, uint64_t until, int out_fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf buffer = {0};

    if (from >= until || !S_ISREG(file->status.stx_mode))
        return 0;

    NT_CLEANUP(nt_file_close) int fd = proc_reopen(file->fd);
    uint8_t *room = nt_buf_reserve(&buffer, COPY_SIZE);
    int r = fd < 0 ? fd : room ? 0 : -ENOMEM;
    while (r == 0 && from < until) {
        ssize_t size = pread(fd, room, (size_t)NT_MIN(until - from, COPY_SIZE), (off_t)from);

        if (size <= 0)
            return size < 0 ? -errno : 0;
        r = nt_file_write(out_fd, room, (size_t)size);
        from += (uint64_t)size;
    }
    return r;
}

void log_file_path(const struct log_file *file, char path[static STDERR_PATH_SIZE]) {
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", file->fd);

    ssize_t size = readlink(link, path, STDERR_PATH_SIZE - 1);
    path[NT_MAX(size, 0)] = 0;
}
