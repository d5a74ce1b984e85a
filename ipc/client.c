#include "ipc/queue.h"
#include "lib/base/clock.h"

static void take_turn(uv_timer_t *timer);

static void schedule(ipc_client *client) {
    if (!nt_list_empty(&client->queue))
        uv_timer_start(&client->turn, take_turn, 0, 0);
}

static void on_reply(void *owner, int status, nt_span payload, const nt_error *error) {
    ipc_client *client = owner;
    ipc_job *job = client->running;
    nt_error exit;

    if (status < 0 && client->exited) {
        status = nt_fail(&exit, -ESRCH, "the process has exited");
        error = &exit;
    }
    client->running = NULL;
    schedule(client);
    if (job)
        job->type->done(job, status, payload, status < 0 ? error : NULL);
    /* If the job freed the client, its memory lasts until the loop has closed the timer. */
    if (client->channel)
        ipc_channel_release(ipc_queue_take_channel(client));
}

static void take_turn(uv_timer_t *timer) {
    NT_CLEANUP(nt_buf_deinit) nt_buf message = {0};
    ipc_client *client = timer->data;
    ipc_job *job = NT_LIST_FIRST(&client->queue, ipc_job, link);
    nt_error error;

    if (!job || client->channel)
        return;
    nt_list_remove(&job->link);
    client->running = job;

    int r = client->exited ? -ESRCH : job->type->encode(job, &message);
    if (r >= 0)
        client->channel = ipc_channel_new(client->hub, job->type->streams, on_reply, client);
    if (client->channel) {
        client->transport.send(client->transport.context, nt_buf_span(&message), client->channel);
        return;
    }
    r = nt_fail_errno(&error, r < 0 ? r : -ENOMEM, "cannot make a request");
    on_reply(client, r, (nt_span){0}, &error);
}

void ipc_job_init(ipc_job *job, const ipc_job_type *type) {
    job->type = type;
    nt_list_init(&job->link);
}

void ipc_queue_append(ipc_client *client, ipc_job *job) {
    nt_list_append(&client->queue, &job->link);
    schedule(client);
}

void ipc_queue_prepend(ipc_client *client, ipc_job *job) {
    nt_list_append(client->queue.next, &job->link);
    schedule(client);
}

void ipc_queue_cancel(ipc_client *client, ipc_job *job) {
    nt_list_remove(&job->link);
    if (client->running == job)
        client->running = NULL;
}

ipc_channel *ipc_queue_take_channel(ipc_client *client) {
    ipc_channel *channel = client->channel;

    client->channel = NULL;
    return channel;
}

static bool under_way(const ipc_client *client, const ipc_job *job) {
    return client->running == job || !nt_list_empty(&job->link);
}

/* A runtime that knows no version is still asked for the first, to see that it answers. */
static int encode_probe(ipc_job *job, nt_buf *message) {
    return ipc_encode_process_info(message, NT_CONTAINER_OF(job, ipc_client, probe)->info_version);
}

static void report_probe(ipc_client *client, int status, const ipc_process_info *info,
                         const nt_error *error) {
    ipc_probe_fn *done = client->on_probe;

    client->on_probe = NULL;
    client->probed |= status >= 0;
    if (done)
        done(client->probe_context, status, status < 0 ? NULL : info, status < 0 ? error : NULL);
}

static void probe_done(ipc_job *job, int status, nt_span payload, const nt_error *error) {
    NT_CLEANUP(ipc_process_info_deinit) ipc_process_info info = {0};
    ipc_client *client = NT_CONTAINER_OF(job, ipc_client, probe);
    nt_error damage;
    char none[] = "";

    if (status == -ENOSYS && client->info_version > 1) {
        client->info_version--;
        ipc_queue_prepend(client, job);
    } else if (status == -ENOSYS) {
        report_probe(client, 0, &(ipc_process_info){0, 0, {0}, none, none, none, none, none, none},
                     NULL);
    } else if (status < 0) {
        report_probe(client, status, NULL, error);
    } else {
        status = ipc_decode_process_info(payload, client->info_version, &info, &damage);
        report_probe(client, status, &info, &damage);
    }
}

int ipc_client_probe(ipc_client *client, ipc_probe_fn *done, void *context) {
    if (client->on_probe)
        return -EBUSY;
    client->on_probe = done;
    client->probe_context = context;
    if (!under_way(client, &client->probe))
        ipc_queue_append(client, &client->probe);
    return 0;
}

void ipc_client_ensure_probe(ipc_client *client) {
    if (!client->probed && !under_way(client, &client->probe))
        ipc_queue_append(client, &client->probe);
}

static int encode_resume(NT_UNUSED ipc_job *job, nt_buf *message) {
    return ipc_encode_resume(message);
}

static void resume_done(ipc_job *job, int status, NT_UNUSED nt_span payload,
                        const nt_error *error) {
    ipc_client *client = NT_CONTAINER_OF(job, ipc_client, resume);

    if (client->on_resume)
        client->on_resume(client->resume_context, status, error);
}

int ipc_client_resume(ipc_client *client, ipc_resume_fn *done, void *context) {
    if (under_way(client, &client->resume))
        return -EBUSY;
    client->on_resume = done;
    client->resume_context = context;
    ipc_queue_append(client, &client->resume);
    return 0;
}

ipc_client *ipc_client_new(ipc_hub *hub, ipc_transport transport) {
    static const ipc_job_type probe = {encode_probe, probe_done, false};
    static const ipc_job_type resume = {encode_resume, resume_done, false};
    ipc_client *client = malloc(sizeof(*client));

    if (!client)
        return NULL;
    *client = (ipc_client){
        .hub = hub,
        .transport = transport,
        .info_version = IPC_PROCESS_INFO_NEWEST,
        .collect_version = IPC_COLLECT_NEWEST,
        .leave_at = UINT64_MAX,
    };
    nt_list_init(&client->queue);
    nt_list_init(&client->sessions);
    ipc_job_init(&client->probe, &probe);
    ipc_job_init(&client->resume, &resume);
    uv_timer_init(ipc_hub_loop(hub), &client->turn);
    client->turn.data = client;
    return client;
}

void ipc_client_exited(ipc_client *client) {
    client->exited = true;
    if (client->channel)
        ipc_channel_seal(client->channel);
    ipc_sessions_peer_exited(client);
}

void ipc_client_leave(ipc_client *client, int64_t patience) {
    client->leave_at = uv_now(client->turn.loop) + (uint64_t)(patience / NT_MILLISECOND);
}

bool ipc_client_idle(const ipc_client *client) {
    return !client->running && nt_list_empty(&client->queue) && nt_list_empty(&client->sessions);
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void ipc_client_free(ipc_client *client) {
    if (!client)
        return;
    ipc_sessions_orphan(client);
    if (client->channel)
        ipc_channel_release(ipc_queue_take_channel(client));
    uv_close((uv_handle_t *)&client->turn, on_closed);
}
