#include "daemon/control/client.h"

#include <unistd.h>

#include "daemon/base/now.h"
#include "daemon/control/dispatch.h"
#include "daemon/core/core.h"

#define LINE_SIZE_MAX (64 * NT_KIB)
#define READ_SIZE (16 * NT_KIB)
#define IDLE_MAX NT_MINUTE

struct client *client_new(struct control *control, int fd, const struct ucred *peer) {
    struct client *client = calloc(1, sizeof(*client));

    if (!client || uv_poll_init(&control->core->loop, &client->poll, fd) < 0) {
        free(client);
        return NULL;
    }
    client->control = control;
    client->fd = fd;
    client->peer = *peer;
    client->active_at = now();
    nt_list_append(&control->clients, &client->link);
    control->client_count++;
    control->stranger_count++;
    control_wake(control);
    return client;
}

static void on_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct client, poll));
}

void client_free(struct client *client) {
    client->control->client_count--;
    client->control->stranger_count -= !client->admitted;
    nt_list_remove(&client->link);
    request_deinit(&client->request);
    nt_buf_deinit(&client->inbox);
    nt_buf_deinit(&client->outbox);
    uv_close((uv_handle_t *)&client->poll, on_closed);
    close(client->fd);
}

void client_admit(struct client *client) {
    client->admitted = true;
    client->control->stranger_count--;
    control_wake(client->control);
}

void client_refuse(int fd, int code, const nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    dispatch_put_error(&line, code, error);
    send(fd, line.data, line.size, MSG_NOSIGNAL);
}

/* False if the client is gone. */
static bool flush(struct client *client) {
    nt_buf *outbox = &client->outbox;
    ssize_t sent = outbox->size ? send(client->fd, outbox->data, outbox->size, MSG_NOSIGNAL) : 0;

    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    if (sent > 0) {
        nt_buf_consume(outbox, (size_t)sent);
        client->active_at = now();
    }
    return !outbox->failed;
}

static void receive(struct client *client) {
    uint8_t *room = nt_buf_reserve(&client->inbox, READ_SIZE);
    ssize_t size = room ? recv(client->fd, room, READ_SIZE, 0) : 0;

    if (size > 0)
        client->inbox.size += (size_t)size;
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        client->ended = true;
}

/* The size of the next line with its end, or zero. The last one needs no newline. */
static size_t next_line(const struct client *client) {
    const nt_buf *inbox = &client->inbox;
    const uint8_t *end = inbox->size ? memchr(inbox->data, '\n', inbox->size) : NULL;

    if (end)
        return (size_t)(end - inbox->data) + 1;
    return client->ended || inbox->size > LINE_SIZE_MAX ? inbox->size : 0;
}

static void serve_line(struct client *client, size_t size) {
    nt_error error;

    if (size > LINE_SIZE_MAX) {
        nt_fail(&error, 0, "a request may have at most %zu bytes", LINE_SIZE_MAX);
        dispatch_put_error(&client->outbox, -E2BIG, &error);
        client->ended = true;
        size = client->inbox.size;
    } else {
        dispatch_begin(&client->request, client->control, client->peer.uid,
                       (nt_span){client->inbox.data, size}, &client->outbox);
    }
    nt_buf_consume(&client->inbox, size);
}

static bool is_free(const struct client *client) {
    return !client->request.command && !client->outbox.size;
}

/* One request a turn, so that a long script holds up no trace. */
static void serve(struct client *client) {
    if (client->request.command) {
        dispatch_resume(&client->request, &client->outbox);
        return;
    }
    if (is_free(client) && !next_line(client) && !client->ended)
        receive(client);
    if (is_free(client) && next_line(client))
        serve_line(client, next_line(client));
}

static void on_poll(uv_poll_t *poll, int status, int events NT_UNUSED) {
    struct client *client = NT_CONTAINER_OF(poll, struct client, poll);
    struct control *control = client->control;

    if (status < 0)
        client_free(client);
    else if (client_advance(client))
        control_wake(control);
}

static void watch(struct client *client) {
    if (client->request.command)
        uv_poll_stop(&client->poll);
    else
        uv_poll_start(&client->poll,
                      client->outbox.size || next_line(client) ? UV_WRITABLE : UV_READABLE,
                      on_poll);
}

bool client_advance(struct client *client) {
    /* Until the first search is done, the answers would be wrong. */
    bool starting = client->control->core->phase == CORE_STARTING;

    if (client->admitted && !starting)
        serve(client);
    if (!flush(client) || (is_free(client) && client->ended && !client->inbox.size) ||
        (!client->request.command && now() - client->active_at > IDLE_MAX)) {
        client_free(client);
        return false;
    }
    if (client->admitted && !starting)
        watch(client);
    return starting || client->request.command;
}

void client_dismiss(struct client *client) {
    if (client->request.command)
        dispatch_resume(&client->request, &client->outbox);
    if (client->request.command)
        dispatch_abandon(&client->request, &client->outbox);
    flush(client);
    client_free(client);
}
