/*
 * Turns any bytes into a valid trace whose events are the ones that reports, exporters and triggers
 * act on, with payloads that fit their layouts and hold hostile values. Mutating a real capture
 * seldom gets that far: most changes break its framing, and none makes a new sequence of events.
 */
#pragma once

#include "lib/base/buf.h"

/* With `has_recorder_events`, it has several processes and the recorder's own events, as only a
 * file can. */
void script_write(nt_span bytes, bool has_recorder_events, nt_buf *out);
