#include "daemon/connector/delivery.h"

#include <unistd.h>

#include "daemon/base/now.h"
#include "daemon/connector/port.h"
#include "lib/store/file.h"

#define RETRY_MS 100

/* What a silent main process may add to an application's start-up, and what a slow one may. */
#define RESUME_DEADLINE (3 * NT_SECOND)
#define RESUME_DEADLINE_MAX (10 * NT_SECOND)

/* A runtime comes back to the port at once, so for one that we cannot watch, this means its end. */
#define PORT_ABSENCE_MAX (30 * NT_SECOND)

/* The main process sends one at a time. */
#define COMMANDS_MAX 16

struct command {
    nt_list link;
    struct target *target;
    struct errand errand;
    bool dialling; /* the errand is under way */
    int result;    /* of the errand: a descriptor or a negative errno */
    uint64_t request;
    int64_t added;
    bool resumes;
    size_t size;
    uint8_t bytes[];
};

static void pump(struct target *target);
static void pump_later(struct target *target);

void delivery_answer(struct connector *connector, uint64_t request, int fd_or_error) {
    int32_t code = fd_or_error;
    struct message message = {.type = MESSAGE_SENT, .request = request};

    if (code < 0)
        message.body = BODY_OF(code);
    wire_send(&connector->wire, &message, code < 0 ? -1 : fd_or_error);
}

static void complete(struct target *target, struct command *command, int fd_or_error) {
    delivery_answer(target->connector, command->request, fd_or_error);
    nt_list_remove(&command->link);
    free(command);
}

/* Returns `fd`, or closes it and returns an error. */
static int write_whole(int fd, nt_span bytes) {
    ssize_t size = send(fd, bytes.data, bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    int r = size < 0 ? -errno : -EIO;

    if ((size_t)size == bytes.size)
        return fd;
    close(fd);
    return r;
}

static bool is_resume(nt_span command) {
    NT_CLEANUP(nt_buf_deinit) nt_buf resume = {0};
    return ipc_encode_resume(&resume) == 0 && nt_span_equal(command, nt_buf_span(&resume));
}

static int write_command(int fd, const struct command *command) {
    return fd < 0 ? fd : write_whole(fd, (nt_span){command->bytes, command->size});
}

/* -EAGAIN means later, here and below. */
static int deliver_by_port(struct target *target, const struct command *command) {
    int fd = write_command(port_take_connection(target), command);

    if (fd >= 0 && command->resumes)
        target->resume_by = 0;
    if (fd == -EAGAIN && !target->pid && now() - command->added > PORT_ABSENCE_MAX)
        return -ECONNREFUSED;
    return fd == -EPIPE ? -EAGAIN : fd;
}

/* Returns whether the target is still there. */
static bool settle(struct target *target, struct command *command, int fd_or_error) {
    complete(target, command, fd_or_error);
    /* Without a pidfd, a socket that no longer answers is the only sign of an exit. */
    if (fd_or_error != -ECONNREFUSED || target->pid)
        return true;
    target_end(target);
    return false;
}

static void dial(struct errand *errand) {
    struct command *command = NT_CONTAINER_OF(errand, struct command, errand);
    const struct target *target = command->target;

    command->result = write_command(target_connect_to(target->socket_fd, target->pid), command);
}

static void on_dialled(struct errand *errand) {
    struct command *command = NT_CONTAINER_OF(errand, struct command, errand);
    struct target *target = command->target;

    command->dialling = false;
    if (errand->cancelled)
        complete(target, command, command->result < 0 ? -ESRCH : command->result);
    else if (command->result == -EAGAIN)
        pump_later(target);
    else if (settle(target, command, command->result))
        pump(target);
    target_release(target);
}

static int deliver_by_socket(struct target *target, struct command *command) {
    if (!command->dialling) {
        command->errand = (struct errand){.run = dial, .done = on_dialled};
        command->result = -EAGAIN;
        command->dialling = target_add_errand(target, &command->errand) == 0;
    }
    return -EAGAIN;
}

/* A runtime is resumed only by the port that suspended it. */
static int deliver(struct target *target, struct command *command) {
    if (target->uses_port && !command->dialling && (command->resumes || target->socket_fd < 0))
        return deliver_by_port(target, command);
    return deliver_by_socket(target, command);
}

static void on_timer(uv_timer_t *timer) {
    pump(timer->data);
}

static void pump_later(struct target *target) {
    uv_timer_start(&target->timer, on_timer, RETRY_MS, 0);
}

static void pump(struct target *target) {
    if (target->resume_by && now() >= target->resume_by && port_resume(target))
        target->resume_by = 0;
    NT_LIST_FOR_EACH (struct command, command, &target->commands, link) {
        int r = deliver(target, command);

        if (r == -EAGAIN)
            break;
        if (!settle(target, command, r))
            return;
    }
    if (target->resume_by || !nt_list_empty(&target->commands))
        pump_later(target);
}

void delivery_add(struct target *target, uint64_t request, nt_span bytes) {
    size_t waiting = 0;

    NT_LIST_FOR_EACH (struct command, command, &target->commands, link)
        waiting++;

    struct command *command = waiting < COMMANDS_MAX ? malloc(sizeof(*command) + bytes.size) : NULL;
    if (!command) {
        delivery_answer(target->connector, request, -ENOBUFS);
        return;
    }
    *command = (struct command){.target = target,
                                .request = request,
                                .added = now(),
                                .resumes = is_resume(bytes),
                                .size = bytes.size};
    memcpy(command->bytes, bytes.data, bytes.size);
    nt_list_append(&target->commands, &command->link);
    if (target->resume_by)
        target->resume_by =
            NT_MIN(command->added + RESUME_DEADLINE, target->came + RESUME_DEADLINE_MAX);
    pump(target);
}

void delivery_port_ready(struct target *target) {
    if (!target->uses_port) {
        target->uses_port = true;
        target->came = now();
        target->resume_by = target->came + RESUME_DEADLINE;
        if (target->announced)
            connector_say(target->connector, MESSAGE_WAITING, target->number, (nt_span){0});
    }
    pump(target);
}

void delivery_abandon(struct target *target) {
    NT_LIST_FOR_EACH (struct command, command, &target->commands, link)
        if (!command->dialling)
            complete(target, command, -ESRCH);
    if (target->resume_by)
        port_resume(target);

    int fd = port_take_connection(target);
    nt_file_close(&fd);
}
