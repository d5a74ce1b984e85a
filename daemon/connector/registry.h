/*
 * The processes that the connector has found. It admits them, by their socket or at the diagnostic
 * port, and tells the main process when each has come and gone. One that is reachable both ways is
 * admitted once.
 */
#pragma once

#include "daemon/connector/stderr-logs.h"

struct registry {
    uv_loop_t *loop;
    struct wire *wire;
    struct blocking_jobs *jobs;
    struct cpu_events *cpu;
    struct stderr_logs *logs;
    uint64_t only_pid; /* If it is not zero, no other process is admitted. */
    size_t capacity;

    nt_list processes;
    nt_map by_number;
    nt_map by_pid;
    uint64_t last_number;
    uv_timer_t usage_timer;
    unsigned usage_rounds;

    size_t searches;         /* This many jobs may yet announce a process. */
    uv_timer_t first_search; /* It runs until MESSAGE_READY has been sent. */
};

/* Set the members up to `capacity` first. */
void registry_open(struct registry *registry);

/* Frees the processes, and tells nobody. The loop must run afterwards. */
void registry_close(struct registry *registry);

/* Sends MESSAGE_READY once the searches that begin now are done, or have taken too long. */
void registry_await_first_search(struct registry *registry);

/* Call these around whatever may yet offer a socket. */
void registry_begin_search(struct registry *registry);
void registry_end_search(struct registry *registry);

/*
 * Admits the process that runtime_socket_knock() has found, or returns the error in `connection`.
 * Takes over both descriptors. It is refused with -EPERM unless its id in its own namespace is
 * `claimed_pid`. `key` is its claimed start time, used only where we cannot see the process.
 */
int registry_offer_socket(struct registry *registry, int socket_fd, int connection,
                          uint64_t claimed_pid, uint64_t key);

/* A port_accept_fn, whose context is the registry. */
struct port_client *registry_accept_at_port(void *context, int fd, const ipc_advertise *greeting);

/* Sends the main process a message about one of the processes. */
void registry_send(const struct found_process *process, enum message_type type, nt_span body);

/* Serves a MESSAGE_SET_CPU_RATE. */
void registry_set_cpu_rate(struct found_process *process, enum cpu_rate rate, uint64_t request);

/* Sends MESSAGE_CPU_STATUS. */
void registry_send_cpu_status(const struct registry *registry);

/* Tells the main process that it is gone, and frees it. */
void registry_end(struct found_process *process);
