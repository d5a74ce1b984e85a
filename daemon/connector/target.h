/*
 * A .NET process that the connector has found. It is known by the kernel's word on who is behind a
 * connection, never by its own, and is held by a pidfd, so that a reused pid is another target.
 * One that is reachable both by its socket and through the diagnostic port is one target.
 */
#pragma once

#include <sys/socket.h>

#include "daemon/connector/connector.h"
#include "ipc/message.h"

struct target {
    struct connector *connector;
    nt_list link;
    uint64_t number;
    uint64_t pid; /* zero if it lives in a PID namespace that we cannot see into */
    uid_t uid;
    int proc_fd;
    int pidfd;
    uv_poll_t exit_poll;
    bool traceable;    /* we may read its environment */
    char *cgroup;      /* the text of /proc/PID/cgroup */
    int64_t oom_kills; /* in its cgroup, when we last looked */
    nt_map threads;

    /* The ways to reach it, and what waits to go there: see delivery.c. */
    int socket_fd; /* O_PATH, so it is this socket whatever happens to the name; or -1 */
    struct port_visitor *visitor; /* its idle connection to the port */
    bool uses_port;
    uint8_t cookie[IPC_COOKIE_SIZE]; /* stands in for an unknown pid at the port */
    int64_t came;                    /* to the port, for the first time */
    int64_t resume_by;               /* when we resume it ourselves; zero once it is resumed */
    nt_list commands;
    uv_timer_t timer;

    unsigned open_handles;
};

/* Who is behind a connection. */
int target_peer(int fd, struct ucred *peer);

/*
 * Finds or makes the target behind `connection`, and announces a new one. A process whose id in
 * its own namespace is not `claimed_pid` is refused with -EPERM. `key` is its claimed start time,
 * used only where we cannot see the process.
 */
int target_admit(struct connector *connector, int connection, uint64_t claimed_pid, uint64_t key,
                 struct target **out);

/*
 * Looks behind a socket file, given as an O_PATH descriptor, which it takes over, and admits what
 * is there. If `pid` is not zero, it must be that process. -ECONNREFUSED means a stale socket.
 */
int target_offer_socket(struct connector *connector, int socket_fd, uint64_t pid,
                        uint64_t claimed_pid, uint64_t key);

/* A new connection to a socket file, on which nothing blocks. */
int target_connect(int socket_fd);

void target_report_threads(struct target *target);
void target_report_images(struct target *target);
void target_report_usage(struct target *target);

/* Tells the main process that it is gone, and frees it. */
void target_end(struct target *target);
void target_free(struct target *target);
