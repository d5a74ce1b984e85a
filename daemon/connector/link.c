#include "daemon/connector/link.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/connector.h"
#include "lib/base/clock.h"
#include "lib/store/file.h"

#define REAP_STEP_US 2000
#define REAP_STEPS 2500

/* Silence is counted in beats, so that time in which we were stopped does not count as a hang. */
#define SILENT_BEATS_MAX 6

/*
 * A terminal or a service manager signals both processes, and the main one still needs the
 * connector to stop its sessions. The connector ends when the main process hangs up or dies.
 */
static int run_connector(int fd, const conf *config, uint64_t only_pid) {
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

    for (size_t i = 0; i < NT_COUNT(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "nettraced-conn");
    /*
     * The main process has our user id, and must not be able to trace us or read our descriptors.
     */
    prctl(PR_SET_DUMPABLE, 0);
    return connector_run(fd, config, only_pid);
}

int link_fork(struct link *link, const conf *config, uint64_t only_pid, int withheld, int *status,
              nt_error *error) {
    int fds[2];

    link->wire.fd = link->fd = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return nt_fail_errno(error, -errno, "cannot start the connector");
    link->pid = fork();

    int r = link->pid < 0 ? nt_fail_errno(error, -errno, "cannot start the connector") : 0;
    close(fds[link->pid == 0 ? 0 : 1]);
    if (link->pid != 0) {
        link->fd = fds[0];
        return r;
    }
    nt_file_close(&withheld);
    *status = run_connector(fds[1], config, only_pid);
    return 1;
}

static void answer(struct link *link, const struct message *message, int fd) {
    ipc_channel *channel = nt_map_get(&link->channels, message->request);
    int32_t code = 0;

    /* With neither a descriptor nor an error, the kernel had no room for the descriptor here. */
    if (fd < 0)
        fd = message_body(message, &code, sizeof(code)) && code < 0 ? code : -EMFILE;
    nt_map_remove(&link->channels, message->request);
    if (channel)
        ipc_transport_done(channel, fd);
    else
        nt_file_close(&fd);
}

static void on_wire_message(struct wire *wire, const struct message *message, int fd) {
    struct link *link = NT_CONTAINER_OF(wire, struct link, wire);

    link->silent_beats = 0;
    if (message->type == MESSAGE_SENT) {
        answer(link, message, fd);
        return;
    }
    if (message->type == MESSAGE_INSPECTOR || message->type == MESSAGE_INSPECT_FAILED) {
        link->on_inspector(link->inspector_context, message, fd);
        return;
    }
    if ((message->type == MESSAGE_STDERR_TAIL || message->type == MESSAGE_CONTAINER) &&
        link->on_copy) {
        link->on_copy(link->copy_context, message, fd);
        return;
    }
    nt_file_close(&fd);
    if (message->type != MESSAGE_PING)
        link->on_message(link, message);
}

static void on_wire_broken(struct wire *wire, int status NT_UNUSED) {
    struct link *link = NT_CONTAINER_OF(wire, struct link, wire);

    link_close(link);
    link->on_broken(link);
}

static void on_pulse(uv_timer_t *timer) {
    struct link *link = NT_CONTAINER_OF(timer, struct link, pulse);

    if (link->silent_beats++ < SILENT_BEATS_MAX) {
        link_ask(link, MESSAGE_PING, 0);
        return;
    }
    link->hung = true;
    kill(link->pid, SIGKILL);
    on_wire_broken(&link->wire, -ETIMEDOUT);
}

void link_watch(struct link *link, int64_t patience) {
    uint64_t beat = (uint64_t)(patience / NT_MILLISECOND) / SILENT_BEATS_MAX;

    if (link->pulse.data)
        uv_timer_start(&link->pulse, on_pulse, beat, beat);
}

int link_open(struct link *link, uv_loop_t *loop, link_message_fn *on_message,
              link_broken_fn *on_broken) {
    int r = wire_init(&link->wire, loop, link->fd, on_wire_message, on_wire_broken);

    if (link->wire.fd >= 0)
        link->fd = -1;
    uv_timer_init(loop, &link->pulse);
    link->pulse.data = link;
    link->on_message = on_message;
    link->on_broken = on_broken;
    return r;
}

void link_close(struct link *link) {
    nt_map channels = link->channels;

    if (link->pulse.data)
        uv_close((uv_handle_t *)&link->pulse, NULL);
    link->pulse.data = NULL;
    wire_close(&link->wire);
    nt_file_close(&link->fd);
    link->channels = (nt_map){0};
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&channels, entry));)
        ipc_transport_done(entry->pointer, -ENOTCONN);
    nt_map_deinit(&channels);
}

bool link_reap(struct link *link) {
    int status = 0;

    if (link->pid <= 0)
        return true;
    for (int i = 0; i < REAP_STEPS; i++) {
        if (waitpid(link->pid, &status, WNOHANG) != 0)
            return status == 0;
        usleep(REAP_STEP_US);
    }
    /* It may be stuck in the kernel, so it is not waited for again. */
    kill(link->pid, SIGKILL);
    if (!link->hung)
        log_error(
            "the connector does not end, so it is killed; a file system may not be answering");
    return false;
}

void link_ask(struct link *link, enum message_type type, uint64_t process_number) {
    wire_send(&link->wire, &(struct message){.type = type, .process_number = process_number}, -1);
}

uint64_t link_diagnose(struct link *link, uint64_t pid) {
    wire_send(&link->wire,
              &(struct message){MESSAGE_DIAGNOSE, 0, ++link->last_request, BODY_OF(pid)}, -1);
    return link->last_request;
}

void link_send(struct link *link, uint64_t process_number, nt_span command, ipc_channel *channel) {
    struct message message = {MESSAGE_SEND, process_number, ++link->last_request, command};
    nt_map_entry *entry =
        link->wire.fd < 0 ? NULL : nt_map_insert(&link->channels, message.request);

    if (!entry) {
        ipc_transport_done(channel, link->wire.fd < 0 ? -ENOTCONN : -ENOMEM);
        return;
    }
    entry->pointer = channel;
    wire_send(&link->wire, &message, -1);
}
