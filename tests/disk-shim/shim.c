/*
 * For LD_PRELOAD: a disk that fails on cue, under the folder that DISK_SHIM names. The cue is the
 * target of the symbolic link FOLDER.fault. Syncs and renames that succeed are listed in
 * FOLDER.log.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STALL_POLL_US 10000

/* The C library's names, without its declarations. */
ssize_t shim_write(int fd, const void *data, size_t size) __asm__("write");
ssize_t shim_pwrite(int fd, const void *data, size_t size, off_t offset) __asm__("pwrite");
int shim_fsync(int fd) __asm__("fsync");
int shim_renameat(int from_fd, const char *from, int to_fd, const char *to) __asm__("renameat");
int shim_unlinkat(int fd, const char *name, int flags) __asm__("unlinkat");

static const struct {
    const char *cue;
    int error;
    bool only_syncs;
} faults[] = {
    {"read-only", EROFS, false},
    {"failing", EIO, false},
    {"failing-sync", EIO, true},
};

static void read_link(const char *link, char target[PATH_MAX]) {
    ssize_t size = readlink(link, target, PATH_MAX - 1);
    target[size < 0 ? 0 : size] = 0;
}

static bool is_on_disk(int fd, char path[PATH_MAX]) {
    const char *folder = getenv("DISK_SHIM");
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    read_link(link, path);
    return folder && strncmp(path, folder, strlen(folder)) == 0;
}

static bool is_cue(const char *cue) {
    char link[PATH_MAX];
    char target[PATH_MAX];

    snprintf(link, sizeof(link), "%s.fault", getenv("DISK_SHIM"));
    read_link(link, target);
    return strcmp(target, cue) == 0;
}

/* Sets errno if so. */
static bool fails(int fd, bool syncs) {
    char path[PATH_MAX];

    if (!is_on_disk(fd, path))
        return false;
    while (is_cue("stalled"))
        usleep(STALL_POLL_US);
    for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++) {
        if ((syncs || !faults[i].only_syncs) && is_cue(faults[i].cue)) {
            errno = faults[i].error;
            return true;
        }
    }
    return false;
}

static int logged(long result, const char *call, int fd, const char *name) {
    char path[PATH_MAX];
    char log[PATH_MAX];

    if (result < 0 || !is_on_disk(fd, path))
        return (int)result;
    snprintf(log, sizeof(log), "%s.log", getenv("DISK_SHIM"));

    FILE *file = fopen(log, "ae");
    if (file) {
        fprintf(file, "%s %s\n", call, name ? name : strrchr(path, '/') + 1);
        fclose(file);
    }
    return 0;
}

ssize_t shim_write(int fd, const void *data, size_t size) {
    return fails(fd, false) ? -1 : syscall(SYS_write, fd, data, size);
}

ssize_t shim_pwrite(int fd, const void *data, size_t size, off_t offset) {
    return fails(fd, false) ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int shim_fsync(int fd) {
    return fails(fd, true) ? -1 : logged(syscall(SYS_fsync, fd), "sync", fd, NULL);
}

int shim_renameat(int from_fd, const char *from, int to_fd, const char *to) {
    if (fails(to_fd, false))
        return -1;
    return logged(syscall(SYS_renameat2, from_fd, from, to_fd, to, 0), "rename", to_fd, to);
}

int shim_unlinkat(int fd, const char *name, int flags) {
    return fails(fd, false) ? -1 : (int)syscall(SYS_unlinkat, fd, name, flags);
}
