/*
 * command = PROGRAM ARGUMENTS: runs a program for each file, with no shell. The file is its
 * standard input and {file}; both are whole whatever happens to the shipper, which a pipe would not
 * be.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/store/file.h"
#include "ship/secrets.h"
#include "ship/system.h"
#include "ship/transport.h"

#define OUTPUT_MAX (64 * NT_KIB)
#define QUOTE_MAX 250
#define POLL_INTERVAL (100 * NT_MILLISECOND)
#define EXIT_POLL_INTERVAL (2 * NT_MILLISECOND)
#define EXIT_NOT_RUN 127

/* Shorter values, such as "1" or "true", are settings and would blot out ordinary words. */
#define SECRET_LENGTH_MIN 6

typedef struct child {
    pid_t pid;
    int output_fd;
    nt_buf output;
} child;

static void identify(const conf_ship *settings, nt_buf *out) {
    for (size_t i = 0; i < settings->command.count; i++)
        nt_buf_put_string(out, nt_span_of(settings->command.items[i]));
}

static int expand(const char *word, const ship_parcel *parcel, nt_strings *argv) {
    const char *const values[][2] = {
        {"{file}", parcel->path},
        {"{key}", parcel->key},
        {"{name}", strrchr(parcel->key, '/') + 1},
    };
    nt_buf text = {0};

    while (*word) {
        size_t i = 0;

        while (i < NT_COUNT(values) && strncmp(word, values[i][0], strlen(values[i][0])) != 0)
            i++;
        if (i < NT_COUNT(values)) {
            nt_buf_put_text(&text, values[i][1]);
            word += strlen(values[i][0]);
        } else {
            nt_buf_put(&text, word++, 1);
        }
    }
    return nt_strings_take(argv, &text);
}

static int expand_all(const conf_list *words, const ship_parcel *parcel, nt_strings *argv) {
    for (size_t i = 0; i < words->count; i++)
        if (expand(words->items[i], parcel, argv) < 0)
            return -ENOMEM;
    return NT_ARRAY_PUSH(argv, NULL) ? 0 : -ENOMEM;
}

/* Runs between fork() and exec in a threaded program, so only async-signal-safe calls will do. */
static _Noreturn void become(char **argv, pid_t parent, int input, int output, int report) {
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0)
        execvp(argv[0], argv);

    int code = errno;
    nt_file_write(report, &code, sizeof(code));
    _exit(EXIT_NOT_RUN);
}

static void close_pipe(int (*ends)[2]) {
    nt_file_close(&(*ends)[0]);
    nt_file_close(&(*ends)[1]);
}

static int spawn(child *process, char **argv, int input) {
    NT_CLEANUP(close_pipe) int output[2] = {-1, -1};
    NT_CLEANUP(close_pipe) int report[2] = {-1, -1};
    pid_t parent = getpid();
    int code = 0;

    if (pipe2(output, O_CLOEXEC) < 0 || pipe2(report, O_CLOEXEC) < 0 || (process->pid = fork()) < 0)
        return -errno;
    if (process->pid == 0)
        become(argv, parent, input, output[1], report[1]);
    nt_file_close(&report[1]);
    if (nt_file_read(report[0], &code, sizeof(code)) > 0) {
        waitpid(process->pid, NULL, 0);
        return -code;
    }
    process->output_fd = output[0];
    output[0] = -1;
    return 0;
}

/* Waits a little for output, and keeps the end of it. */
static void collect(child *process, int64_t patience) {
    struct pollfd ready = {process->output_fd, POLLIN, 0};
    uint8_t chunk[OUTPUT_MAX];

    if (poll(&ready, 1, (int)(patience / NT_MILLISECOND)) <= 0)
        return;

    ssize_t got = nt_file_read(process->output_fd, chunk, sizeof(chunk));
    if (got <= 0) {
        nt_file_close(&process->output_fd);
        return;
    }
    nt_buf_put(&process->output, chunk, (size_t)got);
    if (process->output.size > OUTPUT_MAX)
        nt_buf_consume(&process->output, process->output.size - OUTPUT_MAX);
}

/* Leaves the child unreaped, so that its process group cannot become another's. */
static bool has_ended(const child *process) {
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/* Returns the wait status, or -ETIMEDOUT. Nothing that the child started outlives this. */
static int supervise(child *process, ship_link *link) {
    int64_t deadline = ship_monotonic() + link->settings->command_timeout;
    bool ended;
    int status;

    while (!(ended = has_ended(process)) && ship_monotonic() < deadline && link->wait(link, 0))
        collect(process, process->output_fd < 0 ? EXIT_POLL_INTERVAL : POLL_INTERVAL);
    kill(-process->pid, SIGKILL);
    collect(process, 0);
    if (waitpid(process->pid, &status, 0) < 0)
        return -errno;
    return ended ? status : -ETIMEDOUT;
}

static void redact_environment(nt_buf *text) {
    static const char *const telltales[] = {"SECRET", "TOKEN", "PASS", "KEY", "SAS_URL"};

    for (char **variable = environ; *variable; variable++) {
        size_t name = strcspn(*variable, "=");

        for (size_t i = 0; i < NT_COUNT(telltales); i++)
            if (memmem(*variable, name, telltales[i], strlen(telltales[i])) &&
                strlen(*variable + name) > SECRET_LENGTH_MIN)
                ship_redact(text, *variable + name + 1);
    }
}

/* A program's last line usually says why it failed. */
static const char *last_line(nt_buf *output) {
    redact_environment(output);
    while (output->size && output->data[output->size - 1] <= ' ')
        output->size--;

    const char *text = nt_buf_text(output);
    const char *end = strrchr(text, '\n');
    return end ? end + 1 : text;
}

static void explain(ship_link *link, int status, nt_buf *output) {
    const char *program = link->settings->command.items[0];
    const char *line = last_line(output);

    if (status == -ETIMEDOUT)
        nt_fail(&link->error, status, "%s timed out after %g s", program,
                (double)link->settings->command_timeout / NT_SECOND);
    else if (status < 0)
        nt_fail_errno(&link->error, status, "cannot run %s", program);
    else if (WIFSIGNALED(status))
        nt_fail(&link->error, -EIO, "%s was killed by signal %d", program, WTERMSIG(status));
    else
        nt_fail(&link->error, -EIO, "%s exited with status %d%s%.*s", program, WEXITSTATUS(status),
                *line ? ": " : "", QUOTE_MAX, line);
}

/* The program sends as fast as it likes, so the cap is kept on average, by pausing before it. */
static bool pace(ship_link *link, uint64_t size) {
    if (!link->settings->bandwidth)
        return true;
    if (!link->wait(link, link->paced_to))
        return false;

    double seconds = (double)size / (double)link->settings->bandwidth;
    link->paced_to = ship_monotonic() + (int64_t)NT_MIN(seconds * NT_SECOND, (double)NT_DAY);
    return true;
}

static ship_outcome deliver(ship_link *link, const ship_parcel *parcel) {
    NT_CLEANUP(nt_strings_deinit) nt_strings argv = {0};
    child process = {.output_fd = -1};
    int status = -ECANCELED;

    if (pace(link, parcel->size))
        status = expand_all(&link->settings->command, parcel, &argv);
    if (status == 0)
        status = spawn(&process, argv.items, parcel->fd);
    if (status == 0)
        status = supervise(&process, link);
    if (status != 0)
        explain(link, status, &process.output);
    nt_file_close(&process.output_fd);
    nt_buf_deinit(&process.output);
    return status == 0 ? SHIP_DELIVERED : SHIP_FAILED;
}

const ship_transport ship_command = {deliver, identify, .compressed = true};
