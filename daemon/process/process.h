/*
 * One .NET process. It is probed, the configuration decides about it, and it is attached for as
 * long as it has a session that records. A process that is not attached only waits to be asked for.
 */
#pragma once

#include "daemon/process/container-search.h"
#include "daemon/process/recording.h"

#define PROCESS_REASON_SIZE 256

/* What a process has sent each second, over the last few. */
struct send_rate {
    int64_t since;
    uint64_t events, bytes; /* These were its totals then. */
    uint64_t event_rate, byte_rate;
};

struct process {
    nt_list link;
    struct recording *recording; /* It lasts from an attach until the last stream has ended. */
    struct processes *processes;
    uint64_t number;    /* The connector knows it by this. */
    uint64_t pid;       /* It is the host's, or a substitute. */
    struct facts facts; /* Its labels have been moved to `labels`. */
    nt_process_labels labels;
    bool relabelled; /* The file does not have the present labels yet. */
    struct container_search container;
    int64_t found;
    ipc_client *client;

    int64_t probe_at; /* The next try. It is zero while a probe is under way. */
    unsigned probe_failures;

    /* These are known once it is `probed`. */
    bool probed;
    bool probed_early; /* Its runtime did not know its assembly yet. */
    unsigned major;    /* The major version of its runtime. */
    char *os, *architecture;
    uint8_t cookie[IPC_COOKIE_SIZE]; /* It is all zeros on .NET Core 3.1. */
    conf_decision decision;

    char reason[PROCESS_REASON_SIZE]; /* Why it is not attached, or is being detached. */
    struct history history;
    struct send_rate send_rate;
    bool was_attached;
    bool over_limit;           /* It waits for room under [limits] processes. */
    bool detached_by_operator; /* This overrides the configuration. */

    bool resume_owed; /* It has come to the diagnostic port, and may be suspended. */
    bool gone;
    struct ending ending;
    struct stderr_place stderr_place;
    struct crash_search *crash; /* It is there if the process was recorded, and may have crashed. */
    int64_t drained;            /* Since this time, its Exit has waited only for that search. */
};

int process_new(struct processes *processes, uint64_t number, nt_span facts);
void process_free(struct process *process);

/* Its service's name, or what is known so far. */
static inline const char *process_name(const struct process *process) {
    char *const *labels = process->labels.values;

    if (labels[NT_PROCESS_SERVICE])
        return labels[NT_PROCESS_SERVICE];
    return labels[NT_PROCESS_ASSEMBLY] ? labels[NT_PROCESS_ASSEMBLY] : "unknown";
}

/* Whether some session records it, or will again by itself. */
static inline bool process_is_attached(const struct process *process) {
    return process->recording && scheduler_is_recording(&process->recording->scheduler);
}

/* Whether its runtime is one that is recorded only with `old_runtimes`. It must be probed. */
bool process_is_too_old(const struct process *process);

/* Its sessions, of which there are none unless it has a recording. */
const nt_list *process_sessions(const struct process *process);

/* Brings the sessions that the configuration asks for in line with it. */
void process_decide(struct process *process);

/* As plan_added(), attaching first if need be. Explains a refusal. */
int process_add(struct process *process, enum session_kind kind, const char *group,
                const conf_providers *providers, int64_t duration, nt_error *error);

/* Stops some of its sessions for good. Call process_run() after the last. */
void process_retire(struct process *process, struct session *session, const char *reason);

/* Stops the sessions of one process_add() for good, and calls process_run(). */
void process_retire_group(struct process *process, const char *group, const char *reason);

/* Starts and stops what its sessions call for, and detaches it if none of them records. */
void process_run(struct process *process);

/* Stops every session. It stays detached until the next process_decide() or process_add(). */
void process_detach(struct process *process, const char *reason);

/* Returns false once there is nothing left to do but process_free(). */
bool process_tick(struct process *process, int64_t time);

/*
 * Call it after the tick. Returns the time up to which its events have come, and lets its recording
 * rest if nothing is left to do. `swept` is from ipc_hub_swept().
 */
int64_t process_end_tick(struct process *process, int64_t swept, int64_t time);

void process_on_waiting(struct process *process);
void process_on_gone(struct process *process, const struct ending *ending);
