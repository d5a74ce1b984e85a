#include "daemon/control/control.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/listener.h"
#include "daemon/base/log.h"
#include "daemon/control/client.h"
#include "daemon/core/core.h"
#include "lib/store/file.h"

#define CLIENTS_MAX 64
#define UNADMITTED_MAX 16
#define ACCEPTS_PER_TURN 16
#define ACCEPT_PAUSE_MS 1000

/* Peer credentials decide. Anyone else who can connect is at least told why not. */
#define SOCKET_MODE 0666
#define FOLDER_MODE 0755

/* Starts a client on the connection, or tells it why not. Returns whether a client has taken it. */
static bool take_connection(struct control *control, int fd) {
    struct control_state *state = &control->state;
    const char *group = state->core->config->control->group;
    struct access_claim claim = {.fd = fd};
    socklen_t size = sizeof(claim.peer);
    struct client *idlest = NULL;
    size_t count = 0, unadmitted = 0;
    nt_error error;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &claim.peer, &size) < 0)
        return false;
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link) {
        count++;
        unadmitted += !client->admitted;
        if (!client->request.command && (!idlest || client->active_at < idlest->active_at))
            idlest = client;
    }

    enum access_verdict verdict = access_judge(&state->access, &state->core->loop, group, &claim);
    if (verdict == ACCESS_DENIED || (verdict == ACCESS_PENDING && unadmitted >= UNADMITTED_MAX)) {
        access_deny(&state->access, group, &claim, &error);
        client_refuse(fd, -EACCES, &error);
        return false;
    }
    if (count >= CLIENTS_MAX && (verdict != ACCESS_ALLOWED || !idlest)) {
        client_refuse(fd, nt_fail(&error, -EBUSY, "too many clients; try again"), &error);
        return false;
    }
    /* Idle connections must not lock an operator out, so the oldest of them gives way. */
    if (count >= CLIENTS_MAX)
        client_dismiss(idlest);
    return client_start(state, &control->clients, &claim) == 0;
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer) {
    uv_poll_start(&NT_CONTAINER_OF(timer, struct control, pause)->poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status NT_UNUSED, int events NT_UNUSED) {
    struct control *control = NT_CONTAINER_OF(poll, struct control, poll);

    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(control->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0 && errno != EAGAIN && errno != EINTR) {
            /* Out of descriptors, the socket stays readable, and the loop would spin. */
            uv_poll_stop(poll);
            uv_timer_start(&control->pause, on_pause_over, ACCEPT_PAUSE_MS, 0);
        }
        if (fd < 0)
            return;
        if (!take_connection(control, fd))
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

static int listen_as_configured(struct control *control, nt_error *error) {
    const conf_control *config = control->state.core->config->control;

    /* Under systemd the unit makes this folder. */
    if (config->socket_is_default) {
        char path[] = CONF_DEFAULT_CONTROL_SOCKET;
        mode_t mask = umask(0);

        *strrchr(path, '/') = 0;
        mkdir(path, FOLDER_MODE);
        umask(mask);
    }

    int fd = listener_open(config->socket, SOCKET_MODE, error);
    if (fd >= 0)
        control->path = strdup(config->socket);
    return fd;
}

int control_open(struct control *control, struct core *core, struct textfile *textfile,
                 int inherited, nt_error *error) {
    const conf_control *config = core->config->control;

    *control = (struct control){.state = {.core = core, .textfile = textfile}, .fd = -1};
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
    uv_timer_init(&core->loop, &control->pause);
    return uv_poll_start(&control->poll, UV_READABLE, on_connection);
}

void control_close(struct control *control) {
    if (control->path)
        unlink(control->path);
    free(control->path);
    control->path = NULL;
    if (!control->state.core || control->fd < 0)
        return;
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        client_dismiss(client);
    uv_close((uv_handle_t *)&control->poll, NULL);
    uv_close((uv_handle_t *)&control->pause, NULL);
    nt_file_close(&control->fd);
}

void control_deinit(struct control *control) {
    access_deinit(&control->state.access);
}

void control_handle(struct control *control, const struct message *message) {
    if (message->type != MESSAGE_DIAGNOSIS && message->type != MESSAGE_DIAGNOSED)
        return;
    NT_LIST_FOR_EACH (struct client, client, &control->clients, link)
        if (client->request.hear && client->request.ticket == message->request)
            client->request.hear(&client->request, message);
}
