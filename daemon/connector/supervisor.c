#include "daemon/connector/supervisor.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/store/file.h"
#include "os/now.h"

/* The pause doubles with each end, and begins anew after an inspector that has lasted. */
#define PAUSE_FIRST_MS 100
#define PAUSE_MAX_MS 30000
#define LASTED NT_MINUTE

/* A blocking job that waits for a full socket holds up the commands for its process. */
#define SUPPLY_TIMEOUT_SECONDS 2

#define REAP_STEP_US 1000
#define REAP_STEPS 500

static const char *const kept_variables[] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "UBSAN_OPTIONS="};

/* The two sockets must lie above the numbers that they get in the inspector. */
static int spawn(pid_t *pid, int supply_fd, int main_fd) {
    static char name[] = "nettraced", flag[] = SUPERVISOR_FLAG;
    char *environment[NT_COUNT(kept_variables) + 1] = {0};
    posix_spawn_file_actions_t actions;
    size_t count = 0;

    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < NT_COUNT(kept_variables) && count < NT_COUNT(kept_variables); i++)
            if (nt_span_starts_with(nt_span_of(*entry), kept_variables[i]))
                environment[count++] = *entry;

    int r = posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return -r;
    r = posix_spawn_file_actions_adddup2(&actions, supply_fd, SUPERVISOR_SUPPLY_FD);
    if (r == 0)
        r = posix_spawn_file_actions_adddup2(&actions, main_fd, SUPERVISOR_MAIN_FD);
    /* This is our own program even after an upgrade has replaced its file. */
    if (r == 0)
        r = posix_spawn(pid, "/proc/self/exe", &actions, NULL, (char *[]){name, flag, NULL},
                        environment);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}

static int make_pair(int *ours, int *theirs) {
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return -errno;
    *ours = fds[0];
    *theirs = fcntl(fds[1], F_DUPFD_CLOEXEC, SUPERVISOR_MAIN_FD + 1);

    int r = *theirs < 0 ? -errno : 0;
    close(fds[1]);
    return r;
}

static int supply(const struct supervisor *supervisor, enum message_type type, nt_span body,
                  int fd) {
    return wire_write_message(supervisor->supply_fd, &(struct message){.type = type, .body = body},
                              fd);
}

/* With hundreds of CPUs this fills the socket, and waits for the new inspector to read it. */
static int send_rings(const struct supervisor *supervisor) {
    const struct cpu_events *cpu = supervisor->cpu;
    uint64_t size = cpu->ring_size;
    int r = 0;

    if (cpu->kallsyms_fd >= 0)
        r = supply(supervisor, MESSAGE_SUPPLY_KERNEL, (nt_span){0}, cpu->kallsyms_fd);
    for (size_t i = 0; r == 0 && i < cpu->rings.count; i++)
        r = supply(supervisor, MESSAGE_SUPPLY_RING, BODY_OF(size), cpu->rings.items[i].fd);
    return r;
}

static void start(uv_timer_t *timer);

static void start_later(struct supervisor *supervisor) {
    if (now() - supervisor->started >= LASTED)
        supervisor->pause_ms = PAUSE_FIRST_MS;
    uv_timer_start(&supervisor->retry, start, supervisor->pause_ms, 0);
    supervisor->pause_ms = NT_MIN(2 * supervisor->pause_ms, PAUSE_MAX_MS);
    supervisor->pid = 0;
    nt_file_close(&supervisor->supply_fd);
}

static void start(uv_timer_t *timer) {
    struct supervisor *supervisor = NT_CONTAINER_OF(timer, struct supervisor, retry);
    struct timeval timeout = {.tv_sec = SUPPLY_TIMEOUT_SECONDS};
    NT_CLEANUP(nt_file_close) int their_supply = -1;
    NT_CLEANUP(nt_file_close) int their_main = -1;
    int main_fd = -1;

    supervisor->started = now();
    supervisor->generation++;

    int r = make_pair(&supervisor->supply_fd, &their_supply);
    if (r == 0)
        r = make_pair(&main_fd, &their_main);
    if (r == 0 &&
        (shutdown(supervisor->supply_fd, SHUT_RD) < 0 ||
         setsockopt(supervisor->supply_fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0))
        r = -errno;
    if (r == 0)
        r = spawn(&supervisor->pid, their_supply, their_main);
    if (r == 0 && (r = send_rings(supervisor)) < 0)
        kill(supervisor->pid, SIGKILL);
    if (r < 0) {
        log_error("cannot start the inspector, so methods may go unnamed: %s", strerror(-r));
        nt_file_close(&main_fd);
        start_later(supervisor);
        return;
    }

    uint64_t pid = (uint64_t)supervisor->pid;
    wire_send(supervisor->wire,
              &(struct message){MESSAGE_INSPECTOR, 0, supervisor->generation, BODY_OF(pid)},
              main_fd);
}

static void on_child(uv_signal_t *handle, int number NT_UNUSED) {
    struct supervisor *supervisor = NT_CONTAINER_OF(handle, struct supervisor, child);
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
            log_error("the inspector has crashed: %s", strsignal(WTERMSIG(status)));
        if (pid == supervisor->pid)
            start_later(supervisor);
    }
}

void supervisor_replace(struct supervisor *supervisor, uint64_t generation) {
    if (!supervisor->pid || generation != supervisor->generation)
        return;
    /* It may be stuck in the kernel, so the next one does not wait for its end. */
    kill(supervisor->pid, SIGKILL);
    start_later(supervisor);
}

void supervisor_open(struct supervisor *supervisor, uv_loop_t *loop, struct wire *wire,
                     const struct cpu_events *cpu) {
    *supervisor =
        (struct supervisor){.wire = wire, .cpu = cpu, .supply_fd = -1, .pause_ms = PAUSE_FIRST_MS};

    int r = uv_signal_init(loop, &supervisor->child);
    if (r < 0) {
        log_error("cannot start the inspector, so methods may go unnamed: %s", strerror(-r));
        return;
    }
    supervisor->open = true;
    uv_timer_init(loop, &supervisor->retry);
    uv_signal_start(&supervisor->child, on_child, SIGCHLD);
    start(&supervisor->retry);
}

void supervisor_close(struct supervisor *supervisor) {
    if (!supervisor->open)
        return;
    if (supervisor->pid) {
        kill(supervisor->pid, SIGKILL);
        for (int i = 0; i < REAP_STEPS && waitpid(supervisor->pid, NULL, WNOHANG) == 0; i++)
            usleep(REAP_STEP_US);
    }
    supervisor->open = false;
    supervisor->pid = 0;
    nt_file_close(&supervisor->supply_fd);
    uv_close((uv_handle_t *)&supervisor->child, NULL);
    uv_close((uv_handle_t *)&supervisor->retry, NULL);
}
