/*
 * The control socket: requests and answers as lines of JSON, as docs/control.md describes them.
 *
 *     control.c   the socket, and admitting clients
 *     access.c    who may come in
 *     client.c    one connection: reading lines, and writing answers
 *     dispatch.c  one request: its form, its command, and its answer's line
 *     request.c   what commands read their arguments and build their answers with
 *     the rest    the commands
 *
 * Nothing here blocks, and every client costs a bounded amount of memory and time.
 */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/protocol.h"
#include "daemon/control/access.h"
#include "lib/base/list.h"

struct core;
struct textfile;

struct control {
    struct core *core;
    const struct textfile *textfile; /* for `doctor` */
    int fd;                          /* -1 if there is no socket */
    char *path;                      /* if we made the socket, and so remove it */
    uv_poll_t poll;
    uv_timer_t timer;
    struct access access;
    nt_list clients;
    size_t client_count;
    size_t stranger_count; /* of those, the ones that wait for the group's lookup */
    int64_t refusal_logged;

    /* Work that outlives its client is numbered, and its request holds that number as a ticket. */
    uint64_t rotations_asked, rotations_done; /* these end in order */
    uint64_t snapshots_asked, snapshots_done;
    uint64_t attach_count;
};

/* The listening socket that a service manager passed, or -1. Call it before any fork. */
int control_inherited_socket(void);

/*
 * Takes over `inherited`, or else listens where the configuration says. Needs control_close() even
 * after a failure.
 */
int control_open(struct control *control, struct core *core, const struct textfile *textfile,
                 int inherited, nt_error *error);

/* Answers what can still be answered, and hangs up. The loop must run afterwards. */
void control_close(struct control *control);

/* The daemon's configuration was replaced. */
void control_configure(struct control *control);

/* Passes the connector's answers on to the request that waits for them. */
void control_handle(struct control *control, const struct message *message);

/* Has every client looked at again soon. */
void control_wake(struct control *control);
