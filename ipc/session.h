/*
 * One EventPipe session of a client's process. It is read without pause, since a runtime whose
 * socket is full hangs at exit: in turn with the others, into a buffer that they share. The rules
 * for callbacks are those of client.h.
 */
#pragma once

#include "ipc/client.h"

/* A stop takes at most this many times its timeout, however far behind we are. */
#define IPC_STOP_STRETCH 4

typedef struct ipc_session ipc_session;

typedef enum ipc_end_reason {
    IPC_END_STOPPED,   /* the stream ended after we asked it to */
    IPC_END_CANCELLED, /* it was stopped before the runtime heard of it */
    IPC_END_TIMEOUT,   /* a stop took too long, so the stream is cut anywhere */
    IPC_END_CLOSED,    /* the process is dying, or another tool stopped the session */
    IPC_END_EXITED,    /* after ipc_client_exited() */
    IPC_END_FAILED,    /* it could not be started, or read */
} ipc_end_reason;

typedef struct ipc_end {
    ipc_end_reason reason;
    bool asked;          /* whether ipc_session_stop() had been called */
    bool started;        /* whether the runtime had accepted the session */
    int status;          /* for IPC_END_FAILED, as for a probe; otherwise 0 */
    const char *message; /* for people */
} ipc_end;

/* What these are given is valid during the call only. Any may be NULL. */
typedef struct ipc_session_callbacks {
    /* The version of CollectTracing says which options hold: see IPC_COLLECT_EVENT_FILTER. */
    void (*started)(void *context, unsigned version);
    void (*data)(void *context, nt_span bytes);
    /* The last call, made once. The session still has to be freed. */
    void (*ended)(void *context, const ipc_end *end);
} ipc_session_callbacks;

/*
 * Copies `config` and `callbacks`. Fails only for a bad `config`, lack of memory, or a 65th
 * session. The request waits until the process has been probed, and is the newest version that it
 * knows.
 */
int ipc_session_start(ipc_session **out, ipc_client *client, const ipc_config *config,
                      const ipc_session_callbacks *callbacks, void *context, nt_error *error);

/*
 * Asks the runtime to end the session, in whatever state it is. Data keeps coming until `ended`.
 * The runtime gets `timeout` nanoseconds, not counting those in which it has to wait for us, and a
 * second call can only shorten that. Then what has reached the socket is delivered, and no more.
 * If the runtime has not begun the trace by then, or is busy with an earlier command, the session
 * stays open and is stopped quietly later.
 */
void ipc_session_stop(ipc_session *session, int64_t timeout);

/*
 * With `hold`, leaves the session's bytes in the runtime's buffer, and without it goes on reading.
 * The process cannot exit meanwhile, so keep it short. A session that is stopping, or whose process
 * has exited, is read in any case.
 */
void ipc_session_hold(ipc_session *session, bool hold);

/* Takes NULL. Ends the callbacks. A session that has not ended is stopped quietly. */
void ipc_session_free(ipc_session *session);

/* Whether the last read emptied the socket. Then all that came before ipc_hub_swept() is in. */
bool ipc_session_drained(const ipc_session *session);
