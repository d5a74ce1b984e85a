/*
 * Commands to one .NET process. They go out one at a time, because one thread of the runtime serves
 * them all. None times out, since a process may be stopped for minutes, and hanging up on it can
 * crash it: a command ends with its reply, a failure of the transport, or ipc_client_exited().
 *
 * Callbacks come from the loop or from ipc_transport_done(), never from within a call made here or
 * in session.h. They may call anything, including the functions that free.
 */
#pragma once

#include "ipc/message.h"
#include "ipc/transport.h"

typedef struct ipc_client ipc_client;

/*
 * `status` is 0, or the transport's errno, -ESRCH after the process has exited, -ECONNRESET if it
 * hung up, or an error of ipc_decode_reply(). `info` is NULL on failure, and `error` on success.
 * Both are valid during the call only.
 */
typedef void ipc_probe_fn(void *context, int status, const ipc_process_info *info,
                          const nt_error *error);
typedef void ipc_resume_fn(void *context, int status, const nt_error *error);

/* NULL when out of memory. */
ipc_client *ipc_client_new(ipc_hub *hub, ipc_transport transport);

/*
 * Takes NULL. Neither the transport nor any callback, a session's included, is called afterwards.
 * Sessions must still be freed, before or after. One that is still running is cut off with no
 * StopTracing, which can deadlock .NET 5 and older: while the process lives, stop the sessions
 * and, if there is time, wait for ipc_client_idle().
 */
void ipc_client_free(ipc_client *client);

/*
 * Asks the process about itself, with the newest ProcessInfo that it knows. .NET Core 3.1 knows
 * none, which succeeds with version 0 and empty strings. -EBUSY while a probe is under way.
 */
int ipc_client_probe(ipc_client *client, ipc_probe_fn *done, void *context);

/*
 * Lets a runtime that waits at a diagnostic port start, after the commands queued before this one.
 * `done` may be NULL. -EBUSY while a resume is under way.
 */
int ipc_client_resume(ipc_client *client, ipc_resume_fn *done, void *context);

/*
 * Says that the process is gone. Sessions deliver what is still in their sockets and then end, even
 * if children hold those open, as they do up to .NET 5. Nothing more is sent.
 */
void ipc_client_exited(ipc_client *client);

/*
 * Says that after `patience` nanoseconds the client is freed as soon as its sessions have ended.
 * One that times out then is not kept open for a later stop, and so takes no bytes that nobody
 * gets.
 */
void ipc_client_leave(ipc_client *client, int64_t patience);

/* Whether no command is under way and no session is left in the runtime. */
bool ipc_client_idle(const ipc_client *client);
