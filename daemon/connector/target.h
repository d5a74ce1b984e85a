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

    bool announced;
    unsigned inquiries;   /* under way: a bit for each type of answer */
    unsigned asked_again; /* of those, the ones to repeat */
    unsigned holds;       /* by handles and errands */
};

/* Who is behind a connection. */
int target_peer(int fd, struct ucred *peer);

/*
 * Finds or makes the target behind `connection`, and has a new one announced. A process whose id in
 * its own namespace is not `claimed_pid` is refused with -EPERM. `key` is its claimed start time,
 * used only where we cannot see the process.
 */
int target_admit(struct connector *connector, int connection, uint64_t claimed_pid, uint64_t key,
                 struct target **out);

/*
 * A new connection to a socket file, given as an O_PATH descriptor. Nothing blocks on it, but
 * making it waits for that file's file system. -ECONNREFUSED means a stale socket, and -EPERM that
 * another process than `pid` is behind it.
 */
int target_connect(int socket_fd);
int target_connect_to(int socket_fd, uint64_t pid);

/* A connection that is good only for telling who is there. `pid` is zero for anyone. */
int target_knock(int socket_fd, uint64_t pid);

/* Admits what a knock has found, or returns its error. Takes over both descriptors. */
int target_offer_socket(struct connector *connector, int socket_fd, int connection,
                        uint64_t claimed_pid, uint64_t key);

bool target_has_exited(const struct target *target);

/*
 * As errands_add(). The errand is cancelled when the target ends, and may use its `proc_fd`,
 * `socket_fd` and `cgroup` until `done` calls target_release().
 */
int target_add_errand(struct target *target, struct errand *errand);
void target_release(struct target *target);

/* Tells the main process that it is gone, and frees it. */
void target_end(struct target *target);
void target_free(struct target *target);
