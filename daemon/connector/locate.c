#include "daemon/connector/locate.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ipc/socket-name.h"
#include "lib/store/file.h"

bool locate_is_socket(int directory_fd, const char *name, struct statx *status) {
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;

    return statx(directory_fd, name, flags, STATX_BASIC_STATS, status) == 0 &&
           S_ISSOCK(status->stx_mode);
}

static int open_in_root(int root_fd, const char *path) {
    struct open_how how = {
        .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    struct statx status;

    if (fd < 0)
        return errno == EACCES || errno == EMFILE || errno == EAGAIN || errno == ENOSYS ? -errno
                                                                                        : -ENOENT;
    if (locate_is_socket(fd, "", &status))
        return fd;
    close(fd);
    return -ENOENT;
}

static int open_named(int proc_fd, int root_fd, const char *tmpdir, uint64_t pid, uint64_t key) {
    char path[IPC_SOCKET_PATH_SIZE];
    char absolute[PATH_MAX + sizeof(path) + 1];

    /* Even a path cut before the name is tried: the runtime binds to whatever is left of it. */
    if (ipc_socket_path(path, tmpdir, (uint32_t)pid, key) < 0)
        snprintf(path, sizeof(path), "%s", tmpdir);
    if (path[0] == '/')
        return open_in_root(root_fd, path);

    ssize_t size = readlinkat(proc_fd, "cwd", absolute, PATH_MAX);
    if (size < 0)
        return -ENOENT;
    snprintf(absolute + size, sizeof(absolute) - (size_t)size, "/%s", path);
    return open_in_root(root_fd, absolute);
}

static int open_by_start_time(int proc_fd, int root_fd, const char *tmpdir, uint64_t pid) {
    int64_t shift = proc_read_offsets(proc_fd).boottime;
    int64_t tick = proc_ticks_to_time(1);
    struct proc_stat stat;

    if (proc_read_stat(proc_fd, &stat) < 0)
        return -ENOENT;

    /* A time namespace shifts the start time that the process sees, and may round it either way. */
    uint64_t key = stat.start_time + (uint64_t)(shift / tick);
    int fd = open_named(proc_fd, root_fd, tmpdir, pid, key);
    if (fd == -ENOENT && shift % tick)
        fd = open_named(proc_fd, root_fd, tmpdir, pid, shift < 0 ? key - 1 : key + 1);
    return fd;
}

int locate_socket(int proc_fd, const struct proc_status *status) {
    NT_CLEANUP(nt_file_close) int root_fd = openat(proc_fd, "root", O_PATH | O_CLOEXEC);
    char *tmpdir;

    if (root_fd < 0)
        return -errno;

    int r = proc_read_variable(proc_fd, "TMPDIR", &tmpdir);
    if (r == 0)
        r = open_by_start_time(proc_fd, root_fd, tmpdir, status->local_id);
    free(tmpdir);
    return r;
}
