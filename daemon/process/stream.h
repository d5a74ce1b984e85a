/* The bytes of one EventPipe session on their way into the merger, and what is believed of them. */
#pragma once

#include "daemon/process/session.h"

/* Events 250 to 256 tell of each catch, filter and finally, which multiplies a storm's cost. */
#define STREAM_HANDLING_FIRST 250
#define STREAM_HANDLING_LAST 256

/* Makes `session->source`. */
int stream_open(struct session *session);

/* After an error the source is gone, and further bytes are dropped. */
int stream_feed(struct session *session, nt_span bytes, nt_error *error);

/* Keeps the whole events of a torn last block. Returns whether the stream ended with none lost. */
bool stream_close(struct session *session);

/* Applies a new configuration to a stream that is under way. */
void stream_configure(struct session *session);

/* A session of the app has begun or ceased to cover its events. */
void stream_revise_all(struct app *app);
