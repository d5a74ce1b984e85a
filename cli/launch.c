#include "cli/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/store/file.h"

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL_BASE 128
#define WARDEN_CHECK_MS 1000

struct ending {
    int status;
    int survivors;
};

static _Noreturn void become_command(const launch *child, const private_daemon *daemon,
                                     char **argv) {
    const char *ports = getenv(PORTS_VARIABLE);
    nt_buf value = {0};
    sigset_t none;

    nt_buf_printf(&value, "%s%s%s", ports ? ports : "", ports && *ports ? ";" : "", daemon->port);
    setenv(PORTS_VARIABLE, nt_buf_text(&value), 1);
    if (child->spares_stdout)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv[0], argv);

    int cause = errno;
    cli_warn("cannot run %s: %s", argv[0], strerror(cause));
    _exit(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* A helper that lives on must not keep a pipeline or a terminal waiting. */
static void leave_standard_streams(void) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    signal(SIGPIPE, SIG_IGN);
}

static bool has_children(void) {
    pid_t pid;

    do
        pid = waitpid(-1, NULL, WNOHANG);
    while (pid > 0);
    return pid == 0;
}

static _Noreturn void become_parent(const launch *child, const private_daemon *daemon, char **argv,
                                    int news_fd) {
    struct ending ending = {.status = CLI_FAILED};
    int status = 0;

    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t command = fork();
    if (command == 0)
        become_command(child, daemon, argv);
    leave_standard_streams();
    nt_file_write(news_fd, &command, sizeof(command));
    for (pid_t pid = 0; pid >= 0 && pid != command;)
        pid = wait(&status);
    if (command > 0)
        ending.status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
    ending.survivors = has_children();
    nt_file_write(news_fd, &ending, sizeof(ending));
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

static bool has_closed(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static _Noreturn void become_warden(private_daemon daemon, int recording_fd, int family_fd) {
    char *words[] = {(char *)"--no-auto-attach", (char *)"--socket-dir", daemon.nowhere,
                     (char *)"--diagnostic-port", daemon.port};
    conf_list flags = {words, NT_COUNT(words), NT_COUNT(words)};

    setsid();
    leave_standard_streams();
    nt_file_close(&daemon.notify_fd);
    nt_file_close(&daemon.log_fd);
    daemon.pid = 0;
    /* The recording's own folder may still be in use. */
    snprintf(daemon.traces, sizeof(daemon.traces), "%s/unused", daemon.folder);
    has_closed(recording_fd, -1);

    /* If the recorder was killed, its daemon holds the port a little longer: so try again. */
    bool served = false;
    for (int wait_ms = 0; !has_closed(family_fd, wait_ms); wait_ms = WARDEN_CHECK_MS) {
        if (!private_daemon_listen(&daemon))
            private_daemon_start(&daemon, &flags, NULL);
        served = true;
    }
    private_daemon_stop(&daemon);
    if (served)
        private_daemon_remove(&daemon);
    _exit(0);
}

static pid_t start_warden(launch *child, const private_daemon *daemon, int family[2]) {
    int recording[2];

    if (pipe2(recording, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        close(recording[1]);
        close(family[1]);
        become_warden(*daemon, recording[0], family[0]);
    }
    close(recording[0]);
    child->recording_fd = recording[1];
    return pid;
}

static pid_t start_parent(launch *child, const private_daemon *daemon, char **argv) {
    int news[2];

    if (pipe2(news, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        close(child->recording_fd);
        close(daemon->notify_fd);
        become_parent(child, daemon, argv, news[1]);
    }
    close(news[1]);
    child->news_fd = news[0];
    return pid;
}

int launch_start(launch *child, const private_daemon *daemon, char **argv, bool spare_stdout,
                 nt_error *error) {
    int family[2] = {-1, -1};

    *child = (launch){
        .news_fd = -1, .recording_fd = -1, .spares_stdout = spare_stdout, .status = CLI_FAILED};

    bool started = pipe2(family, O_CLOEXEC) == 0 && start_warden(child, daemon, family) > 0 &&
                   start_parent(child, daemon, argv) > 0;
    int r = started ? 0 : -errno;
    nt_file_close(&family[0]);
    nt_file_close(&family[1]);
    if (started && nt_file_read(child->news_fd, &child->command, sizeof(child->command)) > 0 &&
        child->command > 0)
        return 0;
    *child = (launch){.news_fd = -1, .recording_fd = child->recording_fd, .ended = true};
    return nt_fail_errno(error, r < 0 ? r : -EAGAIN, "cannot start %s", argv[0]);
}

void launch_wait(launch *child) {
    struct ending ending = {.status = CLI_FAILED, .survivors = true};

    nt_file_read(child->news_fd, &ending, sizeof(ending));
    nt_file_close(&child->news_fd);
    child->ended = true;
    child->status = ending.status;
    child->survivors = ending.survivors;
}

void launch_hand_over(launch *child) {
    nt_file_close(&child->recording_fd);
}
