#include "daemon/connector/port.h"

#include <poll.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "lib/base/dict.h"
#include "lib/base/list.h"
#include "lib/store/file.h"
#include "os/now.h"

/* Any user's runtime may come, just as any user may offer a socket. */
#define PORT_MODE 0666

/* Past this many unclaimed connections the oldest is dropped. A runtime then comes back. */
#define UNCLAIMED_MAX 256

#define ACCEPTS_PER_TURN 32
#define PAUSE_MS 250
#define CROWDED_PAUSE_MS 25

/* Our exit waits this long for the last runtimes to take their resume. */
#define CLOSE_TIMEOUT (2 * NT_SECOND)

struct port {
    struct port_options options;
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    nt_list unclaimed; /* These connections belong to no client. The oldest comes first. */
    size_t unclaimed_count;
    nt_dict resumed; /* It holds the greetings of those turned away, until they are back. */
};

struct port_connection {
    struct port *port;
    struct port_client *client; /* It is NULL while the connection is unclaimed. */
    nt_list link;
    uv_poll_t poll;
    int fd;
    enum {
        GREETING,
        IDLE,
        RESUMING
    } state;
    size_t greeting_size;
    uint8_t greeting[IPC_ADVERTISE_SIZE];
};

static void unlink_connection(struct port_connection *connection) {
    if (connection->client) {
        connection->client->connection = NULL;
        connection->client = NULL;
    } else {
        connection->port->unclaimed_count--;
        nt_list_remove(&connection->link);
    }
}

static void link_unclaimed(struct port_connection *connection) {
    connection->port->unclaimed_count++;
    nt_list_append(&connection->port->unclaimed, &connection->link);
}

static void on_connection_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct port_connection, poll));
}

/* Frees the connection, and returns its descriptor. */
static int release(struct port_connection *connection) {
    unlink_connection(connection);
    uv_close((uv_handle_t *)&connection->poll, on_connection_closed);
    return connection->fd;
}

int port_take_connection(struct port_client *client) {
    return client->connection ? release(client->connection) : -EAGAIN;
}

static bool resume(struct port_connection *connection) {
    NT_CLEANUP(nt_buf_deinit) nt_buf command = {0};

    if (ipc_encode_resume(&command) < 0 ||
        send(connection->fd, command.data, command.size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        close(release(connection));
        return false;
    }
    connection->state = RESUMING;
    return true;
}

bool port_resume(struct port_client *client) {
    struct port_connection *connection = client->connection;

    if (!connection)
        return false;
    unlink_connection(connection);
    link_unclaimed(connection);
    return resume(connection);
}

/* Gives the connection to its runtime's client, or else sees to it that the runtime starts. */
static void take_greeting(struct port_connection *connection) {
    struct port *port = connection->port;
    nt_span bytes = {connection->greeting, sizeof(connection->greeting)};
    ipc_advertise greeting;

    connection->state = IDLE;
    if (ipc_decode_advertise(bytes, &greeting, NULL) < 0) {
        close(release(connection));
        return;
    }

    struct port_client *client =
        port->options.accept(port->options.context, connection->fd, &greeting);
    if (client) {
        if (client->connection)
            close(release(client->connection));
        unlink_connection(connection);
        connection->client = client;
        client->connection = connection;
        client->changed(client);
        return;
    }

    void *was_resumed = nt_dict_find(&port->resumed, bytes);
    if (was_resumed) {
        nt_dict_remove(&port->resumed, was_resumed);
        return;
    }
    /* Forgetting a runtime costs only a second resume. */
    if (port->resumed.count >= UNCLAIMED_MAX)
        nt_dict_deinit(&port->resumed);
    nt_dict_insert(&port->resumed, bytes, 1);
    resume(connection);
}

static void on_readable(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct port_connection *connection = NT_CONTAINER_OF(poll, struct port_connection, poll);
    struct port_client *client = connection->client;
    ssize_t size = 0;

    /* After the greeting comes only the answer to a resume, or the end. */
    if (connection->state == GREETING)
        size = read(connection->fd, connection->greeting + connection->greeting_size,
                    sizeof(connection->greeting) - connection->greeting_size);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        close(release(connection));
        if (client)
            client->changed(client);
        return;
    }
    connection->greeting_size += (size_t)size;
    if (connection->greeting_size == sizeof(connection->greeting))
        take_greeting(connection);
}

/* Returns the error of accept(), if any. */
static int accept_connection(struct port *port) {
    int fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return -errno;

    struct port_connection *connection = calloc(1, sizeof(*connection));
    if (!connection || uv_poll_init(port->poll.loop, &connection->poll, fd) < 0) {
        close(fd);
        free(connection);
        return 0;
    }
    connection->port = port;
    connection->fd = fd;
    link_unclaimed(connection);
    uv_poll_start(&connection->poll, UV_READABLE, on_readable);
    return 0;
}

static void start_accepting(uv_timer_t *pause);

static void on_acceptable(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct port *port = NT_CONTAINER_OF(poll, struct port, poll);
    uint64_t pause_ms = 0;

    for (int i = 0, r = 0; i < ACCEPTS_PER_TURN && r == 0; i++) {
        r = accept_connection(port);
        /* Out of descriptors, the socket stays readable. Runtimes wait in its backlog. */
        if (r < 0 && r != -EAGAIN)
            pause_ms = PAUSE_MS;
        if (r == 0 && port->unclaimed_count > NT_MIN(UNCLAIMED_MAX, port->options.unclaimed_max)) {
            close(release(NT_LIST_FIRST(&port->unclaimed, struct port_connection, link)));
            pause_ms = CROWDED_PAUSE_MS;
        }
    }
    if (pause_ms) {
        uv_poll_stop(poll);
        uv_timer_start(&port->pause, start_accepting, pause_ms, 0);
    }
}

static void start_accepting(uv_timer_t *pause) {
    uv_poll_start(&NT_CONTAINER_OF(pause, struct port, pause)->poll, UV_READABLE, on_acceptable);
}

int port_new(struct port **out, uv_loop_t *loop, struct port_options options, nt_error *error) {
    struct port *port = calloc(1, sizeof(*port));
    int r = port ? listener_open(options.path, PORT_MODE, error) : nt_fail_memory(error);

    if (port && r >= 0) {
        *port = (struct port){.options = options, .fd = r};
        r = uv_poll_init(loop, &port->poll, port->fd);
        if (r < 0)
            close(port->fd);
    }
    if (!port || r < 0) {
        free(port);
        return nt_error_prefix(error, r, "cannot open the diagnostic port");
    }
    nt_list_init(&port->unclaimed);
    uv_timer_init(loop, &port->pause);
    start_accepting(&port->pause);
    *out = port;
    return 0;
}

static void on_pause_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct port, pause));
}

static void on_poll_closed(uv_handle_t *handle) {
    uv_close((uv_handle_t *)&NT_CONTAINER_OF(handle, struct port, poll)->pause, on_pause_closed);
}

void port_free(struct port *port) {
    int64_t deadline = now() + CLOSE_TIMEOUT;

    if (!port)
        return;
    unlink(port->options.path);
    while (accept_connection(port) == 0)
        continue;
    NT_LIST_FOR_EACH (struct port_connection, connection, &port->unclaimed, link)
        if (connection->state == GREETING)
            resume(connection);

    /* A runtime hangs up once it has answered its resume. */
    NT_LIST_FOR_EACH (struct port_connection, connection, &port->unclaimed, link) {
        int64_t left = connection->state == RESUMING ? deadline - now() : 0;

        if (left > 0)
            poll(&(struct pollfd){.fd = connection->fd, .events = POLLRDHUP}, 1,
                 (int)(left / NT_MILLISECOND));
        close(release(connection));
    }
    nt_dict_deinit(&port->resumed);
    uv_timer_stop(&port->pause);
    uv_close((uv_handle_t *)&port->poll, on_poll_closed);
    nt_file_close(&port->fd);
}
