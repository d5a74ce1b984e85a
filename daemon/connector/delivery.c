#include "daemon/connector/delivery.h"

#include <unistd.h>

#include "daemon/connector/runtime-socket.h"
#include "lib/store/file.h"
#include "os/now.h"

#define RETRY_MS 100

/* A silent main process may add this much to an application's start-up, and a slow one this. */
#define RESUME_DEADLINE (3 * NT_SECOND)
#define RESUME_DEADLINE_MAX (10 * NT_SECOND)

/* A runtime comes back to the port at once, so for one that we cannot watch, this means its end. */
#define PORT_ABSENCE_MAX (30 * NT_SECOND)

/* The main process sends one at a time. */
#define COMMANDS_MAX 16

struct command {
    nt_list link;
    struct delivery *delivery;
    struct blocking_job job;
    bool connecting; /* The job is under way. */
    int result;      /* The job leaves a descriptor or a negative errno here. */
    uint64_t request;
    int64_t added;
    bool resumes;
    size_t size;
    uint8_t bytes[];
};

static void send_waiting(uv_timer_t *retry);

void delivery_answer(struct wire *wire, uint64_t request, int fd_or_error) {
    int32_t code = fd_or_error;
    struct message message = {.type = MESSAGE_SENT, .request = request};

    if (code < 0)
        message.body = BODY_OF(code);
    wire_send(wire, &message, code < 0 ? -1 : fd_or_error);
}

/* Answers and frees a command. Returns false if that has shown the process to have ended. */
static bool complete(struct command *command, int fd_or_error) {
    const struct delivery_options *options = &command->delivery->options;

    delivery_answer(options->wire, command->request, fd_or_error);
    nt_list_remove(&command->link);
    free(command);
    if (fd_or_error != -ECONNREFUSED || options->pid)
        return true;
    options->on_ended(options->context);
    return false;
}

/* Returns `fd`, or closes it and returns an error. A negative `fd` is passed through. */
static int write_command(int fd, const struct command *command) {
    if (fd < 0)
        return fd;

    ssize_t size = send(fd, command->bytes, command->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    int r = size < 0 ? -errno : -EIO;
    if ((size_t)size == command->size)
        return fd;
    close(fd);
    return r;
}

static void unref(struct delivery *delivery) {
    if (--delivery->refs > 0)
        return;
    nt_file_close(&delivery->socket_fd);
    free(delivery);
}

static void connect_and_write(struct blocking_job *job) {
    struct command *command = NT_CONTAINER_OF(job, struct command, job);

    command->result =
        write_command(runtime_socket_connect(command->delivery->socket_fd, job->pid), command);
}

static void on_written(struct blocking_job *job) {
    struct command *command = NT_CONTAINER_OF(job, struct command, job);
    struct delivery *delivery = command->delivery;

    command->connecting = false;
    if (job->cancelled)
        complete(command, command->result < 0 ? -ESRCH : command->result);
    else if (command->result == -EAGAIN)
        uv_timer_start(&delivery->retry, send_waiting, RETRY_MS, 0);
    else if (complete(command, command->result))
        send_waiting(&delivery->retry);
    unref(delivery);
}

/* Returns the command's connection or its error, or -EAGAIN if the outcome is still open. */
static int try_to_send(struct delivery *delivery, struct command *command) {
    const struct delivery_options *options = &delivery->options;

    if (command->connecting)
        return -EAGAIN;

    /* A runtime is resumed only by the port that suspended it. */
    if (delivery->came_to_port && (command->resumes || delivery->socket_fd < 0)) {
        int fd = write_command(port_take_connection(&delivery->port), command);

        if (fd >= 0 && command->resumes)
            delivery->resume_by = 0;
        if (fd == -EAGAIN && !options->pid && now() - command->added > PORT_ABSENCE_MAX)
            return -ECONNREFUSED;
        return fd == -EPIPE ? -EAGAIN : fd;
    }

    command->job = (struct blocking_job){connect_and_write, on_written, delivery,
                                         .uid = options->uid, .pid = options->pid};
    command->result = -EAGAIN;
    command->connecting = blocking_jobs_add(options->jobs, &command->job) == 0;
    delivery->refs += command->connecting;
    return -EAGAIN;
}

static void send_waiting(uv_timer_t *retry) {
    struct delivery *delivery = NT_CONTAINER_OF(retry, struct delivery, retry);

    if (delivery->resume_by && now() >= delivery->resume_by && port_resume(&delivery->port))
        delivery->resume_by = 0;
    NT_LIST_FOR_EACH (struct command, command, &delivery->commands, link) {
        int r = try_to_send(delivery, command);

        if (r == -EAGAIN)
            break;
        if (!complete(command, r))
            return;
    }
    if (delivery->resume_by || !nt_list_empty(&delivery->commands))
        uv_timer_start(retry, send_waiting, RETRY_MS, 0);
}

void delivery_add(struct delivery *delivery, uint64_t request, nt_span bytes) {
    NT_CLEANUP(nt_buf_deinit) nt_buf resume = {0};
    size_t waiting = 0;

    NT_LIST_FOR_EACH (struct command, command, &delivery->commands, link)
        waiting++;

    struct command *command = waiting < COMMANDS_MAX ? malloc(sizeof(*command) + bytes.size) : NULL;
    if (!command) {
        delivery_answer(delivery->options.wire, request, -ENOBUFS);
        return;
    }
    *command = (struct command){
        .delivery = delivery,
        .request = request,
        .added = now(),
        .resumes = ipc_encode_resume(&resume) == 0 && nt_span_equal(bytes, nt_buf_span(&resume)),
        .size = bytes.size,
    };
    memcpy(command->bytes, bytes.data, bytes.size);
    nt_list_append(&delivery->commands, &command->link);
    if (delivery->resume_by)
        delivery->resume_by =
            NT_MIN(command->added + RESUME_DEADLINE, delivery->came_to_port + RESUME_DEADLINE_MAX);
    send_waiting(&delivery->retry);
}

static void on_port_changed(struct port_client *client) {
    struct delivery *delivery = NT_CONTAINER_OF(client, struct delivery, port);

    if (!client->connection) {
        if (!delivery->options.pid)
            delivery->options.on_ended(delivery->options.context);
        return;
    }
    if (!delivery->came_to_port) {
        delivery->came_to_port = now();
        delivery->resume_by = delivery->came_to_port + RESUME_DEADLINE;
    }
    send_waiting(&delivery->retry);
}

struct delivery *delivery_new(uv_loop_t *loop, struct delivery_options options) {
    struct delivery *delivery = malloc(sizeof(*delivery));

    if (!delivery)
        return NULL;
    *delivery =
        (struct delivery){options, .socket_fd = -1, .port.changed = on_port_changed, .refs = 1};
    nt_list_init(&delivery->commands);
    uv_timer_init(loop, &delivery->retry);
    return delivery;
}

static void on_closed(uv_handle_t *handle) {
    unref(NT_CONTAINER_OF(handle, struct delivery, retry));
}

void delivery_free(struct delivery *delivery) {
    if (!delivery)
        return;
    blocking_jobs_cancel(delivery->options.jobs, delivery->options.uid, delivery);
    NT_LIST_FOR_EACH (struct command, command, &delivery->commands, link)
        if (!command->connecting)
            complete(command, -ESRCH);
    if (delivery->resume_by)
        port_resume(&delivery->port);

    int fd = port_take_connection(&delivery->port);
    nt_file_close(&fd);
    uv_close((uv_handle_t *)&delivery->retry, on_closed);
}
