#include "daemon/control/client.h"

#include <unistd.h>

#include "daemon/control/dispatch.h"
#include "daemon/core/core.h"
#include "os/now.h"

#define LINE_SIZE_MAX (64 * NT_KIB)
#define READ_SIZE (16 * NT_KIB)
#define IDLE_MAX NT_MINUTE

/* A client that waits is looked at again after a quarter of the time so far, within these. */
#define PAUSE_MS_MIN 1
#define PAUSE_MS_MAX 20

static void advance(struct client *client);

static void on_timer_closed(uv_handle_t *timer) {
    free(NT_CONTAINER_OF(timer, struct client, timer));
}

static void on_poll_closed(uv_handle_t *poll) {
    uv_close((uv_handle_t *)&NT_CONTAINER_OF(poll, struct client, poll)->timer, on_timer_closed);
}

static void client_free(struct client *client) {
    nt_list_remove(&client->link);
    request_deinit(&client->request);
    nt_buf_deinit(&client->inbox);
    nt_buf_deinit(&client->outbox);
    uv_timer_stop(&client->timer);
    uv_close((uv_handle_t *)&client->poll, on_poll_closed);
    close(client->claim.fd);
}

void client_refuse(int fd, int code, const nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    dispatch_put_error(&line, code, error);
    send(fd, line.data, line.size, MSG_NOSIGNAL);
}

/* Returns false if the client is gone. */
static bool flush(struct client *client) {
    nt_buf *outbox = &client->outbox;
    ssize_t sent =
        outbox->size ? send(client->claim.fd, outbox->data, outbox->size, MSG_NOSIGNAL) : 0;

    if (sent < 0)
        return errno == EAGAIN || errno == EINTR;
    if (sent > 0) {
        nt_buf_consume(outbox, (size_t)sent);
        client->active_at = now();
    }
    return !outbox->failed;
}

/* Returns the size of the next line with its end, or zero. The last one needs no newline. */
static size_t next_line(const struct client *client) {
    const nt_buf *inbox = &client->inbox;
    const uint8_t *end = inbox->size ? memchr(inbox->data, '\n', inbox->size) : NULL;

    if (end)
        return (size_t)(end - inbox->data) + 1;
    return client->ended || inbox->size > LINE_SIZE_MAX ? inbox->size : 0;
}

/* It serves one request a turn, so that a long script holds up no trace. */
static void serve(struct client *client) {
    if (client->request.command) {
        dispatch_resume(&client->request, &client->outbox);
        return;
    }
    if (client->outbox.size)
        return;
    if (!next_line(client) && !client->ended) {
        uint8_t *room = nt_buf_reserve(&client->inbox, READ_SIZE);
        ssize_t got = room ? recv(client->claim.fd, room, READ_SIZE, 0) : 0;

        if (got > 0)
            client->inbox.size += (size_t)got;
        else if (got == 0 || (errno != EAGAIN && errno != EINTR))
            client->ended = true;
    }

    size_t size = next_line(client);
    if (size > LINE_SIZE_MAX) {
        nt_error error;

        nt_fail(&error, 0, "a request may have at most %zu bytes", LINE_SIZE_MAX);
        dispatch_put_error(&client->outbox, -E2BIG, &error);
        client->ended = true;
        nt_buf_clear(&client->inbox);
    } else if (size) {
        dispatch_begin(&client->request, client->control, &client->claim,
                       (nt_span){client->inbox.data, size}, &client->outbox);
        nt_buf_consume(&client->inbox, size);
    }
}

static void on_poll(uv_poll_t *poll, int status, int events NT_UNUSED) {
    struct client *client = NT_CONTAINER_OF(poll, struct client, poll);

    if (status < 0)
        client_free(client);
    else
        advance(client);
}

static void on_timer(uv_timer_t *timer) {
    advance(NT_CONTAINER_OF(timer, struct client, timer));
}

/* Does what can be done now, and then either frees the client or arranges its next turn. */
static void advance(struct client *client) {
    struct control_state *control = client->control;
    struct core *core = control->core;

    if (!client->admitted) {
        const char *group = core->config->control->group;
        enum access_verdict verdict =
            access_judge(&control->access, &core->loop, group, &client->claim);
        nt_error error;

        client->admitted = verdict == ACCESS_ALLOWED;
        if (verdict == ACCESS_DENIED) {
            access_deny(&control->access, group, &client->claim, &error);
            client_refuse(client->claim.fd, -EACCES, &error);
            client_free(client);
            return;
        }
    }

    /* Until the first search is done, the answers would be wrong. */
    bool served = client->admitted && core->phase != CORE_STARTING;
    if (served)
        serve(client);

    bool connected = flush(client);
    int64_t idle = now() - client->active_at;
    bool done = client->ended && !client->inbox.size && !client->outbox.size;
    if (!connected || (!client->request.command && (done || idle >= IDLE_MAX))) {
        client_free(client);
        return;
    }

    int64_t pause_ms = (IDLE_MAX - idle) / NT_MILLISECOND + 1;
    if (!served || client->request.command) {
        pause_ms = NT_MIN(NT_MAX(idle / 4 / NT_MILLISECOND, PAUSE_MS_MIN), PAUSE_MS_MAX);
        uv_poll_stop(&client->poll);
    } else {
        uv_poll_start(&client->poll,
                      client->outbox.size || next_line(client) ? UV_WRITABLE : UV_READABLE,
                      on_poll);
    }
    uv_timer_start(&client->timer, on_timer, (uint64_t)pause_ms, 0);
}

int client_start(struct control_state *control, nt_list *clients,
                 const struct access_claim *claim) {
    struct client *client = calloc(1, sizeof(*client));
    int r = client ? uv_poll_init(&control->core->loop, &client->poll, claim->fd) : -ENOMEM;

    if (r < 0) {
        free(client);
        return r;
    }
    uv_timer_init(&control->core->loop, &client->timer);
    client->control = control;
    client->claim = *claim;
    client->active_at = now();
    nt_list_append(clients, &client->link);
    /* Under load a turn of the loop is long, and the request has come meanwhile. */
    advance(client);
    return 0;
}

void client_dismiss(struct client *client) {
    if (client->request.command)
        dispatch_resume(&client->request, &client->outbox);
    if (client->request.command)
        dispatch_abandon(&client->request, &client->outbox);
    flush(client);
    client_free(client);
}
