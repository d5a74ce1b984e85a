#include "daemon/control/control.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/control/client.h"
#include "daemon/core/core.h"
#include "lib/store/file.h"

#define CLIENTS_MAX 64
#define STRANGERS_MAX 16
#define ACCEPTS_PER_TURN 16
#define REFUSAL_LOG_INTERVAL (10 * NT_SECOND)

/* How often waiting requests are looked at, and idle clients. */
#define BUSY_TICK_MS 20
#define IDLE_TICK_MS 1000

/* Peer credentials decide. A stranger who can connect is at least told why not. */
#define SOCKET_MODE 0666
#define FOLDER_MODE 0755

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_timer(uv_timer_t *timer) {
    struct control *control = NT_CONTAINER_OF(timer, struct control, timer);
    bool busy = false;

    if (!uv_is_active((uv_handle_t *)&control->poll))
        uv_poll_start(&control->poll, UV_READABLE, on_connection);
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        busy |= client_advance(client);
    if (control->client_count && !uv_is_active((uv_handle_t *)timer))
        uv_timer_start(timer, on_timer, busy ? BUSY_TICK_MS : IDLE_TICK_MS, 0);
}

void control_wake(struct control *control) {
    if (control->fd < 0)
        return;
    if (!uv_is_active((uv_handle_t *)&control->timer) || uv_timer_get_due_in(&control->timer) > 1)
        uv_timer_start(&control->timer, on_timer, 1, 0);
}

static void refuse_stranger(struct control *control, int fd, const struct ucred *peer) {
    const char *group = control->core->config->control->group;
    nt_error error;

    if (!control->refusal_logged || now() - control->refusal_logged > REFUSAL_LOG_INTERVAL) {
        control->refusal_logged = now();
        log_warning("uid %lu (pid %ld) may not use the control socket", (unsigned long)peer->uid,
                    (long)peer->pid);
    }
    nt_fail(&error, 0, "permission denied: the daemon obeys only root%s its own user%s%s",
            group ? "," : " and", group ? " and the group " : "", group ? group : "");
    client_refuse(fd, -EACCES, &error);
}

static void judge_strangers(struct access *access) {
    struct control *control = NT_CONTAINER_OF(access, struct control, access);

    NT_LIST_FOR_EACH (struct client, client, &control->clients, link) {
        if (client->admitted)
            continue;
        if (access_allows(access, client->fd, &client->peer)) {
            client_admit(client);
        } else {
            refuse_stranger(control, client->fd, &client->peer);
            client_free(client);
        }
    }
}

static bool look_up_group(struct control *control) {
    return access_refresh(&control->access, &control->core->loop,
                          control->core->config->control->group, judge_strangers);
}

/* Idle connections must not lock an operator out, so the oldest of them gives way. */
static bool make_room(struct control *control) {
    struct client *oldest = NULL;

    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        if (!client->request.command && (!oldest || client->active_at < oldest->active_at))
            oldest = client;
    if (oldest)
        client_free(oldest);
    return oldest != NULL;
}

/* Returns whether a client has taken the descriptor over. */
static bool welcome(struct control *control, int fd) {
    struct ucred peer;
    socklen_t size = sizeof(peer);
    nt_error error;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;

    bool known = access_allows(&control->access, fd, &peer);
    if (!known && (control->stranger_count >= STRANGERS_MAX || !look_up_group(control))) {
        refuse_stranger(control, fd, &peer);
        return false;
    }
    if (control->client_count >= CLIENTS_MAX && !(known && make_room(control))) {
        client_refuse(fd, nt_fail(&error, -EBUSY, "too many clients; try again"), &error);
        return false;
    }

    struct client *client = client_new(control, fd, &peer);
    if (client && known) {
        client_admit(client);
        /* Under load a turn of the loop is long, and the request has come meanwhile. */
        client_advance(client);
    }
    return client != NULL;
}

static void on_connection(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct control *control = NT_CONTAINER_OF(poll, struct control, poll);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(control->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0 && errno != EAGAIN && errno != EINTR) {
            /* Out of descriptors, the socket stays readable, and the loop would spin. */
            uv_poll_stop(poll);
            uv_timer_start(&control->timer, on_timer, IDLE_TICK_MS, 0);
        }
        if (fd < 0)
            return;
        if (!welcome(control, fd))
            close(fd);
    }
}

int control_inherited_socket(void) {
    int count = sd_listen_fds(true);
    int found = -1;

    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        if (found < 0 && sd_is_socket(fd, AF_UNIX, SOCK_STREAM, true) > 0) {
            found = fd;
        } else {
            log_warning("descriptor %d is not the one listening Unix socket expected", fd);
            close(fd);
        }
    }
    return found;
}

/* Under systemd the unit makes this folder. */
static void make_default_folder(void) {
    char path[] = CONF_DEFAULT_CONTROL_SOCKET;
    mode_t mask = umask(0);

    *strrchr(path, '/') = 0;
    mkdir(path, FOLDER_MODE);
    umask(mask);
}

static int listen_as_configured(struct control *control, nt_error *error) {
    const conf_control *config = control->core->config->control;

    if (config->socket_is_default)
        make_default_folder();

    int fd = listener_open(config->socket, SOCKET_MODE, error);
    if (fd >= 0)
        control->path = strdup(config->socket);
    return fd;
}

int control_open(struct control *control, struct core *core, const struct textfile *textfile,
                 int inherited, nt_error *error) {
    const conf_control *config = core->config->control;

    *control = (struct control){.core = core, .textfile = textfile, .fd = -1};
    nt_list_init(&control->clients);
    if (inherited < 0 && !config->socket)
        return 0;

    int fd = inherited >= 0 ? inherited : listen_as_configured(control, error);
    if (fd < 0 && config->socket_is_default) {
        log_warning("%s. Recording goes on, but nettrace cannot steer it; choose another socket "
                    "with --control",
                    error->message);
        return 0;
    }
    if (fd < 0)
        return fd;

    int r = uv_poll_init(&core->loop, &control->poll, fd);
    if (r < 0) {
        close(fd);
        return nt_fail_errno(error, r, "cannot use the control socket");
    }
    control->fd = fd;
    uv_timer_init(&core->loop, &control->timer);
    return uv_poll_start(&control->poll, UV_READABLE, on_connection);
}

void control_close(struct control *control) {
    if (control->path)
        unlink(control->path);
    free(control->path);
    control->path = NULL;
    if (!control->core || control->fd < 0)
        return;
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        client_dismiss(client);
    access_reset(&control->access);
    uv_close((uv_handle_t *)&control->poll, NULL);
    uv_close((uv_handle_t *)&control->timer, NULL);
    nt_file_close(&control->fd);
}

void control_configure(struct control *control) {
    access_reset(&control->access);
    if (control->stranger_count && !look_up_group(control))
        judge_strangers(&control->access);
}

void control_handle(struct control *control, const struct message *message) {
    if (message->type != MESSAGE_FINDING && message->type != MESSAGE_SURVEYED)
        return;
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        if (client->request.hear && client->request.ticket == message->request)
            client->request.hear(&client->request, message);
    control_wake(control);
}
