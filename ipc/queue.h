/* Inside ipc/: what a client and its sessions share. */
#pragma once

#include "ipc/channel.h"
#include "ipc/client.h"
#include "lib/base/list.h"

typedef struct ipc_job ipc_job;

typedef struct ipc_job_type {
    /* Runs when the job's turn has come, and so knows what earlier jobs found out. */
    int (*encode)(ipc_job *job, nt_buf *message);
    void (*done)(ipc_job *job, int status, nt_span payload, const nt_error *error);
    bool streams;
} ipc_job_type;

/* A command, embedded in whatever wants it run. */
struct ipc_job {
    const ipc_job_type *type;
    nt_list link;
};

struct ipc_client {
    ipc_hub *hub;
    ipc_transport transport;
    uv_timer_t turn; /* starts the next job from the loop; closing it frees the client */
    nt_list queue;
    ipc_channel *channel; /* of the command under way */
    ipc_job *running;     /* its job, unless that was cancelled */
    nt_list sessions;     /* those that have not ended */
    unsigned info_version;
    unsigned collect_version;
    bool probed;
    bool exited;
    uint64_t leave_at; /* in the loop's milliseconds: see ipc_client_leave() */

    ipc_job probe;
    ipc_probe_fn *on_probe;
    void *probe_context;
    ipc_job resume;
    ipc_resume_fn *on_resume;
    void *resume_context;
};

void ipc_job_init(ipc_job *job, const ipc_job_type *type);
void ipc_queue_append(ipc_client *client, ipc_job *job);
void ipc_queue_prepend(ipc_client *client, ipc_job *job);

/* Harmless on an idle job. One that has been sent still holds up the queue until its reply. */
void ipc_queue_cancel(ipc_client *client, ipc_job *job);

/* For a job's `done`: keeps the channel that would otherwise be released. */
ipc_channel *ipc_queue_take_channel(ipc_client *client);

/* Queues a probe, unless the process has answered one or is about to be asked. */
void ipc_client_ensure_probe(ipc_client *client);

/* In session.c. */
void ipc_sessions_peer_exited(ipc_client *client);
void ipc_sessions_orphan(ipc_client *client);
