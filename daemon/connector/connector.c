#include "daemon/connector/connector.h"

#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/connector/delivery.h"
#include "daemon/connector/inquiry.h"
#include "daemon/connector/port.h"
#include "daemon/connector/scan.h"
#include "daemon/connector/surveyor.h"
#include "ipc/message.h"
#include "lib/store/file.h"

/* A target takes up to four descriptors here, and as many in the main process for its sessions. */
#define DESCRIPTORS_PER_TARGET 6
#define DESCRIPTORS_SPARE 96

/* The daemon is ready after this, even if some process holds up the first search. */
#define FIRST_SEARCH_MS 3000

static void shut_down(struct connector *connector, int status) {
    connector->status = status;
    uv_close((uv_handle_t *)&connector->first_search, NULL);
    NT_LIST_FOR_EACH (struct target, target, &connector->targets, link)
        target_free(target);
    port_free(connector->port);
    scan_folders_free(connector->folders);
    scan_host_free(connector->host);
    connector->port = NULL;
    connector->folders = NULL;
    connector->host = NULL;
    wire_close(&connector->wire);
    if (!errands_close(&connector->errands))
        _exit(status);
}

static void say_ready(uv_timer_t *timer) {
    uv_timer_stop(timer);
    connector_say(NT_CONTAINER_OF(timer, struct connector, first_search), MESSAGE_READY, 0,
                  (nt_span){0});
}

void connector_begin_search(struct connector *connector) {
    connector->searches++;
}

void connector_end_search(struct connector *connector) {
    if (--connector->searches == 0 && uv_is_active((uv_handle_t *)&connector->first_search))
        say_ready(&connector->first_search);
}

static void start(struct connector *connector) {
    const conf_discovery *discovery = connector->discovery;
    nt_error error;
    int r = 0;

    if (connector->started)
        return;
    connector->started = true;
    uv_timer_start(&connector->first_search, say_ready, FIRST_SEARCH_MS, 0);
    connector_begin_search(connector);
    if (discovery->diagnostic_port)
        r = port_new(&connector->port, connector, discovery->diagnostic_port, &error);
    if (r == 0 && discovery->socket_dir.count)
        r = scan_folders_new(&connector->folders, connector, &discovery->socket_dir, &error);
    else if (r == 0)
        r = scan_host_new(&connector->host, connector, &error);
    if (r < 0) {
        log_error("%s", error.message);
        shut_down(connector, EXIT_FAILURE);
        return;
    }
    connector_end_search(connector);
}

static void send_command(struct connector *connector, struct target *target,
                         const struct message *message) {
    if (!ipc_command_allowed(message->body)) {
        log_error("the connector refused a command that is not on its list");
        delivery_answer(connector, message->request, -EPERM);
    } else if (!target) {
        delivery_answer(connector, message->request, -ESRCH);
    } else {
        delivery_add(target, message->request, message->body);
    }
}

static void on_message(struct wire *wire, const struct message *message, int fd) {
    struct connector *connector = NT_CONTAINER_OF(wire, struct connector, wire);
    struct target *target = nt_map_get(&connector->targets_by_number, message->target);
    uint64_t pid;

    nt_file_close(&fd);
    if (message->type == MESSAGE_START)
        start(connector);
    else if (message->type == MESSAGE_PING)
        connector_say(connector, MESSAGE_PING, 0, (nt_span){0});
    else if (message->type == MESSAGE_SEND)
        send_command(connector, target, message);
    else if (message->type == MESSAGE_ASK_THREADS && target)
        inquiry_threads(target);
    else if (message->type == MESSAGE_ASK_IMAGES && target)
        inquiry_images(target);
    else if (message->type == MESSAGE_ASK_USAGE && target)
        inquiry_usage(target);
    else if (message->type == MESSAGE_SURVEY && message_body(message, &pid, sizeof(pid)))
        surveyor_begin(connector, message->request, pid);
}

static void on_broken(struct wire *wire, int status) {
    bool hung_up = status == -EPIPE || status == -ECONNRESET;

    if (!hung_up)
        log_error("the connector cannot talk to the main process: %s", strerror(-status));
    shut_down(NT_CONTAINER_OF(wire, struct connector, wire), hung_up ? EXIT_SUCCESS : EXIT_FAILURE);
}

static size_t affordable_targets(void) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        limit.rlim_cur < DESCRIPTORS_SPARE + DESCRIPTORS_PER_TARGET)
        return 1;
    return (size_t)(limit.rlim_cur - DESCRIPTORS_SPARE) / DESCRIPTORS_PER_TARGET;
}

int connector_run(int fd, const conf_discovery *discovery, uint64_t only_pid) {
    struct connector *connector = calloc(1, sizeof(*connector));
    int r = connector ? uv_loop_init(&connector->loop) : -ENOMEM;

    if (r < 0) {
        log_error("cannot start the connector: %s", strerror(-r));
        free(connector);
        return EXIT_FAILURE;
    }
    connector->discovery = discovery;
    connector->only_pid = only_pid;
    connector->targets_max = affordable_targets();
    nt_list_init(&connector->targets);
    uv_timer_init(&connector->loop, &connector->first_search);
    r = wire_init(&connector->wire, &connector->loop, fd, on_message, on_broken);
    if (r == 0)
        r = errands_open(&connector->errands, &connector->loop);
    if (r < 0) {
        log_error("cannot start the connector: %s", strerror(-r));
        shut_down(connector, EXIT_FAILURE);
    }
    uv_run(&connector->loop, UV_RUN_DEFAULT);
    uv_loop_close(&connector->loop);

    int status = connector->status;
    nt_map_deinit(&connector->targets_by_number);
    nt_map_deinit(&connector->targets_by_pid);
    free(connector);
    return status;
}
