/*
 * The main process's side of the inspector: the socket to it, a watch on its time, and what the
 * namings of all processes share. The connector starts each inspector. When one dies or hangs,
 * every naming is told, and begins again with the next.
 *
 *     naming.c     one process: its requests, and what becomes of the answers
 *     unknowns.c   its addresses that lack a name
 *     locations.c  its methods that lack a source file and line
 *     trust.c      whether its runtime's memory is being read right
 *     recent.c     keeping what memory says in order with what events say
 */
#pragma once

#include "daemon/connector/link.h"
#include "daemon/spool/recorder.h"
#include "lib/base/bucket.h"

/* How a naming is reached. None of the functions may leave the namer. */
struct namer_client {
    uint64_t number;
    uint64_t pid; /* The inspector knows its CPU samples by this. */
    /* An answer, which is not to be trusted, or the connector's MESSAGE_INSPECT_FAILED. */
    void (*on_message)(struct namer_client *client, const struct message *message);
    /* The inspector is gone, with all that it knew. `blamed` if it was working for this client. */
    void (*on_lost)(struct namer_client *client, bool blamed);
    /* See namer_start_polling(). Returns whether it wants to be called again. */
    bool (*on_poll)(struct namer_client *client);
};

struct namer {
    /* For status and metrics. */
    bool running;      /* There is an inspector, and it has answered. */
    uint64_t restarts; /* How often one has died or hung. */

    /* Gets MESSAGE_SAMPLES and MESSAGE_DRAINED, which are not to be trusted. It may be NULL. */
    void (*on_samples)(void *context, const struct message *message);
    void *samples_context;

    uv_loop_t *loop;
    struct link *link;
    struct recorder *recorder;
    nt_metadata *module_metadata, *location_metadata;
    nt_map clients; /* by number */
    uint64_t last_number;
    nt_dict builds; /* see trust.h */
    uv_timer_t poll;
    nt_bucket polled_maps; /* Bounds the maps that all clients together read when polled. */

    struct namer_socket *socket; /* NULL between two inspectors */
    uint64_t generation, pid;
    uint64_t serving;     /* the client that the inspector last said it was working for */
    int64_t absent_since; /* while it is not running */
    uv_timer_t pulse;     /* runs only while the inspector has work */
    bool worked;          /* since the last ping */
    bool pinged;
    unsigned silent_beats;
    unsigned blocked_beats; /* In this many of the last of them, it wanted no CPU either. */
};

/* Needs namer_deinit() even after -ENOMEM. */
int namer_init(struct namer *namer, uv_loop_t *loop, struct link *link, struct recorder *recorder);

/* Every client must have left. The loop must run afterwards. Takes a zeroed one. */
void namer_deinit(struct namer *namer);

/* The first inspector is not lacking while it starts, which can take seconds on a busy host. */
static inline bool namer_lacks_inspector(const struct namer *namer) {
    return !namer->running && (!namer->socket || namer->restarts);
}

/* Gives the client its number. -ENOMEM. */
int namer_join(struct namer *namer, struct namer_client *client);
void namer_leave(struct namer *namer, struct namer_client *client);

/* Polls every client, many times a tick, until none wants that any more. */
void namer_start_polling(struct namer *namer);

/* Sends MESSAGE_OPEN, with the version of its runtime. */
void namer_open(struct namer *namer, const struct namer_client *client, const char *runtime);

/* Sends to the inspector, if there is one. */
void namer_send(struct namer *namer, enum message_type type, uint64_t number, nt_span body);
