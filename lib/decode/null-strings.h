/*
 * A null string should be written as an empty one. A few events of .NET Core 3.1 and .NET 5 write
 * nothing at all for it, so the fields after it move up and no reader can decode the payload. This
 * puts the empty strings back, for the events and fields in which that is known to happen.
 */
#pragma once

#include "lib/nettrace/metadata.h"

/* Returns whether this is one of those events. On other runtimes its payloads are whole. */
bool nt_null_strings_apply(const nt_metadata *metadata);

/*
 * If the payload is too short for its fields, and fits them exactly with those strings put back,
 * appends that to `out` and returns 1. Otherwise returns 0 and leaves `out` alone, or -ENOMEM.
 */
int nt_null_strings_restore(const nt_metadata *metadata, nt_span payload, nt_buf *out);
