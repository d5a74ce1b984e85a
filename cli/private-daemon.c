#include "cli/private-daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/store/file.h"
#include "lib/store/names.h"

#define FOLDER_NAME "/nettrace-XXXXXX"
#define LOG_SIZE_MAX NT_MIB

/*
 * Whoever asks for a trace wants all of it, so nothing is rotated, deleted or shed. A process
 * whose memory cannot be read gives its names in a rundown at the end, as under dotnet-trace. An
 * ordinary user gets CPU samples in the one way that the kernel allows, although it costs more.
 */
static const char *const fixed_flags[] = {
    "--config=/dev/null",
    "--set=control.socket=",
    "--max-size=64G",
    "--max-age=off",
    "--keep-size=off",
    "--set=output.keep_time=off",
    "--set=output.min_free=off",
    "--set=output.summaries=no",
    "--set=limits.rate=off",
    "--set=limits.exception_rate=off",
    "--set=discovery.rundown=end",
    "--set=cpu.per_thread=yes",
};

static struct sockaddr_un notify_address(const private_daemon *daemon) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/notify", daemon->folder);
    return address;
}

static int open_channels(private_daemon *daemon) {
    struct sockaddr_un address = notify_address(daemon);

    daemon->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    daemon->log_fd = memfd_create("log", MFD_CLOEXEC);
    if (daemon->notify_fd < 0 || daemon->log_fd < 0 ||
        bind(daemon->notify_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        chmod(address.sun_path, 0600) < 0 || mkdir(daemon->empty_folder, 0700) < 0)
        return -errno;
    /* The command may change its user, and must still reach the port. */
    return chmod(daemon->folder, 0711) < 0 ? -errno : 0;
}

int private_daemon_init(private_daemon *daemon, nt_error *error) {
    const char *parent = getenv("TMPDIR");

    /* If our parent left SIGCHLD ignored, no child's status could be had. */
    signal(SIGCHLD, SIG_DFL);

    *daemon = (private_daemon){.notify_fd = -1, .log_fd = -1};
    if (!parent || *parent != '/' || strpbrk(parent, ",;") ||
        strlen(parent) + sizeof(FOLDER_NAME) > sizeof(daemon->folder))
        parent = "/tmp";
    snprintf(daemon->folder, sizeof(daemon->folder), "%s" FOLDER_NAME, parent);
    if (!mkdtemp(daemon->folder)) {
        daemon->folder[0] = 0;
        return nt_fail_errno(error, -errno, "cannot make a folder in %s", parent);
    }
    snprintf(daemon->traces, sizeof(daemon->traces), "%s/traces", daemon->folder);
    snprintf(daemon->port, sizeof(daemon->port), "%s/port", daemon->folder);
    snprintf(daemon->empty_folder, sizeof(daemon->empty_folder), "%s/empty", daemon->folder);

    int r = open_channels(daemon);
    return r < 0 ? nt_fail_errno(error, r, "cannot prepare %s", daemon->folder) : 0;
}

void private_daemon_deinit(private_daemon *daemon) {
    private_daemon_stop(daemon);
    nt_file_close(&daemon->notify_fd);
    nt_file_close(&daemon->log_fd);
}

static _Noreturn void exec_daemon(const private_daemon *daemon, const conf_list *flags,
                                  pid_t parent) {
    char **argv = calloc(NT_COUNT(fixed_flags) + flags->count + 4, sizeof(*argv));
    struct sockaddr_un notify = notify_address(daemon);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    size_t count = 1;

    setsid();
    if (!argv || !(argv[0] = cli_sibling("nettraced")) || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 ||
        getppid() != parent)
        _exit(CLI_FAILED);
    for (size_t i = 0; i < NT_COUNT(fixed_flags); i++)
        argv[count++] = (char *)fixed_flags[i];
    argv[count++] = (char *)"--output";
    argv[count++] = (char *)daemon->traces;
    memcpy(argv + count, flags->items, flags->count * sizeof(*argv));
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    dup2(daemon->log_fd < 0 ? null : daemon->log_fd, STDERR_FILENO);
    unsetenv("WATCHDOG_USEC");
    if (daemon->notify_fd < 0)
        unsetenv("NOTIFY_SOCKET");
    else
        setenv("NOTIFY_SOCKET", notify.sun_path, 1);
    execvp(argv[0], argv);
    fprintf(stderr, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(CLI_FAILED);
}

int private_daemon_start(private_daemon *daemon, const conf_list *flags, nt_error *error) {
    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid == 0)
        exec_daemon(daemon, flags, parent);
    if (pid < 0)
        return nt_fail_errno(error, -errno, "cannot start nettraced");
    daemon->pid = pid;
    return 0;
}

static const char *after(const char *line, const char *key) {
    return strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
}

static void take_line(private_daemon *daemon, const char *line) {
    const char *value;

    if (after(line, "READY=1"))
        daemon->ready = true;
    else if ((value = after(line, "STATUS=")))
        snprintf(daemon->status, sizeof(daemon->status), "%s", value);
    else if ((value = after(line, "X_ATTACHED=")))
        daemon->attached = strtoul(value, NULL, 10);
    else if ((value = after(line, "X_ATTACHED_EVER=")))
        daemon->attached_ever = strtoul(value, NULL, 10);
}

static void reap(private_daemon *daemon, int flags) {
    int status;

    if (daemon->pid && waitpid(daemon->pid, &status, flags) == daemon->pid) {
        daemon->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : CLI_FAILED;
        daemon->pid = 0;
    }
}

bool private_daemon_poll(private_daemon *daemon) {
    char text[512];

    for (ssize_t size; (size = recv(daemon->notify_fd, text, sizeof(text) - 1, 0)) > 0;) {
        char *rest = text;

        text[size] = 0;
        while (rest)
            take_line(daemon, strsep(&rest, "\n"));
    }
    reap(daemon, WNOHANG);
    return daemon->pid != 0;
}

int private_daemon_stop(private_daemon *daemon) {
    NT_CLEANUP(nt_file_close) int traces_fd = -1;

    /* Nobody reads its reports from here on, and it must not wait for room to send them. */
    nt_file_close(&daemon->notify_fd);
    if (daemon->pid)
        kill(daemon->pid, SIGTERM);
    reap(daemon, 0);
    /* Besides traces the spool holds only this file, which would keep it from being removed. */
    traces_fd = open(daemon->traces, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (traces_fd >= 0)
        unlinkat(traces_fd, NT_SPOOL_HOSTS_FILE, 0);
    return daemon->exit_status;
}

void private_daemon_show_log(private_daemon *daemon, bool all) {
    NT_CLEANUP(nt_buf_deinit) nt_buf log = {0};

    lseek(daemon->log_fd, 0, SEEK_SET);
    nt_file_read_all(daemon->log_fd, LOG_SIZE_MAX, &log);
    for (char *rest = log.size ? (char *)nt_buf_text(&log) : NULL; rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        const char *text = after(line, "nettraced: ");

        if (text && after(text, "ready"))
            continue;
        if (all || !text || after(text, "warning: "))
            cli_warn("%s", text ? text : line);
    }
}

void private_daemon_remove(const private_daemon *daemon) {
    struct sockaddr_un notify = notify_address(daemon);

    if (!daemon->folder[0])
        return;
    unlink(notify.sun_path);
    unlink(daemon->port);
    rmdir(daemon->empty_folder);
    rmdir(daemon->traces);
    rmdir(daemon->folder);
}
