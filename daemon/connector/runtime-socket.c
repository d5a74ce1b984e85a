#include "daemon/connector/runtime-socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "ipc/socket-name.h"
#include "lib/store/file.h"

bool runtime_socket_stat(int directory_fd, const char *name, struct statx *status) {
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;

    return statx(directory_fd, name, flags, STATX_BASIC_STATS, status) == 0 &&
           S_ISSOCK(status->stx_mode);
}

static int open_socket(int proc_fd, const char *tmpdir, uint64_t pid, uint64_t key) {
    char path[IPC_SOCKET_PATH_SIZE];
    struct statx status;

    /*
     * Even a path cut before the name is tried: the runtime binds to whatever is left of it. On
     * .NET 10, a TMPDIR of 92 bytes still gives a socket, and one of 95 does not.
     */
    if (ipc_socket_path(path, tmpdir, (uint32_t)pid, key) < 0)
        snprintf(path, sizeof(path), "%s", tmpdir);

    int fd = proc_open_path(proc_fd, path);
    if (fd < 0 || runtime_socket_stat(fd, "", &status))
        return fd;
    close(fd);
    return -ENOENT;
}

int runtime_socket_locate(int proc_fd, const struct proc_status *status) {
    int64_t shift = proc_read_offsets(proc_fd).boottime;
    int64_t tick = proc_ticks_to_time(1);
    struct proc_stat stat;
    char *tmpdir;

    int r = proc_read_variable(proc_fd, "TMPDIR", &tmpdir);
    if (r == 0 && proc_read_stat(proc_fd, &stat) < 0)
        r = -ENOENT;
    if (r == 0) {
        /* A time namespace shifts the start time that the process sees, and rounds either way. */
        uint64_t key = stat.start_time + (uint64_t)(shift / tick);

        r = open_socket(proc_fd, tmpdir, status->local_id, key);
        if (r == -ENOENT && shift % tick)
            r = open_socket(proc_fd, tmpdir, status->local_id, shift < 0 ? key - 1 : key + 1);
    }
    free(tmpdir);
    return r;
}

int runtime_socket_peer(int connection, struct ucred *peer) {
    socklen_t size = sizeof(*peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0 ? -errno : 0;
}

static int connect_to_anyone(int socket_fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        listener_refuse_descriptors(fd);
    /* This also escapes the limit on the length of a socket's path. */
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", socket_fd);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;

    int r = -errno;
    nt_file_close(&fd);
    return r;
}

int runtime_socket_connect(int socket_fd, uint64_t pid) {
    int fd = connect_to_anyone(socket_fd);
    struct ucred peer;

    if (fd >= 0 && (runtime_socket_peer(fd, &peer) < 0 || (uint64_t)peer.pid != pid)) {
        close(fd);
        return -EPERM;
    }
    return fd;
}

int runtime_socket_knock(int socket_fd, uint64_t pid) {
    int fd = pid ? runtime_socket_connect(socket_fd, pid) : connect_to_anyone(socket_fd);

    /* A runtime serves nobody else while a connection stays silent. */
    if (fd >= 0)
        shutdown(fd, SHUT_WR);
    return fd;
}
