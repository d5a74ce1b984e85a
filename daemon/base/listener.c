#include "daemon/base/listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/store/file.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

void listener_refuse_descriptors(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int));
}

static bool is_stale(const struct sockaddr_un *address) {
    NT_CLEANUP(nt_file_close)
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct stat status;

    return fd >= 0 && lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
           errno == ECONNREFUSED;
}

/* The mode is set through the umask, since a chmod by name could be raced onto another file. */
static int bind_with_mode(int fd, const struct sockaddr_un *address, mode_t mode) {
    mode_t previous = umask(~mode & 0777);
    int r = bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ? -errno : 0;

    umask(previous);
    return r;
}

int listener_open(const char *path, mode_t mode, nt_error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof(address.sun_path))
        return nt_fail(error, -ENAMETOOLONG,
                       "%s is longer than the %zu bytes a socket's path can have", path,
                       sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, strlen(path));
    if (is_stale(&address))
        unlink(path);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int r = fd < 0 ? -errno : bind_with_mode(fd, &address, mode);
    if (r == 0)
        listener_refuse_descriptors(fd);
    if (r == 0 && listen(fd, SOMAXCONN) < 0)
        r = -errno;
    if (r == 0)
        return fd;
    nt_file_close(&fd);
    return nt_fail_errno(error, r, "cannot listen on %s", path);
}
