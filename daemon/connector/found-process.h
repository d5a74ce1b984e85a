/*
 * A .NET process that the connector has found, and what the system says about it. It is known by
 * the kernel's word on who is behind a connection, never by its own, and is held by a pidfd, so
 * that a reused pid is not taken for it. registry.h owns these.
 */
#pragma once

#include "daemon/connector/cpu-events.h"
#include "daemon/connector/delivery.h"
#include "daemon/connector/meter.h"
#include "daemon/connector/oom.h"

struct found_process {
    size_t refs;  /* Blocking jobs hold one, and may read the members up to `cgroup`. */
    uint64_t pid; /* It is zero if the process lives in a PID namespace that we cannot see into. */
    uid_t uid;
    int proc_fd;
    char *cgroup; /* See cgroup_read(). */

    int pidfd, status_fd;
    bool traceable; /* We may read its environment. */
    struct oom_history oom;
    struct meter meter;
    bool counting; /* A job is reading the meter's counts. */
    nt_map threads;

    /* The rest is the registry's. */
    struct registry *registry;
    nt_list link;
    uint64_t number;
    uv_poll_t exit_poll;
    struct delivery *delivery;
    uint8_t cookie[IPC_COOKIE_SIZE]; /* It stands in for an unknown pid at the port. */
    bool announced;
    bool reading_states, copying_container;
    struct cpu_sampling sampling;
};

/*
 * Makes the process behind `connection`, whose pid and uid are in `numbers`. It is refused with
 * -EPERM unless its id in its own namespace is `numbers->local_pid`, which is then zeroed if that
 * namespace is ours. -ESRCH means that it has ended.
 */
int found_process_new(struct found_process **out, int connection, struct facts_numbers *numbers);
void found_process_unref(struct found_process *process);

bool found_process_has_exited(const struct found_process *process);

/* A blocking job about one process. It is the first member of a struct with the job's data. */
struct process_job {
    void (*run)(struct process_job *job); /* This runs on another thread. */
    /* This runs on the loop, also for a job that was cancelled. The job is freed afterwards. */
    void (*done)(struct process_job *job);
    struct found_process *process;
    bool overtakes; /* It does not wait for the other jobs of its process. */
    struct blocking_job blocking;
};

/*
 * Queues a copy of the `size` bytes at `job`, which keeps its process from being freed and is
 * cancelled when that ends. Fails as blocking_jobs_add() does.
 */
int process_job_start(struct blocking_jobs *jobs, const struct process_job *job, size_t size);

/* Completes `facts`, or returns -ESRCH. Only this one can block, and so is for a job. */
int found_process_read_facts(const struct found_process *process, struct facts *facts,
                             bool *traceable);

/* Appends the body of MESSAGE_THREADS. */
void found_process_read_threads(struct found_process *process, nt_buf *body);

/* Brings `meter.usage` up to date. Returns false if the process cannot be read. */
bool found_process_read_usage(struct found_process *process);

/* Starts a job for the meter's counts, if they are due. */
void found_process_count(struct found_process *process, struct blocking_jobs *jobs);

/* Call it as soon as the process has exited, since its parent may reap it at any moment. */
struct ending found_process_read_ending(struct found_process *process);
