/* The main process's side of the connector: starting it, asking it, and hearing from it. */
#pragma once

#include "conf/conf.h"
#include "daemon/connector/wire.h"
#include "ipc/transport.h"
#include "lib/base/map.h"

struct link;

/* Gets every message but MESSAGE_PING, MESSAGE_SENT and those for the next two. */
typedef void link_message_fn(struct link *link, const struct message *message);

/* Gets MESSAGE_INSPECTOR and MESSAGE_INSPECT_FAILED, and takes over `fd` unless it is negative. */
typedef void link_inspector_fn(void *context, const struct message *message, int fd);

/* Gets MESSAGE_STDERR_TAIL and MESSAGE_CONTAINER, and takes over `fd` unless it is negative. */
typedef void link_copy_fn(void *context, const struct message *message, int fd);

/* The connector has died, hung or stopped making sense. Commands fail from now on. */
typedef void link_broken_fn(struct link *link);

struct link {
    struct wire wire;
    pid_t pid;
    int fd;
    nt_map channels; /* by request */
    uint64_t last_request;
    uv_timer_t pulse;
    unsigned silent_beats;
    bool hung;
    link_message_fn *on_message;
    link_broken_fn *on_broken;
    link_inspector_fn *on_inspector;
    void *inspector_context;
    link_copy_fn *on_copy;
    void *copy_context;
};

/*
 * Call it before there is a loop, a thread or anything open that the connector should not have,
 * apart from `withheld`, which is closed there unless it is negative.
 * Returns 1 in the connector, once its work is over, with its exit status in `*status`.
 */
int link_fork(struct link *link, const conf *config, uint64_t only_pid, int withheld, int *status,
              nt_error *error);

int link_open(struct link *link, uv_loop_t *loop, link_message_fn *on_message,
              link_broken_fn *on_broken);

/* From now on, a connector that says nothing for about `patience` is killed. */
void link_watch(struct link *link, int64_t patience);

/* Hangs up, which ends the connector, and fails the commands under way. */
void link_close(struct link *link);

/* Waits briefly for the connector to end, and kills it if it does not. False if it failed. */
bool link_reap(struct link *link);

void link_ask(struct link *link, enum message_type type, uint64_t process_number);

/* Returns the `request` that the answers will carry. */
uint64_t link_diagnose(struct link *link, uint64_t pid);

/* For an ipc_transport. */
void link_send(struct link *link, uint64_t process_number, nt_span command, ipc_channel *channel);
