#include "daemon/names/namer.h"

#include "daemon/base/log.h"
#include "daemon/connector/proc.h"
#include "daemon/inspector/protocol.h"
#include "lib/store/file.h"
#include "os/now.h"

/* Silence is counted in beats, so that time in which we were stopped does not count as a hang. */
#define BEAT_MS 1000
#define BLOCKED_BEATS_MAX 5

/*
 * On a host that is short of CPU time, one step of its work can take many seconds. A successor
 * would only begin that step again, and a process would lose its names just when they are wanted.
 */
#define SILENT_BEATS_MAX 60

#define POLL_MS 5

/* It outlives its inspector by a turn of the loop, during which the next may come. */
struct namer_socket {
    struct wire wire;
    struct namer *namer;
};

static void on_closed(struct wire *wire) {
    free(NT_CONTAINER_OF(wire, struct namer_socket, wire));
}

static void hang_up(struct namer *namer) {
    if (namer->socket) {
        namer->socket->wire.on_closed = on_closed;
        wire_close(&namer->socket->wire);
    }
    namer->socket = NULL;
    if (namer->running)
        namer->absent_since = now();
    namer->running = namer->pinged = false;
    uv_timer_stop(&namer->pulse);
}

static void ask_for_another(struct namer *namer) {
    wire_send(&namer->link->wire,
              &(struct message){.type = MESSAGE_REPLACE_INSPECTOR, .request = namer->generation},
              -1);
}

static void lose(struct namer *namer) {
    hang_up(namer);
    namer->restarts++;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&namer->clients, entry));) {
        struct namer_client *client = entry->pointer;

        client->on_lost(client, client->number == namer->serving);
    }
    namer->serving = 0;
}

/* Counts a beat without an answer. */
static bool has_hung(struct namer *namer) {
    namer->blocked_beats = proc_is_runnable(namer->pid) ? 0 : namer->blocked_beats + 1;
    return ++namer->silent_beats >= SILENT_BEATS_MAX || namer->blocked_beats >= BLOCKED_BEATS_MAX;
}

/* One ping follows each spell of work, so an idle inspector is left asleep. */
static void on_pulse(uv_timer_t *timer) {
    struct namer *namer = NT_CONTAINER_OF(timer, struct namer, pulse);

    if (namer->pinged && has_hung(namer)) {
        log_warning("the inspector has hung, so it is replaced");
        ask_for_another(namer);
        lose(namer);
    } else if (!namer->pinged && namer->worked) {
        wire_send(&namer->socket->wire, &(struct message){.type = MESSAGE_PING}, -1);
        namer->pinged = true;
        namer->worked = false;
        namer->silent_beats = namer->blocked_beats = 0;
    } else if (!namer->pinged) {
        uv_timer_stop(timer);
    }
}

static void note_work(struct namer *namer) {
    namer->worked = true;
    if (!uv_is_active((uv_handle_t *)&namer->pulse))
        uv_timer_start(&namer->pulse, on_pulse, BEAT_MS, BEAT_MS);
}

static void on_poll(uv_timer_t *timer) {
    struct namer *namer = NT_CONTAINER_OF(timer, struct namer, poll);
    bool wanted = false;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&namer->clients, entry));) {
        struct namer_client *client = entry->pointer;

        wanted |= client->on_poll(client);
    }
    if (!wanted)
        uv_timer_stop(timer);
}

void namer_start_polling(struct namer *namer) {
    if (!uv_is_active((uv_handle_t *)&namer->poll))
        uv_timer_start(&namer->poll, on_poll, POLL_MS, POLL_MS);
}

static void send_message(struct namer *namer, const struct message *message) {
    if (!namer->socket)
        return;
    wire_send(&namer->socket->wire, message, -1);
    note_work(namer);
}

void namer_open(struct namer *namer, const struct namer_client *client, const char *runtime) {
    send_message(namer,
                 &(struct message){MESSAGE_OPEN, client->number, client->pid, nt_span_of(runtime)});
}

void namer_send(struct namer *namer, enum message_type type, uint64_t number, nt_span body) {
    send_message(namer, &(struct message){type, number, 0, body});
}

static void on_answer(struct wire *wire, const struct message *message, int fd) {
    struct namer *namer = NT_CONTAINER_OF(wire, struct namer_socket, wire)->namer;
    struct namer_client *client = nt_map_get(&namer->clients, message->process_number);

    nt_file_close(&fd);
    namer->silent_beats = namer->blocked_beats = 0;
    if (message->type == MESSAGE_PING) {
        namer->pinged = false;
        namer->running = true;
    } else if (message->type == MESSAGE_SERVING) {
        namer->serving = message->process_number;
        if (namer->serving)
            note_work(namer);
    } else if (message->type == MESSAGE_SAMPLES || message->type == MESSAGE_DRAINED) {
        if (namer->on_samples)
            namer->on_samples(namer->samples_context, message);
    } else if (client && message->type > MESSAGE_SERVING) {
        client->on_message(client, message);
    }
}

static void on_broken(struct wire *wire, int status) {
    struct namer *namer = NT_CONTAINER_OF(wire, struct namer_socket, wire)->namer;

    if (status != -EPIPE && status != -ECONNRESET)
        log_warning("cannot talk to the inspector, so it is replaced: %s", strerror(-status));
    else if (namer->running)
        log_warning("the inspector has died, so it is replaced");
    ask_for_another(namer);
    lose(namer);
}

static void take_inspector(struct namer *namer, const struct message *message, int fd) {
    struct namer_socket *socket = fd < 0 ? NULL : calloc(1, sizeof(*socket));

    if (namer->socket)
        lose(namer);
    namer->generation = message->request;
    if (!message_body(message, &namer->pid, sizeof(namer->pid)))
        namer->pid = 0;
    if (socket && wire_init(&socket->wire, namer->loop, fd, on_answer, on_broken) < 0 &&
        socket->wire.fd < 0) {
        free(socket);
        socket = NULL;
    }
    if (!socket) {
        nt_file_close(&fd);
        ask_for_another(namer);
        return;
    }
    socket->namer = namer;
    namer->socket = socket;

    /* One that cannot enter its sandbox never answers, and does not count as running. */
    namer_send(namer, MESSAGE_PING, 0, (nt_span){0});
}

static void on_connector(void *context, const struct message *message, int fd) {
    struct namer *namer = context;
    struct namer_client *client = nt_map_get(&namer->clients, message->request);

    if (message->type == MESSAGE_INSPECTOR) {
        take_inspector(namer, message, fd);
        return;
    }
    nt_file_close(&fd);
    if (client)
        client->on_message(client, message);
}

int namer_init(struct namer *namer, uv_loop_t *loop, struct link *link, struct recorder *recorder) {
    *namer = (struct namer){
        .loop = loop,
        .link = link,
        .recorder = recorder,
        .module_metadata = nt_role_metadata(NT_ROLE_MODULE_RUNDOWN, NAMES_MODULE_VERSION),
        .location_metadata = nt_role_metadata(NT_ROLE_METHOD_LOCATION, 0),
        .absent_since = now(),
    };
    uv_timer_init(loop, &namer->pulse);
    uv_timer_init(loop, &namer->poll);
    link->on_inspector = on_connector;
    link->inspector_context = namer;
    return namer->module_metadata && namer->location_metadata ? 0 : -ENOMEM;
}

void namer_deinit(struct namer *namer) {
    if (!namer->loop)
        return;
    hang_up(namer);
    uv_close((uv_handle_t *)&namer->pulse, NULL);
    uv_close((uv_handle_t *)&namer->poll, NULL);
    nt_metadata_unref(namer->module_metadata);
    nt_metadata_unref(namer->location_metadata);
    nt_map_deinit(&namer->clients);
    nt_dict_deinit(&namer->builds);
}

int namer_join(struct namer *namer, struct namer_client *client) {
    nt_map_entry *entry = nt_map_insert(&namer->clients, ++namer->last_number);

    if (!entry)
        return -ENOMEM;
    client->number = namer->last_number;
    entry->pointer = client;
    return 0;
}

void namer_leave(struct namer *namer, struct namer_client *client) {
    namer_send(namer, MESSAGE_CLOSE, client->number, (nt_span){0});
    nt_map_remove(&namer->clients, client->number);
}
