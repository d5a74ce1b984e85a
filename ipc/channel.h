/*
 * Inside ipc/: reading one connection, first its reply and then perhaps a trace. This is also the
 * one place that closes connections, and so knows when that would hurt the runtime.
 */
#pragma once

#include "ipc/transport.h"
#include "lib/base/error.h"

/* Called once. The owner then streams or releases the channel, which also ends `payload`. */
typedef void ipc_reply_fn(void *owner, int status, nt_span payload, const nt_error *error);

/* Empty `bytes` are the end, with 0 or a negative errno; the owner then releases the channel. */
typedef void ipc_stream_fn(void *owner, int status, nt_span bytes);

uv_loop_t *ipc_hub_loop(const ipc_hub *hub);

/* The result must go to a transport. `streams` says that a trace follows a good reply. */
ipc_channel *ipc_channel_new(ipc_hub *hub, bool streams, ipc_reply_fn *on_reply, void *owner);

void ipc_channel_stream(ipc_channel *channel, ipc_stream_fn *on_stream, void *owner);

/* Whether the runtime has yet to write its reply, or the start of the trace. */
bool ipc_channel_is_young(const ipc_channel *channel);

bool ipc_channel_drained(const ipc_channel *channel);
size_t ipc_channel_pending(const ipc_channel *channel);

/* Takes NULL. Whether the transport still has its request, or bytes wait in its socket. */
bool ipc_channel_awaits_us(const ipc_channel *channel);

/* Stops or resumes reading a stream. One that is young is always read. */
void ipc_channel_hold(ipc_channel *channel, bool hold);

/* Makes the channel end after what has already arrived, whoever still holds the other end. */
void ipc_channel_seal(ipc_channel *channel);

/* Ends the callbacks. A young channel stays with the hub until it can be closed. */
void ipc_channel_release(ipc_channel *channel);
