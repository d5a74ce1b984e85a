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
#define PORT_CHECK_MS 1000

struct command_end {
    int status;
    int survivors;
};

static _Noreturn void exec_command(const launch *child, const private_daemon *daemon, char **argv) {
    const char *ports = getenv(PORTS_VARIABLE);
    nt_buf value = {0};
    sigset_t none;

    nt_buf_printf(&value, "%s%s%s", ports ? ports : "", ports && *ports ? ";" : "", daemon->port);
    setenv(PORTS_VARIABLE, nt_buf_text(&value), 1);
    if (child->stdout_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv[0], argv);

    int cause = errno;
    cli_warn("cannot run %s: %s", argv[0], strerror(cause));
    _exit(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/* A process that outlives `record` must not keep its pipeline or terminal open. */
static void detach_standard_streams(void) {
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

static _Noreturn void run_reaper(const launch *child, const private_daemon *daemon, char **argv,
                                 int status_fd) {
    struct command_end end = {.status = CLI_FAILED};
    int status = 0;

    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t command = fork();
    if (command == 0)
        exec_command(child, daemon, argv);
    detach_standard_streams();
    nt_file_write(status_fd, &command, sizeof(command));
    for (pid_t pid = 0; pid >= 0 && pid != command;)
        pid = wait(&status);
    if (command > 0)
        end.status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
    end.survivors = has_children();
    nt_file_write(status_fd, &end, sizeof(end));
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

static bool has_closed(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static _Noreturn void run_port_holder(private_daemon daemon, int recording_fd, int descendants_fd) {
    char *words[] = {(char *)"--no-auto-attach", (char *)"--socket-dir", daemon.empty_folder,
                     (char *)"--diagnostic-port", daemon.port};
    conf_list flags = {words, NT_COUNT(words), NT_COUNT(words)};

    setsid();
    detach_standard_streams();
    nt_file_close(&daemon.notify_fd);
    nt_file_close(&daemon.log_fd);
    daemon.pid = 0;
    /* The recording's own folder may still be in use. */
    snprintf(daemon.traces, sizeof(daemon.traces), "%s/unused", daemon.folder);
    has_closed(recording_fd, -1);

    /* If `record` was killed, its daemon holds the port a little longer, so a start is retried. */
    bool served = false;
    for (int wait_ms = 0; !has_closed(descendants_fd, wait_ms); wait_ms = PORT_CHECK_MS) {
        if (!private_daemon_poll(&daemon))
            private_daemon_start(&daemon, &flags, NULL);
        served = true;
    }
    private_daemon_stop(&daemon);
    if (served)
        private_daemon_remove(&daemon);
    _exit(0);
}

static pid_t start_port_holder(launch *child, const private_daemon *daemon, int descendants[2]) {
    int recording[2];

    if (pipe2(recording, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        close(recording[1]);
        close(descendants[1]);
        run_port_holder(*daemon, recording[0], descendants[0]);
    }
    close(recording[0]);
    child->recording_fd = recording[1];
    return pid;
}

static pid_t start_reaper(launch *child, const private_daemon *daemon, char **argv) {
    int status_pipe[2];

    if (pipe2(status_pipe, O_CLOEXEC) < 0)
        return -1;

    pid_t pid = fork();
    if (pid == 0) {
        close(child->recording_fd);
        close(daemon->notify_fd);
        run_reaper(child, daemon, argv, status_pipe[1]);
    }
    close(status_pipe[1]);
    child->status_fd = status_pipe[0];
    return pid;
}

int launch_start(launch *child, const private_daemon *daemon, char **argv, bool stdout_to_stderr,
                 nt_error *error) {
    int descendants[2] = {-1, -1};

    *child = (launch){.status_fd = -1,
                      .recording_fd = -1,
                      .stdout_to_stderr = stdout_to_stderr,
                      .status = CLI_FAILED};

    bool started = pipe2(descendants, O_CLOEXEC) == 0 &&
                   start_port_holder(child, daemon, descendants) > 0 &&
                   start_reaper(child, daemon, argv) > 0;
    int r = started ? 0 : -errno;
    nt_file_close(&descendants[0]);
    nt_file_close(&descendants[1]);
    if (started && nt_file_read(child->status_fd, &child->command, sizeof(child->command)) > 0 &&
        child->command > 0)
        return 0;
    *child = (launch){.status_fd = -1, .recording_fd = child->recording_fd, .ended = true};
    return nt_fail_errno(error, r < 0 ? r : -EAGAIN, "cannot start %s", argv[0]);
}

void launch_wait(launch *child) {
    struct command_end end = {.status = CLI_FAILED, .survivors = true};

    nt_file_read(child->status_fd, &end, sizeof(end));
    nt_file_close(&child->status_fd);
    child->ended = true;
    child->status = end.status;
    child->survivors = end.survivors;
}

void launch_release_port(launch *child) {
    nt_file_close(&child->recording_fd);
}
