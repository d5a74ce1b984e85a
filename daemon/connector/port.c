#include "daemon/connector/port.h"

#include <poll.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/connector/delivery.h"
#include "lib/base/dict.h"
#include "lib/store/file.h"

/* Any user's runtime may come, just as any user may offer a socket. */
#define PORT_MODE 0666

/* Visitors that are no target's. Past this many the oldest is dropped, and a runtime comes back. */
#define STRANGERS_MAX 256

#define ACCEPTS_PER_TURN 32
#define PAUSE_MS 250
#define CROWDED_PAUSE_MS 25

/* How long our exit waits for the last runtimes to take their resume. */
#define FAREWELL (2 * NT_SECOND)

struct port {
    struct connector *connector;
    const char *path;
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    nt_list strangers;
    size_t stranger_count;
    nt_dict resumed; /* greetings of those that we turned away, until they are back */
};

enum visitor_state {
    VISITOR_GREETING,
    VISITOR_IDLE,
    VISITOR_RESUMING,
};

struct port_visitor {
    uv_poll_t poll;
    int fd;
    enum visitor_state state;
    struct port *port;     /* while it is a stranger */
    struct target *target; /* otherwise */
    nt_list link;
    size_t size;
    uint8_t greeting[IPC_ADVERTISE_SIZE];
};

static void on_visitor_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct port_visitor, poll));
}

static void join_strangers(struct port *port, struct port_visitor *visitor) {
    visitor->port = port;
    port->stranger_count++;
    nt_list_append(&port->strangers, &visitor->link);
}

static void leave_strangers(struct port_visitor *visitor) {
    if (visitor->port) {
        visitor->port->stranger_count--;
        nt_list_remove(&visitor->link);
    }
    visitor->port = NULL;
}

/* Frees the visitor, and returns its connection. */
static int release(struct port_visitor *visitor) {
    leave_strangers(visitor);
    if (visitor->target)
        visitor->target->visitor = NULL;
    uv_close((uv_handle_t *)&visitor->poll, on_visitor_closed);
    return visitor->fd;
}

int port_take_connection(struct target *target) {
    return target->visitor ? release(target->visitor) : -EAGAIN;
}

static bool resume(struct port_visitor *visitor) {
    NT_CLEANUP(nt_buf_deinit) nt_buf command = {0};

    if (ipc_encode_resume(&command) < 0 ||
        send(visitor->fd, command.data, command.size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
        close(release(visitor));
        return false;
    }
    visitor->state = VISITOR_RESUMING;
    return true;
}

bool port_resume(struct target *target) {
    struct port_visitor *visitor = target->visitor;

    if (!visitor)
        return false;
    target->visitor = NULL;
    visitor->target = NULL;
    join_strangers(target->connector->port, visitor);
    return resume(visitor);
}

static void turn_away(struct port_visitor *visitor) {
    nt_dict *resumed = &visitor->port->resumed;
    void *known = nt_dict_find(resumed, BODY_OF(visitor->greeting));

    if (known) {
        nt_dict_remove(resumed, known);
        return;
    }
    /* Forgetting one costs only a second resume. */
    if (resumed->count >= STRANGERS_MAX)
        nt_dict_deinit(resumed);
    nt_dict_insert(resumed, BODY_OF(visitor->greeting), 1);
    resume(visitor);
}

static struct target *find_by_cookie(struct connector *connector, const uint8_t *cookie) {
    NT_LIST_FOR_EACH (struct target, target, &connector->targets, link)
        if (!target->pid && target->uses_port &&
            memcmp(target->cookie, cookie, IPC_COOKIE_SIZE) == 0)
            return target;
    return NULL;
}

static int identify(struct port_visitor *visitor, struct target **target) {
    struct connector *connector = visitor->port->connector;
    ipc_advertise advertise;
    struct ucred peer = {0};
    int r = ipc_decode_advertise((nt_span){visitor->greeting, visitor->size}, &advertise, NULL);

    if (r == 0)
        r = target_peer(visitor->fd, &peer);
    if (r < 0 || (!peer.pid && (*target = find_by_cookie(connector, advertise.cookie))))
        return r;
    r = target_admit(connector, visitor->fd, advertise.pid, 0, target);
    if (r == 0)
        memcpy((*target)->cookie, advertise.cookie, IPC_COOKIE_SIZE);
    else if (r != -ESRCH)
        log_write(LOG_WARNING, (unsigned long)peer.pid,
                  "pid %d came to the diagnostic port, and is resumed but not recorded: %s",
                  peer.pid, r == -EPERM ? "it claims another pid" : strerror(-r));
    return r;
}

static void welcome(struct port_visitor *visitor) {
    struct target *target = NULL;
    int r = identify(visitor, &target);

    visitor->state = VISITOR_IDLE;
    if (r == -EBADMSG) {
        close(release(visitor));
    } else if (r < 0 || !target) {
        turn_away(visitor);
    } else {
        if (target->visitor)
            close(release(target->visitor));
        leave_strangers(visitor);
        visitor->target = target;
        target->visitor = visitor;
        delivery_port_ready(target);
    }
}

static void on_visitor(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct port_visitor *visitor = NT_CONTAINER_OF(poll, struct port_visitor, poll);
    struct target *target = visitor->target;

    /* After the greeting comes only the answer to a resume, or the end. */
    ssize_t size = visitor->state != VISITOR_GREETING
                       ? 0
                       : read(visitor->fd, visitor->greeting + visitor->size,
                              sizeof(visitor->greeting) - visitor->size);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        close(release(visitor));
        if (target && !target->pid)
            target_end(target);
        return;
    }
    visitor->size += (size_t)size;
    if (visitor->size == sizeof(visitor->greeting))
        welcome(visitor);
}

static void add_stranger(struct port *port, int fd) {
    struct port_visitor *visitor = calloc(1, sizeof(*visitor));

    if (!visitor || uv_poll_init(&port->connector->loop, &visitor->poll, fd) < 0) {
        close(fd);
        free(visitor);
        return;
    }
    visitor->fd = fd;
    join_strangers(port, visitor);
    uv_poll_start(&visitor->poll, UV_READABLE, on_visitor);
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer) {
    uv_poll_start(&NT_CONTAINER_OF(timer, struct port, pause)->poll, UV_READABLE, on_connection);
}

static void pause_for(struct port *port, uint64_t milliseconds) {
    uv_poll_stop(&port->poll);
    uv_timer_start(&port->pause, on_pause_over, milliseconds, 0);
}

static void on_connection(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct port *port = NT_CONTAINER_OF(poll, struct port, poll);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        /* Out of descriptors, the socket stays readable. Runtimes wait in its backlog. */
        if (fd < 0 && errno != EAGAIN)
            pause_for(port, PAUSE_MS);
        if (fd < 0)
            return;
        add_stranger(port, fd);
        if (port->stranger_count > NT_MIN(STRANGERS_MAX, port->connector->targets_max)) {
            close(release(NT_LIST_FIRST(&port->strangers, struct port_visitor, link)));
            pause_for(port, CROWDED_PAUSE_MS);
        }
    }
}

int port_new(struct port **out, struct connector *connector, const char *path, nt_error *error) {
    struct port *port = calloc(1, sizeof(*port));
    int r = port ? listener_open(path, PORT_MODE, error) : nt_fail_memory(error);

    if (port && r >= 0) {
        *port = (struct port){.connector = connector, .path = path, .fd = r};
        r = uv_poll_init(&connector->loop, &port->poll, port->fd);
        if (r < 0)
            close(port->fd);
    }
    if (!port || r < 0) {
        free(port);
        return nt_error_prefix(error, r, "cannot open the diagnostic port");
    }
    nt_list_init(&port->strangers);
    uv_timer_init(&connector->loop, &port->pause);
    on_pause_over(&port->pause);
    *out = port;
    return 0;
}

static void on_pause_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct port, pause));
}

static void on_poll_closed(uv_handle_t *handle) {
    uv_close((uv_handle_t *)&NT_CONTAINER_OF(handle, struct port, poll)->pause, on_pause_closed);
}

/* A runtime hangs up once it has answered. */
static void see_off(struct port *port) {
    int64_t deadline = now() + FAREWELL;

    NT_LIST_FOR_EACH (struct port_visitor, visitor, &port->strangers, link)
        if (visitor->state == VISITOR_GREETING)
            resume(visitor);
    NT_LIST_FOR_EACH (struct port_visitor, visitor, &port->strangers, link) {
        int64_t left = visitor->state == VISITOR_RESUMING ? deadline - now() : 0;

        if (left > 0)
            poll(&(struct pollfd){.fd = visitor->fd, .events = POLLRDHUP}, 1,
                 (int)(left / NT_MILLISECOND));
        close(release(visitor));
    }
}

void port_free(struct port *port) {
    if (!port)
        return;
    unlink(port->path);
    for (int fd; (fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
        add_stranger(port, fd);
    see_off(port);
    nt_dict_deinit(&port->resumed);
    uv_timer_stop(&port->pause);
    uv_close((uv_handle_t *)&port->poll, on_poll_closed);
    nt_file_close(&port->fd);
}
