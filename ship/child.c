#include "ship/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/store/file.h"
#include "ship/secrets.h"
#include "ship/system.h"

#define OUTPUT_MAX (64 * NT_KIB)
#define QUOTE_MAX 250
#define POLL_INTERVAL (100 * NT_MILLISECOND)
#define EXIT_POLL_INTERVAL (2 * NT_MILLISECOND)
#define EXIT_NOT_RUN 127

/* Shorter values, such as "1" or "true", are no secrets, and hiding them would garble messages. */
#define SECRET_LENGTH_MIN 6

typedef struct process {
    const ship_child *child;
    pid_t pid;
    int messages_fd; /* its stderr, and its stdout unless that is secret */
    int secret_fd;
    nt_buf messages;
} process;

/* Runs between fork() and exec in a threaded program, so only async-signal-safe calls will do. */
static _Noreturn void exec_child(char **argv, pid_t parent, const int standard[3], int report) {
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(standard[0], STDIN_FILENO) >= 0 && dup2(standard[1], STDOUT_FILENO) >= 0 &&
        dup2(standard[2], STDERR_FILENO) >= 0)
        execvp(argv[0], argv);

    int code = errno;
    nt_file_write(report, &code, sizeof(code));
    _exit(EXIT_NOT_RUN);
}

static void close_pipe(int (*ends)[2]) {
    nt_file_close(&(*ends)[0]);
    nt_file_close(&(*ends)[1]);
}

static int spawn(process *self, char **argv) {
    NT_CLEANUP(close_pipe) int messages[2] = {-1, -1};
    NT_CLEANUP(close_pipe) int secret[2] = {-1, -1};
    NT_CLEANUP(close_pipe) int report[2] = {-1, -1};
    const ship_child *child = self->child;
    pid_t parent = getpid();
    int code = 0;

    if (pipe2(messages, O_CLOEXEC) < 0 || (child->secret_output && pipe2(secret, O_CLOEXEC) < 0) ||
        pipe2(report, O_CLOEXEC) < 0 || (self->pid = fork()) < 0)
        return -errno;
    if (self->pid == 0) {
        int output = child->secret_output ? secret[1] : messages[1];

        exec_child(argv, parent, (int[]){child->input_fd, output, messages[1]}, report[1]);
    }
    nt_file_close(&report[1]);
    if (nt_file_read(report[0], &code, sizeof(code)) > 0) {
        waitpid(self->pid, NULL, 0);
        return -code;
    }
    self->messages_fd = messages[0];
    self->secret_fd = secret[0];
    messages[0] = secret[0] = -1;
    return 0;
}

/* One read takes all that a pipe can hold. */
static void read_pipe(int *fd, nt_buf *out) {
    uint8_t chunk[OUTPUT_MAX];
    ssize_t got = nt_file_read(*fd, chunk, sizeof(chunk));

    if (got > 0)
        nt_buf_put(out, chunk, (size_t)got);
    else
        nt_file_close(fd);
}

/* Waits up to `timeout` for output. Only the last OUTPUT_MAX bytes of messages are kept. */
static void read_output(process *self, int64_t timeout) {
    struct pollfd ready[] = {{self->messages_fd, POLLIN, 0}, {self->secret_fd, POLLIN, 0}};

    if (poll(ready, NT_COUNT(ready), (int)(timeout / NT_MILLISECOND)) <= 0)
        return;
    if (ready[0].revents)
        read_pipe(&self->messages_fd, &self->messages);
    if (ready[1].revents)
        read_pipe(&self->secret_fd, self->child->secret_output);
    if (self->messages.size > OUTPUT_MAX)
        nt_buf_consume(&self->messages, self->messages.size - OUTPUT_MAX);
}

static bool printed_too_much(const process *self) {
    return self->child->secret_output && self->child->secret_output->size > OUTPUT_MAX;
}

/* Leaves the child unreaped, so that its process group cannot become another's. */
static bool has_ended(const process *self) {
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)self->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/* Returns the wait status, or a negative errno. Nothing that the child started outlives this. */
static int wait_for_end(process *self, ship_destination *destination) {
    int64_t deadline = now() + self->child->timeout;
    bool ended;
    int status;

    while (!(ended = has_ended(self)) && !printed_too_much(self) && now() < deadline &&
           destination->wait(destination, 0))
        read_output(self, self->messages_fd < 0 ? EXIT_POLL_INTERVAL : POLL_INTERVAL);
    kill(-self->pid, SIGKILL);
    read_output(self, 0);
    if (waitpid(self->pid, &status, 0) < 0)
        return -errno;
    if (printed_too_much(self))
        return -EFBIG;
    return ended ? status : -ETIMEDOUT;
}

static void redact_environment(nt_buf *text) {
    static const char *const secret_words[] = {"SECRET", "TOKEN", "PASS", "KEY", "SAS_URL"};

    for (char **variable = environ; *variable; variable++) {
        size_t name = strcspn(*variable, "=");

        for (size_t i = 0; i < NT_COUNT(secret_words); i++)
            if (memmem(*variable, name, secret_words[i], strlen(secret_words[i])) &&
                strlen(*variable + name) > SECRET_LENGTH_MIN)
                ship_redact(text, *variable + name + 1);
    }
}

static int explain(process *self, int status, nt_error *error) {
    const char *program = self->child->words->items[0];
    nt_buf *messages = &self->messages;

    /* A program's last line usually says why it failed. */
    redact_environment(messages);
    if (self->child->secret_output)
        ship_redact_likely(messages);
    while (messages->size && messages->data[messages->size - 1] <= ' ')
        messages->size--;

    const char *text = nt_buf_text(messages);
    const char *line_break = strrchr(text, '\n');
    const char *line = line_break ? line_break + 1 : text;

    if (status == -ETIMEDOUT)
        return nt_fail(error, status, "%s timed out after %g s", program,
                       (double)self->child->timeout / NT_SECOND);
    if (status == -EFBIG)
        return nt_fail(error, -E2BIG, "%s printed more than %d KiB", program,
                       (int)(OUTPUT_MAX / NT_KIB));
    if (status < 0)
        return nt_fail_errno(error, status, "cannot run %s", program);
    if (WIFSIGNALED(status))
        return nt_fail(error, -EIO, "%s was killed by signal %d", program, WTERMSIG(status));
    return nt_fail(error, -EIO, "%s exited with status %d%s%.*s", program, WEXITSTATUS(status),
                   *line ? ": " : "", QUOTE_MAX, line);
}

int ship_child_run(const ship_child *child, ship_destination *destination) {
    process self = {.child = child, .messages_fd = -1, .secret_fd = -1};
    char **argv = calloc(child->words->count + 1, sizeof(*argv));

    if (!argv)
        return nt_fail_memory(&destination->error);
    memcpy(argv, child->words->items, child->words->count * sizeof(*argv));

    int status = spawn(&self, argv);
    if (status == 0)
        status = wait_for_end(&self, destination);
    if (status != 0)
        status = explain(&self, status, &destination->error);
    nt_file_close(&self.messages_fd);
    nt_file_close(&self.secret_fd);
    nt_buf_deinit(&self.messages);
    free(argv);
    return status;
}
