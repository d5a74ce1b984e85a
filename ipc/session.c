#include "ipc/session.h"

#include "ipc/queue.h"
#include "lib/base/clock.h"

/* This is the timeout for stopping a session that nobody waits for any more. */
#define QUIET_STOP_MS 10000
#define STOP_RETRY_MS 250

/*
 * A stop's timeout is used up in steps of at most this, so a slow turn of our own loop is not held
 * against the runtime.
 */
#define TICK_MS 50

/* A runtime's own limit. It bounds the sessions that a bad peer never lets us hang up on. */
#define SESSIONS_MAX 64

/*
 * A session is starting while it has a client but no channel, streaming while it has both, and
 * over once it has neither. Its user may lose interest sooner: then `callbacks` is zeroed.
 */
struct ipc_session {
    ipc_client *client;
    ipc_channel *channel;
    nt_list link;
    ipc_session_callbacks callbacks;
    void *context;
    ipc_job collect;
    ipc_job stop;
    nt_buf requests[IPC_COLLECT_NEWEST]; /* by version, until the runtime accepts one */
    uint64_t id;
    bool stopping;
    bool freed;

    /* While it is stopping. Times are the loop's milliseconds. */
    uv_timer_t timer;   /* closing it frees the session */
    uint64_t last_tick; /* when the timer last ran */
    uint64_t patience;  /* how much longer we wait for the runtime */
    uint64_t deadline;  /* when we give up, whichever side is slow */
    uint64_t retry_at;  /* of a StopTracing that did not get through; else zero */
    bool sealed;        /* time is up, and the stream ends after what is in the socket */
    size_t unread;      /* time is up but we may not hang up: our user still gets this much */
};

static const char *const messages[] = {
    [IPC_END_STOPPED] = "the session was stopped",
    [IPC_END_CANCELLED] = "the session was stopped before it began",
    [IPC_END_TIMEOUT] = "the runtime did not end the session in time",
    [IPC_END_CLOSED] = "the runtime ended the session",
    [IPC_END_EXITED] = "the process has exited",
    [IPC_END_FAILED] = "the session failed",
};

static void drop_requests(ipc_session *session) {
    for (size_t i = 0; i < NT_COUNT(session->requests); i++)
        nt_buf_deinit(&session->requests[i]);
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

/* Runtimes reuse ids, so a stop that is still queued must never be sent after this. */
static void detach(ipc_session *session) {
    ipc_queue_cancel(session->client, &session->collect);
    ipc_queue_cancel(session->client, &session->stop);
    if (session->channel)
        ipc_channel_release(session->channel);
    session->channel = NULL;
    session->client = NULL;
    nt_list_remove(&session->link);
    drop_requests(session);
    uv_timer_stop(&session->timer);
    if (session->freed)
        uv_close((uv_handle_t *)&session->timer, on_closed);
}

static void report_end(ipc_session *session, ipc_end_reason reason, int status,
                       const nt_error *error) {
    ipc_session_callbacks callbacks = session->callbacks;
    bool failed = reason == IPC_END_FAILED;
    ipc_end end = {
        .reason = reason,
        .asked = session->stopping,
        .started = session->id != 0,
        .status = failed ? status : 0,
        .message = failed ? error->message : messages[reason],
    };

    session->callbacks = (ipc_session_callbacks){0};
    if (callbacks.ended)
        callbacks.ended(session->context, &end);
}

static void finish(ipc_session *session, ipc_end_reason reason, int status, const nt_error *error) {
    bool exited = session->client->exited && !session->sealed;

    detach(session);
    report_end(session, exited ? IPC_END_EXITED : reason, status, error);
}

static void on_stream(void *owner, int status, nt_span bytes) {
    ipc_session *session = owner;
    nt_error error;

    if (bytes.size > 0) {
        bool last = session->unread && session->unread <= bytes.size;

        session->unread -= NT_MIN(session->unread, bytes.size);
        if (session->callbacks.data)
            session->callbacks.data(session->context, bytes);
        if (last)
            report_end(session, IPC_END_TIMEOUT, 0, NULL);
    } else if (status < 0 && status != -ECONNRESET) {
        nt_fail_errno(&error, status, "cannot read the session");
        finish(session, IPC_END_FAILED, status, &error);
    } else if (session->sealed) {
        finish(session, IPC_END_TIMEOUT, 0, NULL);
    } else {
        finish(session, session->stopping ? IPC_END_STOPPED : IPC_END_CLOSED, 0, NULL);
    }
}

static void on_timer(uv_timer_t *timer);

static void set_timeout(ipc_session *session, uint64_t milliseconds) {
    session->last_tick = uv_now(session->timer.loop);
    session->patience = milliseconds;
    session->deadline = session->last_tick + milliseconds * IPC_STOP_STRETCH;
    uv_timer_start(&session->timer, on_timer, NT_MIN(milliseconds, TICK_MS), TICK_MS);
}

static bool is_sent(const ipc_session *session) {
    return session->channel || session->client->running == &session->collect;
}

/*
 * Hanging up before the trace has begun can crash a runtime, and hanging up with no StopTracing can
 * deadlock one. A stop that waits behind another command will get its turn when the process runs,
 * if we are still there.
 */
static bool may_hang_up(const ipc_session *session) {
    bool stop_waits = !nt_list_empty(&session->stop.link) && session->client->channel &&
                      uv_now(session->timer.loop) < session->client->leave_at;

    return session->channel && !ipc_channel_is_young(session->channel) && !stop_waits;
}

/* Whether the next move is ours: to read what has come, or to get a command to the runtime. */
static bool is_our_move(const ipc_session *session) {
    return ipc_channel_awaits_us(session->channel) ||
           ipc_channel_awaits_us(session->client->channel);
}

/* Either way, `ended` comes only after the bytes that have reached the socket. */
static void give_up(ipc_session *session) {
    if (may_hang_up(session)) {
        session->sealed = true;
        uv_timer_stop(&session->timer);
        ipc_channel_seal(session->channel);
        return;
    }
    /* Only our user stops waiting. */
    set_timeout(session, QUIET_STOP_MS);
    session->unread = session->channel ? ipc_channel_pending(session->channel) : 0;
    if (!session->unread)
        report_end(session, IPC_END_TIMEOUT, 0, NULL);
}

static void on_timer(uv_timer_t *timer) {
    ipc_session *session = timer->data;
    uint64_t now = uv_now(timer->loop);
    uint64_t waited = is_our_move(session) ? 0 : NT_MIN(now - session->last_tick, TICK_MS);

    session->last_tick = now;
    session->patience -= NT_MIN(session->patience, waited);
    if (!is_sent(session)) {
        finish(session, IPC_END_CANCELLED, 0, NULL);
    } else if (!session->patience || now >= session->deadline) {
        give_up(session);
    } else if (session->retry_at && now >= session->retry_at) {
        session->retry_at = 0;
        ipc_queue_prepend(session->client, &session->stop);
    }
}

static int encode_stop(ipc_job *job, nt_buf *message) {
    return ipc_encode_stop(message, NT_CONTAINER_OF(job, ipc_session, stop)->id);
}

/* Success needs nothing here: the end of the stream is what counts. */
static void stop_done(ipc_job *job, int status, NT_UNUSED nt_span payload,
                      NT_UNUSED const nt_error *error) {
    ipc_session *session = NT_CONTAINER_OF(job, ipc_session, stop);

    if (status < 0 && status != -EREMOTEIO && !session->client->exited)
        session->retry_at = uv_now(session->timer.loop) + STOP_RETRY_MS;
}

static int encode_collect(ipc_job *job, nt_buf *message) {
    ipc_session *session = NT_CONTAINER_OF(job, ipc_session, collect);

    nt_buf_put_span(message, nt_buf_span(&session->requests[session->client->collect_version - 1]));
    return nt_buf_status(message);
}

static void begin_streaming(ipc_session *session) {
    ipc_client *client = session->client;

    session->channel = ipc_queue_take_channel(client);
    ipc_channel_stream(session->channel, on_stream, session);
    drop_requests(session);
    if (session->stopping)
        ipc_queue_prepend(client, &session->stop);
    if (session->stopping && !session->callbacks.ended)
        set_timeout(session, QUIET_STOP_MS);
    if (session->callbacks.started)
        session->callbacks.started(session->context, client->collect_version);
}

static void collect_done(ipc_job *job, int status, nt_span payload, const nt_error *error) {
    ipc_session *session = NT_CONTAINER_OF(job, ipc_session, collect);
    ipc_client *client = session->client;
    nt_error damage;

    if (status == -ENOSYS && client->collect_version > 1) {
        client->collect_version--;
        if (session->stopping)
            finish(session, IPC_END_CANCELLED, 0, NULL);
        else
            ipc_queue_prepend(client, job);
    } else if (status < 0) {
        finish(session, IPC_END_FAILED, status, error);
    } else if (ipc_decode_session_id(payload, &session->id, &damage) < 0) {
        finish(session, IPC_END_FAILED, -EBADMSG, &damage);
    } else {
        begin_streaming(session);
    }
}

static size_t count_sessions(const ipc_client *client) {
    size_t count = 0;

    NT_LIST_FOR_EACH (ipc_session, session, &client->sessions, link)
        count++;
    return count;
}

int ipc_session_start(ipc_session **out, ipc_client *client, const ipc_config *config,
                      const ipc_session_callbacks *callbacks, void *context, nt_error *error) {
    static const ipc_job_type collect = {encode_collect, collect_done, true};
    static const ipc_job_type stop = {encode_stop, stop_done, false};
    int r = 0;

    if (count_sessions(client) >= SESSIONS_MAX)
        return nt_fail(error, -EUSERS, "%d of its sessions have not ended", SESSIONS_MAX);

    ipc_session *session = malloc(sizeof(*session));
    if (!session)
        return nt_fail_memory(error);
    *session = (ipc_session){.client = client, .callbacks = *callbacks, .context = context};
    for (unsigned version = client->collect_version; version > 0 && r >= 0; version--)
        r = ipc_encode_collect(&session->requests[version - 1], version, config, error);
    if (r < 0) {
        drop_requests(session);
        free(session);
        return r;
    }
    ipc_job_init(&session->collect, &collect);
    ipc_job_init(&session->stop, &stop);
    uv_timer_init(ipc_hub_loop(client->hub), &session->timer);
    session->timer.data = session;
    nt_list_append(&client->sessions, &session->link);
    ipc_client_ensure_probe(client);
    ipc_queue_append(client, &session->collect);
    *out = session;
    return 0;
}

void ipc_session_stop(ipc_session *session, int64_t timeout) {
    uint64_t milliseconds = (uint64_t)(NT_MAX(timeout, 0) / NT_MILLISECOND);
    uint64_t deadline = session->deadline;
    bool first = !session->stopping;

    if (!session->client || session->sealed)
        return;
    session->stopping = true;
    ipc_session_hold(session, false);
    if (!is_sent(session)) {
        ipc_queue_cancel(session->client, &session->collect);
        milliseconds = 0;
    }
    /*
     * The stop is queued before the timer starts, so that it goes out even with a timeout of zero.
     */
    if (first && session->channel)
        ipc_queue_prepend(session->client, &session->stop);
    if (first || milliseconds < session->patience)
        set_timeout(session, milliseconds);
    if (!first)
        session->deadline = NT_MIN(session->deadline, deadline);
}

void ipc_session_hold(ipc_session *session, bool hold) {
    if (session->channel)
        ipc_channel_hold(session->channel, hold && !session->stopping && !session->client->exited);
}

void ipc_session_free(ipc_session *session) {
    if (!session)
        return;
    session->callbacks = (ipc_session_callbacks){0};
    session->freed = true;
    if (session->client)
        ipc_session_stop(session, QUIET_STOP_MS * NT_MILLISECOND);
    else
        uv_close((uv_handle_t *)&session->timer, on_closed);
}

bool ipc_session_drained(const ipc_session *session) {
    return !session->channel || ipc_channel_drained(session->channel);
}

void ipc_sessions_peer_exited(ipc_client *client) {
    NT_LIST_FOR_EACH (ipc_session, session, &client->sessions, link) {
        if (session->channel)
            ipc_channel_seal(session->channel);
    }
}

void ipc_sessions_orphan(ipc_client *client) {
    NT_LIST_FOR_EACH (ipc_session, session, &client->sessions, link) {
        detach(session);
    }
}
