#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/privileges.h"
#include "daemon/inspector/sandbox.h"
#include "tests/unit/test.h"

static bool refused(long result) {
    return result == -1 && errno == EPERM;
}

/* Returns the number of the first thing that is not as it should be, or zero. */
static int try_everything(int supply_fd, int main_fd, int stray_fd) {
    struct iovec data = {&(char){0}, 1};
    struct stat status;

    if (sandbox_enter(supply_fd, main_fd, NULL) < 0)
        return 1;

    const bool as_it_should[] = {
        refused(open("/dev/null", O_RDONLY | O_CLOEXEC)),
        refused(stat("/", &status)),
        refused(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
        refused(kill(0, 0)),
        refused(execve("/", (char *[]){NULL}, (char *[]){NULL})),
        refused((long)mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        refused(sendmsg(main_fd, &(struct msghdr){.msg_iov = &data, .msg_iovlen = 1}, 0)),
        refused(send(supply_fd, "", 1, 0)),
        send(main_fd, "", 1, 0) == 1,
        close(stray_fd) < 0 && errno == EBADF,
    };
    for (size_t i = 0; i < NT_COUNT(as_it_should); i++)
        if (!as_it_should[i])
            return 2 + (int)i;
    return 0;
}

TEST(sandbox, leaves_only_the_way_to_the_main_process) {
    int fds[2], status;

    CHECK_INT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds), 0);

    pid_t pid = fork();
    if (pid == 0)
        _exit(try_everything(fds[0], fds[1], fcntl(fds[0], F_DUPFD_CLOEXEC, fds[1] + 1)));
    CHECK_INT(waitpid(pid, &status, 0), pid);
    close(fds[0]);
    close(fds[1]);
    CHECK(WIFEXITED(status));
    CHECK_INT(WEXITSTATUS(status), 0);
}

/* Returns the number of the first step that goes wrong, or zero. */
static int try_sockets(void) {
    static const int families[] = {AF_INET, AF_INET6, AF_NETLINK, AF_PACKET};
    nt_error error;

    if (privileges_drop_network(&error) < 0)
        return 1;
    for (size_t i = 0; i < NT_COUNT(families); i++)
        if (socket(families[i], SOCK_DGRAM, 0) >= 0 || errno != EAFNOSUPPORT)
            return 2;
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ? 0 : 3;
}

TEST(sandbox, without_the_network_only_unix_sockets_are_left) {
    pid_t pid = fork();
    int status;

    if (pid == 0)
        _exit(try_sockets());
    CHECK_INT(waitpid(pid, &status, 0), pid);
    CHECK(WIFEXITED(status));
    CHECK_INT(WEXITSTATUS(status), 0);
}
