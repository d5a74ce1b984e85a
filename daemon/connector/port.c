#include "daemon/connector/port.h"

#include <unistd.h>

#include "daemon/base/listener.h"
#include "daemon/base/log.h"
#include "daemon/connector/delivery.h"
#include "lib/store/file.h"

/* Any user's runtime may come, just as any user may offer a socket. */
#define PORT_MODE 0666

/* A runtime introduces itself at once, so past this many the longest silent one is dropped. */
#define STRANGERS_MAX 256

#define ACCEPTS_PER_TURN 32
#define PAUSE_MS 250

struct port {
    struct connector *connector;
    const char *path;
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    nt_list strangers;
    size_t stranger_count;
};

struct port_visitor {
    uv_poll_t poll;
    int fd;
    struct port *port;     /* until it has introduced itself */
    struct target *target; /* from then on */
    nt_list link;
    size_t size;
    uint8_t greeting[IPC_ADVERTISE_SIZE];
};

static void on_visitor_closed(uv_handle_t *handle) {
    free(NT_CONTAINER_OF(handle, struct port_visitor, poll));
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
    struct ucred peer;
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

    if (r == -EBADMSG) {
        close(release(visitor));
    } else if (r < 0 || !target) {
        delivery_resume_and_close(release(visitor));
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

    /* An idle connection has nothing more to say, so this is its end. */
    ssize_t size = target ? 0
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
        delivery_resume_and_close(fd);
        free(visitor);
        return;
    }
    visitor->fd = fd;
    visitor->port = port;
    nt_list_append(&port->strangers, &visitor->link);
    uv_poll_start(&visitor->poll, UV_READABLE, on_visitor);
    if (++port->stranger_count > NT_MIN(STRANGERS_MAX, port->connector->targets_max))
        close(release(NT_LIST_FIRST(&port->strangers, struct port_visitor, link)));
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer) {
    uv_poll_start(&NT_CONTAINER_OF(timer, struct port, pause)->poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct port *port = NT_CONTAINER_OF(poll, struct port, poll);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        /* Out of descriptors, the socket stays readable. Runtimes wait in its backlog. */
        if (fd < 0 && errno != EAGAIN) {
            uv_poll_stop(poll);
            uv_timer_start(&port->pause, on_pause_over, PAUSE_MS, 0);
        }
        if (fd < 0)
            return;
        add_stranger(port, fd);
    }
}

int port_new(struct port **out, struct connector *connector, const char *path, nt_error *error) {
    struct port *port = calloc(1, sizeof(*port));
    int r = port ? listener_open(path, PORT_MODE, error) : nt_fail_memory(error);

    if (r >= 0) {
        *port = (struct port){.connector = connector, .path = path, .fd = r};
        r = uv_poll_init(&connector->loop, &port->poll, port->fd);
        if (r < 0)
            close(port->fd);
    }
    if (r < 0) {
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

void port_free(struct port *port) {
    if (!port)
        return;
    unlink(port->path);
    NT_LIST_FOR_EACH (struct port_visitor, visitor, &port->strangers, link)
        delivery_resume_and_close(release(visitor));
    for (int fd; (fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
        delivery_resume_and_close(fd);
    uv_timer_stop(&port->pause);
    uv_close((uv_handle_t *)&port->poll, on_poll_closed);
    nt_file_close(&port->fd);
}
