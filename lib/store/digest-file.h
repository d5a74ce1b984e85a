/*
 * The file STEM.digest beside a finished trace. It holds that trace's digest (lib/explain/digest.h)
 * under a checksum, and is tied to the trace's name, size, time of modification, and first and last
 * bytes. Each function takes the path of the trace, blocks, and returns 0 or a negative errno.
 */
#pragma once

#include "lib/base/buf.h"

/*
 * Fills an empty buffer. Fails with -ENOENT if there is no digest, with -ESTALE if it is not that
 * of the trace as it is now, and with -EBADMSG if it is damaged.
 */
int nt_digest_file_load(const char *trace, nt_buf *digest);

int nt_digest_file_save(const char *trace, nt_span digest);
